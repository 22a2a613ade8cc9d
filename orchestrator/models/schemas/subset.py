"""Converts a JSON Schema to the subset that a provider enforces, and converts answers back to the original's terms.

Whatever the subset cannot express is asked for as a string that holds JSON.
"""

import json
from contextlib import suppress
from typing import Any

from orchestrator.core.frozen import frozen
from orchestrator.models.conversation import Json
from orchestrator.models.json_text import parse
from orchestrator.models.schemas.reading import alternatives, flatten, is_closed_object, kinds_of, with_definitions
from orchestrator.recipe.results import respelled, result_validator

ENCODED = "Encoded as JSON in a string."
STRUCTURE = frozenset(
    "type properties required additionalProperties items enum const description title default examples "  # noqa: SIM905
    "definitions deprecated readOnly writeOnly".split()
)
DEEPEST = 9


@frozen
class WireType:
    """One part of a converted schema. This class is for scalars, and its subclasses are for the rest."""

    schema: Json
    """What the provider is sent."""

    @property
    def takes_null(self) -> bool:
        return self.schema.get("type") == "null"

    def restore(self, value: Any, encoded: bool) -> Any:
        """Returns the value in the original schema's terms. `encoded` says whether strings of JSON were asked for."""
        return value


@frozen
class Encoded(WireType):
    """Any value, as a string of JSON."""

    def restore(self, value: Any, encoded: bool) -> Any:
        if encoded and isinstance(value, str):
            with suppress(ValueError):
                return parse(value)
        return value


@frozen
class ListOf(WireType):
    entry: WireType

    def restore(self, value: Any, encoded: bool) -> Any:
        return [self.entry.restore(entry, encoded) for entry in value] if isinstance(value, list) else value


@frozen
class Property:
    wire_type: WireType
    optional: bool


@frozen
class ObjectOf(WireType):
    properties: dict[str, Property]

    def restore(self, value: Any, encoded: bool) -> Any:
        if not isinstance(value, dict):
            return value
        restored = {}
        for name, entry in value.items():
            if (known := self.properties.get(name)) is None:
                restored[name] = entry
            elif entry is not None or not known.optional or known.wire_type.takes_null:
                restored[name] = known.wire_type.restore(entry, encoded)
        return restored


@frozen
class OneOf(WireType):
    branches: tuple[WireType, ...]

    @property
    def takes_null(self) -> bool:
        return any(branch.takes_null for branch in self.branches)

    def restore(self, value: Any, encoded: bool) -> Any:
        if not isinstance(value, dict | list):
            return value
        kind = ObjectOf if isinstance(value, dict) else ListOf
        branches = [branch for branch in self.branches if isinstance(branch, kind)]
        if len(branches) > 1:
            exact = [branch for branch in branches if result_validator(branch.schema).is_valid(value)]
            branches = exact or [each for each in branches if not respelled(value, result_validator(each.schema))[1]]
        return branches[0].restore(value, encoded) if branches else value


@frozen
class Dialect:
    """How much of each thing a provider accepts in one schema."""

    optional: int
    unions: int
    properties: int = 5000
    enum_values: int = 1000
    characters: int = 120_000


ANTHROPIC = Dialect(optional=24, unions=16)
OPENAI = Dialect(optional=0, unions=5000)
# A server that compiles a grammar is likely to take this form when it has refused the original.
SIMPLE = Dialect(optional=5000, unions=5000)


def convert(schema: Json, dialect: Dialect) -> ObjectOf | None:
    """If the schema is too large, its deepest parts become strings first. Returns None if it cannot be made to fit."""
    for depth in range(DEEPEST, 0, -1):
        try:
            wire_type = _Converter(schema, dialect).convert(schema, depth, frozenset())
        except _SchemaTooLarge:
            continue
        return wire_type if isinstance(wire_type, ObjectOf) else None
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

    def convert(self, original: Any, depth: int, inside: frozenset[str]) -> WireType:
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
            return ListOf(_described({"type": "array", "items": entry.schema}, schema), entry)
        if kinds in (["string"], ["integer"], ["number"], ["boolean"], ["null"]):
            return self._scalar(schema, kinds[0])
        return self._encoded(schema)

    def _scalar(self, schema: Json, kind: str) -> WireType:
        wire: Json = {"type": kind}
        if "enum" in schema and kind != "null":
            wire["enum"] = schema["enum"]
            self._spend("enum_values", len(schema["enum"]))
            self._spend("characters", sum(len(str(value)) for value in schema["enum"]))
        return WireType(_described(wire, schema))

    def _record(self, schema: Json, depth: int, inside: frozenset[str]) -> ObjectOf:
        properties: dict[str, Property] = {}
        wire: Json = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
        for name, original in schema.get("properties", {}).items():
            if original is False:
                continue
            self._spend("properties", 1)
            self._spend("characters", len(name))
            optional = name not in schema.get("required", ())
            may_be_left_out = optional and self._optional_left > 0
            self._optional_left -= may_be_left_out
            wire_type = self.convert(original, depth - 1, inside)
            properties[name] = Property(wire_type, optional)
            wire["properties"][name] = (
                self._or_null(wire_type) if optional and not may_be_left_out else wire_type.schema
            )
            if not may_be_left_out:
                wire["required"].append(name)
        return ObjectOf(_described(wire, schema), properties)

    def _or_null(self, wire_type: WireType) -> Json:
        if wire_type.takes_null:
            return wire_type.schema
        if isinstance(wire_type, OneOf):
            return {**wire_type.schema, "anyOf": [*wire_type.schema["anyOf"], {"type": "null"}]}
        self._spend("unions", 1)
        return {"anyOf": [wire_type.schema, {"type": "null"}]}

    def _choice(self, schema: Json, branches: list[Json], depth: int, inside: frozenset[str]) -> WireType:
        wire_types: list[WireType] = []
        for branch in branches:
            wire_type = self.convert(branch, depth, inside)
            wire_types += wire_type.branches if isinstance(wire_type, OneOf) else [wire_type]
        # Beside other branches, a string of JSON could not be told from a plain string.
        if any(isinstance(wire_type, Encoded) for wire_type in wire_types):
            return self._encoded(schema)
        self._spend("unions", 1)
        wire: Json = {"anyOf": [wire_type.schema for wire_type in wire_types]}
        if "description" in schema:
            wire["description"] = schema["description"]
        return OneOf(wire, tuple(wire_types))

    def _encoded(self, schema: Any) -> Encoded:
        whole = with_definitions(schema, self._root)
        return Encoded({"type": "string", "description": f"{ENCODED} Its JSON Schema: {schema_text(whole)}"})

    def _spend(self, what: str, amount: int) -> None:
        self._left[what] -= amount
        if self._left[what] < 0:
            raise _SchemaTooLarge


def _described(wire: Json, schema: Json) -> Json:
    """Adds the original's description to `wire`, and whatever it says that `wire` does not enforce."""
    rules = {key: value for key, value in schema.items() if key not in STRUCTURE and not key.startswith("$")}
    parts = [str(schema.get("description", "")), f"Must satisfy: {schema_text(rules)}" if rules else ""]
    description = " ".join(filter(None, parts))
    return {**wire, "description": description} if description else wire


def schema_text(schema: object) -> str:
    return json.dumps(schema, ensure_ascii=False)
