"""The batch engine when the provider behaves."""

import re
from functools import partial

import pytest

import orchestrator
from orchestrator.models.lifetimes import Lifetime
from orchestrator.models.prices import price_of
from tests.engines.helpers import ANTHROPIC, BATCH, OPENAI, assert_labelled_once, lower_limit, sizes
from tests.support.project import REPLACE, asked_ids, each, is_planner, items_in, parity, planning, replace_old
from tests.support.server import Calls, CutOff


def test_a_small_round_goes_first_and_all_is_billed_at_half_price(project, labelling, model):
    server = labelling(model)
    project.run(*BATCH)
    assert_labelled_once(project, server)
    assert sizes(server) == [4, 6]
    assert all(seen.batched for seen in server.requests)
    pricing = price_of(model, {}).writing_for(Lifetime(3600, 2)) if model == ANTHROPIC else price_of(model, {})
    usage, full = project.status()["usage"], sum(pricing.cost(seen.usage) for seen in server.requests)
    assert (usage["usd"], usage["unconfirmed_tokens"]) == (pytest.approx(full / 2, abs=1e-8), 0)
    assert all(file.purpose != "batch" for file in server.batches.files.values())


@pytest.mark.parametrize("limit", ["most_requests", "most_bytes"])
def test_submissions_are_split_by_the_providers_limits(project, labelling, model, limit):
    server = labelling(model)
    setattr(server.batches, limit, most := {"most_requests": 2, "most_bytes": 8_000}[limit])
    project.run(*BATCH, prepare=partial(lower_limit, limit, most))
    assert_labelled_once(project, server)
    assert len(sizes(server)) > 3
    assert project.status()["usage"]["requests"] == 10


def test_detach_leaves_and_resume_collects(project, labelling, model):
    server = labelling(model)
    server.batches.hold = True
    assert "resume` collects" in project.run(*BATCH, "--detach").err
    status = project.status()
    assert (status["state"], status["engine"], project.counts()) == ("paused", "batch", {"pending": 100})
    assert [(each["id"], each["requests"]) for each in status["submissions"]] == [(server.batches.submissions[0].id, 4)]
    project.cli("resume", "--detach")
    assert sizes(server) == [4]
    assert "paid requests" in project.cli("prune", "--older-than", "0s", "--unfinished", "--yes", code=None).text
    server.batches.finish()
    project.cli("resume", "--detach")
    assert (sizes(server), project.counts()) == ([4, 6], {"done": 40, "pending": 60})
    server.batches.finish()
    project.cli("resume")
    assert_labelled_once(project, server)


def test_files_end_as_on_the_local_engine_and_failed_checks_go_into_the_next_round(project, serve, model):
    def respond(seen):
        is_retry = "It failed: check" in seen.last_user
        return each(lambda item: {"edits": []} if "7" in item.path and not is_retry else replace_old(item))(seen)

    project.fill(12)
    project.agent_recipe(models={"worker": model}, check="! grep old {path}", verify="true")
    server, before = serve(respond), project.tree()
    project.run(*BATCH, "--no-cache")
    in_rounds = project.tree()
    assert sizes(server) == [3, 1]
    project.cli("rewind", "--to", "0")
    assert project.tree() == before
    project.cli("resume", "--engine", "local")
    assert project.tree() == in_rounds != before


def test_tool_calls_take_a_round_each_and_survive_a_detach(project, serve, model):
    def respond(seen):
        if not seen.tool_results:
            return Calls(("read_file", {"path": "word.md"}))
        return each(lambda _: {"edits": [{"old": "old", "new": seen.tool_results[0].strip()}]})(seen)

    project.fill(2)
    project["word.md"] = "fresh\n"
    project.agent_recipe(models={"worker": model})
    server = serve(respond)
    project.run(*BATCH, "--detach")
    for _ in range(2):
        server.batches.finish()
        project.cli("resume", "--detach")
    assert (project.texts(), sizes(server)) == (["fresh 1\n", "fresh 2\n"], [1, 1])


