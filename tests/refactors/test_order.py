import random

import pytest

from orchestrator.sources.imports import Imports
from orchestrator.sources.order import cycles
from tests.support.project import REPLACE, asked_ids, deferring, each, items_in, replace_old

AGREE = "[ $(cat *.txt | cut -c1-3 | sort -u | wc -l) = 1 ]"
PATHS = [
    "src/p/__init__.py",
    "src/p/a.py",
    "src/p/json.py",
    "src/p/q/__init__.py",
    "src/p/q/b.py",
    "web/x.ts",
    "web/d/index.js",
]


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("t.py", "import os, p.a as z\nprint 'old'\n", {"src/p/a.py"}),
        ("t.py", "from p import (\n    a,  # one\n    thing,\n)\n", {"src/p/a.py", "src/p/__init__.py"}),
        ("src/p/q/b.py", "from .. import a\nfrom . import thing\nimport json\n", {"src/p/a.py", "src/p/q/__init__.py"}),
        ("src/p/a.py", "def f():\n    from .q.b import \\\n        g\n", {"src/p/q/b.py"}),
        ("t.py", '"""\nimport p.a\n"""\n# import p.q\n', set()),
        ("t.py", 'import p.a\n"""' + "\\" * 99, {"src/p/a.py"}),
        ("web/m.tsx", "import {a,\n b} from './x.js'\nconst d = require(\"./d\")\n", {"web/x.ts", "web/d/index.js"}),
        ("web/d/y.js", "// import './index'\nexport * from '../x'\nimport 'x'\n", {"web/x.ts"}),
    ],
)
def test_imports(path, text, expected):
    assert Imports(PATHS).of(path, text) == expected


def test_components_are_the_cycles_and_come_after_what_they_need():
    for seed in range(100):
        chance = random.Random(seed)
        graph = {str(n): [str(m) for m in range(9) if chance.random() < 0.15] for n in range(9)}
        reach = {node: {node} for node in graph}
        for _ in graph:
            reach = {node: found.union(*(graph[each] for each in found)) for node, found in reach.items()}
        earlier = set()
        for component in cycles(graph):
            node, earlier = min(component), earlier | component
            assert component == {other for other in reach[node] if node in reach[other]} and reach[node] <= earlier
        assert earlier == set(graph)


def python_files(project):
    project["a.py"], project["b.py"] = "import b\nold = 1\n", "import c\nold = 1\n"
    project["c.py"], project["d.py"] = "import d\nold = 1\n", "import c\nold = 1\n"
    project["e.py"] = "old = 1\n"


@pytest.mark.parametrize("engine", ["local", "batch"])
def test_a_file_waits_for_its_imports_and_a_cycle_lands_as_one(project, serve, engine):
    python_files(project)
    model = {"worker": "anthropic/claude-haiku-5-5"}
    project.agent_recipe(items={"files": "*.py", "order": "imports"}, batch={"size": 1}, models=model)
    done_when_asked = {}

    def answer(item):
        done_when_asked[item.path] = {name for name in "abcd" if "new" in project[f"{name}.py"]}
        return replace_old(item)

    server = serve(each(answer))
    project.run("--engine", engine)
    assert [done_when_asked[f"{name}.py"] for name in "abcd"] == [set("bcd"), set("cd"), set(), set()]
    assert (project.status()["batches"], len(server.requests)) == (4, 5)


def test_what_imports_a_failed_file_is_not_paid_for_unless_the_user_says_so(project, serve):
    python_files(project)
    project.agent_recipe(items={"files": "*.py", "order": "imports"})
    server = serve(each(lambda item: {"problem": "no"} if item.path == "b.py" else replace_old(item)))
    assert "a.py: it waits for b.py" in project.run(code=1).text
    assert "a.py" not in [item.path for seen in server.requests for item in items_in(seen)]
    project.cli("resume", "--retry", "--keep-going", "--yes", code=1)
    assert project.counts() == {"done": 4, "failed": 1}


@pytest.mark.parametrize(("key", "private"), [("verify", "1"), ("check", "1"), ("check", "0")])
def test_a_rename_over_seven_files_is_judged_landed_and_undone_as_one(project, serve, key, private):
    project.fill(7)
    project.env["ORCHESTRATOR_PRIVATE_COPY"] = private
    keys = {key: f"{AGREE} && ls {{paths}}", "script": deferring("7"), "batch": {"size": 2}}
    project.agent_recipe(items={"files": "*.txt", "together": "all"}, **keys)
    server = serve(each(replace_old))
    before = project.tree()
    project.run("--limit", "1")
    assert project.counts() == {"done": 7} and project.status()["batches"] == 1 and asked_ids(server) == ["7"]
    project.cli("undo", "--item", "f003.txt")
    assert project.tree() == before and project.counts() == {"undone": 7}


def test_only_the_file_that_the_failure_names_is_asked_about_again(project, serve):
    project.fill(4)
    project.agent_recipe(items={"files": "*.txt", "together": "all"}, verify=f"{AGREE} || ! grep -H old *.txt")
    server = serve(
        each(lambda item: {"edits": []} if item.id == "3" and len(server.requests) == 1 else replace_old(item))
    )
    project.run()
    assert asked_ids(server) == ["1", "2", "3", "4", "3"] and project.counts() == {"done": 4}


def test_a_folder_fails_whole_and_keeps_its_answers(project, serve):
    for name in ("a/1.txt", "a/2.txt", "b/1.txt", "b/2.txt"):
        project[name] = "old\n"
    project.agent_recipe(items={"files": "**/*.txt", "together": "folder"})
    serve(each(lambda item: {"problem": "no"} if item.path == "a/2.txt" else replace_old(item)))
    assert "goes together with a/2.txt, which has failed" in project.run(code=1).text
    assert (project["a/1.txt"], project["b/1.txt"], project.counts()) == ("old\n", "new\n", {"done": 2, "failed": 2})
    server = serve(each(replace_old))
    project.cli("resume", "--retry", "--yes")
    assert [item.text for item in items_in(server.requests[0])] == ["old\n"]
    assert (project["a/1.txt"], project["a/2.txt"]) == ("new\n", "new\n")


def test_changes_of_a_group_to_one_file_are_merged(project, serve):
    project.fill(2)
    project["index.md"] = "old 1\nold 2\n"
    project.agent_recipe(items={"files": "*.txt", "together": "all"}, writable="index.md")
    serve(
        each(
            lambda item: {
                "edits": [{**e, **path} for e in replace_old(item)["edits"] for path in ({}, {"path": "index.md"})]
            }
        )
    )
    project.run()
    assert (project["index.md"], project.texts()) == ("new 1\nnew 2\n", ["new 1\n", "new 2\n"])


def test_a_group_that_cannot_land_is_refused_before_anything_is_spent(project):
    project.fill(2)
    project["f003.txt"] = b"\0"
    project.recipe(items={"files": "*.txt", "together": "all"}, script=REPLACE)
    assert "f003.txt goes together" in project.run(code=2).err


def test_items_on_one_file_go_one_after_the_other(project, serve):
    project.fill(2, "end\n")
    project.agent_recipe(items={"files": "*.txt", "for_each": {"word": ["a", "b", "c"]}})
    server = serve(each(lambda item: {"edits": [{"old": "end", "new": f"{item.attributes['word']} end"}]}))
    project.run()
    assert project.texts() == ["a b c end\n"] * 2 and len(asked_ids(server)) == 6
