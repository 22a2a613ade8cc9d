"""Which outcomes count in a run's patterns, and what is stored about patterns, also by the first release."""

import re
import sqlite3
from contextlib import closing

import pytest

from orchestrator.core.changes import Content, FileChange
from orchestrator.diff.shapes import shapes_in
from orchestrator.ledger.ledger import Ledger
from orchestrator.views.patterns import PatternFinder, find_patterns
from tests.review.helpers import Seat
from tests.support.project import each

SCRIPT = """
def transform(item):
    text = item.text.replace("xrange", "range").replace("u'", "'").replace(".warn(", ".warning(")
    return text.replace("== 7", "!= 7")
"""


def listed(text):
    return [
        (int(times), label)
        for times, label in re.findall(
            r"(?<!on )\b(\d+) (?:times? in \d+ \w+|items?|files?): (.*?)(?: +\(.*)?$", text, re.M
        )
    ]


def test_a_front_end_may_pass_every_outcome(project):
    project.fill(3)
    project.recipe(script=SCRIPT.replace("xrange", "old"))
    project.run()
    project.cli("undo", "--item", "f001.txt")
    with Ledger(project.ledger_file().parent) as ledger:
        finder = PatternFinder(ledger)
        for batch in ledger.batches.all():
            for outcome in ledger.batches.outcomes(batch.number):
                finder.add(batch, outcome)
        assert finder.unusual_first() == find_patterns(ledger) and finder.unusual_first()[0].times == 2


def test_each_of_151_labels_gets_one_line_with_its_count(project):
    project.fill_rows(302)
    label = {"enum": [f"l{n}" for n in range(151)]}
    output = {"path": "out.jsonl", "schema": {"type": "object", "properties": {"label": label}}}
    script = "def transform(item):\n    return {'label': f\"l{int(item.row['n']) % 151}\"}\n"
    project.recipe(items={"rows": "rows.csv"}, output=output, script=script)
    assert (2, "label: l0") in listed(project.run().text)
    lines = project.cli("review", "--by-pattern").out
    assert sorted(listed(lines)) == sorted((2, f"label: {each}") for each in label["enum"])
    assert len(lines.splitlines()) == 152


@pytest.mark.parametrize(
    ("disputed", "held_back"),
    [
        ("`catalog.warn` → `catalog.warning`", {"b.py"}),
        ("`xrange` → `range`", {"c.py"}),
        ("`xrange` → `range`, `u` → ``", {"d.py"}),
        ("replaces `xrange` with `range`", {"c.py", "d.py"}),
    ],
)
def test_a_disputed_label_holds_back_what_it_did_when_it_was_written(project, serve, disputed, held_back):
    texts = {"a.py": "log.warn(a)\n", "b.py": "catalog.warn(a)\n", "c.py": "xrange(a)\n", "d.py": "xrange(u'a')\n"}
    for path, text in texts.items():
        project[path] = text
    serve(each(lambda item: {"edits": []}))
    project.agent_recipe(items={"files": "*.py"}, strategy="hybrid", script=SCRIPT, disputed=[disputed])
    assert (
        "→" not in (said := project.run().text) and "The sub-agent gets these instead of the script: replaces" in said
    )
    assert {path for path, text in texts.items() if project[path] == text} == held_back


def test_lines_are_paired_into_shapes_as_the_release_did():
    change = FileChange("m.py", Content(b"a\na\na\n", 0), Content(b"b\na\nb\n", 0))
    assert [shape.labels[0] for shape in shapes_in([change])] == ["no lines → 1 line", "a few lines → 1 line"]


def undecided(project):
    return [label for _, label in listed(re.sub(r".*kept: .*", "", project.cli("review", "--by-pattern").out))]


def test_a_released_verdict_covers_what_was_shown_under_it_and_no_more(project):
    for n in range(6):
        project[f"m{n}.py"] = f"xrange(a)\n\n\nlog.warn(b)\n\n\nc.warn(d)\n\n\nf(u'e', {n + 2} == {n + 2})\n"
    project.recipe(items={"files": "*.py"}, script=SCRIPT)
    project.run()
    labels = ["`xrange` → `range`", "`log.warn` → `log.warning`", "`u` → ``", "1 line → 1 line"]
    with closing(sqlite3.connect(project.ledger_file())) as database, database:
        query = "INSERT INTO kept_patterns SELECT ?, batch, item FROM outcomes"
        database.executemany(query, [(label,) for label in labels])
    # The release showed the line with both a `u` and a comparison as a pattern of its own, which was not kept.
    assert undecided(project) == [
        "replaces `==` with `!=`",
        "removes the `u` before a string",
        "replaces `warn` with `warning` after `c.`",
    ]


def test_a_verdict_does_not_spread_when_an_undo_regroups_the_rest(project):
    for n in range(10):
        project[f"m{n}.py"] = "log.warn(a)\n" if n else "log.warn(a)\n\n\ncatalog.warn(a)\n"
    project["other.py"] = "warn(a)\n"
    project.recipe(items={"files": "*.py"}, script=SCRIPT.replace(".warn", "warn"))
    project.run()
    seat = Seat(project, "review", "--by-pattern")
    number = re.search(r"(\d)\. 10 times", seat.answers("Which?", "p"))[1]
    seat.answers("Which?", f"y {number}")
    seat.answers("to go", "q")
    seat.leaves("9 items kept")
    project.cli("undo", "--item", "other.py")
    assert undecided(project) == ["replaces `warn` with `warning` after `catalog.`"]


def test_a_file_that_was_done_twice_counts_once(project):
    project.fill(2)
    project.recipe(script=SCRIPT.replace("xrange", "old"))
    project.run()
    project["f001.txt"] += "old again\n"
    project.cli("resume", "--refresh", "--yes")
    said = project.cli("review", "--by-pattern").out
    assert "3 times in 2 files" in said and "1 pattern in 2 files" in said
