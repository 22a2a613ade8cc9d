"""The short form in which a job of labels is answered: each item's id and its labels, with no wrapping."""

from functools import cached_property
from typing import Any

from orchestrator.core.frozen import frozen
from orchestrator.core.markup import as_json, size_of
from orchestrator.models.conversation import BYTES_PER_TOKEN, TEXT, Json, record
from orchestrator.recipe.labels import label_fields
from orchestrator.recipe.schema import Recipe

# A field of such a name could not be told from the same key of a full entry.
ENTRY_KEYS = frozenset({"id", "result", "problem"})
# No item has this id, so an example's answer that is repeated lands nowhere.
EXAMPLE_ID = "0"
TYPICAL_ID = "1000"
# Room for a long id, and for saying why an item cannot be done.
SPARE_TOKENS = 50


@frozen
class LabelForm:
    fields: dict[str, list[Any]]
    """The values that each field of the result can take."""
    pair_field: str | None
    """The only field, if an entry is `[id, value]`. Otherwise an entry is an object with the id beside the fields."""
    invites_notes: bool

    @property
    def pattern(self) -> str:
        """An entry as the model is told of it."""
        if self.pair_field:
            return f"the pair [its id as a number, the value of its {as_json(self.pair_field)}]"
        return '{"id": "its id", ' + ", ".join(f"{as_json(name)}: ..." for name in self.fields) + "}"

    def entry(self, item_id: str, result: Json) -> list[Any] | Json:
        return [int(item_id), result.get(self.pair_field)] if self.pair_field else {"id": item_id, **result}

    def properties(self, result: Json) -> Json:
        """Returns the properties of the answer's schema, given the schema of one result."""
        item_id = {"type": "integer"} if self.pair_field else TEXT
        if self.pair_field:
            # Strict schemas have no tuples. Since the id is no string, a provider still holds the label to its enum.
            either = {"anyOf": [item_id, result["properties"][self.pair_field]]}
            entry = {"type": "array", "items": either, "minItems": 2, "maxItems": 2}
        else:
            entry = record({"id": item_id, **result["properties"]}, "id", *result["required"])
        problem = record({"id": item_id, "problem": TEXT}, "id", "problem")
        return {"items": {"type": "array", "items": entry}, "problems": {"type": "array", "items": problem}}

    def in_full(self, answer: Json | None) -> Json | None:
        """The answer with full entries, as other jobs give them. Those that came in that form stay as they are."""
        if answer is None:
            return None
        entries, listed = answer.get("items"), answer.get("problems")
        problems = [each for each in listed if _is_problem(each)] if isinstance(listed, list) else []
        if not (isinstance(entries, list) or problems):
            return None
        # A label beside a problem is a guess, which a grammar may have forced.
        given_up = {str(each.get("id")) for each in problems}
        full = filter(None, map(self._full_entry, entries if isinstance(entries, list) else []))
        return {"items": [*(each for each in full if str(each.get("id")) not in given_up), *problems]}

    def _full_entry(self, entry: object) -> Json | None:
        if isinstance(entry, list) and entry and self.pair_field:
            return {"id": entry[0], "result": {self.pair_field: entry[1]} if len(entry) == 2 else None}
        if not isinstance(entry, dict):
            return None
        if entry.get("result") is not None or entry.keys().isdisjoint(self.fields):
            return entry
        result = {name: value for name, value in entry.items() if name not in ENTRY_KEYS}
        return {"id": entry.get("id"), "result": result, "problem": entry.get("problem")}

    @property
    def typical_tokens(self) -> float:
        """The tokens of an average entry, for estimates."""
        frame = size_of(as_json(self.entry(TYPICAL_ID, dict.fromkeys(self.fields, 0))))
        return (frame + sum(sum(sizes) / len(sizes) for sizes in self._value_sizes())) / BYTES_PER_TOKEN

    @cached_property
    def most_tokens(self) -> int:
        """The room for one item's entry. It is enough even if every byte of its fields takes a token."""
        return SPARE_TOKENS + sum(map(size_of, self.fields)) + sum(map(max, self._value_sizes()))

    def _value_sizes(self) -> list[list[int]]:
        return [[size_of(as_json(value)) for value in values] for values in self.fields.values()]


def label_form(recipe: Recipe) -> LabelForm | None:
    """None for a job that is answered with full entries."""
    fields = label_fields(recipe)
    if (
        recipe.output is None
        or recipe.items.kind in ("file", "aggregate")
        or not fields
        or not ENTRY_KEYS.isdisjoint(fields)
    ):
        return None
    # With no required field, an entry that says nothing would pass for a result.
    if not recipe.output.result_schema.get("required"):
        return None
    (name, values), *others = fields.items()
    # A pair of two numbers could be written the wrong way round, and still look right.
    is_pair = not (others or recipe.items.id or any(type(value) in (int, float) for value in values))
    asks_for_notes = "notes_tokens" in recipe.budget.model_fields_set and recipe.budget.notes_tokens > 0
    return LabelForm(fields, name if is_pair else None, asks_for_notes)


def _is_problem(entry: object) -> bool:
    return isinstance(entry, dict) and bool(str(entry.get("problem") or "").strip())
