"""`orchestrator doctor` against sound and unsound servers."""

import re

import pytest

from orchestrator.models.prices import price_of
from tests.support import real_servers as real
from tests.support.server import Calls, Drop, Error, Garbage

CLAUDE, GPT, OTHER = "anthropic/claude-haiku-5-5", "openai/gpt-6-luna", "compatible/test"
TRIALS = ("Key", "Structured output", "Tools", "Cache", "Window")
LINE = re.compile(r"^(\w[\w ]*?)  +(ok|note|problem|not tried) +(.*?)(?=^\w|\Z)", re.MULTILINE | re.DOTALL)


def sound(seen):
    return Calls(("look_up", {"key": "a"})) if seen.tools and not seen.tool_results else {"word": "yes"}


def doctor(project, *flags, code=0):
    out = project.cli("doctor", *flags, code=code).out
    return {topic: f"{state}: {' '.join(text.split())}" for topic, state, text in LINE.findall(out)}


@pytest.mark.parametrize("flags", [[], ["--model", CLAUDE], ["--model", GPT]])
def test_a_sound_model_passes_for_under_a_cent_and_nothing_is_left_behind(project, serve, flags):
    server = serve(sound)
    lines = doctor(project, *flags)
    assert [lines[topic][:2] for topic in TRIALS] == ["ok"] * len(TRIALS)
    assert {"Sandbox", "Private copy", "Versions"} <= set(lines) and ("Planner" in lines) == (not flags)
    assert lines["Cost"].startswith(f"ok: Requests: {len(server.requests)},")
    assert 0 < float(re.search(r"\$([\d.]+\d)", lines["Cost"])[1]) <= 0.01
    assert list(project.root.iterdir()) == []


@pytest.mark.parametrize("thinking", [0, 100_000])
def test_a_dear_model_costs_no_more_than_a_cent(project, serve, thinking):
    server = serve(real.thinking(thinking, sound) if thinking else sound)
    name = "anthropic/claude-opus-5-5"
    lines = doctor(project, "--model", name)
    assert any(lines[topic].startswith("not tried") for topic in TRIALS)
    assert 0 < sum(price_of(name, {}).cost(seen.usage) for seen in server.requests) <= 0.01


@pytest.mark.parametrize(
    ("respond", "topic", "said"),
    [
        (lambda _: Error("key"), "Key", "problem: .*Set COMPATIBLE_API_KEY"),
        (lambda _: real.refused("Send a workspace header"), "Key", "problem: .*workspace header.*the account"),
        (lambda _: "Sure!", "Structured output", "problem: "),
        (real.refusing(lambda seen: seen.schema, "No", sound), "Structured output", "note: .*in the prompt"),
        (real.refusing(lambda seen: seen.tools, "No", sound), "Tools", "note: .*refuses them"),
        (lambda _: {"word": "yes"}, "Tools", "note: .*called none"),
        (real.lm_studio(4096, sound), "Window", "note: 4,096 tokens, by trying"),
    ],
)
def test_it_says_what_is_wrong_and_what_to_change(project, serve, respond, topic, said):
    serve(respond)
    assert re.match(said, doctor(project, "--model", OTHER, code=int(said.startswith("problem")))[topic])


@pytest.mark.parametrize("model", [OTHER, "anthropic/claude-opus-5-5"])
@pytest.mark.parametrize(("answer", "said"), [(Garbage(), "Welcome"), (Drop(), "broke"), (Garbage("No", 502), "502")])
def test_a_server_that_gives_no_reply_is_a_problem(project, serve, model, answer, said):
    serve(lambda _: answer)
    project.env["ORCHESTRATOR_PATIENCE"] = "0.2"
    assert re.match(f"problem: .*{said}", doctor(project, "--model", model, code=1)["Key"])


def test_it_says_how_to_raise_ollama_s_window(project, serve):
    ollama = real.Ollama(sound)
    serve(ollama, routes=ollama.routes)
    assert "OLLAMA_CONTEXT_LENGTH" in doctor(project, "--model", "ollama/small")["Window"]


@pytest.mark.parametrize(
    ("flags", "topic", "said"),
    [
        ([], "Model", "set ANTHROPIC_API_KEY"),
        (["--model", CLAUDE], "Key", "needs a key"),
        (["--model", "ollama/x"], "Key", "Cannot reach"),
    ],
)
def test_with_no_model_to_try_it_still_reports_the_machine(project, flags, topic, said):
    project.env["ORCHESTRATOR_PATIENCE"] = "0.1"
    lines = doctor(project, *flags, code=1)
    assert said in lines[topic] and "Sandbox" in lines


def test_its_output_holds_no_secret_though_the_server_repeats_them_all(project, serve):
    serve(lambda seen: real.refused(f"{seen.address} {seen.headers['authorization']} {seen.headers['x-pass']}", 401))
    project.env["COMPATIBLE_CUSTOM_HEADERS"] = "X-Pass: header-secret-1"
    project.env["COMPATIBLE_BASE_URL"] += "?code=query-secret%2B2=="
    text = project.cli("doctor", "--model", OTHER, code=1).text
    assert text.count("[key]") == 3 and "X-Pass" in text
    assert "secret" not in text and project.env["COMPATIBLE_API_KEY"] not in text and str(project.root) not in text
