"""Narrows a batch's answer schema to one entry for each of its ids.

Small models lose count of ids. llama.cpp turns the schema into a grammar and keeps it out of the prompt, so here
it can differ between requests at no cost to the cached checkpoint.
"""

from dataclasses import replace

from orchestrator.models.conversation import Conversation


def narrowed(conversation: Conversation) -> Conversation:
    schema = conversation.base.schema or {}
    entry = schema.get("properties", {}).get("items", {}).get("items", {})
    ids = [name for turn in conversation.turns[:1] for name in turn.item_ids]
    if not ids or "id" not in entry.get("properties", {}):
        return conversation
    entries = [{**entry, "properties": {**entry["properties"], "id": {"const": name}}} for name in ids]
    properties = {**schema["properties"], "items": {"type": "array", "prefixItems": entries}}
    return replace(conversation, base=replace(conversation.base, schema={**schema, "properties": properties}))
