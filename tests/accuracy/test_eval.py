"""`eval`: true scores on one sample, a gold column that nobody sees, and nothing paid for twice."""

import json
import math
import os
import signal
import sys
import threading

import pytest
import yaml

from orchestrator.operations.eval.scores import paired_difference
from tests.support.project import LABELS, MODEL, asked_ids, each, is_planner, items_in, parity, planning, wait_for
from tests.support.server import Calls
from tests.support.server_records import Thinks

ITEMS = {"rows": "rows.csv", "columns": ["n"]}
GOOD, NEAR, BAD = "compatible/good", "compatible/near", "compatible/bad"
PRICES = {name: {"input": price, "output": 5 * price} for name, price in ((GOOD, 9), (NEAR, 3), (BAD, 1), (MODEL, 2))}


def fill(project, count, gold=lambda n: "odd" if n % 2 else "even"):
    project["rows.csv"] = "n,truth\n" + "".join(f"{n},{gold(n)}\n" for n in range(1, count + 1))


def evaluate(project, *flags, gold="truth", **options):
    return project.cli("eval", project.recipe_file, "--gold", gold, "--yes", *flags, **options)


def scores(project, *flags, **options):
    return json.loads(evaluate(project, "--json", *flags, **options).out)


def type_no():
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"n\n")
    sys.stdin = os.fdopen(terminal)


def by_model(seen):
    """`near` calls 1 even, and `bad` calls all numbers so."""
    limit = {"good": 0, "near": 1, "bad": math.inf}[seen.model]
    return each(lambda item: parity(item) if int(item.row["n"]) > limit else {"result": {"label": "even"}})(seen)


def test_models_are_scored_on_the_same_rows_and_neither_a_second_eval_nor_the_run_pays_again(project, serve):
    server = serve(planning([{"strategy": "agent", "instructions": "Look at the last digit."}], by_model))
    fill(project, 100, lambda n: "" if n > 60 else "odd" if n % 2 else "even")
    project.rows_recipe(items=ITEMS, instructions=None, prices=PRICES)
    flags = ["--model", BAD, "--model", GOOD, "--model", NEAR]
    found = scores(project, *flags)
    bad, good, near = found["candidates"]
    assert [(each["model"], each["sampled"], each["right"]) for each in (bad, good, near)] == [
        (BAD, 60, 30),
        (GOOD, 60, 60),
        (NEAR, 60, 59),
    ]
    assert good["interval"] == pytest.approx([0.025 ** (1 / 60), 1], abs=1e-5) and bad["accuracy"] == 0.5
    assert bad["confusions"] == [{"field": "label", "gold": "odd", "answer": "even", "rows": 30}]
    assert bad["difference"]["clearly_worse"] and not near["difference"]["clearly_worse"]
    assert (found["most_accurate"], found["recommended"], found["without_gold"]) == (1, 2, 40)
    assert not (project.root / "out.jsonl").exists() and "only dry runs" in project.cli("resume", code=2).err

    paid, shown = len(server.requests), evaluate(project, *flags).out
    assert f"Cheapest that is not clearly worse: {NEAR}" in shown and "may be up to 8.9 points less" in shown
    assert scores(project, *flags, "--runs-dir", "elsewhere")["candidates"] == found["candidates"]
    assert len(server.requests) == paid and found["spent_usd"] > 0

    server.requests.clear()
    project.cli(*near["command"].split()[1:], "--yes")
    assert sorted(map(int, asked_ids(server))) == list(range(61, 101)) and not any(map(is_planner, server.requests))


def test_the_projection_is_what_the_whole_job_costs_also_when_the_answers_are_a_runs(project, serve):
    def respond(seen):
        is_retry = len(items_in(seen)) < 10
        answer = each(lambda item: parity(item) if is_retry or int(item.id) % 10 else {"result": {"label": "?"}})
        return Thinks(answer(seen), 150)

    server = serve(respond)
    fill(project, 300)
    task, model = "Say if n is even. " * 300, "anthropic/claude-haiku-5-5"
    project.rows_recipe(items=ITEMS, task=task, models={"worker": model, "planner": model})
    [small] = scores(project, "--sample", "100", "--no-cache")["candidates"]
    project.run()
    cost, paid = project.status()["usage"]["usd"], len(server.requests)
    [after] = scores(project, "--sample", "100")["candidates"]
    assert small["usd"] == pytest.approx(cost, rel=0.15) and after["usd"] == pytest.approx(cost, rel=0.05)
    assert after["measured"] and len(server.requests) == paid


