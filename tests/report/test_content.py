"""What goes into the page. No browser is needed."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.core.changes import Content, FileChange, Outcome
from orchestrator.core.item import Item
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.runs import writing
from orchestrator.report import batches
from orchestrator.report.diffs import MOST_LINES, file_diffs
from orchestrator.report.entries import EntryMaker
from orchestrator.views.diff_lines import file_lines
from orchestrator.views.secrets import without_secrets
from tests.support.project import MODEL, REPLACE, each, replace_old

TEXTS = st.lists(st.sampled_from(["a", "b", " ", "\n", "\n", "(", "é"]), max_size=40).map("".join)


def change_of(before, after):
    return FileChange("f", Content(before, 0o644), Content(after, 0o644))


def diff_of(before, after):
    outcome = Outcome(Item(1, "1", "f"), (change_of(before, after),))
    return next(file_diffs(without_secrets(outcome), outcome, 7))


@settings(max_examples=150, deadline=None, database=None)
@given(TEXTS, TEXTS, st.booleans())
def test_each_line_is_the_files_own_line_of_that_number(before, after, paired):
    for sign, number, pieces in file_lines(change_of(before.encode(), after.encode()), paired=paired):
        if sign in " +-":
            assert "".join(pieces) == (before if sign == "-" else after).split("\n")[number - 1]


def test_a_full_report_keeps_its_names_and_the_odd_edit(project, monkeypatch):
    project.fill(30)
    project.recipe(script=REPLACE.replace("return", 'return "oops\\n" if item.path == "f029.txt" else'))
    project.run()
    monkeypatch.setattr(batches, "MOST_CHARACTERS", 500)
    with Ledger(project.ledger_file().parent) as ledger:
        entries = batches.read_contents(ledger, EntryMaker(ledger), []).entries
    assert "oops" in entries[1, 29] and "f030.txt" in entries[1, 30] and "The report is full" in entries[1, 30]


def test_a_full_report_keeps_long_labels_and_gives_its_room_to_the_last_step(project, monkeypatch):
    project.fill_rows(2)
    label, text = "long label " * 20, "free text " * 20
    schema = {"type": "object", "properties": {"label": {"enum": [label]}, "text": {"type": "string"}}}
    script = f"def transform(item):\n    return {{'label': {label!r}, 'text': {text!r}}}\n"
    sources = {"first": {"rows": "rows.csv"}, "last": {"from": "first", "group_by": []}}
    steps = [{"name": k, "items": v, "output": {"path": f"{k}.csv", "schema": schema}} for k, v in sources.items()]
    project.recipe_file.write_text(json.dumps({"task": "Label.", "script": script, "steps": steps}))
    project.run()
    monkeypatch.setattr(batches, "MOST_CHARACTERS", 10)
    monkeypatch.setattr(batches, "PATTERNS_KEPT", 0)
    with Ledger(project.ledger_file().parent) as ledger:
        last, *first = batches.read_contents(ledger, EntryMaker(ledger), []).entries.values()
    assert "2 rows in this group" in last and "left out" not in last
    assert [(label in entry, text in entry) for entry in first] == [(True, False)] * 2


def test_what_is_cut_or_cannot_be_seen_is_said():
    long = diff_of(b"", b"x\n" * (MOST_LINES + 5))
    assert (long.added, long.lines[-1].pieces) == (MOST_LINES + 5, ["5 more lines: orchestrator diff --batch 7"])
    cut = diff_of(b"same\n" + b"a\n" * MOST_LINES, b"same\n" + b"b\n" * MOST_LINES)
    assert [line.sign for line in cut.lines[-3:]] == ["-", "+", "\\"]
    assert diff_of(b"a " * 9000 + b"old\n", b"a " * 9000 + b"new\n").lines[1].pieces[1] == "new"
    assert "line ends" in diff_of(b"a\r\n", b"a\n").lines[0].pieces[0]
    assert "newline at the end" in diff_of(b"a\n", b"a").lines[-1].pieces[0]


def test_keys_and_the_workspaces_place_never_appear(project, report):
    key, unset = "secretfirst-secretsecond", "sk-ant-api03-" + "Q" * 40
    project["f.txt"], project["g.txt"] = f"old {key} {unset}\n", f"{'x' * 590}{key} old\n"
    project[".env.txt"], project[".env.bad.txt"] = "PASSWORD=hunter old\n", "PASSWORD=hunter bad\n"
    project.recipe(
        items={"files": ["*.txt", ".env.txt", ".env.bad.txt"]},
        script=REPLACE.replace('"old"', '" "'),
        task=f"Use {key}".ljust(178, ".") + unset,
        check="grep hunter {path}; ! grep -q bad {path}",
    )
    project.run(code=1)
    with writing(project.ledger_file().parent) as ledger:
        ledger.steps[0].step_state.output_problem = f"The results are in {ledger.folder}/out.csv."
    project.env["OPENAI_API_KEY"] = key
    page = report().read_text()
    assert "[key]" in page and "+3</span>" in page and "are in ./runs/" in page
    for secret in ("secretfir", "secretsecond", "QQQQ", "PASSWORD", str(project.outside)):
        assert secret not in page


def test_batches_share_the_whole_cost_also_after_a_redo(project, serve):
    project.fill(3)
    serve(each(replace_old))
    project.agent_recipe(batch={"size": 2, "concurrency": 1}, prices={MODEL: {"input": 10, "output": 10}})
    project.run()
    project.cli("undo", "--batch", "1")
    project.cli("resume", "--retry", "--yes")
    with Ledger(project.ledger_file().parent) as ledger:
        costs = batches.read_contents(ledger, EntryMaker(ledger), []).batches
        about_items = list(ledger.requests.exchanges(items=[1, 2, 3]))
    assert [each.requests for each in costs] == [1, 1, 1]
    assert sum(each.usd for each in costs) == pytest.approx(sum(each.usd for each in about_items))
    assert max(each.peak for each in costs) == max(each.usage.prompt for each in about_items)


def test_a_dry_run_and_places_that_cannot_be_written(project, report):
    project.fill(1)
    project.recipe(script=REPLACE)
    project.run("--dry-run")
    name, before = project.ledger_file().parent.name, project.tree()
    assert "Nothing was changed" in report(name).read_text()
    for place, words in ((".", "is a folder"), ("f001.txt/r.html", "cannot be"), (project.ledger_file(), "ledger")):
        assert words in project.cli("report", name, "--output", place, code=2).err
    assert project.tree() == before


def test_a_run_that_waits_for_a_batch_api_says_so(project, serve, report):
    project.fill(4)
    project.recipe(instructions="Do it.", models={"worker": "anthropic/claude-haiku-5-5"}, batch={"size": 2})
    serve(each(replace_old)).batches.hold = True
    project.run("--engine", "batch", "--detach")
    page = report().read_text()
    assert "2 requests in 1 submission." in page and "No bill yet" in page
    assert "No batch needed" not in page
