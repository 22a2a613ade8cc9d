"""Turns YAML nodes into the data that the schema's models take: types, shorthands, parameters and unknown keys."""

import re
from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from orchestrator.recipe import params
from orchestrator.recipe.json_values import TEXT, as_number, json_value, schema_value
from orchestrator.recipe.nodes import ListNode, MappingNode, Node, ScalarNode, is_null
from orchestrator.recipe.problems import KeyPath, Problems, choices, dotted, near_match
from orchestrator.recipe.schema import Command, Model, Recipe, Student
from orchestrator.recipe.syntax import QUOTE_IT

# Where `${name}` is not filled in. Commands get their parameters when they run, and the other keys hold data.
_UNFILLED = re.compile(
    r"(check|verify|verify_at_end|command|items\.findings|tools\.[^.]+)(\.run)?$|items\.command|items\.list|examples|params"
)
# Text in which " #12" is more likely meant as written than as a comment.
_PROSE = re.compile(
    r"task|instructions|facts|examples|items\.(list|matching|command|findings)|check|verify|command|tools"
)
# In a fraction, such as dollars, the comma of 1,500 could be a decimal comma.
_GROUPED_DIGITS = {int: re.compile(r"\d{1,3}([_,]\d{3})+"), float: re.compile(r"\d{1,3}(_\d{3})+")}


def keys_of(model: type[BaseModel]) -> dict[str, Any]:
    """Returns each key as a recipe spells it, with its type."""
    return {key: field.annotation for key, field in fields_of(model).items()}


def fields_of(model: type[BaseModel]) -> dict[str, FieldInfo]:
    """The fields by their keys in a recipe. A step's `name` is left out, because `steps.py` reads it."""
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    return {key: field for key, field in fields.items() if (model, key) != (Recipe, "name")}


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def _without_none(kind: Any) -> Any:
    if get_origin(kind) in (Union, UnionType):
        return next(option for option in get_args(kind) if option is not NoneType)
    return kind


