"""Works out what a JSON Schema allows, however it is written: with references, `allOf` or unions."""

from collections.abc import Iterator
from typing import Any

from orchestrator.models.conversation import Json
from orchestrator.recipe.results import follow

KINDS = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string"}


def flatten(schema: Any, root: Json, inside: frozenset[str]) -> tuple[Json, frozenset[str]] | None:
    """Returns the schema with `$ref`, `allOf` and `const` written out, and the references followed so far.

    None if a reference leads back into itself or out of the document.
    """
    if not isinstance(schema, dict):
        return None
    flat = {key: value for key, value in schema.items() if key not in ("$ref", "allOf", "const")}
    if "const" in schema:
        flat["enum"] = [schema["const"]]
    parts = list(schema.get("allOf", ()))
    if (reference := schema.get("$ref")) is not None:
        if reference in inside:
            return None
        inside |= {reference}
        parts.append(follow(reference, root))
    followed = inside
    for part in parts:
        if (inner := flatten(part, root, inside)) is None:
            return None
        flat, followed = _both(inner[0], flat), followed | inner[1]
    return flat, followed


def alternatives(schema: Json) -> list[Json]:
    """Lists the branches of a union, whether `anyOf`, `oneOf`, a list of types or a mixed `enum`."""
    shared = {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf", "description")}
    branches = schema.get("anyOf") or schema.get("oneOf")
    # Beside `properties`, branches only narrow one object, typically by requiring one key or another.
    if branches and not ("properties" in schema and _only_narrow(branches, schema["properties"])):
        return [_both(shared, branch if isinstance(branch, dict) else {}) for branch in branches if branch is not False]
    if len(kinds := kinds_of(schema)) < 2:
        return []
    return [_of_kind(shared, kind) for kind in kinds]


def kinds_of(schema: Json) -> list[str]:
    """Returns the JSON types that a schema allows, or none if it does not say."""
    if "enum" in schema:
        return list(dict.fromkeys(_kind(value) for value in schema["enum"]))
    if "type" in schema:
        return [schema["type"]] if isinstance(schema["type"], str) else list(schema["type"])
    return ["object"] if "properties" in schema else ["array"] if "items" in schema else []


def is_closed_object(schema: Json) -> bool:
    """Says whether the listed properties are enough for every answer that the schema's author had in mind."""
    properties, others = schema.get("properties", {}), schema.get("additionalProperties")
    if others or "patternProperties" in schema or not set(schema.get("required", ())) <= set(properties):
        return False
    return bool(properties) or others is False


def with_definitions(schema: Any, root: Json) -> Any:
    """Returns the schema with what it refers to, so that a model can read it alone."""
    found: Json = {}
    waiting = list(_references(schema))
    while waiting:
        if (reference := waiting.pop()) not in found:
            found[reference] = follow(reference, root)
            waiting += _references(found[reference])
    return {**schema, "referenced": found} if found else schema


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        if isinstance(value.get("$ref"), str):
            yield value["$ref"]
        value = list(value.values())
    if isinstance(value, list):
        for entry in value:
            yield from _references(entry)


def _both(first: Json, second: Json) -> Json:
    both = {**first, **second}
    if "properties" in first and "properties" in second:
        both["properties"] = {**first["properties"], **second["properties"]}
        for name in first["properties"].keys() & second["properties"].keys():
            both["properties"][name] = {"allOf": [first["properties"][name], second["properties"][name]]}
    if "required" in both:
        both["required"] = [*first.get("required", ()), *second.get("required", ())]
    return both


def _only_narrow(branches: list[Any], properties: Json) -> bool:
    objects = [branch for branch in branches if isinstance(branch, dict)]
    return all("$ref" not in branch and set(branch.get("properties", ())) <= set(properties) for branch in objects)


def _of_kind(schema: Json, kind: str) -> Json:
    if kind == "null":
        return {"type": "null"}
    if "enum" in schema:
        return {**schema, "type": kind, "enum": [value for value in schema["enum"] if _kind(value) == kind]}
    return {**schema, "type": kind}


def _kind(value: object) -> str:
    return KINDS.get(type(value), "compound")
