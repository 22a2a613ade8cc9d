"""Converts an answer's JSON Schema to the subset that a provider enforces, and answers back again."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from orchestrator.models.conversation import Json
from orchestrator.models.json_text import find_object, parse
from orchestrator.recipe.results import follow, respelled, result_validator

KINDS = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string"}
ENCODED = "Encoded as JSON in a string."
STRUCTURE = frozenset(
    "type properties required additionalProperties items enum const description title default examples "  # noqa: SIM905
    "definitions deprecated readOnly writeOnly".split()
)
DEEPEST = 9


@dataclass(frozen=True)
class Shape:
    wire: Json

    @property
    def takes_null(self) -> bool:
        return self.wire.get("type") == "null"

    def restore(self, value: Any, encoded: bool) -> Any:
        return value


@dataclass(frozen=True)
class Encoded(Shape):
    """Any value, as a string of JSON."""

    def restore(self, value: Any, encoded: bool) -> Any:
        if encoded and isinstance(value, str):
            with suppress(ValueError):
                return parse(value)
        return value


@dataclass(frozen=True)
class ListOf(Shape):
    entry: Shape

    def restore(self, value: Any, encoded: bool) -> Any:
        return [self.entry.restore(entry, encoded) for entry in value] if isinstance(value, list) else value


@dataclass(frozen=True, slots=True)
class Field:
    shape: Shape
    optional: bool


@dataclass(frozen=True)
class ObjectOf(Shape):
    fields: dict[str, Field]

    def restore(self, value: Any, encoded: bool) -> Any:
        if not isinstance(value, dict):
            return value
        restored = {}
        for name, entry in value.items():
            if (field := self.fields.get(name)) is None:
                restored[name] = entry
            elif entry is not None or not field.optional or field.shape.takes_null:
                restored[name] = field.shape.restore(entry, encoded)
        return restored


@dataclass(frozen=True)
class OneOf(Shape):
    branches: tuple[Shape, ...]

    @property
    def takes_null(self) -> bool:
        return any(branch.takes_null for branch in self.branches)

    def restore(self, value: Any, encoded: bool) -> Any:
        if not isinstance(value, dict | list):
            return value
        kind = ObjectOf if isinstance(value, dict) else ListOf
        branches = [branch for branch in self.branches if isinstance(branch, kind)]
        if len(branches) > 1:
            exact = [branch for branch in branches if result_validator(branch.wire).is_valid(value)]
            branches = exact or [each for each in branches if not respelled(value, result_validator(each.wire))[1]]
        return branches[0].restore(value, encoded) if branches else value


def flatten(schema: Any, root: Json, inside: frozenset[str]) -> tuple[Json, frozenset[str]] | None:
    """Returns the schema with `$ref`, `allOf` and `const` written out, and the references followed so far.

    None if a reference leads back into itself or out of the document.
    """
    if not isinstance(schema, dict):
        return None
    flat = {key: value for key, value in schema.items() if key not in ("$ref", "allOf", "const")}
    if "const" in schema:
        flat["enum"] = [schema["const"]]
    parts = list(schema.get("allOf", ()))
    if (reference := schema.get("$ref")) is not None:
        if reference in inside:
            return None
        inside |= {reference}
        parts.append(follow(reference, root))
    followed = inside
    for part in parts:
        if (inner := flatten(part, root, inside)) is None:
            return None
        flat, followed = _both(inner[0], flat), followed | inner[1]
    return flat, followed


def alternatives(schema: Json) -> list[Json]:
    """Lists the branches of a union, whether `anyOf`, `oneOf`, a list of types or a mixed `enum`."""
    shared = {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf", "description")}
    branches = schema.get("anyOf") or schema.get("oneOf")
    # Beside `properties`, branches only narrow one object, typically by requiring one key or another.
    if branches and not ("properties" in schema and _only_narrow(branches, schema["properties"])):
        return [_both(shared, branch if isinstance(branch, dict) else {}) for branch in branches if branch is not False]
    if len(kinds := kinds_of(schema)) < 2:
        return []
    return [_of_kind(shared, kind) for kind in kinds]


def kinds_of(schema: Json) -> list[str]:
    """Returns the JSON types that a schema allows, or none if it does not say."""
    if "enum" in schema:
        return list(dict.fromkeys(_kind(value) for value in schema["enum"]))
    if "type" in schema:
        return [schema["type"]] if isinstance(schema["type"], str) else list(schema["type"])
    return ["object"] if "properties" in schema else ["array"] if "items" in schema else []


def is_closed_object(schema: Json) -> bool:
    """Says whether the listed properties are enough for every answer that the schema's author had in mind."""
    properties, others = schema.get("properties", {}), schema.get("additionalProperties")
    if others or "patternProperties" in schema or not set(schema.get("required", ())) <= set(properties):
        return False
    return bool(properties) or others is False


