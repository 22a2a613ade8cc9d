import os

from rich.text import Text

from orchestrator.cli.changes import draw_line
from orchestrator.cli.review.wrapping import wrapped
from orchestrator.views import diff_lines
from tests.review.helpers import Seat, write_to
from tests.support.project import REPLACE, each

HOSTILE = "[/red] [blink]x \x1b]0;title\x07 \x1b[2J"


def replaced(old, new):
    return [draw_line(line) for line in diff_lines.replaced(old, new)]


def marked(line):
    return [line.plain[span.start : span.end] for span in line.spans if span.style == "reverse"]


def test_only_the_words_that_changed_are_marked():
    assert [*map(marked, replaced("log.warn(a, b)\n", "log.warning(a, c)\n"))] == [["warn", "b"], ["warning", "c"]]
    assert [*map(marked, replaced("one thing\n", "quite_another\n"))] == [[], []]


def test_long_and_wide_lines_fit_and_keep_their_change_in_view():
    wide = Text("+" + "漢字\t" * 30)
    rows = list(wrapped(wide, 80))
    assert max(row.cell_len for row in rows) <= 80 and "".join(row.plain for row in rows).count("漢字") == 30
    filler = "a = 1; " * 5000
    rows = list(wrapped(replaced(f"{filler}old {filler}\n", f"{filler}new {filler}\n")[1], 80))
    assert len(rows) <= 3 and [word for row in rows for word in marked(row)] == ["new"]


def test_markup_and_escapes_show_as_text(project):
    project["[red]\x1b[2J.txt"] = f"old {HOSTILE}\n"
    project.recipe(script=REPLACE, check="cat {path}")
    project.run()
    for arguments in (["review"], ["review", "--by-pattern"], ["diff", "--no-pager"]):
        seat = Seat(project, *arguments)
        seat.answers("new [/red] [blink]x \\x1b]0;title\\x07", "q")
        assert seat.leaves("") == 0 and b"\x1b]0" not in seat.raw and b"\x1b[2J" not in seat.raw


def close_the_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    write_to(writing, "stdout")


def test_diff_counts_narrows_pages_and_is_quiet_in_a_closed_pipe(project):
    project.fill(3)
    project.recipe(script=REPLACE)
    project.run()
    stat = project.cli("diff", "--stat").out
    assert " f002.txt |    2 +-\n" in stat and "3 files changed, 3 lines added, 3 removed" in stat
    one = project.cli("diff", "--item", "f002.txt").out
    assert one.count("diff --git") == 1 and one.endswith("-old 2\n+new 2\n")
    assert "no item 'f9'" in project.cli("diff", "--item", "f9", code=2).err
    assert project.cli("diff", prepare=close_the_pipe).err == ""
    project.env["PAGER"] = "sed s/^/paged:/"
    seat = Seat(project, "diff")
    assert seat.leaves("paged:+new 3") == 0 and b"\x1b[7;32mnew" in seat.raw


def test_an_opened_pattern_shows_its_occurrences_and_w_shows_the_rest(project):
    project.fill(1, "a = old(x)\n" + "pass\n" * 9 + "import six\n")
    project.recipe(script='def transform(item):\n    return item.text.replace("old", "new").replace("six", "sys")\n')
    project.run()
    seat = Seat(project, "review", "--by-pattern")
    seat.answers("Which?", "1")
    narrowed = seat.answers("Keep this pattern?", "w")
    assert ("+a = new(x)" in narrowed) != ("+import sys" in narrowed) and "Not shown: 1 other change" in narrowed
    whole = seat.answers("Keep this pattern?", "q")
    assert "+a = new(x)" in whole and "+import sys" in whole and seat.leaves("to review") == 0


def test_a_long_row_is_shown_whole_between_words_and_many_labels_are_searched(project, serve):
    labels, words = [f"topic_{n}x" for n in range(150)], " ".join(f"word{n}" for n in range(90))
    serve(each(lambda _: {"result": {"label": labels[0]}}))
    project["rows.csv"] = f"text\n{words}\n"
    schema = {"type": "object", "properties": {"label": {"enum": labels}}}
    project.rows_recipe(output={"path": "out.jsonl", "schema": schema})
    project.run()
    seat = Seat(project, "review")
    assert words in seat.answers("Keep batch 1?", "s 1").replace("\n↪ ", "")
    assert "topic_149x" not in seat.answers("label (Enter keeps", "?_77")
    assert "78=topic_77x" in seat.answers("label (Enter keeps", "78")
    assert seat.leaves("kept") == 0 and project.results()[0]["label"] == "topic_77x"
