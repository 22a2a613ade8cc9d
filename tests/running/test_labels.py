"""A job of labels is answered in short, is offered only what it can use, and still joins answers by id."""

import pytest
from jsonschema import Draft202012Validator

from orchestrator.core.plan import Plan
from orchestrator.models.conversation import Turn
from orchestrator.models.schemas.answer_format import narrowed
from orchestrator.recipe.schema import Recipe
from orchestrator.workers.agent.answers import entries_by_id
from orchestrator.workers.agent.checkpoint import build_checkpoint
from orchestrator.workers.agent.labels import label_form
from tests.engines.helpers import ANTHROPIC, OPENAI, assert_labelled_once
from tests.support.answers import answer_for, as_asked
from tests.support.project import LABELS, asked_ids, asks_for, is_planner, items_in, parity, planning
from tests.support.server import CutOff

labelling = as_asked(lambda item: parity(item)["result"])
FLAG = {"type": "boolean"}


def schema(*optional, **fields):
    return {"type": "object", "properties": fields, "required": [name for name in fields if name not in optional]}


def recipe(result=LABELS, **items):
    output = {"path": "out.jsonl", "schema": result}
    return Recipe.model_validate({"task": "Label.", "items": {"rows": "rows.csv", **items}, "output": output})


def test_pairs_pass_a_strict_schema_and_a_short_briefing_is_still_cached(project, serve):
    server = serve(labelling)
    project.fill_rows(40)
    project.rows_recipe(models={"worker": ANTHROPIC}, examples=[{"input": {"n": "0"}, "result": {"label": "even"}}])
    project.run()
    assert_labelled_once(project, server, 40)
    first, second = server.requests
    enforced = Draft202012Validator(first.schema)
    assert enforced.is_valid({"items": [[1, "odd"]]}) and not enforced.is_valid({"items": [[1, "prime"]]})
    assert '{"items": [[0, "even"]]}' in first.text and not first.tools and not asks_for(first, "notes")
    assert second.usage.cache_read and second.usage.output < 4 * 20


def test_own_ids_and_several_fields_are_answered_flat_and_a_row_can_be_given_up(project, serve):
    results = {"a": {"label": None}, "b": {"label": "odd", "notes": True}}
    server = serve(lambda seen: answer_for(seen, results, {"c": "It is no number."}))
    project["rows.csv"] = "key,n\na,\nb,1\nc,x\n"
    result = schema("notes", label={"$ref": "#/$defs/label"}, notes=FLAG)
    output = {"path": "out.jsonl", "schema": result | {"$defs": {"label": {"enum": ["even", "odd", None]}}}}
    models = {"worker": OPENAI, "planner": OPENAI}
    project.rows_recipe(items={"rows": "rows.csv", "id": "key"}, output=output, models=models)
    assert "It is no number." in project.run(code=1).text
    assert project.results()[:2] == [{"key": "a", "n": "", **results["a"]}, {"key": "b", "n": "1", **results["b"]}]
    (seen,) = server.requests
    assert list(seen.schema["properties"]["items"]["items"]["properties"]) == ["id", "label", "notes"]


def test_only_a_whole_pair_with_an_id_of_its_own_is_an_answer(project, serve):
    # Row 1 is missing, 2 is doubled, 3 has no label, 4 has two, 5 is the wrong way round, and 6 has an unknown one.
    spoiled = [[8, "even"], [99, "even"], [2, "odd"], [2, "odd"], [3], [4, "odd", "even"], ["even", 5], [6, "six"]]
    answers = [{"items": [*spoiled, ["7", "Odd"]]}, CutOff('{"items": [[1, "even"]]}')]
    server = serve(lambda seen: answers.pop(0) if answers else labelling(seen))
    project.fill_rows(8)
    project.rows_recipe()
    project.run()
    assert [row["label"] for row in project.results()] == ["odd", "even"] * 4
    assert set(asked_ids(server)[8:]) == set("123456")


