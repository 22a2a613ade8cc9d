"""The right answers: which column holds them, which field they are for, and what each cell stands for."""

import json
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from orchestrator.core.errors import InputError
from orchestrator.core.frozen import frozen
from orchestrator.core.markup import as_json
from orchestrator.recipe.problems import choices
from orchestrator.recipe.results import follow, respelled, result_validator
from orchestrator.sources.columns import find_column, folded

BOOLEANS = dict.fromkeys(("true", "yes", "y", "t", "1"), True) | dict.fromkeys(("false", "no", "n", "f", "0"), False)
MOST_REMEMBERED = 10_000


@frozen
class GoldValue:
    text: str
    """The cell as it is written."""
    readings: tuple[Any, ...]
    """What it can stand for under the schema. There are none if no result could equal it."""

    @property
    def shown(self) -> str:
        return text_of(self.readings[0]) if self.readings else self.text

    @property
    def is_respelled(self) -> bool:
        return bool(self.readings) and isinstance(self.readings[0], str) and self.readings[0] != self.text


class GoldField:
    """One field of the result, and the column that it is compared with."""

    def __init__(self, name: str, column: str, schema: dict[str, Any]) -> None:
        self.name, self.column = name, column
        self._validator = result_validator(schema)
        self._is_set = bool(_fields_of(schema).get(name, {}).get("uniqueItems"))
        self._known: dict[str, GoldValue] = {}

    def value_in(self, row: Mapping[str, Any]) -> GoldValue | None:
        """None if the cell is empty."""
        cell = row.get(find_column(self.column, row) or self.column)
        if cell is None or not text_of(cell):
            return None
        # Labels repeat, and the validator is slow.
        if (value := self._known.get(repr(cell))) is None:
            value = GoldValue(text_of(cell), self._allowed(_readings(cell)))
            if len(self._known) < MOST_REMEMBERED:
                self._known[repr(cell)] = value
        return value

    def _allowed(self, readings: list[Any]) -> tuple[Any, ...]:
        allowed = []
        for reading in readings:
            result, errors = respelled({self.name: reading}, self._validator)
            # The other fields are missing here, which is not this one's fault.
            if not any(error.absolute_path for error in errors):
                allowed.append(result[self.name])
        return tuple(allowed)

    def is_right(self, gold: GoldValue, result: Mapping[str, Any]) -> bool:
        return self.name in result and self._form(result[self.name]) in map(self._form, gold.readings)

    def _form(self, value: Any) -> object:
        return frozenset(map(_comparable, value)) if self._is_set and isinstance(value, list) else _comparable(value)


def text_of(value: Any) -> str:
    return value.strip() if isinstance(value, str) else as_json(value)


def _readings(cell: Any) -> list[Any]:
    """A spreadsheet holds booleans, numbers and lists as text, and JSON may hold a label as a number."""
    text = text_of(cell)
    readings: list[Any] = [text] if isinstance(cell, str) else [cell, text]
    for parse in (int, lambda text: json.loads(text, parse_constant=str)):
        with suppress(ValueError, RecursionError):
            readings.append(parse(text))
    return [*readings, BOOLEANS[text.lower()]] if text.lower() in BOOLEANS else readings


def _comparable(value: Any) -> object:
    """Equal for equal JSON values. In Python alone, True would equal 1."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    if isinstance(value, list):
        return "list", tuple(map(_comparable, value))
    if isinstance(value, dict):
        return "object", frozenset((key, _comparable(each)) for key, each in value.items())
    return isinstance(value, bool), value


def gold_fields(flags: Sequence[str], schema: dict[str, Any], columns: Collection[str], file: str) -> list[GoldField]:
    """Each of the flags is COLUMN or FIELD=COLUMN."""
    fields, found = _fields_of(schema), dict[str, GoldField]()
    for flag in flags:
        name, _, wanted = flag.partition("=") if "=" in flag and not find_column(flag, columns) else ("", "", flag)
        if (column := find_column(wanted, columns)) is None:
            raise InputError(f"--gold {flag}: {file} has no column '{wanted}'. {choices(wanted, columns)}")
        if name and fields and not find_column(name, fields):
            raise InputError(f"--gold {flag}: output.schema has no field '{name}'. {choices(name, fields)}")
        name = find_column(name, fields) or name if name else _field_for(column, fields)
        if name in found:
            raise InputError(f"--gold {flag}: the field '{name}' has a gold column already. Write FIELD=COLUMN.")
        found[name] = GoldField(name, column, schema)
    return list(found.values())


def _field_for(column: str, fields: dict[str, dict[str, Any]]) -> str:
    """The field with the column's name, or the only field, or the only label beside open fields such as a reason."""
    named = [name for name in fields if folded(name) == folded(column)]
    labels = [name for name, part in fields.items() if "enum" in part or part.get("type") == "boolean"]
    for names in (named, list(fields), labels):
        if len(names) == 1:
            return names[0]
    known = f" The fields are: {', '.join(fields)}." if fields else ""
    raise InputError(
        f"--gold {column}: it is not clear which field of the result that column is for. "
        f"Write --gold FIELD={column}.{known}"
    )


def _fields_of(schema: dict[str, Any]) -> dict[str, dict[str, Any]]:
    def resolved(part: Any) -> dict[str, Any]:
        target = follow(part["$ref"], schema) if isinstance(part, dict) and "$ref" in part else part
        return target if isinstance(target, dict) else {}

    return {name: resolved(part) for name, part in resolved(schema).get("properties", {}).items()}
