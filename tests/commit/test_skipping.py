"""What `--skip` leaves out stays out, and the lists that remember it."""

import shutil

from orchestrator.core.changes import digest
from tests.support.project import APPEND


def test_a_skipped_file_stays_out_until_only_asks_for_it(project, git):
    git.start_with(["a/1.txt", "a/2.txt", "a/3.txt"], "--limit", 2, size=1)
    project.cli("commit", "--skip", "a/2.txt")
    project.cli("resume", "--yes")
    assert "--skip: a/2.txt. `--only a/2.txt` commits it." in project.cli("commit", "--only", "a").err
    assert git.changes() == [" M a/2.txt"]
    project.cli("commit", "--only", "a/2.txt")
    project.cli("undo", "--item", "a/2.txt")
    assert "Made 1 commit" in project.cli("commit").out
    assert git.changes() == []


def test_a_skip_belongs_to_its_branch_even_if_it_leaves_nothing_to_commit(project, git):
    git.start_with(["a/1.txt", "b/2.txt"])
    sliced = ("commit", "--by", "folder", "--branch", "job")
    project.cli(*sliced, "--skip", "b")
    assert "Still left out" in project.cli(*sliced).err
    assert git.branches() == ["job/a"]
    project.cli(*sliced, "--only", "b")
    assert "Still left out" not in project.cli(*sliced).err
    assert "nothing left" in project.cli("commit", "--skip", "*/*.txt").out
    assert "Still left out" in project.cli("commit").err
    assert git.subjects() == ["mine"]
    git("commit", "--message=By hand", "a")
    assert "--skip: b/2.txt. " in project.cli("commit").err


def test_lists_that_are_missing_or_newer(project, git):
    git.start_with(["a/1.txt", "b/2.txt", "c/3.txt"], script=APPEND)
    project.cli("commit", "--by", "folder", "--branch", "job", "--skip", "c")
    shutil.rmtree(folder := project.ledger_file().parent / "commits")
    assert "what job/a holds" in project.cli("commit", "--by", "folder", "--branch", "job", code=1).err
    git.merge("job/a")
    assert "what --skip left out" in project.cli("commit", code=1).err
    assert "committed by hand" in project.cli("commit", "--only", "a", "--only", "b").err
    assert git.changes() == [" M c/3.txt"]
    name = digest(newer := b'{"version": 2}')[:16]
    (folder / f"{name}.json").write_bytes(newer)
    git("commit", "--allow-empty", f"--message=Orchestrator-Part: {folder.parent.name} {name}")
    assert "newer orchestrator" in project.cli("commit", code=2).err
