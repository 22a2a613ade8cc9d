"""A model's long form, its flags, and headers from the environment."""

import os
import re
import signal
import time

import pytest

from orchestrator.models.rates import RateLimit
from tests.support import no_sandbox
from tests.support.project import asked_ids, each, is_planner, items_in, parity, planning, replace_old, wait_for
from tests.support.real_servers import refused
from tests.support.server import Calls

CLAUDE, GPT, OTHER = "anthropic/claude-haiku-5-5", "openai/gpt-6-luna", "compatible/test"
PLAN = {"strategy": "agent", "instructions": "Do it."}
label, edit = each(parity), each(replace_old)


def efforts(server):
    return tuple({seen.effort for seen in server.requests if is_planner(seen) == role} for role in (True, False))


@pytest.mark.parametrize(
    ("models", "flags", "planner", "worker"),
    [
        ({"worker": CLAUDE}, [], "high", "medium"),
        ({"worker": GPT}, [], "high", "medium"),
        ({"worker": OTHER}, [], None, None),
        ({"worker": {"name": CLAUDE, "effort": "default"}, "planner": {"effort": "max"}}, [], "max", None),
        ({"worker": {"name": GPT, "effort": "high"}}, ["--effort", "low"], "low", "low"),
        ({"worker": {"name": GPT, "effort": "high"}}, ["--model", OTHER, "--planner-effort", "low"], "low", "high"),
    ],
)
def test_each_role_has_its_effort(project, serve, models, flags, planner, worker):
    server = serve(planning([PLAN], edit))
    project.fill(2)
    project.recipe(models=models)
    project.run(*flags)
    assert efforts(server) == ({planner}, {worker})


def test_settings_reach_the_server_and_hold_in_a_resume(project, serve):
    server = serve(label)
    project["rows.csv"] = "n,words\n" + "".join(f"{n},{'word ' * 100}\n" for n in range(1, 41))
    project.rows_recipe(models={"worker": {"name": OTHER, "temperature": 0.5, "window": 3000}})
    project.run("--max-output", "700", "--limit", "20")
    project.cli("resume", "--yes")
    assert {(seen.body["temperature"], seen.max_output) for seen in server.requests} == {(0.5, 700)}
    assert max(seen.usage.prompt for seen in server.requests) <= 3000 - 700
    assert project.counts() == {"done": 40}


def test_claude_gets_low_effort_for_labels_and_no_temperature(project, serve):
    server = serve(label)
    project.fill_rows(2)
    project.rows_recipe()
    assert "takes no temperature" in project.run("--model", CLAUDE, "--temperature", "0").text
    assert server.requests[0].effort == "low"


@pytest.mark.parametrize(
    ("flags", "is_asked_again"),
    [(["--effort", "high"], True), (["--temperature", "0"], True), (["--rpm", "6000", "--tpm", "900000"], False)],
)
def test_what_can_change_an_answer_is_in_the_cache_key(project, serve, flags, is_asked_again):
    server = serve(planning([PLAN], label))
    project.fill_rows(4)
    project.rows_recipe(instructions=None)
    project.cli("plan", project.recipe_file)
    for expected in (is_asked_again, False):
        server.requests.clear()
        project.cli("plan", project.recipe_file, *flags)
        assert (any(map(is_planner, server.requests)), bool(asked_ids(server))) == (expected, expected)


