import copy
import json

import pytest
from jsonschema import validate

from orchestrator.models.json_text import find_object
from orchestrator.models.schemas.answer_format import converted, unchanged
from orchestrator.models.schemas.subset import ANTHROPIC, OPENAI
from tests.support.server_schemas import adapt, check_schema

TEXT = {"type": "string"}
DEFINITIONS = {
    "tree": {"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#/$defs/tree"}}}},
    "a/b": {"type": "object", "properties": {"x": TEXT, "y": TEXT}, "required": ["x"]},
    "loop": {"anyOf": [TEXT, {"type": "array", "items": {"$ref": "#/$defs/loop"}}]},
}


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def around(result):
    item = record(["id"], id=TEXT, result=result, problem=TEXT)
    return record(["items"], items={"type": "array", "items": item}) | {"$defs": DEFINITIONS}


def nested(levels, wrap, inner):
    return inner if levels == 0 else wrap(nested(levels - 1, wrap, inner))


CASES = {
    "optional keys": (record(a=TEXT, b={"type": "integer", "minimum": 1}), {"b": 2}),
    "a null that is meant": (record(a={"type": ["string", "null"]}, b=TEXT), {"a": None}),
    "bare enum": (record(a={"enum": ["x", 1, None]}, b={"const": True}), {"a": 1, "b": True}),
    "enum of lists": ({"enum": [[1], [2]]}, [2]),
    "free-form": ({"type": "object"}, {"a": {"b": None}}),
    "map": ({"type": "object", "additionalProperties": TEXT}, {"a": "b"}),
    "anything": (record(a={}, b=True, c=False), {"a": "12", "b": None}),
    "required but undescribed": (record(["a", "b"], a=TEXT), {"a": "x", "b": 1}),
    "nullable map": (record(a={"type": ["object", "null"]}), {"a": None}),
    "bare array": (record(a={"type": "array"}), {"a": [1, "x"]}),
    "tuple": ({"type": "array", "prefixItems": [TEXT], "items": {"type": "integer"}}, ["a", 1]),
    "reference": ({"$ref": "#/$defs/a~1b", "description": "A point."}, {"x": "1"}),
    "recursion": ({"$ref": "#/$defs/tree"}, {"children": [{"children": [{}]}]}),
    "recursive union": ({"$ref": "#/$defs/loop"}, ["1", ["2"]]),
    "allOf": ({"allOf": [{"$ref": "#/$defs/a~1b"}, record(["z"], z=TEXT)]}, {"x": "1", "z": "2"}),
    "oneOf": ({"oneOf": [record(["a"], a=TEXT), record(["b"], b={"type": "object"}, c=TEXT)]}, {"b": {"k": 1}}),
    "string or map": ({"anyOf": [TEXT, {"type": "object"}]}, "{}"),
    "one key or another": (record(a=TEXT, b=TEXT) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"a": "x"}),
    "keywords as names": (record(enum=TEXT, properties=TEXT, description=TEXT), {"enum": "x"}),
    "30 optional keys": (record(**{f"k{n}": TEXT for n in range(30)}), {"k29": "x"}),
    "60 optional keys": (record(**{f"k{n}": TEXT for n in range(60)}), {"k59": "x"}),
    "huge enum": (record(a={"enum": [str(n) for n in range(1500)]}), {"a": "7"}),
    "deep": (nested(14, lambda it: record(a=it), TEXT), nested(14, lambda it: {"a": it}, "x")),
}


@pytest.mark.parametrize(("dialect", "protocol"), [(ANTHROPIC, "messages"), (OPENAI, "responses")])
@pytest.mark.parametrize("case", CASES)
def test_an_answer_survives_the_providers_subset(case, dialect, protocol):
    result_schema, result = CASES[case]
    schema, answer = around(result_schema), {"items": [{"id": "1", "result": result}, {"id": "2", "problem": "no"}]}
    before = copy.deepcopy(schema)
    answers = converted(schema, dialect)
    check_schema(answers.wire, protocol)
    written = adapt(answer, answers.wire)
    validate(written, answers.wire)
    assert answers.read(json.dumps(written)) == answer
    assert schema == before


def test_limits_and_definitions_reach_the_model_as_words():
    wire = converted(around(record(n={"type": "integer", "maximum": 5}, t={"$ref": "#/$defs/tree"})), ANTHROPIC).wire
    result = wire["properties"]["items"]["items"]["properties"]["result"]["properties"]
    assert result["n"] == {"type": "integer", "description": 'Must satisfy: {"maximum": 5}'}
    assert "children" in result["t"]["properties"]["children"]["items"]["description"]


def test_a_root_that_cannot_be_converted_goes_in_the_prompt():
    answers = converted({"type": "object", "minProperties": 1}, OPENAI)
    assert answers.wire is None
    assert "minProperties" in answers.system("Be exact.")
    assert answers.read('{"a": null}') == {"a": None}


def test_a_server_that_takes_any_schema_has_no_strings_decoded():
    schema = record(a={}, b=TEXT)
    assert unchanged(schema).wire == schema
    assert unchanged(schema).read('{"a": "12", "b": null}') == {"a": "12"}


def test_wrong_answers_are_left_for_validation():
    answer = {"items": [{"id": None, "result": "{broken", "more": None}, 3]}
    assert converted(around({"type": "object"}), OPENAI).read(json.dumps(answer)) == answer


@pytest.mark.parametrize(
    "text",
    [
        '{"items": ["a```\\n}"]}',
        '```json\n{"items": ["a```\\n}"]}\n```',
        'Use {braces} like {"this": 1}:\n{"items": ["a```\\n}"]}\nSee {"id": 1}.',
        '<think>{"items": []}</think>{"items": ["a```\\n}"]}',
        'First {"items": []}, or better {"items": ["a```\n}"]}',
    ],
)
def test_json_is_found_in_fences_and_prose(text):
    assert find_object(text, ["items"]) == {"items": ["a```\n}"]}


@pytest.mark.parametrize(
    "text",
    [
        "No.",
        '[{"items": []}]',
        '{"items": [{"id": "1"}, ',
        '<think>{"items": []}',
        '{"items": [NaN]}',
        '{"items": [1e999]}',
        pytest.param('{"items":' * 5000, id="deep"),
    ],
)
def test_a_broken_answer_is_no_answer(text):
    assert find_object(text, ["items"]) is None
