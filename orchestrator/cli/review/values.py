"""Asks the user for an item's result, field by field."""

from typing import Any

from orchestrator.cli.review.screen import Screen
from orchestrator.cli.text import one_line
from orchestrator.recipe.labels import values_of
from orchestrator.recipe.schema import Recipe
from orchestrator.sinks.respelling import as_text
from orchestrator.sinks.typed_result import ResultReader

EMPTY = '""'


async def ask_for_result(screen: Screen, recipe: Recipe, result: dict[str, Any]) -> dict[str, Any] | None:
    """None if the input ends first. Raises `Misfit` only after the last field, so that piped keys stay in step."""
    assert recipe.output
    reader = ResultReader(recipe)
    for name in {**recipe.output.result_schema.get("properties", {}), **result}:
        values = values_of(recipe, name)
        # Where values are numbers themselves, a number can only be the value.
        is_numbered = not any(as_text(value).isdigit() for value in values)
        numbered = {str(number): value for number, value in enumerate(values, 1)} if is_numbered else {}
        if values:
            offers = [f"{number}={_shown(value)}" for number, value in numbered.items()] or map(_shown, values)
            screen.say("  ".join(offers), "cyan")
        if (reply := await screen.ask(f"{one_line(name)} (Enter keeps {_shown(result.get(name))}):")) is None:
            return None
        if reply in numbered:
            result = result | {name: numbered[reply]}
        elif reply:
            result = reader.read(result, {name: "" if reply == EMPTY else reply}, is_text=True)
    return reader.valid(result)


def _shown(value: Any) -> str:
    return one_line(as_text(value)) or EMPTY
