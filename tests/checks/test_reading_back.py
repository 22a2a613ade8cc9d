"""What a command did to its copy can be read back, from a private copy and from a mirror alike."""

import asyncio

import pytest

from orchestrator.core.changes import Content, FileChange
from orchestrator.process.children import Children
from orchestrator.process.overlays import SWITCH
from orchestrator.recipe.schema import Command
from orchestrator.workspace.copies import Copies
from orchestrator.workspace.workspace import Workspace


@pytest.fixture(params=["private copy", "mirror"])
def workspace(request, project, monkeypatch):
    if request.param == "mirror":
        monkeypatch.setenv(SWITCH, "0")
    else:
        request.getfixturevalue("overlays")
    project[".gitignore"] = "deps/\ncache/\n"
    for name in ("a", "b", "same", "gone/deep/c", "anew/d", "anew/e", "deps/index", "deps/other"):
        project[name] = "old"
    return Workspace(project.root)


def content(text):
    return text and Content(text.encode(), 0o644)


def in_turn(workspace, *steps):
    """Each step is a command and the files to show it. Gives its output and what it wrote."""

    async def main():
        results = []
        async with Children(outside=workspace.root) as children:
            copies = Copies(workspace, children)
            for line, shown in steps:
                command = Command(run=line)
                async with copies.open(command, {path: content(text) for path, text in shown.items()}) as copy:
                    result = await copy.run(command, {})
                    assert result.ok, result.output
                    results.append((result.output, copy.written()))
        return results

    return asyncio.run(main())


def test_created_changed_and_deleted_files(project, workspace):
    before = project.tree()
    command = (
        "printf x >> a; mv b renamed; touch same; rm -r gone anew; mkdir anew cache; printf new > anew/d; "
        "touch cache/x; ln -s a link; printf x >> deps/index; rm made/f"
    )
    [(_, written)] = in_turn(workspace, (command, {"a": "draft", "deps/index": "draft", "made/f": "draft"}))
    sides = {c.path: tuple(side and side.data.decode() for side in (c.before, c.after)) for c in written.changes}
    assert sides == {
        "a": ("draft", "draftx"),
        "b": ("old", None),
        "renamed": (None, "old"),
        "gone/deep/c": ("old", None),
        "anew/d": ("old", "new"),
        "anew/e": ("old", None),
        "deps/index": ("draft", "draftx"),
        "made/f": ("draft", None),
    }
    assert {"cache", "link"} <= set(written.others)
    assert project.tree() == before


def test_one_proposal_at_a_time_over_verified_content_only(project, workspace):
    workspace.hide([FileChange("b", content("old"), content("new")), FileChange("c", None, content("new"))])
    project["b"] = project["c"] = "new"
    look = "grep -s . a b c same same/inside made/f deps/index deps/other; true"
    first = {"a": None, "made/f": "new", "deps/index": "new", "same": None, "same/inside": "new"}
    outputs = [output.split() for output, _ in in_turn(workspace, (look, first), (look, {}))]
    assert outputs == [
        ["b:old", "same/inside:new", "made/f:new", "deps/index:new", "deps/other:old"],
        ["a:old", "b:old", "same:old", "deps/index:old", "deps/other:old"],
    ]


def test_no_two_contents_of_a_file_share_a_second(project, overlays):
    project["a"] = "old"
    steps = [("date -r a +%s", {"a": text}) for text in ("one", "two", "six")]
    seconds = {int(output) for output, _ in in_turn(Workspace(project.root), *steps)}
    assert len(seconds - {int((project.root / "a").stat().st_mtime)}) == 3
