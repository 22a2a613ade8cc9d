"""The JSON Schema of the sub-agent's answer. It is the same for every batch, so that it is cached with the rest."""

from typing import Any

from orchestrator.models.conversation import TEXT, Json, record
from orchestrator.recipe.results import follow
from orchestrator.recipe.schema import Recipe
from orchestrator.workers.agent.labels import LabelForm


def answer_schema(recipe: Recipe, *, may_ask: bool = True) -> Json:
    """With `may_ask`, the model can ask for the original of a draft, and for the whole file of an excerpt."""
    outcomes, definitions = outcome_properties(recipe)
    if may_ask and not recipe.output:
        outcomes["restart"] = {"type": "boolean"}
    if may_ask and recipe.shows_excerpts:
        outcomes["whole"] = {"type": "boolean"}
    entry = record({"id": TEXT, **outcomes, "problem": TEXT}, "id")
    properties = {"items": {"type": "array", "items": entry}}
    return _whole_schema(properties, definitions, with_notes=bool(recipe.budget.notes_tokens))


def schema_for_labels(recipe: Recipe, labels: LabelForm) -> Json:
    outcomes, definitions = outcome_properties(recipe)
    return _whole_schema(labels.properties(outcomes["result"]), definitions, with_notes=labels.invites_notes)


def _whole_schema(properties: Json, definitions: Json, *, with_notes: bool) -> Json:
    notes = {"notes": {"type": "array", "items": record({"key": TEXT, "text": TEXT}, "text")}} if with_notes else {}
    schema = record(properties | notes, "items")
    return {**schema, "$defs": definitions} if definitions else schema


def outcome_properties(recipe: Recipe) -> tuple[Json, Json]:
    """The keys that say what was done for an item, and the definitions that they refer to."""
    if recipe.output:
        result, definitions = _embed(recipe.output.result_schema)
        return {"result": result}, definitions
    others = bool(recipe.writable)
    edit = record({**({"path": TEXT} if others else {}), "old": TEXT, "new": TEXT}, "old", "new")
    file = record({"path": TEXT, "text": {"type": ["string", "null"]} if others else TEXT}, "path", "text")
    properties = {"edits": {"type": "array", "items": edit}, "files": {"type": "array", "items": file}}
    if recipe.items.kind == "file" and not recipe.items.target:
        properties |= {"rename_to": TEXT, "delete": {"type": "boolean"}}
    return properties, {}


def _embed(schema: Json) -> tuple[Json, Json]:
    """A schema's references start from its root. Inside the answer's schema they need definitions at the new root."""
    names: dict[str, str] = {}
    definitions: Json = {}

    def rewrite(node: Any) -> Any:
        if isinstance(node, list):
            return [rewrite(each) for each in node]
        if not isinstance(node, dict):
            return node
        return {
            key: refer(value) if key == "$ref" and isinstance(value, str) else rewrite(value)
            for key, value in node.items()
            if not (node is schema and key in ("$defs", "definitions", "$schema", "$id"))
        }

    def refer(pointer: str) -> str:
        if pointer not in names:
            names[pointer] = f"part{len(names) + 1}"
            # What cannot be followed allows anything here. Results are still held to the original schema.
            target = follow(pointer, schema)
            definitions[names[pointer]] = {} if target is None else rewrite(target)
        return f"#/$defs/{names[pointer]}"

    return rewrite(schema), definitions
