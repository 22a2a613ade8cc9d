"""What `output.each`, `items.from`, `where` and `group_by` must satisfy, as far as is known before a run."""

from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator.recipe.fields import element_fields, list_schema, row_fields
from orchestrator.recipe.problems import Found, Problems, choices
from orchestrator.recipe.schema import Items, Recipe

EMPTY = ("", "null", "~")
"""How `where` asks for a cell with no value."""


def each_problems(recipe: Recipe) -> Found:
    if not recipe.output or (name := recipe.output.each) is None:
        return
    output, place = recipe.output, ("output", "each")
    fields = output.result_schema.get("properties", {})
    if name not in fields:
        yield place, f"'{name}' is not among the properties of output.schema. {choices(name, fields)}"
    elif "array" not in list_schema(output).get("type", ()):
        yield place, f"'{name}' is not a list. Describe it as in {{type: array, items: {{type: object, ...}}}}."
    elif name not in output.result_schema.get("required", ()):
        yield place, f"an answer without '{name}' would pass for an empty list. Add it to the schema's `required`."
    elif twice := [field for field in element_fields(output) if field != name and field in fields]:
        yield place, f"'{twice[0]}' is a field of the result and of each element, but one column. Rename one."


def selection_problems(recipe: Recipe) -> Found:
    items = recipe.items
    if items.from_step and recipe.name is None:
        yield ("items", "from"), "names an earlier step, but this recipe has no steps. For a file, use items.rows."
    for column in (column for column, values in items.where.items() if not values):
        yield ("items", "where", column), "is an empty list, so no row could match. List the values to keep."
    if items.columns == []:
        yield ("items", "columns"), "is empty. Name the columns to show, or remove it to show all."
    if items.group_by is None:
        return
    if items.id:
        yield ("items", "id"), "names one row, but with group_by an item is many. Remove it."
    if recipe.student:
        yield ("student",), "labels single rows, so it cannot go with group_by. Remove it."


def check_sources(steps: Sequence[tuple[Recipe, Problems]]) -> None:
    """A slip in a late step is found now, and not once the steps before it have been paid for."""
    earlier: dict[str, Recipe] = {}
    for recipe, problems in steps:
        if (name := recipe.items.from_step) and not problems.touches("items"):
            for place, message in _source_problems(recipe.items, name, earlier):
                problems.at(place, message)
        if problems.touches("output") or not recipe.name:
            return  # What follows would only echo that.
        earlier[recipe.name] = recipe


def _source_problems(items: Items, name: str, earlier: Mapping[str, Recipe]) -> Found:
    if name not in earlier:
        advice = choices(name, earlier) if earlier else "This is the first step."
        yield ("items", "from"), f"no step before this one is called '{name}'. {advice}"
        return
    if earlier[name].output is None:
        yield ("items", "from"), f"step '{name}' has no output, so it gives no rows. List its files with items.files."
        return
    if not (columns := _known_columns(earlier[name], earlier)):
        return
    for key, column in items.named_columns:
        if column not in columns:
            yield ("items", key), f"step '{name}' gives no column '{column}'. {choices(column, columns)}"
    for column, values in items.where.items():
        part = columns.get(column)
        labels = part.get("enum", ()) if isinstance(part, dict) else ()
        if labels and all(isinstance(label, str) for label in labels):
            for value in (value for value in values if value not in (*labels, *EMPTY)):
                yield ("items", "where", column), f"'{value}' is none of its values. {choices(value, labels)}"


def _known_columns(step: Recipe, steps: Mapping[str, Recipe]) -> dict[str, Any] | None:
    """The columns of a step's output, each with its schema if it has one. None if only the data can tell."""
    items = step.items
    own: dict[str, Any] | None = {"path" if items.kind == "file" else "item": None}
    if items.group_by is not None:
        own = dict.fromkeys([*items.group_by, "_missing"])
    elif items.kind == "row":
        source = steps.get(items.from_step or "")
        # Leaving it out keeps a slip in `from` from leading round in a circle.
        others = {name: each for name, each in steps.items() if each is not source}
        own = _known_columns(source, others) if source else None
    if own is None or step.output is None or (step.output.each and not element_fields(step.output)):
        return None
    own |= dict.fromkeys(items.for_each)
    fields = row_fields(step.output)
    return own | fields if fields and own.keys().isdisjoint(fields) else None
