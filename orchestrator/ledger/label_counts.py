"""How often each label was given. SQLite counts them, so a million results never pass through Python."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from orchestrator.core.frozen import frozen
from orchestrator.ledger.ledger import StepLedger
from orchestrator.recipe.fields import element_fields
from orchestrator.recipe.labels import fields_with_labels

_RESULTS = "states CROSS JOIN outcomes ON outcomes.batch = states.batch AND outcomes.item = states.item"
# A JSON path cannot name every key, so the fields are walked.
_OWN_FIELDS = "CROSS JOIN json_each(result) AS field"
_FIELDS_OF_ELEMENTS = """CROSS JOIN json_each(result) AS list
    CROSS JOIN json_each(iif(list.key = :list AND list.type = 'array', list.value, '[]')) AS element
    CROSS JOIN json_each(iif(element.type = 'object', element.value, '{}')) AS field"""


@frozen
class LabelCounts:
    field: str
    within: str | None
    """The list of `output.each`, if this is a field of its elements."""
    counts: list[tuple[Any, int]]
    """Each value with how often it was given, the most common first."""


def count_labels(step: StepLedger) -> list[LabelCounts]:
    """Over the finished items, for each field that holds an enum or a boolean, or a list of them."""
    if (output := step.recipe.output) is None:
        return []
    schema = output.result_schema
    fields = schema.get("properties", {})
    labels = fields_with_labels(fields, schema)
    found = list(_count(step, labels, None, are_all=len(labels) == len(fields)))
    if output.each:
        found += _count(step, fields_with_labels(element_fields(output), schema), output.each)
    return found


def _count(
    step: StepLedger, fields: Sequence[str], within: str | None, *, are_all: bool = False
) -> Iterator[LabelCounts]:
    if not fields:
        return
    # Results that hold only labels come in few kinds, and each kind needs to be taken apart only once.
    columns, grouping = ("min(states.item), count(*)", "GROUP BY result") if are_all else ("states.item, 1", "")
    query = f"""WITH results (result, first, times) AS (
            SELECT result, {columns} FROM {_RESULTS}
            WHERE state = 'done' AND {step.scope.holds("states.item")} {grouping}
        )
        SELECT field.key, field.type, field.value, sum(times)
        FROM results {_FIELDS_OF_ELEMENTS if within else _OWN_FIELDS}
        WHERE field.key IN (SELECT value FROM json_each(:fields))
        GROUP BY 1, 2, 3 ORDER BY min(first)"""
    # The values are counted as JSON, since Python takes true for 1.
    found = {name: Counter[str]() for name in fields}
    for name, kind, value, times in step.database.execute(query, {"fields": json.dumps(fields), "list": within}):
        for label in _labels(kind, value):
            found[name][json.dumps(label)] += times
    for name, counts in found.items():
        if counts:
            yield LabelCounts(name, within, [(json.loads(label), times) for label, times in counts.most_common()])


def _labels(kind: str, value: Any) -> list[Any]:
    if kind == "array":
        return list(json.loads(value))
    return [kind == "true" if kind in ("true", "false") else value]
