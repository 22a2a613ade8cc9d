"""Before paid answers are asked for again, the user hears how many, why, and what that costs."""

import re

import pytest

from tests.support.project import MODEL, asked_ids, each, parity, planning, replace_old

PRICES = {name: {"input": 10, "output": 50} for name in (MODEL, "compatible/other")}
AGAIN = "asked for again"


def test_the_plan_says_so_before_the_run_begins(project, serve):
    server = serve(each(parity))
    project["rows.csv"] = "n,other\n" + "".join(f"{n},x\n" for n in range(1, 31))
    project.rows_recipe(prices=PRICES)
    project.run()
    run = project.status()["run"]
    project["rows.csv"] += "31,x\n"
    for keys, flags, cause in [
        ({"batch": {"size": 3}}, [], None),
        ({}, ["--effort", "high"], f"the model, from {MODEL} to {MODEL} (effort high)."),
        ({"items": {"rows": "rows.csv", "columns": ["n"]}, "facts": ["0 is even."]}, [], "facts; items.columns."),
    ]:
        project.rows_recipe(prices=PRICES, **keys)
        shown = project.cli("plan", project.recipe_file, *flags).out
        assert f"What has changed: {cause}" in shown and "  30 paid answers" in shown if cause else AGAIN not in shown
    project.rows_recipe(prices=PRICES, instructions="Do it well.")
    shown = project.run().err.partition("Nothing has been changed yet")[0]
    assert f"30 paid answers from run {run} will be {AGAIN}, for about $0." in shown
    assert "changed: instructions." in shown and len(asked_ids(server)) == 61


def test_the_cost_is_about_what_the_run_then_pays(project, serve):
    serve(planning([{"strategy": "agent", "instructions": "Do it."}], each(parity)))
    project.fill_rows(200)
    project.rows_recipe(prices=PRICES, instructions=None)
    project.run()
    cost = project.status()["usage"]["usd"]
    project.rows_recipe(prices=PRICES, instructions=None, task="Tell odd numbers from even ones.")
    for text in project.run().err.split("Planning...", 1):
        said = re.search(r"200 paid answers .* about \$([\d.]+)\. What has changed: task\.", text)
        assert float(said[1]) == pytest.approx(cost, rel=0.2)
    assert AGAIN not in project.cli("plan", project.recipe_file).text


def test_a_note_or_another_model_in_a_paused_run_gets_a_notice(project, serve):
    server = serve(each(parity))
    project.fill_rows(20)
    project.rows_recipe(prices=PRICES)
    project.run("--dry-run")
    assert AGAIN not in project.run("--limit", "5").err + project.cli("resume", "--limit", "1").err
    said = project.cli("notes", "--add", "Zero is even.").err
    assert said.startswith("14 paid answers") and "for about $0." in said and "notes of yours" in said
    assert "4 paid answers" in project.cli("resume", "--limit", "4").err and len(asked_ids(server)) == 24
    project.cli("notes", "--remove", "1")
    said = project.cli("resume", "--refresh", "--model", "compatible/other", "--limit", "3").err
    assert f"the model, from {MODEL} to compatible/other" in said and "3 paid answers" in said
    assert len(asked_ids(server)) == 27
    project.rows_recipe(prices=PRICES, facts=["Zero is even."])
    said = project.cli("resume", "--recipe", project.recipe_file, "--yes").err
    assert "7 paid answers" in said and "changed: facts" in said and len(asked_ids(server)) == 34


def test_answers_that_were_taken_back_or_whose_files_have_changed_are_no_loss(project, serve):
    serve(each(replace_old))
    project.fill(4)
    project.agent_recipe(batch={"size": 1, "concurrency": 1})
    project.run()
    project.cli("undo", "--batch", "1")
    project["f002.txt"] = "old 2\n"
    project.agent_recipe(instructions="Do it well.")
    shown = project.cli("plan", project.recipe_file).out
    assert "  1 paid answer from" in shown and "at a price that is unknown" in shown
