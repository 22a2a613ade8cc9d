"""A result of enums and booleans as numbers for the classifier, and a row as text for the encoder."""

from collections.abc import Sequence
from typing import Any

from orchestrator.core.input import Input
from orchestrator.core.markup import as_json
from orchestrator.recipe.labels import label_fields
from orchestrator.recipe.schema import Recipe
from orchestrator.sources.columns import find_column

LEFT_OUT: Any = object()
# The encoder reads less than this.
LONGEST_TEXT = 2_000


class LabelSpace:
    def __init__(self, recipe: Recipe) -> None:
        assert recipe.output
        required = recipe.output.result_schema.get("required", ())
        self._fields = {
            name: values if name in required else [*values, LEFT_OUT] for name, values in label_fields(recipe).items()
        }
        self.sizes = [len(values) for values in self._fields.values()]
        self.columns = [(name, value) for name, values in self._fields.items() for value in values]

    def indexes(self, result: dict[str, Any]) -> list[int] | None:
        """None for a result that was given under another schema."""
        given = [(result.get(name, LEFT_OUT), values) for name, values in self._fields.items()]
        return [values.index(value) for value, values in given] if all(v in values for v, values in given) else None

    def result(self, indexes: Sequence[int]) -> dict[str, Any]:
        chosen = ((name, values[n]) for (name, values), n in zip(self._fields.items(), indexes, strict=True))
        return {name: value for name, value in chosen if value is not LEFT_OUT}

    def names(self) -> list[str]:
        """What each column is called, in words. For a boolean, that is the name of its field."""
        return [(value if isinstance(value, str) else name).replace("_", " ") for name, value in self.columns]


def text_to_encode(given: Input, id_column: str | None) -> str:
    """Joins a row's values. One without letters gets its column's name, and the id is left out as noise."""
    parts = [*given.item.values.values(), given.text or ""]
    left_out = id_column and given.row and find_column(id_column, given.row)
    for name, value in (given.row or {}).items():
        text = value if isinstance(value, str) else as_json(value)
        if name != left_out and value not in (None, ""):
            parts.append(text if isinstance(value, str) and any(map(str.isalpha, text)) else f"{name}: {text}")
    return "\n".join(filter(None, parts))[:LONGEST_TEXT].encode(errors="replace").decode()
