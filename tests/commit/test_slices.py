"""`--by`, `--only` and `--skip`: which files go into which commit, and on which branch."""

import os
import shutil

from tests.support.project import APPEND

TASK = "Replace old with new"
MOVE = """
def transform(item):
    return Change(text="new\\n", rename_to="b/moved.txt" if item.path == "a/move.txt" else None)
"""


def test_a_rename_across_folders_is_a_slice_of_its_own(project, git):
    git.start_with(["a/1.txt", "a/move.txt", "b/2.txt", "top.txt"], script=MOVE, writable=["b/*"])
    project["a/1.txt"] += "mine\n"
    project.cli("commit", "--by", "folder", "--squash")
    assert git.subjects()[1:] == [f"{TASK} ({title})" for title in ("a/", "b/", "top-level files", "a/ + b/")]
    assert [git.files_of(f"HEAD~{n}") for n in (3, 0)] == [["a/1.txt"], ["a/move.txt", "b/moved.txt"]]
    assert git.changes() == [" M a/1.txt"]
    assert "nothing left" in project.cli("commit").out


def test_only_takes_a_whole_group_and_skip_leaves_a_file_for_later(project, git):
    items = {"files": "**/*.txt", "together": "folder"}
    git.start_with(["a/1.txt", "a/2.txt", "b/3.txt", "b/4.txt"], script=APPEND, items=items)
    assert "has not changed such a file" in project.cli("commit", "--only", "c", code=2).err
    assert "names: a/2.txt" in project.cli("commit", "--only", "**/1.*").err
    assert git.files_of("HEAD") == ["a/1.txt", "a/2.txt"]
    assert "go together with: b/4.txt" in project.cli("commit", "--skip", "b/3*").err
    assert git.changes() == [" M b/3.txt"]
    project.cli("commit", "--only", "b/3.txt")
    assert (git.subjects()[-1], git.changes()) == (f"{TASK} (part of batch 2)", [])


def test_what_only_has_committed_is_taken_back_once(project, git):
    git.start_with(["a/1.txt", "b/2.txt"])
    project.cli("commit", "--only", "a")
    project.cli("undo", "--item", "a/1.txt")
    project.cli("commit", "--squash")
    assert git.changes() == []
    project.cli("resume", "--retry", "--yes")
    project.cli("commit")
    assert "nothing left" in project.cli("commit").out
    assert git.changes() == []


def test_a_deleted_file_comes_back_with_what_the_same_commit_did_to_it(project, git):
    project["a/1.txt"] = "old\n"
    git.save()
    delete = "def transform(item):\n    return Change(delete=True)\n"
    project.recipe(steps=[{"name": "mark", "script": APPEND}, {"name": "drop", "script": delete}])
    project.run()
    project.cli("commit", "--by", "folder")
    project.cli("rewind", "--to", 1)
    project.cli("commit")
    assert (git("show", "HEAD:a/1.txt"), git.changes()) == ("old\nmark\n", [])


def test_owners_are_those_of_the_commit_and_count_from_the_top(project, git_above):
    git = git_above
    git.start_with(["a/1.txt", "b/2.txt", "c/3.txt"])
    assert "needs a CODEOWNERS file" in project.cli("commit", "--by", "owner", code=2).err
    (git.top / ".github").mkdir()
    (git.top / "CODEOWNERS").write_text("* @ignored\n")
    (git.top / ".github/CODEOWNERS").write_text("/work/a/ @org/Web @bo\n/work/b/ @BO @org/web\n!c @no\n/c/ @no\n")
    assert "is not committed" in project.cli("commit", "--by", "owner", code=2).err
    git("add", ".github", "CODEOWNERS")
    git("commit", "--quiet", "--message=Owners")
    (git.top / ".github/CODEOWNERS").write_text("* @later\n")
    said = project.cli("commit", "--by", "owner", "--branch", "job").err
    assert "line 3: ! does not" in said
    assert "have not committed does not count" in said
    assert {name: git.files_of(name) for name in git.branches()} == {
        "job/bo-web": ["work/a/1.txt", "work/b/2.txt"],
        "job/no-owner": ["work/c/3.txt"],
    }


def test_branches_have_names_that_git_takes_and_are_added_to(project, git):
    folders = [".github", "Docs", "a.lock", "docs", "my files", "taken"]
    git.start_with([*(f"{folder}/1.txt" for folder in folders), "taken/2.txt"], "--limit", 6)
    git("branch", "job")
    assert "beside the branch job" in project.cli("commit", "--by", "folder", "--branch", "job", code=2).err
    git("branch", "--move", "job", "job/taken/mine")
    before = (project.tree(), (project.root / ".git/index").read_bytes(), git("rev-parse", "HEAD"))
    project.cli("commit", "--by", "folder", "--branch", "job")
    assert (project.tree(), (project.root / ".git/index").read_bytes(), git("rev-parse", "HEAD")) == before
    names = [f"job/{name}" for name in ("github", "Docs", "a-lock", "docs-2", "my-files", "taken-2")]
    assert [git.files_of(name) for name in names] == [[f"{folder}/1.txt"] for folder in folders]
    assert {git("rev-parse", f"{name}^") for name in names} == {before[2]}
    project.cli("resume", "--yes")
    assert "Made 1 commit on 1 branch" in project.cli("commit", "--by", "folder", "--branch", "job").out
    assert git.files_of("job/taken-2") == ["taken/2.txt"]
    assert "2 files" in (project.ledger_file().parent / "pull-requests/job/taken-2.md").read_text()
    for name, how in zip(names, ("merge", "squash", "rewrite"), strict=False):
        git.merge(name, how)
    project.cli("commit", "--squash")
    assert git.files_of("HEAD") == ["docs/1.txt", "my files/1.txt", "taken/1.txt", "taken/2.txt"]


def test_all_branches_are_made_or_none(project, git):
    git.start_with(["a/1.txt", "b/2.txt"])
    flags = ("commit", "--by", "folder", "--branch", "job")
    project[".git/refs/heads/job/b.lock"] = ""
    assert "Nothing was committed" in project.cli(*flags, code=2).err
    assert git.branches() == []
    (project.root / ".git/refs/heads/job/b.lock").unlink()
    wrapper = project.outside / "bin/git"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\n{shutil.which("git")} "$@" || exit\n[ $1 != update-ref ] || kill -9 $PPID\n')
    wrapper.chmod(0o755)
    project.env["PATH"] = f"{wrapper.parent}:{os.environ['PATH']}"
    assert project.cli(*flags, code=None).killed
    assert git.branches() == ["job/a", "job/b"]
    assert len(list(project.root.glob("runs/*/pull-requests/job/*.md"))) == 2
    assert "nothing left" in project.cli(*flags).out


def test_a_slice_comes_after_those_that_it_imports(project, git):
    project["app/main.py"], project["lib/base.py"] = "import lib.base\nold = 1\n", "old = 2\n"
    git.start_with([], items={"files": "**/*.py", "order": "imports"})
    assert "import them" in project.cli("commit", "--only", "app", "--branch", "other").err
    project.cli("commit", "--by", "folder")
    assert git.subjects()[1:] == [f"{TASK} (lib/)", f"{TASK} (app/)"]
    description = project.ledger_file().parent / f"pull-requests/app-{git('rev-parse', 'HEAD')[:10]}.md"
    assert "Builds on: `lib/`" in description.read_text()
