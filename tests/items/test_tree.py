import os
import random
import subprocess

import pytest

from orchestrator.workspace.tree import Tree, matches


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True).stdout.decode()


def test_files_are_sorted_and_leave_out_what_is_not_the_users(tmp_path, write):
    kept = [".hidden", "a-b", "a.py", "a/b/c", "a/z", "a0", "runs/.gitkeep"]
    left_out = [".git/config", "a/.git", "runs/1/ledger.sqlite", "runs/1/x/log", "a/.orchestrator-x1.tmp"]
    write(dict.fromkeys(kept + left_out, ""))
    os.mkfifo(tmp_path / "pipe")
    tree = Tree(tmp_path)
    assert list(tree.files()) == kept
    assert list(tree.files("./a/")) == ["a/b/c", "a/z"]
    assert list(tree.files("a", depth=1)) == ["a/z"]
    assert list(tree.files("a.py")) == ["a.py"]
    assert all(map(tree.ignored, left_out))
    assert not any(list(tree.files(under)) for under in ("..", "/", "nowhere", ".git", "runs/1/x"))


def test_links_to_folders_are_not_followed(tmp_path, write):
    write({"real/a": ""})
    for name, target in {"folder": "real", "file": "real/a", "broken": "gone", "loop": "loop"}.items():
        (tmp_path / name).symlink_to(target)
    assert list(Tree(tmp_path).files()) == ["broken", "file", "loop", "real/a"]
    assert list(Tree(tmp_path).files("folder")) == []


def test_ignore_rules_hold_without_git(tmp_path, write):
    write({".gitignore": "\ufeff*.log\r\nbuild/\r\n", "a/.gitignore": "!keep.log\n"})
    write(dict.fromkeys(["x.log", "a/keep.log", "a/y.log", "build/z", "a/build"], ""))
    tree = Tree(tmp_path)
    assert list(tree.files()) == [".gitignore", "a/.gitignore", "a/build", "a/keep.log"]
    assert tree.ignored("build/not/there") and tree.ignored("build", is_dir=True) and not tree.ignored("build")


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("/app/a.py\n", ["b.log"]),
        ("*.log\n", ["a.py"]),
        ("app/\n*.log\n", ["a.py", "b.log"]),
        ("app/*\n", ["a.py", "b.log"]),
    ],
)
def test_a_workspace_inside_a_repository(tmp_path, write, rules, expected):
    write({".gitignore": rules, "app/a.py": "", "app/b.log": ""})
    git(tmp_path, "init", "-q")
    assert list(Tree(tmp_path / "app").files()) == expected
    write({".git/HEAD": "damaged, so that git refuses it"})
    assert list(Tree(tmp_path / "app").files()) == expected


def test_a_linked_work_tree_uses_the_repositorys_exclude_file(tmp_path, write):
    write({"main/.git/info/exclude": "a\n", "main/.git/worktrees/w/commondir": "../..\n"})
    write({"w/.git": "gitdir: ../main/.git/worktrees/w\n", "w/a": "", "w/b": ""})
    assert list(Tree(tmp_path / "w").files()) == ["b"]


RULES = r"""
a|a/|/a|a/b|a/*|a/**|**/b|**/b/|a/**/x.log|*.log|*|*/|/*|**|b/*.log|?.py|[xy].*|[!x].py|\#c|#c|\!d|e\ |x.log  |
[[:alpha:]].py|{x,y}.log|a/**/|x**|[|a//b|.*|a/b/|**/a/**|*.LOG|[^x].py|./a|a\
"""


@pytest.mark.parametrize("has_git", [True, False])
def test_agrees_with_git(tmp_path, write, monkeypatch, has_git):
    git(tmp_path, "init", "-q")
    names = ["x.log", "y.py", "#c", "!d", "e ", "{x,y}.log", ".h", "["]
    write({folder + name: "" for folder in ("", "a/", "b/", "a/b/", "a/b/a/") for name in names})
    chance, rules = random.Random(7), RULES.replace("\n", "").split("|")
    for _ in range(20 if has_git else 60):
        chosen = {
            name: "".join(chance.choice(["", "", "!"]) + rule + "\n" for rule in chance.sample(rules, 3))
            for name in (".gitignore", "a/.gitignore", ".git/info/exclude")
        }
        write(chosen)
        expected = sorted(git(tmp_path, "ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1])
        with monkeypatch.context() as patch:
            if not has_git:
                patch.setenv("PATH", str(tmp_path / "nowhere"))
            tree = Tree(tmp_path)
            assert tree.ignored("a/b/x.log") == ("a/b/x.log" not in expected)
            assert list(tree.files()) == expected, chosen


@pytest.mark.parametrize(
    ("path", "glob", "expected"),
    [
        ("a.py", "**/*.py", True),
        ("a/b.py", "*.py", False),
        (".github/x.yml", "**/*.{yml,yaml}", True),
        ("src/a.py", "./src/*.py", True),
        ("pages/[id].js", "pages/[id].js", True),
        ("tests/a/b.py", "tests", True),
        ("tests/a/b.py", "t*/", True),
        ("tests2/b.py", "tests", False),
        ("a\nb.py", "**/*.py", True),
        ("a.py\n", "*.py", False),
        ("A.PY", "*.py", False),
    ],
)
def test_matches(path, glob, expected):
    assert matches(path, [glob]) is expected
