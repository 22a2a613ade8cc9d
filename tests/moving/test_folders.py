"""A run follows its folder, and changes no other."""

import json
import shutil
from functools import partial

import pytest

import orchestrator
from tests.moving.helpers import ONE_BY_ONE, at, copied, forget_location, half_done, marks, renamed
from tests.safety.helpers import die_before_batch
from tests.support.project import APPEND, MODEL, each, gate, planning, wait_for

either_format = pytest.mark.parametrize("prepare", [lambda project: None, forget_location], ids=["now", "format 1"])


@either_format
def test_a_copy_is_changed_and_the_original_is_not(project, prepare):
    half_done(project)
    prepare(project)
    copy = copied(project)
    assert copy.status()["root"] == str(copy.root)
    assert "followed its folder" in copy.cli("undo", "--batch", 1).err
    copy.run()
    assert (marks(project), marks(copy)) == ([1, 1, 0, 0], [0, 1, 1, 1])
    project.cli("rewind", "--to", 0)
    assert (marks(project), marks(copy)) == ([0, 0, 0, 0], [0, 1, 1, 1])


@either_format
def test_a_renamed_project_goes_on_though_another_has_taken_its_name(project, prepare):
    half_done(project)
    prepare(project)
    moved = renamed(project)
    project.fill(4)
    moved.run()
    assert (marks(project), marks(moved)) == ([0, 0, 0, 0], [1, 1, 1, 1])


@either_format
def test_a_recipe_and_a_root_inside_the_moved_folder_move_with_it(project, prepare):
    project.recipe_file = project.root / "job.yaml"
    at(project, project.root / "src").fill(4)
    project.recipe(script=APPEND, batch=ONE_BY_ONE)
    project.run("--root", "src", "--limit", 2)
    prepare(project)
    copy, moved = copied(project), renamed(project)
    moved.recipe(script=APPEND, batch={"size": 2})
    assert "edited since" in moved.run("--root", "src", code=2).err
    moved.cli("resume", "--yes")
    assert copy.status()["recipe"] == str(copy.recipe_file)
    assert [marks(at(each, each.root / "src")) for each in (moved, copy)] == [[1, 1, 1, 1], [1, 1, 0, 0]]


def test_do_goes_on_after_a_rename(project, serve):
    def add_mark(item):
        return {"edits": [{"old": item.text, "new": item.text + "mark\n"}]}

    serve(planning([{"strategy": "script", "script": APPEND}], each(add_mark)))
    project.fill(4)
    command = ("do", "Add a mark.", "*.txt", "--model", MODEL, "--yes")
    project.cli(*command, "--limit", 2)
    moved = renamed(project)
    assert "Resuming" in moved.cli(*command).err
    assert marks(moved) == [1, 1, 1, 1]


def test_a_workspace_that_leaves_its_runs_behind_is_found_again(project):
    runs = ("--runs-dir", project.outside / "shared/runs")
    half_done(project, *runs)
    moved = renamed(project)
    assert json.loads(at(project, project.outside / "shared").cli("status", "--json").out)["root"] == str(moved.root)
    moved.run("--limit", 1, *runs)
    # As a move to another disk: nothing but the files is the same.
    far = copied(moved, "far/away")
    shutil.rmtree(moved.root)
    elsewhere = at(project, project.outside / "shared")
    assert "workspace is gone" in elsewhere.cli("status").out
    assert "is gone" in elsewhere.cli("resume", "--yes", code=2).err
    far.run(*runs)
    assert marks(far) == [1, 1, 1, 1]


def test_a_fresh_clone_does_not_inherit_the_run_of_a_deleted_workspace(project):
    runs, clone = ("--runs-dir", project.outside / "runs"), at(project, project.outside / "clone")
    half_done(project, *runs)
    clone.fill(4)
    shutil.rmtree(project.root)
    assert "Starting" in clone.run(*runs).err
    assert marks(clone) == [1, 1, 1, 1]


