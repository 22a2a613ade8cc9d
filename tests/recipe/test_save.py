import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.recipe.load import parse_steps
from orchestrator.recipe.save import planned_recipe
from orchestrator.recipe.schema import Example

SOURCE = """\
# Why this job exists
task: Tidy ${package}.
params:
  package: src  # where to look
items:
  files: ${package}/*.py
strategy: auto  # for now
context:
  - ${package}/README.md

# Small on purpose
batch: {size: 2, attempts: 5}
"""
SCRIPT = 'def transform(item): \n\treturn "${package} $${package} ${other}"\n'


def save(source=SOURCE, **plan):
    nothing = {"settings": {}, "script": None, "instructions": None, "context": [], "examples": [], "batch_size": None}
    text = planned_recipe(source, **{**nothing, "strategy": "hybrid", **plan})
    return text, parse_steps(text, "saved.yaml", {})[0]


def test_the_plan_loads_back_and_the_comments_stay():
    example = Example(before="no\n", after="1.10")
    text, recipe = save(
        settings={"package": "lib #1"},
        script=SCRIPT,
        instructions="Keep ${package}.\nBe brief.",
        context=["lib #1/README.md", "style.md"],
        examples=[example],
        batch_size=7,
    )
    assert (recipe.strategy, recipe.script, recipe.instructions) == ("hybrid", SCRIPT, "Keep ${package}.\nBe brief.")
    assert (recipe.task, recipe.context) == ("Tidy lib #1.", ["lib #1/README.md", "style.md"])
    assert (recipe.examples, recipe.batch.size, recipe.batch.attempts) == ([example], 7, 5)
    for kept in ("# Why this job exists", "# where to look", "# for now", "# Small on purpose", "script: |\n"):
        assert kept in text


def test_saving_again_replaces_the_plan():
    text, _ = save(script=SCRIPT, instructions="One.\nTwo.\n")
    again, recipe = save(text + "# the end\n", strategy="agent", instructions="Three.")
    assert (recipe.script, recipe.instructions) == (None, "Three.")
    assert "# the end" in again


def test_a_sub_agent_with_nothing_to_add_still_needs_no_planner():
    assert save(strategy="agent")[1].instructions


@pytest.mark.parametrize(
    "source",
    [
        '{"task": "t", "items": {"list": ["007", no]}, "writable": "x"}',
        "  task: t\n  items: {list: ['007', no]}\n  writable: x\n...\n",
        "\ufeffitems: {list: [007, no]}\r\nwritable: x\r\ntask: |\r\n  t",
    ],
)
def test_other_layouts(source):
    _, recipe = save(source, script=SCRIPT)
    assert (recipe.task, recipe.items.entries, recipe.script) == ("t", ["007", "no"], SCRIPT)


def test_results_keep_their_types():
    source = "task: t\nitems: {rows: a.jsonl}\noutput: {path: o.csv, schema: {type: object}}\n"
    values = {"a": "1", "b": 1, "c": None, "d": "null", "e": 1e-7, "f": [True, "true", ""], "g": 1e22}
    example = Example(input=values, result=values)
    assert save(source, instructions="x", examples=[example])[1].examples == [example]


PIECES = [
    "\n",
    " ",
    "\t",
    "\r",
    "a",
    "é",
    "#",
    ": ",
    "$",
    "${package}",
    "'",
    '"',
    "\\",
    "...",
    "---",
    "\x85",
    "\0",
    "😀",
]


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join))
def test_any_text_loads_back(text):
    _, recipe = save(instructions=text, examples=[Example(before=text, after="")])
    assert recipe.instructions == recipe.examples[0].before == text
