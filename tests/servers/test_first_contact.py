"""Whole runs against the ways of real servers."""

import json
import re
from urllib.parse import parse_qsl

import pytest

from tests.support import real_servers as real
from tests.support.project import asked_ids, each, items_in, parity, planning, replace_old, wait_for
from tests.support.server import Calls, Garbage, Miscounted, Refusal

CLAUDE, GPT, OTHER = "anthropic/claude-haiku-5-5", "openai/gpt-6-luna", "compatible/test"
PRICES = {OTHER: {"input": 1, "output": 10}}
TASK = "Replace old with new."
label, edit = each(parity), each(replace_old)


def rows(project, count, **keys):
    project.fill_rows(count)
    project.rows_recipe(**keys)


def assert_all_labelled(project, count):
    assert [row.get("label") for row in project.results()] == ["odd", "even"] * (count // 2)


def long_file(project, lines):
    project["f1.txt"] = "".join(
        f"old line {n}\n" if n % 50 == 0 else f"some plain words in line {n}\n" for n in range(lines)
    )
    return project["f1.txt"].replace("old", "new")


def said(finished):
    return " ".join(finished.text.split())


def paid_for(server):
    return [seen for seen in server.requests if seen.usage.total]


@pytest.mark.parametrize("model", ["ollama/small", "compatible/small"])
def test_ollama_s_window_is_learnt_and_no_request_loses_the_task(project, serve, model):
    ollama = real.Ollama(edit)
    server = serve(ollama, routes=ollama.routes)
    project.fill(5, "old {n}\n" + "some plain words\n" * 120)
    project.agent_recipe()
    project.run("--model", model)
    assert [text.split()[0] for text in project.texts()] == ["new"] * 5
    assert ollama.shortened == [] and len(server.requests) > 1


@pytest.mark.parametrize(("files", "keys"), [(5, {}), (3, {"facts": ["a fact in plain words " * 60]})])
def test_a_server_that_cuts_prompts_and_has_no_way_to_ask_is_found_out(project, serve, files, keys):
    """With five files it counts exactly its window. With three it drops only the task, and counts less."""
    serve(real.Ollama(lambda seen: edit(seen) if TASK in seen.text else each(lambda _: {"edits": []})(seen)))
    project.fill(files, "old {n}\n" + "some plain words\n" * 120)
    project.agent_recipe(**keys)
    assert "cuts a prompt short at 4,096 tokens" in said(project.run())
    assert [text.split()[0] for text in project.texts()] == ["new"] * files


def test_a_reply_that_was_on_its_way_when_the_cutting_came_to_light_is_not_believed(project, serve):
    ollama = real.Ollama(lambda seen: edit(seen) if TASK in seen.text else each(lambda _: {"edits": []})(seen))

    def respond(seen):
        if [item.id for item in items_in(seen)] == ["7", "8", "9"]:
            wait_for(lambda: "cuts a prompt short" in command.said)
        return ollama(seen)

    serve(respond)
    project.fill(9, "old {n}\n" + "some plain words\n" * 120)
    project.fill(3)
    project.agent_recipe(facts=["a fact in plain words " * 60], batch={"size": 3})
    command = project.start_run()
    assert command.wait().code == 0 and [text.split()[0] for text in project.texts()] == ["new"] * 9


@pytest.mark.parametrize(
    ("model", "persona"),
    [
        (OTHER, real.with_output_limit(8192, label)),
        (GPT, real.with_output_limit(4096, label, "Invalid parameter")),
        (OTHER, real.vllm(8192, label)),
        (OTHER, real.vllm(4096, label)),
    ],
)
def test_less_output_is_asked_for_and_a_resume_remembers(project, serve, model, persona):
    server = serve(persona)
    rows(project, 60)
    project.run("--model", model, "--limit", "20")
    assert len(paid_for(server)) <= 4
    server.requests.clear()
    project.cli("resume", "--yes")
    assert server.requests == paid_for(server) and len(asked_ids(server)) == 40
    assert_all_labelled(project, 60)


@pytest.mark.parametrize("words", [{}, {"message": "Das geht nicht"}])
def test_an_overflow_in_unknown_words_is_done_in_parts(project, serve, words):
    serve(real.lm_studio(4096, edit, **words))
    right = long_file(project, 1000)
    project.agent_recipe()
    project.run()
    assert project["f1.txt"] == right


def test_an_overflow_inside_an_ordinary_reply_is_done_in_parts(project, serve):
    serve(real.refusing(lambda seen: seen.usage.prompt > 4096, "Das geht nicht", edit, status=200))
    project.env["ORCHESTRATOR_PATIENCE"] = "0.3"
    right = long_file(project, 1000)
    project.agent_recipe()
    project.run()
    assert project["f1.txt"] == right


@pytest.mark.parametrize("flags", [[], ["--window", "16384"]])
def test_a_file_of_numbers_that_overflows_is_not_blamed(project, serve, flags):
    def respond(seen):
        tokens = len(re.findall(r"[A-Za-z]+|\S", seen.text))
        return real.refused("Das geht nicht") if tokens > 16384 else Miscounted(edit(seen), tokens)

    serve(respond)
    project["f1.txt"] = "old head\n" + "".join(f"{n:07},{n * 7:07},{n * 13:07}\n" for n in range(900))
    project.agent_recipe()
    project.run(*flags)
    assert project["f1.txt"].startswith("new head")


def test_the_planner_is_fitted_to_a_window_that_it_has_just_met(project, serve):
    server = serve(real.lm_studio(3000, planning([{"strategy": "agent", "instructions": "Mind the gap."}], edit)))
    project.fill(8, "old {n}\n" + "some plain words\n" * 200)
    project.agent_recipe(instructions=None)
    project.run()
    assert "Mind the gap." in server.requests[-1].text and project.counts() == {"done": 8}


@pytest.mark.parametrize("model", [CLAUDE, GPT, OTHER])
def test_the_room_for_thinking_grows_and_is_remembered(project, serve, model):
    server = serve(real.thinking(10_500, edit))
    project.fill(6)
    project.agent_recipe(batch={"size": 1})
    project.run("--model", model, "--limit", "3")
    project.cli("resume", "--yes")
    assert project.texts() == [f"new {n}\n" for n in range(1, 7)]
    assert len(server.requests) == 7


@pytest.mark.parametrize(("files", "flags"), [(6, []), (1, ["--max-output", "4000"])])
def test_a_model_that_never_stops_thinking_pauses_though_it_can_plan_and_call_tools(project, serve, files, flags):
    def work(seen):
        return real.thinking(1_000_000, edit)(seen) if seen.tool_results else Calls(("list_files", {}))

    server = serve(planning([{"strategy": "agent", "instructions": "Do it."}], work))
    project.fill(files)
    project.agent_recipe(instructions=None)
    assert "--effort low" in said(project.run(*flags, code=3))
    assert project.counts() == {"pending": files} and sum(seen.usage.output for seen in server.requests) < 150_000


def test_a_planner_with_no_room_to_think_pauses_with_no_plan_saved(project, serve):
    server = serve(real.thinking(10_500, planning([{"strategy": "agent", "instructions": "Mind the gap."}], edit)))
    project.fill(8)
    project.agent_recipe(instructions=None)
    assert "max_output" in said(project.run("--max-output", "4000", code=3))
    project.cli("resume", "--yes", "--max-output", "30000")
    assert "Mind the gap." in server.requests[-1].text


def test_probes_keep_to_the_budget_where_thinking_passes_the_cap(project, serve):
    thinks = real.thinking(10_000, label, only_in_total=True, past_the_cap=True)
    server = serve(real.refusing(lambda seen: any(int(item.id) > 2 for item in items_in(seen)), "No", thinks))
    rows(project, 40, batch={"size": 1}, prices=PRICES)
    project.run("--budget-usd", "0.55", code=3)
    assert sum(seen.usage.prompt + 10 * seen.usage.output for seen in server.requests) <= 550_000


@pytest.mark.parametrize("how", [{}, {"only_in_total": True}, {"only_in_total": True, "past_the_cap": True}])
@pytest.mark.parametrize("tokens", [3_000, 10_500])
def test_thinking_is_billed_and_the_budget_holds(project, serve, tokens, how):
    server = serve(real.thinking(tokens, label, **how))
    rows(project, 40, batch={"size": 1}, prices=PRICES)
    project.run("--budget-usd", "0.5", code=3)
    spent = sum(seen.usage.prompt + 10 * seen.usage.output for seen in server.requests) / 1e6
    assert 0.2 < spent <= 0.5
    assert project.status()["usage"]["usd"] == pytest.approx(spent)


@pytest.mark.parametrize("instructions", [None, "Do it."])
def test_a_refusal_of_everything_pauses_in_the_server_s_words_with_no_plan_saved(project, serve, instructions):
    words = "anthropic-workspace-id is required for this key"
    sound = planning([{"strategy": "agent", "instructions": "Mind the gap."}], label)
    server = serve(real.refusing(lambda seen: seen.headers.get("anthropic-workspace-id") != "w1", words, sound))
    rows(project, 200, instructions=instructions)
    text = said(project.run("--model", CLAUDE, code=3))
    assert words in text and "Mend the recipe" not in text
    assert len(server.requests) <= 15 and project.counts() == {"pending": 200}
    project.env["ANTHROPIC_WORKSPACE_ID"] = "w1"
    project.cli("resume", "--yes")
    assert (instructions or "Mind the gap.") in server.requests[-1].text and server.requests[-1].schema
    assert_all_labelled(project, 200)


def test_an_answer_that_lands_in_the_reasoning_is_asked_for_without_the_schema(project, serve):
    server = serve(real.answering_in_reasoning(label))
    rows(project, 60)
    assert "goes in the prompt" in said(project.run())
    assert [bool(seen.schema) for seen in server.requests] == [True, False, False, False]
    assert_all_labelled(project, 60)


def test_concurrency_falls_for_a_server_that_works_on_one_request_at_a_time(project, serve):
    serve(real.one_at_a_time(0.15, label))
    project.env |= {"ORCHESTRATOR_TIMEOUT": "0.6", "ORCHESTRATOR_PATIENCE": "5"}
    rows(project, 10, batch={"size": 1, "concurrency": 8})
    assert "at a time" in said(project.run())
    assert_all_labelled(project, 10)


def test_openrouter_s_cause_is_read(project, serve):
    def respond(seen):
        if seen.tools:
            return real.refused("No endpoints found that support tool use", 404, code=404)
        return real.openrouter_error(400, "Mind your language") if "poison" in seen.text else edit(seen)

    serve(respond)
    project.fill(4)
    project["f002.txt"] = "old poison\n"
    project.agent_recipe()
    text = said(project.run("--model", "openrouter/some/model", code=1))
    assert "refuses tools" in text and "Mind your language" in text
    assert project.counts() == {"done": 3, "failed": 1}


@pytest.mark.parametrize("model", [CLAUDE, GPT, OTHER])
def test_a_slow_answer_gets_past_a_firewall_and_is_paid_for_once(project, serve, model):
    server = serve(real.behind_a_firewall(0.2, 0.05, edit))
    project.fill(2)
    project.agent_recipe(batch={"size": 1})
    project.run("--model", model)
    assert project.texts() == ["new 1\n", "new 2\n"] and len(server.requests) == 2


def test_required_keys_come_first_so_that_claude_skips_none(project, serve):
    def respond(item):
        return {"edits": [{"path": "index.md", "old": "none", "new": "one"}]}

    serve(real.skipping_early_optional_keys(each(respond)))
    project.fill(1)
    project["index.md"] = "none\n"
    project.agent_recipe(writable=["index.md"])
    project.run("--model", CLAUDE)
    assert project["index.md"] == "one\n"


@pytest.mark.parametrize(
    ("model", "variable"), [(CLAUDE, "ANTHROPIC_BASE_URL"), (GPT, "OPENAI_BASE_URL"), (OTHER, "COMPATIBLE_BASE_URL")]
)
def test_an_address_may_have_a_query(project, serve, model, variable):
    server = serve(label)
    project.env[variable] += "?api-version=2026-10-01&x=a%20b"
    rows(project, 2)
    project.run("--model", model)
    assert parse_qsl(server.requests[0].address.partition("?")[2]) == [("api-version", "2026-10-01"), ("x", "a b")]


def test_the_reason_for_a_refusal_is_shown(project, serve):
    details = {"type": "refusal", "category": "cyber", "explanation": "This could enable an attack."}
    serve(lambda seen: Refusal("", details) if "2" in [item.id for item in items_in(seen)] else label(seen))
    rows(project, 2)
    project.run("--model", CLAUDE, code=1)
    assert "cyber" in (error := project.results()[1]["_error"]) and "could enable an attack" in error


def test_a_model_that_refuses_the_task_itself_pauses_the_run(project, serve):
    server = serve(lambda _: Refusal("", {"type": "refusal", "category": "cyber"}))
    rows(project, 100)
    assert "cyber" in said(project.run("--model", CLAUDE, code=3))
    assert project.counts() == {"pending": 100} and len(server.requests) == 2


def test_what_openrouter_says_it_has_charged_is_the_bill_and_the_budget_remembers(project, serve):
    def respond(seen):
        choice = {"message": {"content": json.dumps(label(seen))}, "finish_reason": "stop"}
        return Garbage({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10, "cost": 0.25}})

    server = serve(respond)
    rows(project, 4, batch={"size": 1})
    project.run("--model", "openrouter/openai/gpt-4o-mini", "--effort", "low", "--budget-usd", "0.4", code=3)
    project.cli("resume", "--yes", "--retry", code=3)
    assert project.status()["usage"]["usd"] == 0.25 and server.requests[0].body["reasoning"] == {"effort": "low"}