def test_the_bulk_is_told_the_first_rounds_notes(project, labelling):
    server = labelling(respond=lambda seen: each(parity)(seen) | {"notes": [{"text": "Zero counts as even."}]})
    project.run(*BATCH)
    assert ["Zero counts as even." in seen.last_user for seen in server.requests] == [False] * 4 + [True] * 6


def test_rounds_grow_slowly_while_decisions_are_made_and_the_first_decision_wins(project, labelling):
    def respond(seen):
        first = items_in(seen)[0].id
        known = re.search(r"term:n\W+(w\d+)", seen.last_user)
        notes = [{"key": "term:n", "text": known[1] if known else f"w{first}"}]
        return each(parity)(seen) | {"notes": notes}

    server = labelling(rows=400, respond=respond)
    project.run(*BATCH)
    assert project.counts() == {"done": 400}
    assert len(re.findall(r"w\d+", project.cli("notes").out)) == 1
    assert max(sizes(server)) < 36


def test_a_bad_plan_is_caught_before_the_bulk_is_paid_for(project, labelling):
    server = labelling(rows=500, respond=each(lambda _: {"result": {"label": "neither"}}))
    assert "40 of the first round's 40 items failed" in project.run(*BATCH, code=3).err
    assert len(asked_ids(server)) == 40
    server.respond = each(parity)
    project.cli("resume")
    assert project.counts() == {"done": 500}


def test_a_plan_that_has_proved_itself_needs_no_small_round(project, labelling):
    server = labelling(rows=140)
    project.run("--limit", "40")
    project.cli("resume", *BATCH)
    assert_labelled_once(project, server, 140)
    assert sizes(server) == [10]


def test_another_engine_waits_for_what_is_out_and_does_the_rest_itself(project, labelling, model):
    server = labelling(model)
    project.run(*BATCH, "--detach")
    project.cli("resume", "--engine", "local")
    assert_labelled_once(project, server)
    assert (sizes(server), project.status()["engine"]) == ([4], "local")


def test_a_limit_holds_in_rounds(project, labelling):
    server = labelling()
    project.run(*BATCH, "--limit", "50")
    assert project.counts() == {"done": 50, "pending": 50}
    project.cli("resume")
    assert_labelled_once(project, server)


def test_equal_rows_are_asked_about_once(project, labelling):
    server = labelling()
    project["rows.csv"] = "n\n" + "1\n2\n3\n" * 100
    project.run(*BATCH, "--no-cache")
    assert [row["label"] for row in project.results()] == ["odd", "even", "odd"] * 100
    assert asked_ids(server) == ["1", "2", "3"]


def test_equal_rows_that_fail_do_not_take_a_round_each(project, labelling):
    server = labelling(respond=each(lambda _: {"problem": "it is empty"}))
    project["rows.csv"] = "n\n" + "0\n" * 15
    project.run(*BATCH, code=1)
    assert (project.counts(), len(sizes(server))) == ({"failed": 15}, 2)


def test_a_file_saved_while_its_request_was_out_is_asked_about_again(project, serve):
    project.fill(3)
    project.agent_recipe(models={"worker": ANTHROPIC})
    server = serve(each(lambda item: {"files": [{"path": item.path, "text": item.text.replace("old", "new")}]}))
    project.run(*BATCH, "--detach")
    project["f002.txt"] = "old, and mine\n"
    (project.root / "f003.txt").unlink()
    project.cli("resume", code=1)
    assert project.texts() == ["new 1\n", "new, and mine\n"]
    assert sorted(asked_ids(server)) == ["1", "2", "2", "3"]


def test_a_cut_off_answer_splits_its_batch_and_the_last_try_goes_to_the_planners_model(project, labelling):
    def respond(seen):
        if len(items_in(seen)) > 5:
            return CutOff()
        stuck = seen.model == "claude-haiku-5-5"
        return each(lambda item: {"problem": "too hard"} if stuck and item.id == "7" else parity(item))(seen)

    server = labelling(rows=10, respond=respond, models={"worker": ANTHROPIC, "planner": OPENAI})
    project.run(*BATCH)
    assert project.counts() == {"done": 10}
    assert [(each.protocol, len(each.custom_ids)) for each in server.batches.submissions] == [
        ("messages", 1),
        ("messages", 2),
        ("responses", 1),
    ]


