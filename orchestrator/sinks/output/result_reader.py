"""Makes a result of what the user has typed, in a cell or at a prompt, and holds it to the schema."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from orchestrator.core.errors import Misfit
from orchestrator.recipe.results import is_valid_json, respelled, result_validator
from orchestrator.recipe.schema import Recipe
from orchestrator.sinks.output.formats.base import Format
from orchestrator.sinks.output.formats.registry import format_of

LEFT_OUT = object()
LONGEST_REASON = 200
# With three digits after it, the comma could as well set off thousands.
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,(\d{1,2}|\d{4,})", re.ASCII)


class ResultReader:
    def __init__(self, recipe: Recipe, form: Format | None = None) -> None:
        """`form` is that of the file which the cells come from, if it is not the recipe's own."""
        assert recipe.output
        self._format = form or format_of(recipe)
        self._schema = recipe.output.result_schema
        self._validator = result_validator(self._schema)

    def read(self, start: Mapping[str, Any], given: Mapping[str, Any], *, is_text: bool) -> dict[str, Any]:
        """Sets the `given` fields in a copy of `start`. The result may still be invalid, which `valid` will say.

        Text can mean several values, as 7 may be a number or text. Each field takes the first that the schema allows.
        """
        result = dict(start)
        for name, value in given.items():
            readings = _readings(self._format.unguarded(value), start.get(name)) if is_text else [value]
            if None in readings and name not in self._schema.get("required", ()):
                readings.insert(readings.index(None) + 1, LEFT_OUT)
            result[name] = next((each for each in readings if self._takes(result, name, each)), value)
            if result[name] is LEFT_OUT:
                del result[name]
        return result

    def _takes(self, result: dict[str, Any], name: str, value: Any) -> bool:
        if value is LEFT_OUT:
            return True
        _, errors = respelled({**result, name: value}, self._validator)
        return not any(error.absolute_path and error.absolute_path[0] == name for error in errors)

    def valid(self, result: dict[str, Any]) -> dict[str, Any]:
        """Returns the result with its labels spelt as the schema spells them. Raises `Misfit` with the reason."""
        if not is_valid_json(result):
            raise Misfit("it holds NaN, infinity or broken Unicode")
        result, errors = respelled(result, self._validator)
        if errors:
            place, reason = ".".join(map(str, errors[0].absolute_path)), errors[0].message
            reason = reason if len(reason) <= LONGEST_REASON else f"{reason[:LONGEST_REASON]}..."
            raise Misfit(f"{place}: {reason}" if place else reason)
        if not result:
            raise Misfit("it has no value")
        return result


def _readings(cell: str, before: Any) -> list[Any]:
    """The values that a cell may mean. Text comes first, unless the field held another type before."""
    if not (word := cell.strip()):
        return [None, ""]
    if word.lower() in ("true", "false"):
        word = word.lower()
    elif _DECIMAL_COMMA.fullmatch(word):
        word = word.replace(",", ".")
    with suppress(ValueError, RecursionError):
        if not isinstance(value := json.loads(word), str):
            return [cell, value] if before is None or isinstance(before, str) else [value, cell]
    return [cell]
