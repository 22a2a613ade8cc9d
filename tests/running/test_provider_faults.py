"""What a run does when its provider fails."""

import signal
import threading

import pytest

from tests.support.project import asked_ids, each, items_in, parity, planning, replace_old, wait_for
from tests.support.server import Drop, Error, Garbage, Miscounted, Refusal

MODELS = ["anthropic/claude-haiku-5-5", "openai/gpt-6-luna", "compatible/test"]
right = each(parity)


def holds(seen, name):
    return any(item.id == name for item in items_in(seen))


def failed(project):
    return {row["n"]: row["_error"] for row in project.results() if "_error" in row}


def assert_all_right(project, count):
    assert [row.get("label") for row in project.results()] == ["odd", "even"] * (count // 2)


@pytest.mark.parametrize("model", MODELS)
def test_passing_faults_are_retried_and_a_refusal_fails_one_item(project, serve, model):
    faults = [Error("server"), Error("overloaded"), Drop(), None, Drop(midway=True), Garbage(), Garbage({}), None]
    faults += [Error("rate_limit", retry_after=0.01)]
    serve(lambda seen: (faults and faults.pop(0)) or (Refusal() if holds(seen, "6") else right(seen)))
    project.fill_rows(12)
    project.rows_recipe(batch={"size": 4, "concurrency": 1})
    project.run("--model", model, code=1)
    assert list(failed(project)) == ["6"] and "refused" in failed(project)["6"]
    assert project.counts() == {"done": 11, "failed": 1}


def test_a_rate_limit_holds_back_every_worker(project, serve):
    both_sent, told = threading.Barrier(2, timeout=60), threading.Event()

    def respond(seen):
        if holds(seen, "2") or holds(seen, "3"):
            both_sent.wait()
            if holds(seen, "2"):
                return Error("rate_limit", retry_after=500)
            told.wait(60)
        return right(seen)

    server = serve(respond)
    project.env["ORCHESTRATOR_PATIENCE"] = "1000"
    project.fill_rows(8)
    project.rows_recipe(batch={"size": 1, "concurrency": 2})
    command = project.start_run()
    wait_for(lambda: "Rate limited" in command.said)
    told.set()
    wait_for(lambda: project.counts()["done"] >= 2)
    command.signal(signal.SIGINT)
    assert command.wait().code == 130
    assert sorted(asked_ids(server)) == ["1", "2", "3"]
    server.respond = right
    project.cli("resume", "--yes")
    assert_all_right(project, 8)


@pytest.mark.parametrize(
    ("model", "fault", "advice"),
    [
        (MODELS[0], Error("key"), "ANTHROPIC_API_KEY"),
        (MODELS[0], Error("quota"), "Add credit"),
        (MODELS[1], Error("quota"), "Add credit"),
        (MODELS[2], Error("model"), "model's name"),
        (MODELS[2], Error("overloaded"), "Check the server"),
        (MODELS[2], Error("server"), "Check the server"),
        (MODELS[2], Drop(), "Check the server"),
    ],
)
def test_a_lasting_fault_pauses_with_items_pending_and_resumes(project, serve, model, fault, advice):
    server = serve(lambda seen: right(seen) if len(server.requests) == 1 else fault)
    project.env["ORCHESTRATOR_PATIENCE"] = "0.3"
    project.fill_rows(20)
    project.rows_recipe(batch={"size": 2, "concurrency": 3})
    assert advice in project.run("--model", model, code=3).err
    assert project.counts() == {"done": 2, "pending": 18}
    assert advice == "Check the server" or len(server.requests) <= 4
    server.requests.clear()
    server.respond = right
    project.cli("resume", "--yes")
    assert sorted(map(int, asked_ids(server))) == list(range(3, 21))
    assert_all_right(project, 20)


def test_an_outage_at_the_end_of_a_run_fails_no_item(project, serve):
    both_sent = threading.Barrier(2, timeout=60)

    def respond(seen):
        if len(server.requests) in (2, 3):
            both_sent.wait()
        return right(seen) if holds(seen, "1") or holds(seen, "2") else Error("server")

    server = serve(respond)
    project.fill_rows(3)
    project.rows_recipe(batch={"size": 1})
    project.run(code=3)
    assert project.counts() == {"done": 2, "pending": 1}


@pytest.mark.parametrize(
    ("poison", "concurrency", "error"), [("1", 8, "server"), ("7", 1, "server"), ("1", 1, "overloaded")]
)
def test_an_item_that_always_gets_a_server_error_fails_alone(project, serve, poison, concurrency, error):
    serve(lambda seen: Error(error) if holds(seen, poison) else right(seen))
    project.env["ORCHESTRATOR_PATIENCE"] = "0.3"
    project.fill_rows(12)
    project.rows_recipe(batch={"size": 4, "concurrency": concurrency})
    project.run(code=1)
    assert list(failed(project)) == [poison] and "answered 50" in failed(project)[poison]
    project.cli("resume", "--retry", "--yes", code=1)
    assert project.counts() == {"done": 11, "failed": 1}


def test_an_item_that_chokes_the_planner_too_fails_alone(project, serve):
    sound = planning([{"strategy": "agent", "instructions": "Do it."}], each(replace_old))
    serve(lambda seen: Error("server") if "poison" in seen.text else sound(seen))
    project.env["ORCHESTRATOR_PATIENCE"] = "0.3"
    project.fill(6)
    project["f001.txt"] = "old poison\n"
    project.agent_recipe(instructions=None)
    project.run(code=1)
    assert project.counts() == {"done": 5, "failed": 1}


def test_an_overflow_splits_the_batch(project, serve):
    server = serve(lambda seen: Error("overflow") if len(items_in(seen)) > 2 else right(seen))
    project.fill_rows(8)
    project.rows_recipe()
    project.run()
    assert sorted(filter(None, (len(items_in(seen)) for seen in server.requests))) == [2, 2, 2, 2, 4, 4, 8]
    assert_all_right(project, 8)


@pytest.mark.parametrize(
    ("respond", "why"),
    [
        (each(lambda _: {"result": {}}), "'label' is a required property"),
        (lambda seen: Error("rejected") if items_in(seen) else {"items": []}, "not valid"),
    ],
)
def test_a_run_in_which_nearly_all_fails_stops_early(project, serve, respond, why):
    server = serve(respond)
    project.fill_rows(500)
    project.rows_recipe(batch={"size": 5, "concurrency": 2})
    said = " ".join(project.run(code=3).err.split())
    assert why in said.partition("Stopped early")[2]
    assert len(set(asked_ids(server))) < 60


def test_a_batch_with_many_failures_and_more_successes_does_not_stop_the_run(project):
    project.fill(120)
    project.recipe(script="def transform(item):\n    assert int(item.id) > 22\n", batch={"concurrency": 1})
    project.run(code=1)
    assert project.counts() == {"unchanged": 98, "failed": 22}


def test_a_server_that_counts_the_answers_room_against_its_window_is_fitted(project, serve):
    too_long = Error("overflow", message="This model's maximum context length is 4096 tokens. You requested more.")
    server = serve(lambda seen: too_long if seen.usage.prompt + seen.max_output > 4096 else right(seen))
    project.fill_rows(40)
    project.rows_recipe()
    project.run()
    assert len(server.requests) == 3
    assert_all_right(project, 40)


def test_a_server_that_truncates_the_prompt_is_not_believed(project, serve):
    serve(lambda seen: Miscounted(each(replace_old)(seen), 256))
    project.fill(2)
    project.agent_recipe(facts=["many short words " * 400])
    assert "OLLAMA_CONTEXT_LENGTH" in project.run(code=None).text
    assert project.texts() == ["old 1\n", "old 2\n"]


def test_a_server_that_drops_tools_is_named(project, serve):
    serve(lambda seen: Miscounted(each(replace_old)(seen), len(seen.text) // 5))
    project.fill(2)
    project.agent_recipe()
    assert "seems to drop tools" in project.run().err
