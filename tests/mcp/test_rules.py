"""The workspace, the ceiling and the permissions are set by whoever starts the server, and by no one else."""

import os

import pytest

import orchestrator
from orchestrator.models.prices import price_of
from tests.support.project import LABELS, MODEL, REPLACE, Project, each, gate, replace_old, wait_for

JOB = {"task": "Replace old with new.", "items": {"files": "*.txt"}, "batch": {"size": 1, "concurrency": 1}}
SCRIPT, AGENT = {**JOB, "script": REPLACE}, {**JOB, "instructions": "Do it."}
ROWS = {"items": {"list": ["a"]}, "instructions": "Do it.", "output": {"path": "out.csv", "schema": LABELS}}
PRICED = "anthropic/claude-haiku-5-5"
FREE = {PRICED: {"input": 0, "output": 0}}


def test_what_a_recipe_or_an_argument_may_not_set(project, connect):
    project.fill(1)
    (project.outside / "other.txt").write_text("old\n")
    (project.root / "link").symlink_to(project.outside)
    before, agent, touch = project.tree(), connect(budget_usd=1), f"touch {project.outside / 'ran'}"
    for keys, reason in (
        *(({key: touch}, "--allow-commands") for key in ("check", "verify", "verify_at_end")),
        ({"items": {"command": touch}}, "--allow-commands"),
        ({"prices": FREE}, "`prices`"),
        ({"models": {"worker": MODEL}}, "Remove `models`"),
        ({**ROWS, "items": {"rows": "-"}}, "stands for standard input"),
        ({**ROWS, "output": {"path": "-", "schema": LABELS}}, "stands for standard output"),
        ({**ROWS, "student": {"encoder": "other/model"}}, "default encoder"),
        ({"items": {"files": "../*.txt"}}, "leaves the workspace"),
        ({"params": {"up": ".."}, "items": {"files": "${up}/*.txt"}}, "leaves the workspace"),
        ({"context": ["link/other.txt"]}, "outside the workspace"),
        ({"sandbox": False}, "unknown key"),
    ):
        for tool in ("plan", "start"):
            assert reason in agent.refused(tool, recipe={**SCRIPT, **keys})
    for name in ("root", "allow_commands", "dry_run"):
        assert f"no argument '{name}'" in agent.refused("start", recipe=SCRIPT, **{name: "yes"})
    assert "not a set of" in agent.refused("start", recipe=str(project.outside / "other.txt"))
    assert project.tree() == before and sorted(os.listdir(project.outside)) == ["other.txt", "work"]


def test_scripts_stay_in_the_sandbox_even_where_commands_are_allowed(project, connect):
    project.fill(1)
    escaped, ran = project.outside / "escaped", project.outside / "ran"
    agent = connect(allow_commands=True)
    script = f"def transform(item):\n    open({str(escaped)!r}, 'w')\n"
    assert "1 failed" in agent("start", recipe={**JOB, "script": script})
    assert "1 done" in agent("start", recipe={**SCRIPT, "check": f"touch {ran}"})
    assert ran.exists() and not escaped.exists()


def test_another_workspaces_run_is_out_of_reach(project, connect):
    other, runs = Project(project.outside / "other"), project.root / "runs"
    other.fill(2)
    run = orchestrator.run(SCRIPT, root=other.root, runs_dir=runs, limit=1)
    agent = connect()
    for name in (None, run.name, str(run.folder), f"../runs/{run.name}"):
        for tool, more in (("status", {}), ("diff", {}), ("resume", {}), ("undo", {"batch": 1})):
            assert "This workspace has no run" in agent.refused(tool, run=name, **more)
    assert other.texts() == ["new 1\n", "old 2\n"]


@pytest.mark.parametrize(("keys", "reason"), [({"check": "true"}, "--allow-commands"), ({"prices": FREE}, "`prices`")])
def test_a_run_that_was_started_under_other_rules_does_not_go_on(project, connect, keys, reason):
    project.fill(2)
    orchestrator.run(
        {**SCRIPT, **keys}, root=project.root, runs_dir=project.root / "runs", limit=1, allow_commands=True
    )
    agent = connect(budget_usd=1)
    assert reason in agent.refused("resume")
    agent("undo", after=0)
    assert project.texts() == ["old 1\n", "old 2\n"]


def test_recovery_runs_no_command_either(project, connect):
    project.fill(1)
    command, reached, _ = gate(project, passes=1)
    project.recipe(script=REPLACE, verify=command)
    process = project.start_run()
    wait_for(reached.exists)
    process.kill()
    agent = connect()
    assert "cut off under `verify`" in agent.refused("start", recipe=SCRIPT)
    assert "cut off under `verify`" in agent.refused("undo", after=0)


@pytest.mark.parametrize("unit", ["usd", "tokens"])
def test_one_ceiling_spans_all_runs_and_resumes_until_the_server_ends(project, serve, connect, unit):
    project.fill(60)
    server, ceiling = serve(each(replace_old)), {"usd": 0.001, "tokens": 9_000}[unit]
    rules, plenty = {"model": PRICED, f"budget_{unit}": ceiling}, {"usd": 100, "tokens": 10**9}

    def spent():
        cost = price_of(PRICED, {}).cost if unit == "usd" else lambda usage: usage.total
        return sum(cost(seen.usage) for seen in server.requests)

    agent = connect(**rules)
    assert "1 done" in agent("start", recipe={**AGENT, "budget": plenty}, limit=1)
    assert "could pass the budget" in agent("resume", budget_usd=100, budget_tokens=10**9, wait=50)
    first = spent()
    for task in ("One.", "Two.", "Three."):
        assert "could pass the budget" in agent("start", recipe={**AGENT, "task": task, "budget": plenty}, wait=50)
    assert "No plan was made" in agent("plan", recipe=JOB)
    assert 0 < first <= spent() <= ceiling

    # What a run spent under an earlier server takes nothing from this one.
    asked, oldest = len(server.requests), min(os.listdir(project.root / "runs"))
    connect(**rules)("resume", run=oldest, limit=2)
    assert len(server.requests) == asked + 2


def test_a_recipe_may_ask_for_less_and_a_model_with_no_price_is_refused(project, serve, connect):
    project.fill(1)
    server = serve(each(replace_old))
    assert "needs a price" in connect(model=MODEL, budget_usd=1).refused("start", recipe=AGENT)
    agent = connect(model=MODEL, budget_tokens=50_000)
    assert "paused" in agent("start", recipe={**AGENT, "budget": {"tokens": 1}})
    assert "paused" in agent("resume") and not server.requests
    status = agent("resume", budget_tokens=20_000)
    assert "finished" in status and f"left: {50_000 - server.requests[0].usage.total:,} of 50,000 tokens" in status
