"""Every kind of file goes through a run, a patch that real git applies, and undo. Only the edit differs."""

import codecs
import os
import shutil
import subprocess

import pytest

from orchestrator.core.text import LARGEST_FILE
from tests.support.project import REPLACE, Project, each, items_in

TEXT = "first\nold\nlast\n"
NAMES = ["señal/año 1.txt", "-n.txt", "a'b $(x) *.txt", 'quo"te\\.txt', "tab\tand\nline.txt", "n" * 251 + ".txt"]
PLAIN = {
    "crlf.txt": b"old\r\nkeep\r\n",
    "cr.txt": b"first\rold\rlast\r",
    "mixed.txt": b"one\r\ntwo\nold\r\nthree\nlone\rcr\r\n",
    "bom.txt": codecs.BOM_UTF8 + b"old\n",
    "latin.txt": b"old\ncaf\xe9\n",
    "not-cp1252.txt": b"old\n\x81\x8d\n",
    "shift-jis.txt": "# coding: shift_jis\nold 日本語\n".encode("shift_jis"),
    "no-final-newline.txt": b"first\nold",
    "blank-end.txt": b"old \t\n\n\n",
    "separators.txt": "a\x0cb\u2028c\x85d\nold\n".encode(),
    "run.txt": b"#!/bin/sh\nold\n",
    "private.txt": b"old\n",
    "real.txt": b"old\n",
    **dict.fromkeys(NAMES, TEXT.encode()),
}
WIDE = {f"{encoding}.txt": encoding for encoding in ("utf-16-le", "utf-16-be", "utf-32-le")}


def wide(word):
    return {name: f"\ufefffirst\r\n{word}\r\n\u0a0a\r\n".encode(encoding) for name, encoding in WIDE.items()}


def git_apply(project, patch, *flags):
    environment = {**os.environ, "GIT_CEILING_DIRECTORIES": str(project.outside)}
    command = ["git", "apply", "--whitespace=nowarn", *flags]
    subprocess.run(command, input=patch, cwd=project.root, env=environment, check=True)


def as_git_sees(tree):
    return {path: (entry[0], entry[1] & 0o100) for path, entry in tree.items() if entry}


def copy_of(project):
    copy = Project(project.outside / "copy")
    shutil.copytree(project.root, copy.root, symlinks=True, dirs_exist_ok=True)
    return copy


def require_patch_to_fit(project, copy):
    patch, before = project.cli("diff").raw, copy.tree()
    git_apply(copy, patch)
    assert as_git_sees(copy.tree()) == as_git_sees(project.tree())
    git_apply(copy, patch, "-R")
    assert as_git_sees(copy.tree()) == as_git_sees(before)


@pytest.mark.parametrize("worker", ["script", "edits", "whole files"])
def test_only_the_edit_differs(project, serve, worker):
    for name, data in {**PLAIN, **wide("old"), "binary.txt": b"old\0\xff", "empty.txt": b""}.items():
        project[name] = data
    (project.root / "run.txt").chmod(0o755)
    (project.root / "private.txt").chmod(0o600)
    (project.root / "link.txt").symlink_to("real.txt")
    copy, before = copy_of(project), project.tree()
    # Doing a file twice, as through its link, would show.
    if worker == "script":
        project.recipe(script=REPLACE.replace('"new"', '"older"'), check="test -f {path}", verify="ls -d {paths}")
    else:
        server = serve(each(lambda item: answer(item, worker)))
        project.agent_recipe(batch={"size": 30})

    assert "binary.txt" in project.run(code=1).text
    edited = {name: data.replace(b"old", b"older") for name, data in PLAIN.items()} | wide("older")
    edited["link.txt"] = edited["real.txt"]
    assert project.tree() == before | {name: (data, before[name][1]) for name, data in edited.items()}
    if worker != "script":
        shown = [item.text for seen in server.requests for item in items_in(seen)]
        assert not any("\ufeff" in text or "\r\n" in text for text in shown)
    assert b"@@\n-old\r\n+older\r\n keep\r\n" in project.cli("diff").raw
    require_patch_to_fit(project, copy)
    project.cli("rewind", "--to", 0)
    assert project.tree() == before
    assert (project.root / "link.txt").is_symlink()


def answer(item, worker):
    if "old" not in item.text:
        return {"edits": []}
    if worker == "edits" or "\\" in item.path:  # `items_in` leaves a name's escapes as they are.
        return {"edits": [{"old": "old", "new": "older"}]}
    return {"files": [{"path": item.path, "text": item.text.replace("old", "older")}]}


def test_a_patch_holds_new_renamed_deleted_and_shared_files_also_after_an_undo(project):
    script = """
def transform(item):
    index = {"index.md": open("index.md").read() + item.path + "\\n"}
    if "gone" in item.path:
        return Change(delete=True, files=index)
    if "move" in item.path:
        return Change(rename_to="sub dir/ñ " + item.path, text=item.text.replace("old", "new"), files=index)
    return Change(files={**index, "made/" + item.path: item.text})
"""
    for name in ("gone", "move", "stay"):
        project[f"{name} 1.txt"], project[f"{name} empty.txt"] = TEXT, ""
    (project.root / "move 1.txt").chmod(0o755)
    project["index.md"] = "# Index\n"
    project.recipe(script=script, writable=["**"], batch={"size": 1, "concurrency": 1})
    copy = copy_of(project)
    project.run()
    require_patch_to_fit(project, copy)
    project.cli("undo", "--batch", 3)
    require_patch_to_fit(project, copy)


def test_files_that_cannot_be_done_are_each_reported(project):
    project["large.txt"] = b"old\n" * (LARGEST_FILE // 4 + 1)
    project["binary.txt"] = b"old\0"
    project["latin.txt"] = b"old caf\xe9\n"
    (project.outside / "secret.txt").write_text("old\n")
    (project.root / "out.txt").symlink_to(project.outside / "secret.txt")
    project.recipe(script=REPLACE.replace('"new"', '"\\u65e5"'), items={"files": "*.txt", "matching": "old"})
    before = project.tree()
    project.run(code=1)
    reasons = {failure["item"]: failure["reason"] for failure in project.status()["failures"]}
    words = {"large.txt": "larger", "binary.txt": "binary", "latin.txt": "cannot hold", "out.txt": "outside"}
    assert {name: words[name] in reason for name, reason in reasons.items()} == dict.fromkeys(words, True)
    assert project.tree() == before


def test_nothing_is_written_outside_what_the_recipe_allows(project):
    targets = ["../escaped", str(project.outside / "escaped"), "door/escaped", ".git/config", "ok/../other", "ok/fine"]
    project.fill(len(targets))
    project[".git/config"] = "kept"
    (project.root / "door").symlink_to(project.outside)
    script = f'def transform(item):\n    return Change(files={{{targets}[int(item.path[1:4]) - 1]: "x"}})\n'
    project.recipe(script=script, items={"files": "*.txt"}, writable=["ok/**", "door/**", "**/config", "**/escaped"])
    project.run(code=1)
    assert project.counts() == {"done": 1, "failed": 5}
    assert (project["ok/fine"], project[".git/config"]) == ("x", "kept")
    assert not (project.outside / "escaped").exists() and not (project.root / "other").exists()


def test_extended_attributes_are_kept(project):
    project.fill(1)
    try:
        os.setxattr(project.root / "f001.txt", "user.tag", b"mine")
    except (AttributeError, OSError):
        pytest.skip("no extended attributes here")
    project.recipe(script=REPLACE)
    project.run()
    assert (project.texts(), os.getxattr(project.root / "f001.txt", "user.tag")) == (["new 1\n"], b"mine")