def test_a_script_goes_first_and_one_learnt_from_the_first_round_saves_the_bulk(project, serve):
    project.fill(300)
    project.recipe(models={"worker": ANTHROPIC, "planner": ANTHROPIC}, budget={"notes_tokens": 0})
    plans = [{"strategy": "agent", "instructions": "Do it."}, {"strategy": "script", "script": REPLACE}]
    server = serve(planning(plans, each(replace_old)))
    project.run(*BATCH)
    assert project.texts() == [f"new {n}\n" for n in range(1, 301)]
    assert len(sizes(server)) == 1
    assert len(asked_ids(server)) < 100
    assert not any(seen.batched for seen in server.requests if is_planner(seen))


def test_a_budget_is_never_passed_and_makes_the_rounds_smaller(project, labelling):
    server = labelling(rows=200, budget={"tokens": 25_000})
    stopped = project.run(*BATCH, code=3)
    assert "budget" in stopped.err
    assert 0 < sum(seen.usage.total for seen in server.requests) <= 25_000
    assert max(sizes(server)) <= 2
    project.cli("resume", "--budget-tokens", "1000000")
    assert_labelled_once(project, server, 200)


@pytest.mark.parametrize("misses", [True, False])
def test_it_tells_when_cache_misses_eat_the_discount(project, labelling, misses):
    server = labelling(rows=300, facts=["A long rule. " * 1500])
    if misses:
        server.cache.keep = lambda *_: None
    assert ("more than asking directly" in project.run(*BATCH).err) == misses


def test_a_fresh_run_names_the_one_that_still_has_requests_out(project, labelling):
    labelling()
    project.run(*BATCH, "--detach")
    assert f"Run {project.status()['run']} still has requests" in project.run("--fresh").err


def test_the_estimate_is_at_batch_prices(project, labelling):
    labelling(rows=2000, prices={ANTHROPIC: {"input": 100, "output": 500}})
    direct, batch = (
        float(re.search(r"Estimate: .*?\$([\d.]+)", project.cli("plan", project.recipe_file, *flags).out)[1])
        for flags in ((), BATCH)
    )
    assert batch == pytest.approx(direct / 2, rel=0.01)


@pytest.mark.parametrize(
    ("worker", "flags", "said"),
    [
        ("compatible/test", BATCH, "needs an anthropic/ or openai/ model"),
        (ANTHROPIC, ("--detach",), "Add --engine batch"),
        (ANTHROPIC, (*BATCH, "--dry-run"), "A dry run cannot be resumed"),
        (ANTHROPIC, ("--engine", "steam"), "'local', 'batch', 'ray'"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_spent(project, labelling, worker, flags, said):
    server = labelling(worker, instructions=None)
    assert said in project.run(*flags, code=2).err
    assert server.requests == []


def test_from_python(project, labelling, monkeypatch):
    server = labelling()
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    where = {"root": project.root, "runs_dir": project.root / "runs"}
    run = orchestrator.run(project.recipe_file, engine="batch", detach=True, **where)
    assert [each.requests for each in run.status().submissions] == [4]
    run.resume()
    assert_labelled_once(project, server)


def test_a_script_takes_its_sample_directly_and_leaves_the_rest_to_the_rounds(project, labelling):
    script = (
        "def transform(item):\n    if int(item.id) % 2:\n        return {'label': 'odd'}\n    raise Defer('even')\n"
    )
    plan = {"strategy": "hybrid", "script": script, "instructions": "Do it."}
    server = labelling(rows=600, respond=planning([plan], each(parity)), instructions=None, agreement=0.9, distil=False)
    project.run(*BATCH)
    status, asked = project.status(), asked_ids(server)
    assert [row["label"] for row in project.results()] == ["odd", "even"] * 300
    assert status["workers"]["script"] == 300 - status["agreement"]["sample"] > 200
    assert len(asked) == len(set(asked)) == status["workers"]["agent"]