def test_full_entries_and_notes_that_were_not_asked_for_are_taken(project, serve):
    def respond(seen):
        return {"items": [{"id": item.id, **parity(item)} for item in items_in(seen)], "notes": [{"text": "Mind 0."}]}

    server = serve(respond)
    project.fill_rows(2)
    project.rows_recipe(batch={"size": 1})
    project.run()
    assert [row["label"] for row in project.results()] == ["odd", "even"]
    assert "Mind 0." in server.requests[-1].last_user and "How to label" not in server.requests[-1].system


def test_an_answer_that_was_paid_for_with_notes_and_tools_on_offer_is_not_bought_again(project, serve):
    server = serve(labelling)
    project.fill_rows(2)
    project["README.md"] = "It may be of use.\n"
    project.rows_recipe(budget={"notes_tokens": 1000})
    project.run()
    (seen,) = server.requests
    assert seen.tools == ["read_file", "search", "list_files", "recall"] and asks_for(seen, "notes")
    (project.root / "README.md").unlink()
    project.fill_rows(3)
    project.rows_recipe(output={"path": "more.jsonl", "schema": LABELS})
    project.run()
    assert asked_ids(server) == ["1", "2", "3"] and server.requests[-1].tools == []


@pytest.mark.parametrize(
    ("instructions", "other_file", "is_offered"),
    [
        ("Go by CODEOWNERS.", ".github/CODEOWNERS", True),
        ("Do it.", "old-tickets.csv", False),
        ("Look it up.", "old-tickets.csv", True),
        ("Vergleiche mit den Preisen.", "preisen.csv", True),
        ("Do it.", "details/1.json", True),
    ],
)
def test_file_tools_are_offered_where_a_file_may_be_meant(project, serve, instructions, other_file, is_offered):
    server = serve(labelling)
    project.fill_rows(1)
    project[other_file] = "{}\n"
    project.rows_recipe(instructions=instructions)
    project.run()
    assert server.requests[0].tools == ["read_file", "search", "list_files"] * is_offered


def test_the_planner_is_told_of_larger_batches_and_gets_up_to_200(project, serve):
    server = serve(planning([{"strategy": "agent", "instructions": "Do it.", "batch_size": 500}], labelling))
    project.fill_rows(210)
    project.rows_recipe(instructions=None, distil=False)
    project.run()
    planner, *batches = server.requests
    assert is_planner(planner) and "Larger batches cost less" in planner.system
    assert [len(items_in(seen)) for seen in batches] == [200, 10]
    assert all(seen.usage.output < seen.max_output for seen in batches)


@pytest.mark.parametrize(
    "result",
    [
        schema(id=FLAG),
        schema(problem=FLAG),
        schema(result=FLAG),
        schema("urgent", urgent=FLAG),
        schema(urgent=FLAG, why={"type": "string"}),
    ],
)
def test_a_result_that_could_be_misread_in_short_keeps_full_entries(result):
    assert label_form(recipe(result)) is None


def test_a_label_that_is_a_number_is_never_paired_with_an_id():
    form = label_form(recipe(schema(stars={"enum": [1, 2, 3]})))
    assert form.entry("2", {"stars": 3}) == {"id": "2", "stars": 3}
    assert entries_by_id(form.in_full({"items": [[2, 3]]})) == {}


def test_a_problem_outweighs_a_label_and_may_come_alone():
    form, problem = label_form(recipe()), {"id": 1, "problem": "It is empty."}
    assert form.in_full({"items": [[1, "odd"]], "problems": [problem]}) == {"items": [problem]}
    assert form.in_full({"problems": [problem]}) == {"items": [problem]}
    assert form.in_full({"labels": ["odd"]}) is None


@pytest.mark.parametrize("own_ids", [{}, {"id": "n"}])
def test_a_grammar_holds_each_entry_to_its_id(own_ids):
    form = label_form(job := recipe(**own_ids))
    asked = build_checkpoint(job, Plan("agent"), (), None, form).fork().add(Turn("user", "", item_ids=("7", "9")))
    grammar = Draft202012Validator(narrowed(asked).base.schema)

    def allows(*entries):
        return grammar.is_valid({"items": [form.entry(name, {"label": label}) for name, label in entries]})

    assert allows(("7", "odd"), ("9", "even"))
    assert not allows(("7", "odd"), ("8", "even")) and not allows(("7", "odd"), ("9", "prime"))
