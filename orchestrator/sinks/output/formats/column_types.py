"""Finds the Arrow type that holds all of a column's JSON values. Importing this imports pyarrow."""

import json
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from orchestrator.core.encodings import escape_surrogates

MOST_FIELDS, DEEPEST = 1000, 20
"""Objects with more keys than this are lookup tables and no records. Readers refuse much deeper types."""
_EXAMPLES = {"string": "", "integer": 0, "number": 0.0, "boolean": False, "array": [], "object": {}}


@dataclass
class SeenTypes:
    """What has been seen in one column, or at one place inside its values."""

    depth: int = 0
    kinds: set[type] = field(default_factory=set)
    lowest: int = 0
    highest: int = 0
    element: "SeenTypes | None" = None
    fields: dict[str, "SeenTypes"] = field(default_factory=dict)

    def expect(self, schema: Any) -> None:
        """So that a column has its type even when no row has a value yet."""
        if not isinstance(schema, dict) or self.depth > DEEPEST:
            return
        named = schema.get("type", [])
        names = [named] if isinstance(named, str) else named
        for value in schema.get("enum") or [_EXAMPLES.get(name) for name in names]:
            self.see(value)
        for option in schema.get("anyOf", ()):
            self.expect(option)
        if self.element:
            self.element.expect(schema.get("items"))
        for name, inner in schema.get("properties", {}).items():
            self._field(name).expect(inner)

    def see(self, value: Any) -> None:
        if value is None:
            return
        self.kinds.add(kind := type(value))
        if kind is int:
            self.lowest, self.highest = min(self.lowest, value), max(self.highest, value)
        elif kind is list and self.depth < DEEPEST:
            self.element = self.element or SeenTypes(self.depth + 1)
            for each in value:
                self.element.see(each)
        elif kind is dict and self.depth < DEEPEST and len(self.fields) <= MOST_FIELDS:
            for name, each in value.items():
                self._field(name).see(each)

    def _field(self, name: str) -> "SeenTypes":
        if name not in self.fields:
            self.fields[name] = SeenTypes(self.depth + 1)
        return self.fields[name]

    def arrow_type(self) -> pa.DataType:
        """Text, if no other type holds every value exactly."""
        if self.kinds == {bool}:
            return pa.bool_()
        if self.kinds == {int} and self.lowest >= -(2**63) and self.highest < 2**63:
            return pa.int64()
        if self.kinds == {int} and self.lowest >= 0 and self.highest < 2**64:
            return pa.uint64()
        if self.kinds in ({float}, {int, float}) and max(-self.lowest, self.highest) <= 2**53:
            return pa.float64()
        if self.kinds == {list} and self.element:
            return pa.list_(self.element.arrow_type())
        if self.kinds == {dict} and 0 < len(self.fields) <= MOST_FIELDS:
            return pa.struct({escape_surrogates(name): seen.arrow_type() for name, seen in self.fields.items()})
        return pa.string()


def fitted(value: Any, kind: pa.DataType) -> Any:
    """The value for a type that `SeenTypes` gave. Where that is text, any other value becomes JSON."""
    if value is None:
        return None
    if isinstance(kind, pa.ListType):
        return [fitted(each, kind.value_type) for each in value]
    if isinstance(kind, pa.StructType):
        return {
            escape_surrogates(name): fitted(each, kind.field(escape_surrogates(name)).type)
            for name, each in value.items()
        }
    if pa.types.is_string(kind):
        return escape_surrogates(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    return value