def test_batch_sizes_and_efforts_do_not_share_answers_and_the_run_gets_the_better_ones(project, serve):
    def respond(seen):
        is_careful = seen.effort == "high" and len(items_in(seen)) <= 4
        return each(parity if is_careful else lambda _: {"result": {"label": "odd"}})(seen)

    server = serve(respond)
    fill(project, 12)
    project.rows_recipe(items=ITEMS)
    found = scores(project, "--effort", "low", "--effort", "high", "--batch-size", "12", "--batch-size", "4")
    figures = [(each["effort"], each["batch_size"], each["right"], each["usd"]) for each in found["candidates"]]
    assert figures == [("low", 12, 6, None), ("low", 4, 6, None), ("high", 12, 6, None), ("high", 4, 12, None)]
    assert len(asked_ids(server)) == 48 and found["spent_usd"] is None
    project.rows_recipe(items=ITEMS, batch={"size": 6})
    assert scores(project, "--effort", "high")["candidates"][0]["right"] == 6
    project.rows_recipe(items=ITEMS, batch={"size": 4})
    assert scores(project, "--effort", "high")["candidates"][0]["right"] == 12
    project.run("--effort", "high")
    assert len(asked_ids(server)) == 60 and all(row["label"] == row["truth"] for row in project.results())


def test_no_model_tool_check_or_script_sees_the_gold(project, serve):
    looks = Calls(("read_file", {"path": "rows.csv"}), ("read_file", {"path": "other.csv"}), ("search", {"text": "GO"}))
    plan = {"strategy": "agent", "instructions": "Do it.", "context": ["rows.csv", "other.csv"]}
    answer = planning([plan], each(lambda _: {"result": {"label": "x"}}))
    server = serve(lambda seen: answer(seen) if seen.tool_results else looks)
    fill(project, 6, lambda n: f"GOLD{n}")
    project["other.csv"] = project["rows.csv"]
    schema = {"type": "object", "properties": {"label": {"type": "string"}}}
    script = 'def transform(item):\n    return {"label": item.row.get("truth") or open("rows.csv").read()[10:15]}\n'
    other = {"task": "Pry.", "items": {"rows": "rows.csv"}, "output": {"path": "other.csv", "schema": schema}}
    (project.outside / "other.yaml").write_text(yaml.safe_dump({**other, "script": script}))
    output = {"path": "out.jsonl", "schema": schema}
    project.rows_recipe(instructions=None, output=output, context=["rows.csv"], check="! grep G.LD")
    said = evaluate(project, project.outside / "other.yaml", "--json", code=1)
    by_agent, by_script = json.loads(said.out)["candidates"]
    assert server.requests and not [seen for seen in server.requests if b"GOLD" in seen.raw]
    assert (by_agent["failures"], by_script["model"], len(by_script["failures"])) == ([], None, 6)
    assert 'Set items.columns to ["n"] before you run it' in said.err


def test_a_planners_script_is_not_scored_and_the_run_still_gets_plan_and_answers(project, serve):
    script = 'def transform(item):\n    return {"label": "odd" if int(item.row["n"]) % 2 else "even"}\n'
    server = serve(planning([{"strategy": "script", "script": script}], each(lambda _: {"result": {"label": "odd"}})))
    fill(project, 30)
    project.rows_recipe(items=ITEMS, instructions=None)
    [score] = scores(project, "--sample", "10")["candidates"]
    sampled = {item.id for seen in server.requests if not is_planner(seen) for item in items_in(seen)}
    assert score["script"] == "unused" and len(sampled) == 10 and score["right"] == sum(int(n) % 2 for n in sampled)
    server.requests.clear()
    project.run()
    assert len(asked_ids(server)) == 20 and sampled.isdisjoint(asked_ids(server))


