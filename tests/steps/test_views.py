"""A run with steps, as the terminal, the report, the Python API and the MCP server show it."""

import json
import subprocess

import pytest
import yaml

import orchestrator
from tests.mcp.conftest import connect  # noqa: F401
from tests.report.conftest import browser, report  # noqa: F401
from tests.support.project import LABELS, MODEL, REPLACE, each, parity

RENAME = """
def transform(item):
    assert item.path != "f003.txt", "not this one"
    return Change(text=item.text + "moved\\n", rename_to=item.path.replace(".txt", ".md"))
"""
FILES = {"files": "*.txt"}
CONVERT = {"name": "convert", "task": "Replace old with new.", "items": FILES, "script": REPLACE}
MOVE = {"name": "move", "task": "Rename to Markdown.", "items": FILES, "script": RENAME}
LABEL = {
    "name": "label",
    "task": "Say if n is even.",
    "items": {"rows": "rows.csv"},
    "instructions": "Do it.",
    "output": {"path": "out.jsonl", "schema": LABELS},
    "models": {"worker": MODEL},
}


@pytest.fixture
def stopped(project, serve):
    """The second step has a failed item, so the third waits."""
    serve(each(parity))
    project.fill(3)
    project.fill_rows(3)
    project.recipe_file.write_text(yaml.safe_dump({"steps": [CONVERT, MOVE, LABEL]}))
    return project.run(code=1)


def test_the_terminal_and_the_api_name_each_step(project, stopped):
    assert "Step 2 of 3: move" in stopped.err and "--keep-going" in stopped.err
    status = project.cli("status").out
    assert "convert: finished, 3 items (3 done), script" in status and "label: waiting" in status
    assert "f003.txt (step move): " in status
    run = orchestrator.open_run(runs_dir=project.root / "runs")
    assert "Step label has not started" in run.summary()
    project.cli("resume", "--keep-going", "--yes", code=1)

    assert [batch.step for batch in run.batches()] == ["convert", "move", "label"]
    assert [result.step for result in run.results()] == ["convert"] * 3 + ["move"] * 3 + ["label"] * 3
    assert "Step label was run in batches: Say if n is even.\nItems: 3 (3 done).\nlabel:" in run.summary()
    assert "(step label): worker" in project.cli("log", "--batch", "3").out
    assert "Batch 2 of 3 (step move)" in project.cli("review", "--batch", "2").out
    patterns = project.cli("review", "--by-pattern").out
    assert "3 times in 3 files (step convert)" in patterns and "2 items (step label): label: odd" in patterns

    assert "(step convert)" in project.cli("notes", "--add", "Mind the gap.", "--step", "convert").out
    assert [note["step"] for note in json.loads(project.cli("notes", "--json").out)] == ["convert"]
    assert project.cli("notes", "--step", "label").out == ""
    assert "convert, move, label" in project.cli("notes", "--step", "lint", code=2).err

    patch = project.cli("diff").raw
    assert b"# Batch 2 (step move): " in patch and b"@@ row 1 @@" in patch
    for number, text in enumerate((patch, run.diff())):
        (copy := project.outside / f"copy{number}").mkdir()
        for n in (1, 2, 3):
            (copy / f"f00{n}.txt").write_text(f"old {n}\n")
        subprocess.run(["git", "apply"], input=text, cwd=copy, check=True)
        found = {file.name: file.read_text() for file in copy.iterdir()}
        assert found == {name: project[name] for name in ("f001.md", "f002.md", "f003.txt")}


def test_the_report_has_each_step(project, stopped, report, browser):  # noqa: F811
    browser.open(report())
    assert browser.texts("#steps b, #steps .tag") == [
        *("1. convert", "finished"),
        *("2. move", "finished with failures"),
        *("3. label", "waiting"),
    ]
    assert [title.partition(")")[0] for title in browser.texts("#plan h2")][1] == "Plan (step move"
    assert "(step convert)" in browser.text("#unusual") and "(step move)" in browser.text("#unusual")
    browser.click("#steps a", "1 failed")
    assert browser.texts("#view a.name, #view .step") == ["f003.txt", "move"]
    assert browser.problems() == []

    project.cli("resume", "--keep-going", "--yes", code=1)
    project["rows.csv"] = "n\n1\n3\n"
    project.cli("resume", "--refresh", "--keep-going", "--yes", code=1)
    browser.open(report())
    assert browser.texts(".labels a") == ["odd 2", "even 0"]
    browser.click("#summary a", "1 retired")
    assert browser.texts("#view [data-column=label]") == ["even"]


def test_an_agent_is_told_of_steps_and_no_step_may_run_commands(project, connect):  # noqa: F811
    project.fill(3)
    agent, with_check = connect(), {"steps": [CONVERT, {**MOVE, "check": "true"}]}
    assert "check (step move)" in agent.refused("start", recipe=with_check)
    with pytest.raises(orchestrator.InputError, match=r"check \(step move\)"):
        orchestrator.run(with_check, root=project.root, runs_dir=project.root / "runs")
    assert "`models`" in agent.refused("start", recipe={"steps": [CONVERT, LABEL]})

    recipe = {"steps": [CONVERT, MOVE, {**CONVERT, "name": "again"}]}
    plan = agent("plan", recipe=recipe)
    assert "Step 1 of 3: convert" in plan and "Not previewed: move, again." in plan
    status = agent("start", recipe=recipe)
    assert "Step again: waiting." in status and "keep_going" in status
    assert "Step again: finished" in agent("resume", keep_going=True)
    assert "# Batch 2 (step move)" in agent("diff")


def test_a_file_counts_once_however_often_it_is_renamed(project, report, browser):  # noqa: F811
    project.fill(2)
    again = 'def transform(item):\n    return Change(rename_to=item.path.replace(".md", ".rst"))\n'
    project.recipe(steps=[CONVERT, MOVE, {"name": "again", "items": {"files": "*.md"}, "script": again}])
    project.run()
    assert project.cli("diff", "--stat").out.endswith("2 files changed, 4 lines added, 2 removed\n")
    browser.open(report())
    assert browser.text("#summary a[href*='changes']") == "2"
    browser.click("nav a", "Changes")
    assert browser.text("#view h1 small") == "6 items, changes to 2 files"
