"""The fields of a result that hold labels: enums and booleans."""

from typing import Any

from orchestrator.recipe.fields import element_fields, resolved, row_fields
from orchestrator.recipe.results import follow
from orchestrator.recipe.schema import Recipe

DEEPEST = 8


def label_fields(recipe: Recipe) -> dict[str, list[Any]]:
    """The values that each field of the result can take. Empty if any field is open, such as free text or a list."""
    if recipe.output is None:
        return {}
    schema = recipe.output.result_schema
    properties = schema.get("properties", {})
    is_open = schema.get("additionalProperties") or not set(schema.get("required", ())) <= set(properties)
    if is_open or schema.keys() & {"patternProperties", "allOf", "anyOf", "oneOf", "$ref", "if"}:
        return {}
    fields = {name: _values(part, schema, DEEPEST) for name, part in properties.items()}
    return fields if all(fields.values()) else {}


def values_of(recipe: Recipe, field: str) -> list[Any]:
    """The values that one field of the result can take. Empty if it is open."""
    schema = recipe.output.result_schema if recipe.output else {}
    return _values(schema.get("properties", {}).get(field), schema, DEEPEST)


def fields_with_labels(fields: dict[str, Any], root: dict[str, Any]) -> list[str]:
    """Of these fields, each with its schema, those that hold one of a few values, or a list of such."""
    return [name for name, part in fields.items() if labels_of(part, root)]


def labels_of(part: Any, root: dict[str, Any]) -> list[Any]:
    """The values that a field with this schema can hold, alone or in a list. Empty if it is open."""
    return _values(part, root, DEEPEST) or _values(resolved(part, root).get("items"), root, DEEPEST)


def all_fields_with_labels(recipe: Recipe) -> set[str]:
    """Among the result's own fields, and those of the elements of `output.each`."""
    if (output := recipe.output) is None:
        return set()
    fields = output.result_schema.get("properties", {}) | (element_fields(output) if output.each else {})
    return set(fields_with_labels(fields, output.result_schema))


def can_be_text(recipe: Recipe, field: str) -> bool:
    """`field` is one of the output's, which with `output.each` may be an element's."""
    assert recipe.output
    schema, part = recipe.output.result_schema, row_fields(recipe.output).get(field)
    is_free_text = isinstance(part, dict) and "string" in part.get("type", ())
    return is_free_text or any(isinstance(value, str) for value in _values(part, schema, DEEPEST))


def has_student(recipe: Recipe) -> bool:
    """Whether the recipe asks for one, and has results that it could learn."""
    return bool(recipe.student and label_fields(recipe))


def _values(part: Any, root: dict[str, Any], depth: int) -> list[Any]:
    if not (depth and isinstance(part, dict)):
        return []
    if "enum" in part or "const" in part:
        values = part.get("enum") or [part.get("const")]
        return [] if any(isinstance(value, dict | list) for value in values) else values
    if "$ref" in part:
        return _values(follow(part["$ref"], root), root, depth - 1)
    kind = part.get("type")
    if branches := part.get("anyOf") or part.get("oneOf") or (isinstance(kind, list) and [{"type": k} for k in kind]):
        found = [_values(branch, root, depth - 1) for branch in branches]
        return [value for values in found for value in values] if all(found) else []
    return [False, True] if kind == "boolean" else [None] if kind == "null" else []
