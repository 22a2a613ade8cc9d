import inspect
import json

import pytest

from orchestrator.cli import run
from tests.support.project import APPEND, MODEL, each, is_planner, planning, replace_old

AGENT = {"strategy": "agent", "instructions": "Do it."}


def do(project, *arguments, **options):
    return project.cli("do", *arguments, "--model", MODEL, "--yes", **options)


def runs(project):
    return [folder.name for folder in sorted(project.root.glob("runs/*"))]


def appending(serve):
    return serve(planning([{"strategy": "script", "script": APPEND}], each(append)))


def append(item):
    return {"files": [{"path": item.path, "text": item.text + "mark\n"}]}


def test_it_has_the_flags_of_run():
    flags = set(inspect.signature(run.run).parameters) - {"recipe", "settings", "pass_env"}
    assert flags - set(inspect.signature(run.do).parameters) == set()


def test_the_task_stays_data_and_the_flags_reach_the_recipe(project, serve):
    task = "! old: \"new\" in '${x}' $${y} {path} #12 \\b é 😀\n\t- no: [1"
    server = serve(planning([AGENT], each(replace_old)))
    project.fill(2)
    project["f003.txt"] = "other\n"
    seen = project.outside / "seen"
    commands = ("--check", "! grep -q 2 {path}", "--verify", f"echo {{paths}} >> {seen}")
    do(project, task, "*.txt", "--matching", r"\bold", *commands, code=1)
    assert all(task in request.text for request in server.requests) and any(map(is_planner, server.requests))
    assert project.texts() == ["new 1\n", "old 2\n", "other\n"]
    assert project.counts() == {"done": 1, "failed": 1}
    assert seen.read_text().splitlines()[-1] == "f001.txt"


def test_names_from_the_shell_stand_for_themselves(project, serve):
    appending(serve)
    named = ["[id].txt", "*.md", "{a,b}.txt", "${x}.txt", "!a.txt", "a b?.txt", "back\\slash.txt", "[d]/in.txt"]
    others = ["i.txt", "x.md", "a.txt", "a bc.txt", "d/in.txt"]
    for name in named + others:
        project[name] = "text\n"
    arguments = [*named[:-2], project.root / named[-2], "[d]"]
    do(project, "Mark it.", *arguments)
    assert [name for name in named + others if project[name] == "text\nmark\n"] == named


def test_names_are_expanded_where_the_shell_is_not_at_the_root(project, serve):
    appending(serve)
    project["sub/a.txt"] = project["sub/b.md"] = project["b.md"] = "text\n"
    shown = do(project, "Mark it.", "sub/a.txt", "*.md", "--root", "sub", "--dry-run").out
    assert "+++ b/a.txt" in shown and "+++ b/b.md" in shown
    assert project["sub/a.txt"] == "text\n"


def test_the_same_command_continues_and_another_task_starts_anew(project, serve):
    appending(serve)
    project.fill(3)
    do(project, "Mark it.", "*.txt", "--limit", 1)
    refused = do(project, "Mark it.", "*.txt", "--check", "true", code=2)
    assert f"resume {runs(project)[0]}" in refused.err and "--fresh" in refused.err
    do(project, "Mark it!", "*.txt", "--limit", 1)
    assert len(runs(project)) == 2
    assert f"Resuming {runs(project)[0]}" in do(project, "Mark it.", "*.txt").err
    assert [text.count("mark") for text in project.texts()] == [2, 1, 1]
    do(project, "Mark it.", "*.txt", "--limit", 1)
    assert len(runs(project)) == 3


def test_it_continues_when_its_own_renames_have_changed_what_the_shell_finds(project, serve):
    serve(planning([AGENT], each(lambda item: {"rename_to": item.path.replace(".js", ".ts")})))
    project["[a].js"] = project["b.js"] = "1\n"
    do(project, "Rename.", "[a].js", "b.js", "--limit", 1, "--no-cache")
    do(project, "Rename.", *(path.name for path in project.root.iterdir()))
    (run,) = json.loads(project.cli("runs", "--json").out)
    assert (run["state"], set(project.tree())) == ("finished", {"[a].ts", "b.ts"})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fix", "typos", "f001.txt"], "There is no 'typos'"),
        ([" ", "*.txt"], "TASK: is empty"),
        (["x", "../*.txt"], "GLOB: '../*.txt' leaves the workspace"),
        (["x", "*.txt", "--matching", "("], "--matching: not a valid regular expression"),
        (["x", "*.txt", "--verify", "cat {path}"], "--verify: runs on many files"),
        (["caf\udce9", "*.txt"], "not valid UTF-8"),
        (["x", "*.md"], "No items"),
    ],
)
def test_a_slip_is_named_as_it_was_typed(project, arguments, message):
    project.fill(1)
    assert message in do(project, *arguments, code=2).err
    assert runs(project) == []