def test_a_copy_that_shares_the_runs_folder_cannot_change_the_original(project):
    (project.outside / "runs").mkdir()
    (project.root / "runs").symlink_to(project.outside / "runs")
    half_done(project)
    copy = copied(project)
    assert "looks like a copy" in copy.cli("undo", "--batch", 1, code=2).err
    assert "are in place here" in copy.run("--dry-run").err
    assert marks(project) == marks(copy) == [1, 1, 0, 0]
    at(project, project.outside).cli("undo", "--batch", 1)
    assert marks(project) == [0, 1, 0, 0]


@either_format
def test_a_run_folder_alone_is_read_only_as_a_copy_and_works_when_moved(project, prepare):
    half_done(project)
    prepare(project)
    other = at(project, project.outside / "other")
    other["unrelated.txt"] = "old\n"
    shutil.copytree(project.root / "runs", other.root / "runs")
    assert "+mark" in other.cli("diff").out
    for command in (["undo", "--batch", 1], ["resume", "--yes"]):
        assert "without its workspace" in other.cli(*command, code=2).err
    assert marks(project) == [1, 1, 0, 0]
    shutil.rmtree(project.root / "runs")
    other.cli("resume", "--yes")
    assert (marks(project), other["unrelated.txt"]) == ([1, 1, 1, 1], "old\n")


def test_a_kill_is_recovered_in_the_folder_that_the_command_is_given_in(project):
    project.fill(3)
    project.recipe(script=APPEND, batch=ONE_BY_ONE)
    assert project.run(prepare=partial(die_before_batch, 2), code=None).killed
    copy = copied(project)
    copy.run()
    assert (marks(project), marks(copy)) == ([1, 1, 0], [1, 1, 1])
    # Only the lock's note leads from another runs folder to the run that was cut off.
    moved = renamed(project)
    moved.recipe(script="def transform(item):\n    return None\n")
    assert "rolled back" in moved.run("--runs-dir", project.outside / "other-runs").err
    assert marks(moved) == [1, 0, 0]


def test_a_run_whose_folder_is_renamed_under_it_pauses_and_blames_no_item(project):
    project.fill(4)
    verify, reached, opened = gate(project, passes=2)
    project.recipe(script=APPEND, batch=ONE_BY_ONE, verify=verify)
    running = project.start_run()
    wait_for(reached.exists)
    moved = renamed(project)
    opened.touch()
    stopped = running.wait()
    assert (stopped.code, "was moved" in stopped.err, project.root.exists()) == (3, True, False)
    moved.cli("resume", "--yes")
    assert marks(moved) == [1, 1, 1, 1]


def test_the_api_follows_and_prune_clears_only_its_own_maps(project, serve, monkeypatch):
    server = serve(each(lambda item: {"result": {"label": "x"}}))
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    schema = {"type": "object", "properties": {"label": {"type": "string"}}}
    label = partial(orchestrator.Checkpoint([]).map, "Label it.", ["a", "b"], schema, model=MODEL, use_cache=False)
    first = label(runs_dir=project.root / "runs")
    half_done(project)
    copy, asked = copied(project), len(server.requests)
    orchestrator.run(project.recipe_file, root=copy.root, runs_dir=copy.root / "runs")
    assert (marks(project), marks(copy)) == ([1, 1, 0, 0], [1, 1, 1, 1])
    assert (label(runs_dir=copy.root / "runs").name, len(server.requests)) == (first.name, asked)
    copy.cli("prune", "--keep", 0, "--yes")
    assert [len(list(each.root.glob("runs/maps/*"))) for each in (project, copy)] == [1, 0]


@either_format
def test_a_copy_stays_on_its_own_when_the_original_loses_its_runs(project, prepare):
    half_done(project)
    prepare(project)
    copy = copied(project)
    shutil.rmtree(project.root / "runs")
    copy.cli("undo", "--batch", 1)
    assert (marks(project), marks(copy)) == ([1, 1, 0, 0], [0, 1, 0, 0])


def test_a_command_in_a_clone_does_not_change_the_original(project):
    runs, clone = ("--runs-dir", project.outside / "runs"), at(project, project.outside / "clone")
    half_done(project, *runs)
    clone.fill(4)
    assert "looks like a copy" in clone.cli("resume", "--yes", *runs, code=2).err
    assert marks(project) == [1, 1, 0, 0]