@pytest.mark.parametrize(
    ("models", "advice"),
    [
        ({"worker": {"name": OTHER, "effort": "hard"}}, "medium"),
        ({"worker": {"name": OTHER, "temprature": 0}}, "temperature"),
        ({"worker": {"name": OTHER, "rpm": 0}}, "models.worker.rpm"),
        ({"worker": OTHER, "effort": "low"}, "one role's model"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_fix(project, models, advice):
    project.fill(1)
    project.agent_recipe(models=models)
    assert advice in " ".join(project.run(code=2).err.split())


def test_requests_are_spaced_evenly_over_the_minute():
    limit = RateLimit(rpm=120)
    assert limit.wait(0, 10) <= 0
    limit.take(0, 10)
    assert (limit.wait(0.25, 10), limit.wait(0.5, 10)) == (0.25, 0)


def test_tokens_that_a_request_did_not_use_go_to_the_next():
    limit = RateLimit(tpm=1000)
    first, _ = limit.take(0, 600), limit.take(10, 300)
    assert (limit.wait(20, 100), limit.wait(20, 500), limit.wait(20, 900)) == (-10, 40, 50)
    first.tokens = 100
    assert limit.wait(20, 500) <= 0


@pytest.mark.parametrize("flag", [["--rpm", "1"], ["--tpm", "2000"]])
def test_a_run_waits_for_its_rate_and_can_be_stopped_meanwhile(project, serve, flag):
    server = serve(label)
    project.fill_rows(20)
    project.rows_recipe(batch={"size": 1})
    command = project.start_run(*flag)
    wait_for(lambda: server.requests and project.counts().get("done"))
    time.sleep(0.3)
    command.signal(signal.SIGINT)
    assert command.wait().code == 130
    assert len(server.requests) == 1 or ("--tpm" in flag and sum(seen.usage.total for seen in server.requests) <= 2000)


@pytest.mark.parametrize(("model", "prefix"), [(CLAUDE, "ANTHROPIC"), (GPT, "OPENAI"), ("gemini/flash", "GEMINI")])
def test_headers_come_from_the_environment_and_a_secret_one_is_kept_from_all_else(project, serve, model, prefix):
    secret = "s3cret-gateway-0042"
    server = serve(lambda seen: refused(f"Bad row for {secret}") if "old 2" in seen.text else edit(seen))
    project.env[f"{prefix}_CUSTOM_HEADERS"] = f"X-Team: search\nX-Gateway-Key: {secret}"
    project.fill(2)
    project.agent_recipe(check=f"env >> {project.outside}/seen")
    finished = project.run("--model", model, code=1)
    assert {(seen.headers["x-team"], seen.headers["x-gateway-key"]) for seen in server.requests} == {("search", secret)}
    assert "Bad row for [key]" in " ".join(finished.text.split())
    stored = b"".join(file.read_bytes() for file in project.outside.rglob("*") if file.is_file())
    assert b"PATH=" in stored and secret.encode() not in stored + finished.text.encode()


@pytest.mark.parametrize("model", [CLAUDE, GPT])
@pytest.mark.parametrize("role", ["planner", "worker"])
def test_rounds_of_tool_calls_are_read_from_the_cache(project, serve, model, role):
    sound = planning([PLAN], edit)

    def respond(seen):
        reads = is_planner(seen) == (role == "planner") and len(seen.tool_results) < 3
        return Calls(("read_file", {"path": "long.md"})) if reads else sound(seen)

    server = serve(respond)
    project.fill(1)
    project["long.md"] = "some plain words\n" * 400
    project.recipe(facts=["many short words " * 400])
    project.run("--model", model)
    before, last = [seen for seen in server.requests if len(seen.tool_results) in (2, 3)]
    assert last.usage.cache_read >= before.usage.prompt - 20 and last.usage.prompt > before.usage.prompt + 1000


def test_an_estimate_counts_the_cached_results(project, serve):
    def estimate(*flags):
        text = " ".join(project.cli("plan", project.recipe_file, *flags).text.split())
        return int(re.search(r"Estimate: ([\d,]+) tokens", text)[1].replace(",", "")), text

    server = serve(label)
    project.fill_rows(400)
    project.rows_recipe()
    project.run("--limit", "300")
    (project.root / "out.jsonl").unlink(missing_ok=True)
    (tokens, text), (uncached, _) = estimate(), estimate("--no-cache")
    assert "has the answers for 300 items" in text and tokens < uncached / 3
    assert all(items_in(seen) for seen in server.requests)


@pytest.mark.skipif(not no_sandbox.SUPPORTED, reason="needs Linux to take the sandboxes away")
@pytest.mark.parametrize(("strategy", "code"), [("script", 2), ("auto", 0)])
def test_the_want_of_a_sandbox_is_explained_before_the_planner_is_paid(project, serve, strategy, code):
    server = serve(planning([PLAN], edit))
    project.fill(1)
    project.recipe(strategy=strategy, models={"worker": OTHER})
    ended = no_sandbox.run_cli("run", project.recipe_file, "--yes", cwd=project.root, env=os.environ | project.env)
    said = " ".join(ended.stderr.split())
    assert ended.returncode == code and "landlock: " in said and "bubblewrap: " in said
    assert bool(server.requests) == (code == 0)