def with_definitions(schema: Any, root: Json) -> Any:
    """Returns the schema with what it refers to, so that a model can read it alone."""
    found: Json = {}
    waiting = list(_references(schema))
    while waiting:
        if (reference := waiting.pop()) not in found:
            found[reference] = follow(reference, root)
            waiting += _references(found[reference])
    return {**schema, "referenced": found} if found else schema


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        if isinstance(value.get("$ref"), str):
            yield value["$ref"]
        value = list(value.values())
    if isinstance(value, list):
        for entry in value:
            yield from _references(entry)


def _both(first: Json, second: Json) -> Json:
    both = {**first, **second}
    if "properties" in first and "properties" in second:
        both["properties"] = {**first["properties"], **second["properties"]}
        for name in first["properties"].keys() & second["properties"].keys():
            both["properties"][name] = {"allOf": [first["properties"][name], second["properties"][name]]}
    if "required" in both:
        both["required"] = [*first.get("required", ()), *second.get("required", ())]
    return both


def _only_narrow(branches: list[Any], properties: Json) -> bool:
    objects = [branch for branch in branches if isinstance(branch, dict)]
    return all("$ref" not in branch and set(branch.get("properties", ())) <= set(properties) for branch in objects)


def _of_kind(schema: Json, kind: str) -> Json:
    if kind == "null":
        return {"type": "null"}
    if "enum" in schema:
        return {**schema, "type": kind, "enum": [value for value in schema["enum"] if _kind(value) == kind]}
    return {**schema, "type": kind}


def _kind(value: object) -> str:
    return KINDS.get(type(value), "compound")


@dataclass(frozen=True, slots=True)
class Dialect:
    """How much of each thing a provider accepts in one schema."""

    optional: int
    unions: int
    properties: int = 5000
    enum_values: int = 1000
    characters: int = 120_000


ANTHROPIC = Dialect(optional=24, unions=16)
OPENAI = Dialect(optional=0, unions=5000)
# What a server that compiles a grammar is likely to manage when it has refused the original.
SIMPLE = Dialect(optional=5000, unions=5000)


@dataclass(frozen=True, slots=True)
class AnswerFormat:
    wire: Json | None = None
    """The schema for the server to enforce."""
    instruction: str = ""
    """This is added to the system text where the server enforces nothing."""
    shape: Shape | None = None
    encoded: bool = False
    """Whether the model was told to write some parts as strings of JSON."""

    def system(self, text: str) -> str:
        return "\n\n".join(filter(None, (text, self.instruction)))

    def read(self, text: str) -> Json | None:
        """Returns the answer in a reply's text, in the original schema's terms."""
        answer = find_object(text, self.shape.fields if isinstance(self.shape, ObjectOf) else ())
        if answer is None or self.shape is None:
            return answer
        restored: Json = self.shape.restore(answer, self.encoded)
        return restored


def converted(schema: Json | None, dialect: Dialect) -> AnswerFormat:
    """Returns the schema in a provider's subset. Where it is too large, its deepest parts become strings first."""
    if schema is None:
        return AnswerFormat()
    if (shape := _fit(schema, dialect)) is None:
        return prompted(schema)
    return AnswerFormat(_required_first(shape.wire), shape=shape, encoded=True)


def unchanged(schema: Json | None) -> AnswerFormat:
    """Keeps all that the schema says, for a server that takes any."""
    return AnswerFormat(_required_first(schema), shape=_fit(schema, SIMPLE)) if schema is not None else AnswerFormat()


def prompted(schema: Json | None) -> AnswerFormat:
    """Puts the schema in the prompt, for a server that takes none."""
    if schema is None:
        return AnswerFormat()
    instruction = f"Give your final answer as one JSON object and nothing else. Its JSON Schema:\n{_text(schema)}"
    return AnswerFormat(instruction=instruction, shape=_fit(schema, SIMPLE))


def _required_first(node: Any) -> Any:
    """Claude can skip an optional key that is listed before a required one."""
    if isinstance(node, list):
        return [_required_first(each) for each in node]
    if not isinstance(node, dict):
        return node
    node = {key: _required_first(value) for key, value in node.items()}
    if isinstance(node.get("properties"), dict) and isinstance(required := node.get("required"), list):
        node["properties"] = dict(sorted(node["properties"].items(), key=lambda pair: pair[0] not in required))
    return node