def test_failed_rows_count_as_wrong_and_gold_is_read_by_the_schema(project, serve):
    result = {"label": "odd", "big": True, "n": 7, "why": "So."}
    server = serve(each(lambda item: {"problem": "unreadable"} if item.id == "5" else {"result": result}))
    rows = ["odd,TRUE,007", " Odd ,yes,7.0", "od,1,7", "odd,0,7", "odd,true,7", "odd,,7"]
    project["rows.csv"] = "x,truth,Big,number\n" + "".join(f"{x},{row}\n" for x, row in enumerate(rows))
    fields = {**LABELS["properties"], "big": {"type": "boolean"}, "n": {"type": "integer"}, "why": {"type": "string"}}
    project.rows_recipe(output={"path": "out.jsonl", "schema": {"type": "object", "properties": fields}})
    assert "Write --gold FIELD=truth. The fields are: big, label, n, why" in evaluate(project, code=2).err
    flags = ["--gold", "big", "--gold", "n=number"]
    shown = evaluate(project, *flags, gold="label=truth").out
    for text in ("2 of 5", "no gold value: 1 row", "'od' (1)", "'Odd' as 'odd'", "big: false taken for true (1)"):
        assert text in shown
    assert "1, counted as wrong until --fresh tries again: row 5" in shown and "unreadable" in shown
    project["rows.csv"] = project["rows.csv"].replace(",od,", ",odd,")
    assert "3 of 5" in evaluate(project, *flags, gold="label=truth").out and len(server.requests) == 1


def test_whatever_would_flatter_a_score_is_named(project, serve):
    serve(each(parity))
    project["rows.csv"] = "n,truth,copy\n1,odd,odd\n2,even,even\n3,odd,odd\n"
    project.rows_recipe(examples=[{"input": {"n": "2", "copy": "even"}, "result": {"label": "even"}}])
    examples, copy, size = scores(project, "--sample", "2", "--batch-size", "3")["warnings"]
    assert "answer for 1 of the 3 rows" in examples and "sees the column 'copy'" in copy and "not fill a batch" in size


def test_one_budget_holds_for_all_candidates(project, serve):
    server = serve(by_model)
    fill(project, 40)
    project.rows_recipe(items=ITEMS, batch={"size": 4, "concurrency": 1}, prices=PRICES)
    alone = scores(project, "--model", GOOD, "--no-cache")["spent_tokens"]
    server.requests.clear()
    flags, cap = ["--model", GOOD, "--model", NEAR], round(alone * 1.8)
    said = evaluate(project, *flags, "--budget-tokens", cap, code=3).err
    assert alone < sum(seen.usage.total for seen in server.requests) <= cap and "with --budget-tokens" in said
    assert [each["right"] for each in scores(project, *flags)["candidates"]] == [40, 39]
    assert len(asked_ids(server)) == 80
    assert "needs a price" in evaluate(project, *flags, "--model", "compatible/x", "--budget-usd", 1, code=2).err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stop_loses_no_answer(project, serve, number):
    gate = threading.Event()
    server = serve(lambda seen: (len(server.requests) < 3 or gate.wait(30)) and each(parity)(seen))
    fill(project, 20)
    project.rows_recipe(items=ITEMS, batch={"size": 4, "concurrency": 1})
    command = project.start("eval", project.recipe_file, "--gold", "truth", "--yes")
    wait_for(lambda: len(server.requests) == 3)
    command.signal(number)
    wait_for(lambda: number == signal.SIGKILL or "Stopping" in command.said)
    gate.set()
    assert command.wait().code == (130 if number == signal.SIGINT else -number)
    assert scores(project)["candidates"][0]["right"] == 20
    project.run()
    assert len(asked_ids(server)) == 20 + 4 * (number == signal.SIGKILL)


def test_nothing_is_asked_without_consent_and_a_larger_sample_holds_the_smaller(project, serve):
    server = serve(each(parity))
    fill(project, 50)
    project.rows_recipe(items=ITEMS, prices=PRICES)
    arguments = ["eval", project.recipe_file, "--gold", "truth", "--sample", "10"]
    assert "Pass --yes" in project.cli(*arguments, code=2).err
    said = project.cli(*arguments, code=2, prepare=type_no).err
    assert "Estimate for the sample of 10 rows" in said.partition("Go ahead?")[0] and not server.requests
    assert not (project.root / "runs").exists()
    evaluate(project, "--sample", "10")
    evaluate(project, "--sample", "25")
    assert len(asked_ids(server)) == 25 and max(map(int, asked_ids(server)[:10])) > 25
    evaluate(project, "--sample", "25", "--seed", "1")
    assert 25 < len(asked_ids(server)) < 50