class Converter:
    """A value that cannot be converted is reported and becomes None."""

    def __init__(self, problems: Problems, values: Mapping[str, str]) -> None:
        self._problems = problems
        self._params = values

    def convert(self, node: Node, kind: Any, place: KeyPath) -> Any:
        self._problems.lines.setdefault(place, node.line)
        kind = _without_none(kind)
        if place == ("output", "schema") and isinstance(node, MappingNode):
            self._note_lines(node, place)
            return schema_value(node, lambda text: self._fill(text, place))
        if place[:1] == ("examples",) and place[2:] in (("input",), ("result",)):
            if isinstance(node, ListNode):
                self._problems.at(place, f"expected 'name: value' lines, not a list. {QUOTE_IT}")
            return json_value(node, TEXT if isinstance(node, ScalarNode) else None)
        if _is_section(kind):
            return self._section(node, kind, place)
        if get_origin(kind) is list:
            entries = node.entries if isinstance(node, ListNode) else [node]
            return [self.convert(entry, get_args(kind)[0], (*place, n)) for n, entry in enumerate(entries)]
        if get_origin(kind) is dict:
            return self._mapping(node, get_args(kind)[1], place)
        return json_value(node) if kind is Any else self._scalar(node, kind, place)

    def _fill(self, text: str, place: KeyPath) -> str:
        return text if _UNFILLED.match(dotted(place)) else params.fill(text, self._params)

    def _note_lines(self, node: Node, place: KeyPath) -> None:
        if isinstance(node, MappingNode):
            for key, value in node.values.items():
                self._problems.lines[*place, key] = node.keys[key].line
                self._note_lines(value, (*place, key))

    def _section(self, node: Node, model: type[BaseModel], place: KeyPath) -> Any:
        known = keys_of(model)
        if issubclass(model, Command) and (not isinstance(node, MappingNode) or _looks_like_text(node)):
            return {"run": self._scalar(node, str, place)}
        if model is Model and not isinstance(node, MappingNode):
            return {"name": self._scalar(node, str, place)}
        if model is Student and not isinstance(node, MappingNode):
            return self._scalar(node, bool, place)
        if not isinstance(node, MappingNode):
            self._problems.at(place, f"expected 'key: value' lines here, with keys from: {', '.join(known)}.")
            return None
        data = {}
        for key, value in node.values.items():
            self._problems.lines[*place, key] = node.keys[key].line
            if key not in known:
                self._unknown(key, [name for name in known if name not in node.values], place, node.keys[key].line)
            elif not is_null(value):
                data[key] = self.convert(value, known[key], (*place, key))
                if isinstance(value, ScalarNode) and value.style == "|":
                    self._problems.lines[*place, key, 0] = value.line + 1
        return data

    def _unknown(self, key: str, unused: list[str], place: KeyPath, line: int) -> None:
        sections = {name: _without_none(kind) for name, kind in keys_of(Recipe).items()}
        homes = [name for name, kind in sections.items() if _is_section(kind) and key in keys_of(kind)]
        if place == ("models",) and key in keys_of(Model):
            advice = f"It belongs to one role's model, as in `worker: {{name: NAME, {key}: VALUE}}`."
        elif place and key in sections:
            advice = "It belongs at the top level of the recipe or step: remove its indentation."
        elif not place and key == "name":
            advice = "Only a step has a name. Remove it."
        elif not place and near_match(key, [*unused, "steps"]) == "steps":
            advice = "Did you mean 'steps'?"
        elif homes and not (place and near_match(key, unused)):
            advice = f"It belongs under '{homes[0]}': indent it there."
        elif key != key.strip():
            advice = "It holds a no-break space. Use plain spaces."
        elif ":" in key:
            advice = "Put a space after the colon."
        else:
            advice = choices(key, unused) if unused else "Remove it."
        within = f" in {dotted(place)}" if place else ""
        self._problems.at_line(line, f"unknown key '{key}'{within}. {advice}")
        # The key that was meant is missing, but saying so would report one slip twice.
        self._problems.excuse((*place, near_match(key, unused) or key))

    def _mapping(self, node: Node, kind: Any, place: KeyPath) -> dict[str, Any] | None:
        if not isinstance(node, MappingNode):
            self._problems.at(place, "expected 'name: value' lines here.")
            return None
        return {self._fill(key, place): self.convert(value, kind, (*place, key)) for key, value in node.values.items()}

    def _scalar(self, node: Node, kind: Any, place: KeyPath) -> Any:
        if not isinstance(node, ScalarNode):
            found = "a list" if isinstance(node, ListNode) else "keys and values"
            self._problems.at(place, f"expected one value, but YAML reads this as {found}. {QUOTE_IT}")
            return None
        if kind is str and node.cut_off and _PROSE.match(dotted(place)):
            self._problems.at(
                place,
                f"YAML drops everything from '{node.cut_off}' on as a comment. {QUOTE_IT} "
                "If it is a comment, put a space after the '#'.",
            )
        text = self._fill(node.text, place)
        if kind not in (int, float):
            return text
        number = as_number(re.sub("[_,]", "", text) if _GROUPED_DIGITS[kind].fullmatch(text) else text.strip())
        if number is None:
            self._problems.at(place, f"'{text}' is not a number. Write digits only, as in 2000 or 0.5.")
        return number


def _looks_like_text(table: MappingNode) -> bool:
    """Says whether this is an unquoted `{path}`, which YAML reads as a key with no value."""
    return len(table.values) == 1 and "run" not in table.values and all(map(is_null, table.values.values()))


def retype_examples(root: MappingNode, data: dict[str, Any], rows_are_text: bool) -> None:
    """Reads each example again now that the schema is known, so that `zip: 12345` is text where it must be."""
    listed = root.values.get("examples")
    if listed is None or not data.get("examples"):
        return
    schemas = {
        "result": (data.get("output") or {}).get("schema"),
        "input": {**TEXT, "additionalProperties": TEXT} if rows_are_text else TEXT,
    }
    for node, example in zip(
        listed.entries if isinstance(listed, ListNode) else [listed], data["examples"], strict=True
    ):
        for key, schema in schemas.items():
            if isinstance(node, MappingNode) and key in example:
                example[key] = json_value(node.values[key], schema)