def _fit(schema: Json, dialect: Dialect) -> ObjectOf | None:
    for depth in range(DEEPEST, 0, -1):
        try:
            shape = _Converter(schema, dialect).convert(schema, depth, frozenset())
        except _SchemaTooLarge:
            continue
        return shape if isinstance(shape, ObjectOf) else None
    return None


class _SchemaTooLarge(Exception):
    pass


class _Converter:
    """One try at a conversion. References are written out in place, since providers differ on them."""

    def __init__(self, root: Json, dialect: Dialect) -> None:
        self._root = root
        self._optional_left = dialect.optional
        self._left = {
            "unions": dialect.unions,
            "properties": dialect.properties,
            "enum_values": dialect.enum_values,
            "characters": dialect.characters,
        }

    def convert(self, original: Any, depth: int, inside: frozenset[str]) -> Shape:
        """`depth` is how many more levels may nest; `inside` holds the references being written out."""
        flat = flatten(original, self._root, inside)
        if flat is None:
            return self._encoded(original)
        schema, inside = flat
        if branches := alternatives(schema):
            return self._choice(schema, branches, depth, inside)
        kinds = kinds_of(schema)
        if kinds == ["object"] and depth and is_closed_object(schema):
            return self._record(schema, depth, inside)
        if kinds == ["array"] and depth and isinstance(schema.get("items"), dict) and "prefixItems" not in schema:
            entry = self.convert(schema["items"], depth - 1, inside)
            return ListOf(_described({"type": "array", "items": entry.wire}, schema), entry)
        if kinds in (["string"], ["integer"], ["number"], ["boolean"], ["null"]):
            return self._scalar(schema, kinds[0])
        return self._encoded(schema)

    def _scalar(self, schema: Json, kind: str) -> Shape:
        wire: Json = {"type": kind}
        if "enum" in schema and kind != "null":
            wire["enum"] = schema["enum"]
            self._spend("enum_values", len(schema["enum"]))
            self._spend("characters", sum(len(str(value)) for value in schema["enum"]))
        return Shape(_described(wire, schema))

    def _record(self, schema: Json, depth: int, inside: frozenset[str]) -> ObjectOf:
        fields: dict[str, Field] = {}
        wire: Json = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
        for name, original in schema.get("properties", {}).items():
            if original is False:
                continue
            self._spend("properties", 1)
            self._spend("characters", len(name))
            optional = name not in schema.get("required", ())
            may_be_left_out = optional and self._optional_left > 0
            self._optional_left -= may_be_left_out
            shape = self.convert(original, depth - 1, inside)
            fields[name] = Field(shape, optional)
            wire["properties"][name] = self._or_null(shape) if optional and not may_be_left_out else shape.wire
            if not may_be_left_out:
                wire["required"].append(name)
        return ObjectOf(_described(wire, schema), fields)

    def _or_null(self, shape: Shape) -> Json:
        if shape.takes_null:
            return shape.wire
        if isinstance(shape, OneOf):
            return {**shape.wire, "anyOf": [*shape.wire["anyOf"], {"type": "null"}]}
        self._spend("unions", 1)
        return {"anyOf": [shape.wire, {"type": "null"}]}

    def _choice(self, schema: Json, branches: list[Json], depth: int, inside: frozenset[str]) -> Shape:
        shapes: list[Shape] = []
        for branch in branches:
            shape = self.convert(branch, depth, inside)
            shapes += shape.branches if isinstance(shape, OneOf) else [shape]
        # Beside other branches, a string of JSON could not be told from a plain string.
        if any(isinstance(shape, Encoded) for shape in shapes):
            return self._encoded(schema)
        self._spend("unions", 1)
        wire: Json = {"anyOf": [shape.wire for shape in shapes]}
        if "description" in schema:
            wire["description"] = schema["description"]
        return OneOf(wire, tuple(shapes))

    def _encoded(self, schema: Any) -> Encoded:
        whole = with_definitions(schema, self._root)
        return Encoded({"type": "string", "description": f"{ENCODED} Its JSON Schema: {_text(whole)}"})

    def _spend(self, what: str, amount: int) -> None:
        self._left[what] -= amount
        if self._left[what] < 0:
            raise _SchemaTooLarge


def _described(wire: Json, schema: Json) -> Json:
    """Adds the original's description to `wire`, and whatever it says that `wire` does not enforce."""
    rules = {key: value for key, value in schema.items() if key not in STRUCTURE and not key.startswith("$")}
    parts = [str(schema.get("description", "")), f"Must satisfy: {_text(rules)}" if rules else ""]
    description = " ".join(filter(None, parts))
    return {**wire, "description": description} if description else wire


def _text(schema: object) -> str:
    return json.dumps(schema, ensure_ascii=False)
