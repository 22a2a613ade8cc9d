"""The main job, end to end."""

import json
import signal
import threading

import pytest

from tests.support.project import (
    APPEND,
    MODEL,
    REPLACE,
    asked_ids,
    each,
    gate,
    is_planner,
    items_in,
    parity,
    planning,
    replace_old,
    wait_for,
)

NEW = [f"new {n}\n" for n in range(1, 7)]


def test_a_script_needs_no_model_and_leaves_nothing_but_the_run(project):
    project.fill(5)
    project["f006.txt"] = "fine\n"
    project.recipe(script=REPLACE, batch={"size": 2})
    project.run()
    assert project.texts() == [*NEW[:5], "fine\n"]
    assert len(project.tree()) == 6
    status = project.status()
    assert (status["state"], status["strategy"], status["batches"]) == ("finished", "script", 3)
    assert status["items"] == {"total": 6, "done": 5, "unchanged": 1, "failed": 0, "pending": 0, "undone": 0}
    assert (status["usage"]["requests"], status["usage"]["usd"]) == (0, 0)


@pytest.mark.parametrize("model", ["anthropic/claude-haiku-5-5", "openai/gpt-6-luna", MODEL])
def test_each_protocol_plans_and_works_and_the_bill_is_the_servers(project, serve, model):
    server = serve(planning([{"strategy": "agent", "instructions": "Mind the case."}], each(replace_old)))
    project.fill(6)
    project.recipe(batch={"size": 2}, facts=["x" * 6000])
    project.run("--model", model)
    assert project.texts() == NEW
    assert sorted(asked_ids(server)) == list("123456")
    usage = project.status()["usage"]
    for ours, theirs in [("input", "input"), ("cache_read",) * 2, ("cache_write",) * 2, ("output",) * 2]:
        assert usage[f"{ours}_tokens"] == sum(getattr(seen.usage, theirs) for seen in server.requests)
    # One probe shows that an unknown server does not cut prompts.
    assert usage["requests"] == 4 + (model == MODEL)
    assert all(seen.usage.cache_read for seen in server.requests[-2:])
    assert usage["usd"] is None if model == MODEL else usage["usd"] > 0


def test_over_200_batches_the_checkpoint_holds_and_nothing_leaks(project, serve):
    draft = {"strategy": "script", "script": "def transform(item):\n    raise ValueError('FIRST-DRAFT')\n"}
    server = serve(planning([draft, {"strategy": "agent", "instructions": "Halve it."}], each(parity)))
    project.fill_rows(400)
    project.rows_recipe(instructions=None, batch={"size": 2}, distil=False)
    project.run()
    requests = [seen for seen in server.requests if not is_planner(seen)]
    assert len(requests) == project.status()["batches"] == 200
    assert len({seen.checkpoint for seen in requests}) == 1
    assert b"Halve it." in requests[0].checkpoint
    assert sorted(map(int, asked_ids(server))) == list(range(1, 401))
    assert not any("FIRST-DRAFT" in seen.text or "<sample" in seen.text for seen in requests)
    # Ids and values grow from one digit to three.
    assert max(len(seen.text) for seen in requests) - min(len(seen.text) for seen in requests) <= 8
    assert project.results() == [{"n": str(n), "label": "odd" if n % 2 else "even"} for n in range(1, 401)]
    context = project.status()["context"]
    assert context["checkpoint_tokens"] < context["peak_tokens"] < context["dropped_tokens"]


def test_a_hybrid_hands_on_what_the_script_defers_or_gets_wrong_in_full_batches(project, serve):
    server = serve(each(lambda item: {"edits": [{"old": item.text[:3], "new": "new"}]}))
    project.fill(6)
    script = (
        "def transform(item):\n"
        "    if item.id == '1': raise Defer('hard')\n"
        "    return item.text.replace('old', 'bad' if item.id == '6' else 'new')\n"
    )
    project.agent_recipe(script=script, check="grep -q new {path} || ! echo WANTED-NEW", batch={"size": 2})
    project.run()
    assert project.texts() == NEW
    (request,) = server.requests
    assert [item.id for item in items_in(request)] == ["1", "6"]
    assert "WANTED-NEW" in request.last_user and "+bad 6" in request.last_user
    assert project.status()["strategy"] == "hybrid"


def test_the_first_ctrl_c_lands_what_is_in_flight_and_resume_asks_for_nothing_twice(project, serve):
    release = threading.Event()

    def respond(seen):
        assert len(server.requests) == 1 or release.wait(60)
        return each(replace_old)(seen)

    server = serve(respond)
    project.fill(6)
    project.agent_recipe(batch={"size": 1, "concurrency": 2})
    command = project.start_run()
    wait_for(lambda: len(server.requests) == 3)
    assert project.status()["state"] == "running"
    command.signal(signal.SIGINT)
    wait_for(lambda: "Stopping" in command.said)
    release.set()
    assert command.wait().code == 130
    assert (project.status()["state"], project.counts()) == ("interrupted", {"done": 3, "pending": 3})
    project.cli("resume")
    assert project.texts() == NEW
    assert sorted(asked_ids(server)) == list("123456")