def test_a_step_is_scored_with_its_own_script_and_its_answers_reach_the_run(project, serve):
    server = serve(each(parity))
    fill(project, 12)
    script = 'def transform(item):\n    if int(item.id) > 4:\n        raise Defer("")\n    return {"label": "odd"}\n'
    steps = [{"name": name, "output": {"path": f"{name}.csv", "schema": LABELS}} for name in ("one", "two")]
    steps[0]["task"], steps[1]["script"] = "Another task.", script
    project.agent_recipe(items=ITEMS, steps=steps)
    assert "--step one or --step two" in evaluate(project, code=2).err
    [score] = scores(project, "--step", "two")["candidates"]
    assert (score["right"], score["script"], len(asked_ids(server))) == (10, "scored", 8)
    project.run()
    assert len(asked_ids(server)) == 8 + 12


def test_what_cannot_be_scored_is_refused_with_the_cause(project):
    project["rows.csv"], project["more.csv"] = "n,truth,blank\n1,odd,\n2,even,\n", "n,truth\n3,odd\n"
    project.rows_recipe(items={"rows": "more.csv"})
    other = project.recipe_file.rename(project.outside / "other.yaml")
    for items, flags, gold, cause in [
        (ITEMS, [], "trth", "Did you mean 'truth'?"),
        (ITEMS, [], "blank", "No row of rows.csv has a value in 'blank'"),
        ({"rows": "rows.csv"}, [], "n", "allows none of the values in the column 'n'"),
        ({**ITEMS, "id": "Truth"}, [], "truth", "the model sees each row's id"),
        ({"files": "*.csv"}, [], "truth", "review --sample"),
        (ITEMS, [other], "truth", "read different rows"),
        (ITEMS, ["--model", GOOD, "--model", GOOD], "truth", "given twice"),
    ]:
        project.rows_recipe(items=items)
        assert cause in evaluate(project, *flags, gold=gold, code=2).err


def test_the_paired_interval_covers_the_true_difference_and_agrees_with_the_sign_test():
    size = 16
    found = {(w, n): paired_difference(w, n, size) for w in range(size + 1) for n in range(size + 1 - w)}
    for wins, losses in [(w / 20, n / 20) for w in range(21) for n in range(21 - w)]:
        covered = sum(
            math.comb(size, w) * math.comb(size - w, n) * wins**w * losses**n * (1 - wins - losses) ** (size - w - n)
            for (w, n), each in found.items()
            if each.interval[0] - 1e-9 <= wins - losses <= each.interval[1] + 1e-9
        )
        assert covered >= 0.95
    assert found[0, 6].clearly_worse and not found[0, 5].clearly_worse and found[0, 0].interval[0] < -0.2


def test_pinned_notes_are_scored_as_the_next_run_will_have_them(project, serve):
    server = serve(lambda seen: each(parity if "Mind" in seen.text else lambda _: {"result": {"label": "odd"}})(seen))
    fill(project, 4)
    project.rows_recipe(items=ITEMS)
    project.run()
    assert scores(project)["candidates"][0]["right"] == 2
    project.cli("notes", "--add", "Mind the last digit.", "--pinned")
    found = scores(project)
    assert found["candidates"][0]["right"] == 4 and "pinned notes (1)" in found["warnings"][0]
    project.run()
    assert len(asked_ids(server)) == 8


def test_a_run_that_saw_the_gold_does_not_hand_it_on(project, serve):
    def respond(seen):
        if is_planner(seen):
            return {"strategy": "agent", "instructions": "Row 1 is GOLD1." if b"GOLD" in seen.raw else "Do it."}
        return (
            each(lambda _: {"result": {"label": "x"}})(seen) if seen.tool_results else Calls(("search", {"text": "GO"}))
        )

    server = serve(respond)
    fill(project, 2, lambda n: f"GOLD{n}")
    schema = {"type": "object", "properties": {"label": {"type": "string"}}}
    project.rows_recipe(instructions=None, output={"path": "old.jsonl", "schema": schema})
    project.run()
    server.requests.clear()
    project.rows_recipe(instructions=None, output={"path": "new.jsonl", "schema": schema})
    evaluate(project)
    assert server.requests and not [seen for seen in server.requests if b"GOLD" in seen.raw]
