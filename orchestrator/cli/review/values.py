"""Asks the user for an item's result, field by field."""

from typing import Any

from orchestrator.cli.review.screen import Screen
from orchestrator.cli.text import one_line
from orchestrator.recipe.labels import values_of
from orchestrator.recipe.schema import Recipe
from orchestrator.sinks.output.reformatting import as_text
from orchestrator.sinks.output.result_reader import ResultReader

EMPTY = '""'
MOST_LISTED = 30


async def ask_for_result(screen: Screen, recipe: Recipe, result: dict[str, Any]) -> dict[str, Any] | None:
    """Returns None if the input ends. Raises `Misfit` only after the last field, so that piped keys stay in step."""
    assert recipe.output
    reader = ResultReader(recipe)
    for name in {**recipe.output.result_schema.get("properties", {}), **result}:
        values = values_of(recipe, name)
        # Where values are numbers themselves, a number can only be the value.
        is_numbered = not any(as_text(value).isdigit() for value in values)
        numbered = {str(number): value for number, value in enumerate(values, 1)} if is_numbered else {}
        offers = [f"{number}={_shown(value)}" for number, value in numbered.items()] or list(map(_shown, values))
        if (reply := await _ask(screen, f"{one_line(name)} (Enter keeps {_shown(result.get(name))}):", offers)) is None:
            return None
        if reply in numbered:
            result = result | {name: numbered[reply]}
        elif reply:
            result = reader.read(result, {name: "" if reply == EMPTY else reply}, is_text=True)
    return reader.valid(result)


async def _ask(screen: Screen, question: str, offers: list[str]) -> str | None:
    """A long list of values would push the item off the screen, so a person searches it instead."""
    if len(offers) <= MOST_LISTED or not screen.awaits_a_person:
        if offers:
            screen.say("  ".join(offers), "cyan")
        return await screen.ask(question)
    screen.say(f"One of {len(offers):,} values. ?WORD lists those with that word, and ? lists all.", "cyan")
    while (reply := await screen.ask(question)) and reply.startswith("?"):
        word = reply[1:].strip().casefold()
        screen.say("  ".join(each for each in offers if word in each.casefold()) or "None has that word.", "cyan")
    return reply


def _shown(value: Any) -> str:
    return one_line(as_text(value)) or EMPTY
