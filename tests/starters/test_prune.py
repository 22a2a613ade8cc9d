import os
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from orchestrator.core.changes import Content, FileChange
from orchestrator.ledger.intents import Intent
from orchestrator.ledger.runs import Runs, writing
from orchestrator.operations.prune import Policy, delete, old_runs
from tests.support.project import APPEND
from tests.support.terminal import on_terminal


@pytest.fixture
def add_run(project):
    """Copies a finished run, under ever later names."""
    project.fill(1)
    project.recipe(script=APPEND)
    project.run("--runs-dir", project.outside / "model")
    (model,) = (project.outside / "model").iterdir()
    made = []

    def add(label, days=0, change=None):
        made.append(folder := project.root / "runs" / f"20260101-000000-{len(made):03}-{label}")
        shutil.copytree(model, folder)
        if change:
            with writing(folder) as ledger:
                change(ledger)
        os.utime(folder / "ledger.sqlite", (time.time() - days * 86_400,) * 2)
        return folder

    return add


def left(project):
    return [name.split("-", 3)[-1] for name in sorted(os.listdir(project.root / "runs"))]


def test_by_age_and_by_number(project, add_run):
    for label, days in (("a", 50), ("b", 20), ("c", 10), ("d", 9), ("e", 0)):
        add_run(label, days)
    add_run("dry", 0, lambda ledger: ledger.amend_setup(dry=True))
    before = project.tree()
    for flags, expected in (([], "bcde"), (["--older-than", "1w", "--keep", 3], "cde"), (["--keep", 1], "e")):
        project.cli("prune", "--yes", *flags)
        assert left(project) == [*expected, "dry"]
    assert "no run is older than 30d" in project.cli("prune").out
    assert "as in 30d" in project.cli("prune", "--older-than", "soon", code=2).err
    assert project.tree() == before


def test_it_shows_and_asks(project, add_run):
    name = add_run("old", 40).name
    assert name in project.cli("prune", "--dry-run").out
    stopped = project.cli("prune", code=2)
    assert name in stopped.out and "--yes" in stopped.err
    assert on_terminal(project, "prune", replies=[("[y/N]", "\n")])[0] == 2
    assert left(project) == ["old"]
    assert on_terminal(project, "prune", replies=[("[y/N]", "y\n")])[0] == 0
    assert left(project) == []


def test_what_it_never_deletes(project, add_run):
    change = FileChange("f001.txt", None, Content(b"x", 0o644))
    add_run("paused", change=lambda ledger: ledger.set_state("paused"))
    add_run("killed", change=lambda ledger: ledger.set_state("running"))
    add_run("intent", change=lambda ledger: ledger.intents.record(Intent([change]), []))
    add_run("unsynced", change=lambda ledger: ledger.intents.close([change]))
    add_run("output", change=lambda ledger: setattr(ledger.steps[0].step_state, "results_due", True))
    with closing(sqlite3.connect(add_run("newer") / "ledger.sqlite")) as newer:
        newer.execute("PRAGMA user_version = 999")
    (add_run("damaged") / "ledger.sqlite").write_bytes(b"no database" * 100)
    add_run("renamed").rename(project.root / "runs/renamed")
    link = add_run("link")
    link.symlink_to(link.rename(project.outside / "elsewhere"))
    project["runs/notes.txt"] = project["runs/20260101-000000-099-mine/a.txt"] = project["kept/a.txt"] = "mine\n"
    live, finished = add_run("live"), add_run("finished")
    (finished / "shortcut").symlink_to(project.root / "kept")
    everything = set(left(project))
    with writing(live):
        said = project.cli("prune", "--keep", 0, "--yes").err
        assert everything - set(left(project)) == {"finished"}
        project.cli("prune", "--keep", 0, "--unfinished", "--yes")
    assert everything - set(left(project)) == {"finished", "paused", "killed"}
    for reason in ("--unfinished", "cut off while writing", "newer orchestrator", "damaged", "another process"):
        assert reason in said
    assert project["kept/a.txt"] == "mine\n" and (link / "ledger.sqlite").exists()


def test_a_run_that_is_used_while_the_question_stands_is_kept(project, add_run):
    folder = add_run("old", 40)
    (run,) = old_runs(Runs(folder.parent), Policy())
    with writing(folder) as ledger:
        ledger.steps[0].step_state.notes_room = 1
    assert delete(run, Policy()) == "it has just been used"
    assert left(project) == ["old"]


def test_after_a_kill_at_any_write_the_run_is_whole_or_gone(project, add_run):
    for write in range(1, 20):
        folder = add_run("old", 40)
        (folder / "report.html").touch()
        killed = project.cli("prune", "--yes", die_at=write, code=None).killed
        if Runs(folder.parent).folders():
            assert project.counts() == {"done": 1} and (folder / "report.html").exists()
        project.cli("prune", "--yes")
        assert left(project) == []
        if not killed:
            break
    assert 4 < write < 19
