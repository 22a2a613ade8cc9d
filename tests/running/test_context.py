"""What goes into a request: the real schemas on every protocol, tool rounds, and the context budget."""

import threading

import pytest

from tests.support.project import each, items_in, parity, replace_old, wait_for
from tests.support.server import Calls, Drop, Error, Miscounted

MODELS = ["anthropic/claude-haiku-5-5", "openai/gpt-6-luna", "compatible/test"]
CODE = "import os\n\n\n" + "".join(f"@cached\ndef f{n}():\n    x = 'old {n}'\n\n    return x\n\n\n" for n in range(200))
PROSE = "# Title\n\n" + "".join(f"## Part {n}\n\nold {n}.\n\n```\n# no heading\n```\n\n" for n in range(200))
TAG = {"type": "object", "properties": {"name": {"type": "string", "minLength": 1}}, "required": ["name"]}
TAGGED = {
    "type": "object",
    "$defs": {"tag": TAG},
    "properties": {"tags": {"type": "array", "items": {"$ref": "#/$defs/tag"}}, "note": {"type": "string"}},
    "required": ["tags"],
}
JOBS = {
    "edit": ({}, {"edits": [{"old": "old", "new": "new"}]}, "f001.txt", "new 1\n"),
    "writable": (
        {"writable": ["*.md"]},
        {"files": [{"path": "gone.md", "text": None}], "edits": [{"path": "a.md", "old": "one", "new": "two"}]},
        "a.md",
        "two\n",
    ),
    "target": (
        {"items": {"files": "*.txt", "target": "de/{path}"}},
        {"files": [{"path": "de/f001.txt", "text": "alt\n"}]},
        "de/f001.txt",
        "alt\n",
    ),
    "output": (
        {"output": {"path": "out.jsonl", "schema": TAGGED}},
        {"result": {"tags": [{"name": "x"}]}},
        "out.jsonl",
        '"tags": [{"name": "x"}]}\n',
    ),
}


@pytest.mark.parametrize("model", MODELS)
def test_every_kind_of_job_passes_the_strict_server_with_tool_rounds(project, serve, model):
    def respond(seen):
        if not seen.tool_results:
            return Calls(("read_file", {"path": "guide.md"}), ("search", {"text": "wisdom"}))
        if len(seen.tool_results) == 2:
            return Calls(("list_files", {"folder": "."}), as_objects=True)
        assert seen.tool_results[:2] == ["wisdom\n", "guide.md:1: wisdom\n"] and "a.md\n" in seen.tool_results[2]
        return each(lambda _: entry)(seen)

    server = serve(respond)
    project.fill(1)
    project["guide.md"], project["a.md"], project["gone.md"] = "wisdom\n", "one\n", ""
    for keys, entry, path, ending in JOBS.values():  # noqa: B007
        project.agent_recipe(**keys)
        project.run("--model", model)
        assert project[path].endswith(ending)
    assert len(server.requests) == 3 * len(JOBS)
    assert not (project.root / "gone.md").exists()


def test_a_kill_in_a_tool_round_restarts_the_batch_from_the_checkpoint(project, serve):
    killed = threading.Event()

    def respond(seen):
        if not seen.tool_results:
            return Calls(("list_files", {}))
        return each(replace_old)(seen) if killed.is_set() else killed.wait(60) and Drop()

    server = serve(respond)
    project.fill(2)
    project.agent_recipe(models={"worker": MODELS[0]})
    command = project.start_run()
    wait_for(lambda: len(server.requests) == 2)
    command.kill()
    killed.set()
    project.cli("resume", "--yes")
    assert server.requests[2].raw == server.requests[0].raw
    assert project.texts() == ["new 1\n", "new 2\n"]


def test_the_context_budget_holds_with_greedy_tools_and_long_feedback(project, serve):
    def respond(seen):
        if "Answer now" not in seen.text:
            return Calls(("read_file", {"path": "huge.md"}), ("search", {"text": "word"}), ("no_such_tool", {}))
        return each(replace_old if "<retry" in seen.text else lambda _: {"edits": []})(seen)

    server = serve(respond)
    project.fill(6, "old {n}\n" + "filler " * 200)
    project["huge.md"] = "a word or two\n" * 5000
    project.agent_recipe(budget={"context_tokens": 3000}, check="grep -q new {path} || { seq 9000; exit 1; }")
    project.run()
    assert all(text.startswith("new") for text in project.texts())
    assert 2000 < max(seen.usage.prompt for seen in server.requests) <= 3000


def test_a_model_that_never_stops_calling_tools_gets_another_try(project, serve):
    serve(lambda seen: each(replace_old)(seen) if "<retry" in seen.text else Calls(("read_file", {"path": "huge.md"})))
    project.fill(1)
    project["huge.md"] = "a word or two\n" * 5000
    project.agent_recipe(budget={"context_tokens": 1500})
    project.run()
    assert project.texts() == ["new 1\n"]


def test_requests_shrink_once_the_text_proves_dense_in_tokens(project, serve):
    server = serve(lambda seen: Miscounted(each(parity)(seen), len(seen.text) * 2 // 3))
    project["rows.csv"] = "n,digits\n" + "".join(f"{n},{'7' * 500}\n" for n in range(60))
    project.rows_recipe(budget={"context_tokens": 4000}, batch={"concurrency": 1})
    project.run()
    assert max(seen.usage.prompt for seen in server.requests[1:]) <= 4000


@pytest.mark.parametrize(
    ("name", "text", "header", "start"),
    [("big.py", CODE, "import os", "@cached\n"), ("big.md", PROSE + '<\\item id="x">\n', "# Title", "## Part")],
    ids=["code", "prose"],
)
def test_a_large_file_is_split_and_lands_as_one(project, serve, name, text, header, start):
    def respond(seen):
        if not seen.tool_results:
            return Calls(("read_file", {"path": name}))
        return {"items": []} if len(server.requests) == 4 else each(replace_old)(seen)

    server = serve(respond)
    project[name] = text
    checked = project.outside / "checked"
    project.agent_recipe(items={"files": name}, budget={"context_tokens": 2500}, check=f"cat {{path}} >> {checked}")
    project.run()
    assert project[name] == checked.read_text() == text.replace("old", "new")
    later = [seen for seen in server.requests[2:] if items_in(seen) and not seen.tool_results]
    assert len(later) > 2
    assert all(header in seen.last_user and items_in(seen)[0].text.startswith(start) for seen in later)
    assert max(seen.usage.prompt for seen in server.requests) <= 2500
    assert project.status()["batches"] == 1


def test_a_file_is_split_until_the_server_takes_the_parts(project, serve):
    serve(lambda seen: Error("overflow") if len(seen.last_user) > 3000 else each(replace_old)(seen))
    project["big.py"] = CODE
    project.agent_recipe(items={"files": "big.py"})
    project.run()
    assert project["big.py"] == CODE.replace("old", "new")


def test_a_checkpoint_larger_than_the_context_is_refused_before_any_request(project, serve):
    server = serve(each(replace_old))
    project.fill(1)
    project.agent_recipe(facts=["word " * 2000], budget={"context_tokens": 2000})
    assert "budget.context_tokens" in project.run(code=2).text
    assert server.requests == []
