"""The fields that a result's schema declares, and the columns that they become with `output.each`."""

from typing import Any

from orchestrator.recipe.results import follow
from orchestrator.recipe.schema import Output

Schema = dict[str, Any]
DEEPEST = 8


def row_fields(output: Output) -> dict[str, Any]:
    """A row's fields with their schemas. With `each`, the fields of the list's elements take the list's place."""
    fields: dict[str, Any] = {}
    for name, part in output.result_schema.get("properties", {}).items():
        fields |= element_fields(output) if name == output.each else {name: part}
    return fields


def row_schema(output: Output) -> Schema:
    """The schema of one row with `each`. The list stays among its properties, since a reference may lead through it."""
    schema, element = output.result_schema, resolved(list_schema(output).get("items"), output.result_schema)
    required = [*schema.get("required", ()), *element.get("required", ())]
    return schema | {"properties": schema.get("properties", {}) | row_fields(output), "required": required}


def field_schemas(output: Output) -> dict[str, Schema]:
    """As `row_fields`, with each field's own reference followed."""
    return {name: resolved(part, output.result_schema) for name, part in row_fields(output).items()}


def element_fields(output: Output) -> dict[str, Any]:
    """An element that is no object has one field, under the list's own name."""
    element = resolved(list_schema(output).get("items"), output.result_schema)
    if "properties" in element or element.get("type") == "object":
        return dict(element.get("properties", {}))
    return {output.each or "": element} if element else {}


def list_schema(output: Output) -> Schema:
    """The schema of the field that `each` names."""
    return resolved(output.result_schema.get("properties", {}).get(output.each), output.result_schema)


def resolved(part: Any, root: Schema) -> Schema:
    """What a reference points at, or the one choice besides null."""
    for _ in range(DEEPEST):
        if not isinstance(part, dict):
            break
        choices = [each for each in part.get("anyOf") or part.get("oneOf") or () if each != {"type": "null"}]
        if "$ref" not in part and len(choices) != 1:
            return part
        part = follow(part["$ref"], root) if "$ref" in part else choices[0]
    return {}
