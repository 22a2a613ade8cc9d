"""Types the free-form parts of a recipe: the output's JSON Schema, and the examples that follow it.

A value stays the text that was typed unless a schema asks for another type, or JSON would write it the same way.
"""

import math
import re
from collections.abc import Callable
from typing import Any

from orchestrator.recipe.nodes import ListNode, MappingNode, Node, ScalarNode, is_null
from orchestrator.recipe.results import follow

Fill = Callable[[str], str]

_NUMBER = re.compile(r"[-+]?(\d{1,300}(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_TEXT_KEYWORDS = {"type", "required", "title", "description", "pattern", "format", "$comment"}
_NUMBER_KEYWORDS = re.compile(r"(min|max|exclusiveM)\w+|multipleOf")
_NAMED_SCHEMAS = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"}
_VALUE_KEYWORDS = {"const", "default"}
TEXT = {"type": "string"}


def as_number(text: str) -> int | float | None:
    if not _NUMBER.fullmatch(text):
        return None
    number = int(text) if text.lstrip("+-").isdigit() else float(text)
    return number if math.isfinite(number) else None


def json_value(node: Node, schema: Any = None, fill: Fill = str, root: Any = None) -> Any:
    """Returns the node as JSON data, with the types that `schema` expects where its spelling allows them."""
    root = schema if root is None else root
    options = _options(schema, root)
    if isinstance(node, MappingNode):
        return {fill(key): json_value(value, _property(options, key), fill, root) for key, value in node.values.items()}
    if isinstance(node, ListNode):
        inner = {"anyOf": [option.get("items") for option in options]}
        return [json_value(entry, inner, fill, root) for entry in node.entries]
    assert isinstance(node, ScalarNode)
    return fill(node.text) if node.style else _unquoted(fill(node.text), is_null(node), options)


def _options(schema: Any, root: Any, depth: int = 0) -> list[dict[str, Any]]:
    """Returns the schema, and those that it refers to or combines."""
    if not isinstance(schema, dict) or depth > 4:
        return []
    others = [one for key in ("anyOf", "oneOf", "allOf") for one in _listed(schema.get(key))]
    if isinstance(reference := schema.get("$ref"), str):
        others.append(follow(reference, root))
    return [schema, *(option for other in others for option in _options(other, root, depth + 1))]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _property(options: list[dict[str, Any]], key: str) -> Any:
    for option in options:
        if isinstance(properties := option.get("properties"), dict) and key in properties:
            return properties[key]
    return next((option["additionalProperties"] for option in options if "additionalProperties" in option), None)


def _unquoted(text: str, null: bool, options: list[dict[str, Any]]) -> Any:
    types = [name for option in options for name in _listed(option.get("type"))]
    allowed = [value for option in options for value in _listed(option.get("enum")) + _listed(option.get("const"))]
    number = as_number(text)
    if text in allowed:
        return text
    if null and ("null" in types or "string" not in types):
        return None
    if number is not None and ("number" in types or "integer" in types or number in allowed):
        return number
    if text.lower() in _BOOLEANS and "boolean" in types:
        return _BOOLEANS[text.lower()]
    if "string" in types:
        return text
    if text.lower() in ("true", "false"):
        return _BOOLEANS[text.lower()]
    return number if number is not None and str(number) == text else text


def schema_value(node: Node, fill: Fill) -> Any:
    """Returns the node as a JSON Schema, in which each keyword decides the type of its value."""
    if isinstance(node, ListNode):
        return [schema_value(entry, fill) for entry in node.entries]
    if not isinstance(node, MappingNode):
        return json_value(node, {"type": "boolean"}, fill)
    own_type = {"type": _text(node.values["type"], fill)} if "type" in node.values else {}
    return {key: _keyword(key, value, own_type, fill) for key, value in node.values.items()}


def _keyword(key: str, node: Node, own_type: dict[str, Any], fill: Fill) -> Any:
    if key in _NAMED_SCHEMAS and isinstance(node, MappingNode):
        return {fill(name): schema_value(value, fill) for name, value in node.values.items()}
    if key in _TEXT_KEYWORDS:
        text = _text(node, fill)
        return [text] if key == "required" and isinstance(text, str) and text.lower() not in _BOOLEANS else text
    if key in ("enum", "examples"):
        return json_value(node, {"items": own_type or _spelling_matters(node)}, fill)
    if key in _VALUE_KEYWORDS:
        return json_value(node, own_type, fill)
    if _NUMBER_KEYWORDS.fullmatch(key) and isinstance(node, ScalarNode):
        number = as_number(fill(node.text))
        return node.text if number is None else number
    return schema_value(node, fill)


def _text(node: Node, fill: Fill) -> Any:
    return json_value(node, {**TEXT, "items": TEXT}, fill)


def _spelling_matters(node: Node) -> dict[str, Any]:
    """In `[1.9, 1.10]` or `[007, 120]`, one entry shows that all are labels, not amounts."""
    entries = node.entries if isinstance(node, ListNode) else []
    texts = [entry.text for entry in entries if isinstance(entry, ScalarNode) and not entry.style]
    labels = any(as_number(text) is not None and str(as_number(text)) != text for text in texts)
    return {"type": ["string", "null"]} if labels else {}
