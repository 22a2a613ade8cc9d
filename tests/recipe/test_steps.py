import json

import pytest
import yaml
from jsonschema import Draft7Validator

from orchestrator.core.plan import Plan
from orchestrator.planning.saving import as_recipe
from orchestrator.recipe.json_schema import recipe_schema
from orchestrator.recipe.load import parse_steps
from orchestrator.recipe.problems import RecipeError
from orchestrator.recipe.schema import steps_from_json, steps_to_json

SCRIPT = "def transform(item):\n\n    return item.text\n"
OUTPUT = "output: {path: o.csv, schema: {type: object}}"
BASE = "task: t\nitems: {files: a}\nsteps:\n"
RECIPE = f"""\
params: {{top: src}}
task: Tidy ${{top}}.
items: {{files: "${{top}}/*.py", matching: x, exclude: old}}
facts: [a, b]
context: README.md
verify: make
writable: docs
agreement: 0.9
instructions: Be brief.
examples: [{{before: a, after: b}}, {{input: a, result: {{}}}}]
batch: {{size: 5, attempts: 2}}
budget: {{usd: 2, notes_tokens: 10}}
prices: {{m: {{input: 1, output: 2}}}}
steps:
  - name: edit  # the first
    items: {{matching: null, target: "new/{{path}}"}}
    facts: c
    batch: {{size: 9}}
    budget: null

  # the second
  - name: label
    task: Label it.
    items: {{rows: in.csv}}
    strategy: script
    {OUTPUT}
"""


def parse(text):
    return parse_steps(text, "job.yaml", {})


def test_steps_take_the_defaults_that_apply_to_them():
    edit, label = parse(RECIPE)
    assert (edit.name, edit.task, edit.facts, edit.verify.run) == ("edit", "Tidy src.", ["c"], "make")
    assert (edit.items.files, edit.items.exclude, edit.items.matching) == (["src/*.py"], ["old"], None)
    assert (edit.batch.size, edit.batch.attempts, list(edit.prices)) == (9, 2, ["m"])
    assert (edit.budget.usd, edit.budget.notes_tokens) == (2, 1000)
    assert not edit.model_fields_set & {"agreement", "strategy"}
    assert [example.before for example in edit.examples + label.examples] == ["a", None]
    assert label.items.model_fields_set == {"rows"}
    assert (label.verify, label.writable, label.instructions, label.agreement) == (None, [], None, 0.9)
    assert label.params == {"top": "src"}
    assert Draft7Validator(recipe_schema()).is_valid(yaml.safe_load(RECIPE))


def test_a_default_under_items_is_left_out_where_the_steps_source_cannot_take_it():
    defaults = "task: t\nitems: {html: source, exclude: old, id: key}\n"
    lint, pages = parse(defaults + "steps: [{name: a, items: {findings: ruff}}, {name: b, items: {files: x}}]")
    assert lint.items.model_fields_set == {"findings", "exclude"}
    assert pages.items.model_fields_set == {"files", "exclude", "html"}


def test_the_stored_form_reads_back():
    steps = parse(RECIPE)
    again = steps_from_json(steps_to_json(steps))
    assert again == steps
    assert [step.model_fields_set for step in again] == [step.model_fields_set for step in steps]
    stored = steps_to_json(parse("task: t\nitems: {files: a}"))
    assert json.loads(stored) == {"task": "t", "params": {}, "items": {"files": ["a"]}}
    assert steps_from_json(stored)[0].name is None


@pytest.mark.parametrize(
    ("text", "start"),
    [
        (BASE, "3: steps: is empty"),
        (BASE + "  name: a", "4: steps: is not a list"),
        (BASE + "- convert", "4: steps[1]: is not a set"),
        (BASE + "- task: u", "4: steps[1].name: is missing"),
        (BASE + "- name: a b", "4: steps[1].name: a name takes"),
        (BASE + "- name: a\n- name: A", "5: steps[2].name: 'A' already names the step on line 4"),
        (BASE + "- name: a\n  steps: [{name: b}]", "5: step 'a': steps: cannot be nested"),
        (BASE + "- name: a\n  params: {x: y}", "5: step 'a': params: holds for the whole run"),
        (BASE + "- name: a\n  budget:\n    usd: null", "6: step 'a': budget.usd: holds for the whole run"),
        (BASE + "- name: a\n- name: b\n  chek: x", "6: step 'b': unknown key 'chek'. Did you mean 'check'?"),
        (BASE + "- name: a\n  task:", "5: step 'a': task: is missing"),
        (BASE + f"- name: a\n  {OUTPUT}\n  verify: x", "6: step 'a': verify: is for jobs that change files"),
        (BASE + f"- name: a\n  {OUTPUT}\n- name: b\n  {OUTPUT}", "7: step 'b': output.path: 'o.csv' is the output of"),
        (BASE + "- name: a\n  script: |\n    x = 1\n    y = (", "7: step 'a': script: is not valid Python"),
        ("batch: {size: 0}\n" + BASE + "- name: a\n- name: b", "1: batch.size: should be greater"),
        ("chek: x\n" + BASE + "- name: a\n  check: y\n- name: b", "1: unknown key 'chek'"),
        ("context: ../x\n" + BASE + "- name: a\n- name: b", "1: steps 'a', 'b': context[1]: '../x' leaves"),
        ("name: x\ntask: t\nitems: {files: a}", "1: unknown key 'name'. Only a step"),
        (BASE.replace("steps", "step") + "- name: a", "3: unknown key 'step'. Did you mean 'steps'?"),
    ],
)
def test_one_slip_gives_one_message(text, start):
    with pytest.raises(RecipeError) as caught:
        parse(text)
    (message,) = str(caught.value).splitlines()
    assert message.startswith(f"job.yaml:{start}")


@pytest.mark.parametrize("index", [0, 1])
def test_a_plan_is_saved_into_its_step_alone(index):
    before = parse_steps(RECIPE, "job.yaml", {"top": "lib"})
    plan = Plan("script", SCRIPT, context={"a.md": ""}, batch_size=3)
    text = as_recipe(RECIPE, {"top": "lib"}, plan, before[index].name)
    after = parse(text)
    saved = after[index]
    assert (saved.strategy, saved.script, saved.instructions) == ("script", SCRIPT, None)
    assert (saved.context, saved.batch.size, saved.batch.attempts) == (["README.md", "a.md"], 3, 2)
    assert after[1 - index] == before[1 - index]
    assert "# the first" in text and "# the second" in text


def test_validate_counts_the_first_step_and_names_the_others(project):
    project["a"] = "text\n"
    project.recipe_file.write_text(BASE + "- name: one\n- name: two\n  items: {files: b}\n  context: c.md\n")
    result = project.cli("validate", project.recipe_file)
    assert "1 item" in result.out
    assert "'two' were not counted" in result.err
