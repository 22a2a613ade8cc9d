import gc
import os
import shutil
import subprocess

import pytest

from orchestrator.workspace.tree import Tree
from tests.support.project import REPLACE


def git(folder, *arguments):
    settings = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always"]
    subprocess.run(["git", *settings, *arguments], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def global_ignore(fenced_off):
    file = fenced_off / "config" / "git" / "ignore"
    file.parent.mkdir(parents=True)
    file.write_text("scratch/\n")
    return file


def test_a_run_edits_what_git_would_list(project, global_ignore):
    git(project.root, "init", "-q")
    listed, ignored = ["src/lib/a.txt", "new.txt"], ["scratch/b.txt", "src/lib/built.txt", "mine.txt"]
    for name in listed + ignored:
        project[name] = "old\n"
    project[".gitignore"], project[".git/info/exclude"] = "lib/\n", "mine.txt\n"
    git(project.root, "add", "--force", "src/lib/a.txt")
    project.recipe(script=REPLACE)
    project.run()
    assert [name for name in listed + ignored if project[name] == "new\n"] == listed


def test_without_git_the_ignore_files_hold_and_the_user_is_told(project):
    git(project.root, "init", "-q")
    project["a.txt"], project["lib/b.txt"], project[".gitignore"] = "old\n", "old\n", "lib/\n"
    project.recipe(script=REPLACE)
    project.env["PATH"] = str(project.outside / "nowhere")
    said = project.cli("validate", project.recipe_file).text
    assert "git cannot be started" in " ".join(said.split()) and "1 item" in said


def test_a_repository_that_git_refuses_is_not_taken_for_the_one_around_it(tmp_path, write):
    git(tmp_path, "init", "-q")
    write({".gitignore": "a\n", "inner/.git/HEAD": "", "inner/.gitignore": "b\n", "inner/a": "", "inner/b": ""})
    notices = []
    assert list(Tree(tmp_path, notice=notices.append).files("inner")) == ["inner/.gitignore", "inner/a"]
    assert len(notices) == 1 and "git says" in notices[0]


def test_outside_a_repository_the_global_file_has_no_say(tmp_path, write, global_ignore):
    write({"scratch/a": ""})
    assert list(Tree(tmp_path).files()) == ["scratch/a"]


def test_a_workspace_below_the_top(tmp_path, write, global_ignore):
    git(tmp_path, "init", "-q")
    write({".gitignore": "*.log\n"} | dict.fromkeys(["[a]/x.log", "[a]/y.log", "[a]/z", "[a]/scratch/w"], ""))
    git(tmp_path, "add", "--force", "--", ":(literal)[a]/x.log")
    assert list(Tree(tmp_path / "[a]").files()) == ["x.log", "z"]


def test_a_workspace_in_an_ignored_folder_has_its_own_rules_and_its_tracked_files(tmp_path, write, global_ignore):
    git(tmp_path, "init", "-q")
    write({"scratch/w/.gitignore": "lib/\n"} | dict.fromkeys(["scratch/w/a", "scratch/w/lib/b", "scratch/w/lib/c"], ""))
    git(tmp_path, "add", "--force", "scratch/w/lib/b")
    assert list(Tree(tmp_path / "scratch/w").files()) == [".gitignore", "a", "lib/b"]


def test_submodules_and_nested_repositories_have_their_own_rules(tmp_path, write, global_ignore):
    write({"origin/.gitignore": "*.gen\n", "origin/tracked.gen": "", "origin/a.log": ""})
    for step in (["init", "-q"], ["add", "--force", "."], ["commit", "-qm", "Start"]):
        git(tmp_path / "origin", *step)
    write({"top/.gitignore": "*.log\nhidden/\nmodule/\n"})
    top = tmp_path / "top"
    git(top, "init", "-q")
    git(top, "submodule", "add", "--force", "../origin", "module")
    for name in ("nested", "hidden"):
        git(top, "clone", "-q", "../origin", name)
    for name in ("module", "nested"):
        write({f"top/{name}/new.gen": "", f"top/{name}/scratch/x": "", f"top/{name}/new.log": ""})
    own = [".gitignore", "a.log", "new.log", "tracked.gen"]
    inner = [f"{name}/{file}" for name in ("module", "nested") for file in own]
    assert list(Tree(top).files()) == [".gitignore", ".gitmodules", *inner]
    assert Tree(top).ignored("hidden/a.log")


def test_odd_names_links_and_files_that_come_later(tmp_path, write, monkeypatch):
    git(tmp_path, "init", "-q")
    stems = [":(top)a", ":!b", "-c", "[d]", "*", "e\nf", 'g"\\', "ü ", os.fsdecode(b"\xff")]
    write({".gitignore": "*.log\nbuild/\n"} | {f"{stem}.{end}": "" for stem in stems for end in ("log", "txt")})
    (tmp_path / "link").symlink_to(".")
    for name, value in {"GIT_DIR": "/nowhere", "GIT_LITERAL_PATHSPECS": "1", "GIT_FLUSH": "0"}.items():
        monkeypatch.setenv(name, value)
    notices = []
    tree = Tree(tmp_path, notice=notices.append)
    assert list(tree.files()) == sorted([".gitignore", *(f"{stem}.txt" for stem in stems)])
    assert not tree.ignored("link/-c.txt") and not tree.ignored("link", is_dir=True)
    assert tree.ignored("build", is_dir=True) and tree.ignored("build/later") and not tree.ignored("later")
    assert notices == []


def test_git_is_started_twice_for_any_number_of_files_and_ends_with_the_listing(tmp_path, write, monkeypatch):
    write({f"work/{folder}/{name}.txt": "" for folder in range(10) for name in range(10)})
    git(tmp_path / "work", "init", "-q")
    write({"bin/git": f'#!/bin/sh\necho $$ >> {tmp_path}/started\nexec {shutil.which("git")} "$@"\n'})
    (tmp_path / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    assert len(list(Tree(tmp_path / "work").files())) == 100
    gc.collect()
    started = (tmp_path / "started").read_text().split()
    assert len(started) == 2
    with pytest.raises(ProcessLookupError):
        os.kill(int(started[-1]), 0)
