import os

from rich.text import Text

from orchestrator.cli.diff import draw
from orchestrator.cli.review.screen import folded
from orchestrator.views import diff_lines
from tests.review.helpers import Seat, write_to
from tests.support.project import REPLACE

HOSTILE = "[/red] [blink]x \x1b]0;title\x07 \x1b[2J"


def replaced(old, new):
    return [draw(line) for line in diff_lines.replaced(old, new)]


def marked(line):
    return [line.plain[span.start : span.end] for span in line.spans if span.style == "reverse"]


def test_only_the_words_that_changed_are_marked():
    assert [*map(marked, replaced("log.warn(a, b)\n", "log.warning(a, c)\n"))] == [["warn", "b"], ["warning", "c"]]
    assert [*map(marked, replaced("one thing\n", "quite_another\n"))] == [[], []]


def test_long_and_wide_lines_fit_and_keep_their_change_in_view():
    wide = Text("+" + "漢字\t" * 30)
    rows = list(folded(wide, 80))
    assert max(row.cell_len for row in rows) <= 80 and "".join(row.plain for row in rows).count("漢字") == 30
    filler = "a = 1; " * 5000
    rows = list(folded(replaced(f"{filler}old {filler}\n", f"{filler}new {filler}\n")[1], 80))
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