def test_the_second_ctrl_c_stops_at_once_and_takes_the_unverified_batch_back(project):
    verify, reached, opened = gate(project, passes=2)
    project.fill(3)
    project.recipe(script=APPEND, verify=verify, batch={"size": 1})
    command = project.start_run()
    wait_for(reached.exists)
    command.signal(signal.SIGINT)
    wait_for(lambda: "Stopping" in command.said)
    command.signal(signal.SIGINT)
    assert command.wait().code == 130
    assert project.texts() == ["old 1\nmark\n", "old 2\n", "old 3\n"]
    opened.touch()
    project.run()
    assert project.texts() == [f"old {n}\nmark\n" for n in (1, 2, 3)]


def test_a_limit_pauses_and_run_continues_unless_the_recipe_was_edited(project):
    project.fill(4)
    project.recipe(script=APPEND)
    project.run("--limit", "1")
    assert (project.status()["state"], project.counts()) == ("paused", {"done": 1, "pending": 3})
    project.recipe_file.write_text(f"# a comment is no edit\n{project.recipe_file.read_text()}")
    project.run("--limit", "2")
    assert project.counts() == {"done": 3, "pending": 1}
    project.recipe(script=REPLACE)
    refused = project.run(code=2).err
    assert "--recipe" in refused and "--fresh" in refused
    project.run("--fresh")
    assert project.texts() == ["new 1\nmark\n", "new 2\nmark\n", "new 3\nmark\n", "new 4\n"]
    assert len(json.loads(project.cli("runs", "--json").out)) == 2


def test_other_settings_are_another_job(project):
    project["a/f.txt"] = project["a/g.txt"] = project["b/f.txt"] = "old\n"
    project.recipe(script=REPLACE, params={"folder": "a"}, items={"files": "${folder}/*.txt"})
    project.run("--limit", "1")
    project.run("--set", "folder=b")
    assert (project["a/g.txt"], project["b/f.txt"]) == ("old\n", "new\n")


def test_a_dry_run_prints_the_diff_changes_nothing_and_is_not_paid_for_again(project, serve):
    server = serve(each(replace_old))
    project.fill(2)
    project.agent_recipe(verify=f"touch {project.outside}/verified")
    before, dry = project.tree(), project.run("--dry-run")
    assert "-old 2\n+new 2\n" in dry.out and "verify did not run" in dry.err
    assert project.tree() == before and not (project.outside / "verified").exists()
    assert "only dry runs" in project.cli("status", code=2).err
    project.run()
    assert project.texts() == NEW[:2] and len(server.requests) == 1


def test_a_failing_verify_at_end_keeps_the_changes_and_exits_1_until_it_passes(project):
    project.fill(2)
    project.recipe(script=REPLACE, verify_at_end="test -e mended || ! echo STILL-RED")
    assert "STILL-RED" in project.run(code=1).text
    assert project.texts() == NEW[:2]
    project["mended"] = ""
    project.cli("resume")
    assert project.status()["problems"] == []


def test_root_and_runs_dir_keep_the_workspace_clean_and_resume_finds_it(project):
    project["inner/f.txt"] = project["inner/g.txt"] = "old\n"
    project.recipe(script=REPLACE)
    runs = project.outside / "elsewhere"
    project.run("--root", "inner", "--runs-dir", runs, "--limit", "1")
    project.cli("resume", "--runs-dir", runs)
    assert sorted(path.name for path in project.root.rglob("*")) == ["f.txt", "g.txt", "inner"]
    assert project["inner/g.txt"] == "new\n"


def test_a_rows_check_reads_the_output_row_from_its_input_or_its_path(project):
    project.fill_rows(2)
    script = "def transform(item):\n    return {'label': 'odd'}\n"
    project.rows_recipe(instructions=None, script=script, check="""grep -q '"n": "1"' && grep -q odd {path}""")
    project.run(code=1)
    first, second = project.results()
    assert first == {"n": "1", "label": "odd"} and second["_error"].startswith("check")


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"chek": "true"}, "check"),
        ({}, "--model local"),
        ({"script": REPLACE, "items": {"files": "*.rs"}}, "*.rs"),
        ({"script": REPLACE, "context": ["gone.md"]}, "gone.md"),
        ({"script": REPLACE, "items": {"command": "echo BROKEN >&2; exit 4"}}, "BROKEN"),
        ({"script": REPLACE, "check": "no-such-linter {path}"}, "no-such-linter"),
        ({"script": REPLACE, "examples": [{"before": "old", "after": "young"}]}, "contradicts"),
    ],
)
def test_bad_input_exits_2_names_the_cause_and_leaves_no_run(project, keys, named):
    project.fill(1)
    project.recipe(**keys)
    assert named in project.run(code=2).err
    assert [path.name for path in project.root.iterdir()] == ["f001.txt"]
    assert project.texts() == ["old 1\n"]
