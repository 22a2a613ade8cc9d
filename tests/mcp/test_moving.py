"""The server finds a run that has moved, and names changes that are gone."""

from tests.moving.helpers import half_done, marks, renamed


def test_a_run_goes_on_in_a_renamed_workspace_and_missing_changes_are_named(project, connect):
    runs = project.outside / "runs"
    half_done(project, "--runs-dir", runs)
    moved = renamed(project)
    moved["f001.txt"] = "old 1\n"
    agent = connect(root=moved.root, runs_dir=runs)
    assert "missing from f001.txt" in agent("status")
    assert "missing from f001.txt" in agent("resume")
    assert "not here" in agent.refused("undo", batch=1)
    agent("undo", batch=1, force=True)
    assert "missing" not in agent("resume", retry=True)
    assert marks(moved) == [1, 1, 1, 1]
