"""The parts of a converted schema. Each puts its share of an answer back into the original's terms.

A value of the wrong type is left as it is, for validation to name.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from orchestrator.models.conversation import Json
from orchestrator.models.json_text import parse
from orchestrator.recipe.results import respelled, result_validator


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
