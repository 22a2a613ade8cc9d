"""How a server is asked to keep to the answer's schema, and how the answer is read back."""

from dataclasses import replace
from typing import Any

from orchestrator.core.frozen import frozen
from orchestrator.models.conversation import Conversation, Json
from orchestrator.models.json_text import find_object
from orchestrator.models.schemas.subset import SIMPLE, Dialect, ObjectOf, WireType, convert, schema_text


@frozen
class AnswerFormat:
    wire: Json | None = None
    """The schema for the server to enforce."""
    instruction: str = ""
    """This is added to the system text where the server enforces nothing."""
    wire_type: WireType | None = None
    encoded: bool = False
    """Whether the model was told to write some parts as strings of JSON."""

    def system(self, text: str) -> str:
        return "\n\n".join(filter(None, (text, self.instruction)))

    def read(self, text: str) -> Json | None:
        """Returns the answer in a reply's text, in the original schema's terms."""
        answer = find_object(text, self.wire_type.properties if isinstance(self.wire_type, ObjectOf) else ())
        if answer is None or self.wire_type is None:
            return answer
        restored: Json = self.wire_type.restore(answer, self.encoded)
        return restored


def converted(schema: Json | None, dialect: Dialect) -> AnswerFormat:
    """Converts the schema to the subset that a provider enforces."""
    if schema is None:
        return AnswerFormat()
    if (wire_type := convert(schema, dialect)) is None:
        return prompted(schema)
    return AnswerFormat(_required_first(wire_type.schema), wire_type=wire_type, encoded=True)


def unchanged(schema: Json | None) -> AnswerFormat:
    """Keeps all that the schema says, for a server that takes any."""
    return (
        AnswerFormat(_required_first(schema), wire_type=convert(schema, SIMPLE))
        if schema is not None
        else AnswerFormat()
    )


def prompted(schema: Json | None) -> AnswerFormat:
    """Puts the schema in the prompt, for a server that takes none."""
    if schema is None:
        return AnswerFormat()
    instruction = f"Give your final answer as one JSON object and nothing else. Its JSON Schema:\n{schema_text(schema)}"
    return AnswerFormat(instruction=instruction, wire_type=convert(schema, SIMPLE))


def _required_first(node: Any) -> Any:
    """Claude can skip an optional key that is listed before a required one."""
    if isinstance(node, list):
        return [_required_first(each) for each in node]
    if not isinstance(node, dict):
        return node
    node = {key: _required_first(value) for key, value in node.items()}
    if isinstance(node.get("properties"), dict) and isinstance(required := node.get("required"), list):
        node["properties"] = dict(sorted(node["properties"].items(), key=lambda pair: pair[0] not in required))
    return node


def narrowed(conversation: Conversation) -> Conversation:
    """Narrows the schema to one entry for each of the batch's ids, since a small model loses count.

    This is only for servers that make a grammar of the schema. Where the schema is part of the prompt, a different one
    in each batch would break the prompt cache.
    """
    schema = conversation.base.schema or {}
    entry = schema.get("properties", {}).get("items", {}).get("items", {})
    ids = [name for turn in conversation.turns[:1] for name in turn.item_ids]
    if not ids or not ("id" in entry.get("properties", {}) or entry.get("type") == "array"):
        return conversation
    entries = [_entry_for(name, entry) for name in ids]
    properties = {**schema["properties"], "items": {"type": "array", "prefixItems": entries}}
    return replace(conversation, base=replace(conversation.base, schema={**schema, "properties": properties}))


def _entry_for(item_id: str, entry: Json) -> Json:
    """An entry is an object with an id, or a pair of a whole number and a label."""
    if entry.get("type") != "array":
        return {**entry, "properties": {**entry["properties"], "id": {"const": item_id}}}
    _, label = entry["items"]["anyOf"]
    return {"type": "array", "prefixItems": [{"const": int(item_id)}, label]}
