"""Recipes that load, and what they hold."""

import pytest

from orchestrator.core.errors import InputError
from orchestrator.recipe.load import LARGEST_RECIPE, load_steps, parse_steps
from orchestrator.recipe.schema import Recipe

BASE = "task: Tidy it.\nitems: {files: '*.py'}\n"
CLEAN = "task: Café\nitems:\n  files: a.py\nscript: |\n  def transform(item):\n      return None\n"


def parse(text, **settings):
    return parse_steps(text, "job.yaml", settings)[0]


def with_schema(properties, more="", rows="a.csv"):
    output = f"output:\n  path: out.csv\n  schema:\n    type: object\n    properties: {properties}\n"
    return parse(f"task: t\nitems: {{rows: {rows}}}\n{output}{more}")


def test_shorthands():
    recipe = parse(BASE + "check: ruff {path}\nverify: {run: pytest, timeout: 5}\nfacts: One.\ncontext: a.md\n")
    assert recipe.items.files == ["*.py"]
    assert (recipe.check.run, recipe.check.timeout) == ("ruff {path}", 120)
    assert (recipe.verify.run, recipe.verify.timeout) == ("pytest", 5)
    assert (recipe.facts, recipe.context) == (["One."], ["a.md"])
    assert Recipe.model_validate_json(recipe.to_json()) == recipe


def test_a_key_with_no_value_is_left_out():
    assert parse(BASE + "check:\nfacts:\nbatch:\nparams:\n") == parse(BASE)


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        b"\xfe\xff" + CLEAN.encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("task: Café", "task:\tCafé\t# why\n\t").encode(),
        f"---\n{CLEAN}---\n".encode(),
    ],
    ids=["bom", "utf-16", "utf-16-be", "crlf", "cr", "tabs", "markers"],
)
def test_saved_another_way(tmp_path, data):
    (tmp_path / "job.yaml").write_bytes(data)
    assert load_steps(tmp_path / "job.yaml", {}) == [parse(CLEAN)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "cannot read the recipe"),
        (b"task: x\nfacts: caf\xe9", ":2: .*UTF-8"),
        (b"#" * (LARGEST_RECIPE + 1), "1 MiB"),
    ],
    ids=["missing", "encoding", "size"],
)
def test_unreadable_files(tmp_path, data, message):
    if data:
        (tmp_path / "job.yaml").write_bytes(data)
    with pytest.raises(InputError, match=message):
        load_steps(tmp_path / "job.yaml", {})


def test_text_stays_as_typed():
    typed = ["no", "ON", "1.10", "007", "12:30", "1_000", "2026-01-02", "2026-13-45", "null", "=", "true"]
    listed = ", ".join(typed)
    recipe = parse(
        f"task: 1.0\nparams: {{v: 1.10}}\nwritable: x\nitems: {{list: [{listed}], for_each: {{on: [{listed}]}}}}"
    )
    assert recipe.items.entries == recipe.items.for_each["on"] == typed
    assert (recipe.task, recipe.params) == ("1.0", {"v": "1.10"})


def test_numbers_as_people_write_them():
    recipe = parse(BASE + "batch: {size: 010, attempts: '2'}\nbudget: {usd: .50, tokens: 2e6, context_tokens: 16_000}")
    assert (recipe.batch.size, recipe.batch.attempts) == (10, 2)
    assert (recipe.budget.usd, recipe.budget.tokens, recipe.budget.context_tokens) == (0.5, 2_000_000, 16_000)


def test_an_emoji_written_as_two_escapes():
    assert parse(BASE + r'facts: "\ud83d\ude00"').facts == ["😀"]


def test_aliases_and_merges():
    recipe = parse(BASE + "verify: &v {run: make, timeout: 9}\nverify_at_end: {<<: *v, timeout: 99}")
    assert (recipe.verify_at_end.run, recipe.verify_at_end.timeout) == ("make", 99)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("{enum: [yes, no, 2026-01-02]}", {"enum": ["yes", "no", "2026-01-02"]}),
        ("{enum: [1.9, 1.10, null]}", {"enum": ["1.9", "1.10", None]}),
        ("{enum: [1, 2.5, true]}", {"enum": [1, 2.5, True]}),
        ("{enum: [1, true], type: string}", {"enum": ["1", "true"], "type": "string"}),
        ("{type: [number, null], maximum: 0.50}", {"type": ["number", "null"], "maximum": 0.5}),
        ("{description: 2020, additionalProperties: no}", {"description": "2020", "additionalProperties": False}),
        (
            "{properties: {type: {const: 007}}, required: type}",
            {"properties": {"type": {"const": "007"}}, "required": ["type"]},
        ),
    ],
)
def test_types_in_a_schema(written, expected):
    assert with_schema(f"{{a: {written}}}").output.result_schema["properties"]["a"] == expected


@pytest.mark.parametrize(("rows", "count"), [("a.csv", "5"), ("a.jsonl", 5)])
def test_examples_take_the_types_that_real_items_have(rows, count):
    recipe = with_schema(
        "{zip: {type: string}, ok: {type: boolean}, p: {type: number}, answer: {enum: [yes, no]}}",
        "examples: [{input: {count: 5}, result: {zip: 12345, ok: yes, p: 0.50, answer: no}}]",
        rows,
    )
    assert recipe.examples[0].input == {"count": count}
    assert recipe.examples[0].result == {"zip": "12345", "ok": True, "p": 0.5, "answer": "no"}


def test_params_fill_text_but_not_commands_or_data():
    recipe = parse(
        "task: ${a} $${a} ${other} $${other} ${b}\nparams: {a: x, b: '${a}', n: 2}\n"
        "items:\n  command: ls ${a}\n  exclude: ${a}/**\nbatch:\n  size: ${n}\n"
        "check: echo ${a}\nverify:\n  run: echo ${a}\n  timeout: ${n}\nverify_at_end: echo ${a}\n"
        "examples: [{before: '${a}', after: '$${a}'}]\n",
        a="src",
    )
    assert recipe.params == {"a": "src", "b": "${a}", "n": "2"}
    assert recipe.task == "src ${a} ${other} $${other} ${a}"
    assert (recipe.items.exclude, recipe.batch.size, recipe.verify.timeout) == (["src/**"], 2, 2)
    assert recipe.check.run == recipe.verify.run == recipe.verify_at_end.run == "echo ${a}"
    assert recipe.items.command == "ls ${a}"
    assert (recipe.examples[0].before, recipe.examples[0].after) == ("${a}", "$${a}")
    assert parse("task: t\nparams: {a: x}\nwritable: x\nitems: {list: ['${a}']}").items.entries == ["${a}"]


def test_settings_must_be_declared_and_are_held_to_the_rules():
    text = "task: t\nparams:\n  package:\nitems:\n  files: ${package}/*.py\n"
    assert parse(text, package="a: b").items.files == ["a: b/*.py"]
    for settings, message in [
        ({}, "Pass --set package=VALUE"),
        ({"pakage": "x"}, "--set pakage: .* Did you mean 'package'"),
        ({"package": ".."}, "leaves the workspace"),
        ({"package": "\udcff"}, "not valid UTF-8"),
    ]:
        with pytest.raises(InputError, match=message):
            parse(text, **settings)
