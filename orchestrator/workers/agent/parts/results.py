"""Gets a long item its one result: the parts are read, code joins what it can, and the model merges the rest."""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from typing import Any

from orchestrator.core.input import Input
from orchestrator.models.conversation import Json
from orchestrator.recipe.schema import Recipe
from orchestrator.workers.agent.parts.asking import NOTHING, Asker, nothing_found
from orchestrator.workers.agent.parts.fields import FieldPath, Fields, Values, dotted, is_blank, put_together
from orchestrator.workers.agent.parts.joining import DIGITS, identity, join, may_share
from orchestrator.workers.agent.parts.merging import FieldMerger, PartialResult
from orchestrator.workers.agent.parts.reading import Part, PartReader, Reading

OPENING = (
    "The item is too long for one request, so below is one part of it, and a program puts the parts' results together. "
    "Give the result for this part alone, whatever lengths the schema asks of the whole. Do not guess a field that the "
    f'part lacks: leave it out, or else empty. If it has nothing for the task, answer "problem": "{NOTHING}".'
)
AT_THE_CUTS = (
    " List or count, in order, each thing that begins in this part, repeats too. Skip one that began before it. Give "
    "one that is cut off at the end as far as it goes."
)
# A shorter value is found in any message.
SHORTEST_QUOTE = 3
Readings = Sequence[Reading[Values]]


def has_overlaps(recipe: Recipe, fields: Fields) -> bool:
    """Says whether neighbouring parts share text.

    Rows need no overlap, since none lies across a cut. If a result has numbers but no list, an overlap would only
    have things counted twice.
    """
    return recipe.items.kind != "aggregate" and (fields.has_lists or not fields.has_numbers)


async def result_in_parts(recipe: Recipe, fields: Fields, given: Input, asker: Asker) -> Json:
    """Gives an entry for the whole item."""
    assert recipe.output
    has_rows = given.rows is not None
    overlaps = has_overlaps(recipe, fields)
    reader = PartReader(given, asker, OPENING if has_rows else OPENING + AT_THE_CUTS, overlaps=overlaps)

    def read(_: Part, entry: Json) -> Values:
        return fields.taken_apart(entry.get("result")) if entry else {}

    readings, doubted = await reader.read_all(read, ()), set[str]()
    if given.attempt.candidate:
        doubted = _doubted(readings, given, is_last_try=given.attempt.tries >= recipe.batch.attempts - 1)
        readings = await reader.read_all(read, doubted)
    readings = list(_adding_text(readings))

    async def read_overlap(index: int) -> Values:
        part, before = readings[index].part, [readings[each] for each in _overlapping(readings, index)]
        if not any(_may_repeat(each.value, readings[index].value, fields) for each in before):
            return {}
        anew = any(each.part.name in doubted for each in (*before, readings[index]))
        return await reader.read_overlap(part, range(part.span.start, before[-1].part.span.stop), read, anew=anew)

    shared = await asker.together([partial(read_overlap, index) for index in range(len(readings))])
    joined = partial(_joined, reader, readings, shared)
    values, open_paths = _settled(readings, joined, fields, (recipe.output.each or "",))
    if open_paths:
        lengths = {path: len(value) for path, value in values.items() if isinstance(value, list)}
        merger = FieldMerger(given, asker, fields, lengths)
        values |= await merger.merge(list(_partial_results(readings, shared, open_paths, has_rows)))
    result = fields.completed(put_together(values))
    if not values and fields.misfit(fields[()].schema, result):
        raise nothing_found(len(reader.parts))
    return {"id": given.item.id, "result": result}


def _adding_text(readings: Readings) -> Iterator[Reading[Values]]:
    """Leaves out a reading that covers no new text, as when the first piece of a part lies wholly in the overlap."""
    covered = 0
    for reading in readings:
        if reading.part.span.stop > covered:
            covered = reading.part.span.stop
            yield reading


def _overlapping(readings: Readings, index: int) -> range:
    """The earlier parts with which this one shares text."""
    first = index
    while first and readings[first - 1].part.span.stop > readings[index].part.span.start:
        first -= 1
    return range(first, index)


def _may_repeat(earlier: Values, later: Values, fields: Fields) -> bool:
    return any(
        may_share(earlier[path], later[path])
        if isinstance(earlier[path], list) and isinstance(later[path], list)
        else _is_amount(earlier[path], path, fields) and _is_amount(later[path], path, fields)
        for path in earlier.keys() & later.keys()
    )


def _is_amount(value: object, path: FieldPath, fields: Fields) -> bool:
    return type(value) in (int, float) and value != 0 and "enum" not in fields[path].plain


def _settled(
    readings: Readings, joined: Callable[[FieldPath], list[Any]], fields: Fields, each: FieldPath
) -> tuple[Values, list[FieldPath]]:
    """Returns the values that code can settle, and the fields that the model must merge."""
    values: Values = {}
    open_paths = []
    for path in dict.fromkeys(path for reading in readings for path in reading.value):
        field, said = fields[path], [reading.value[path] for reading in readings if path in reading.value]
        values[path] = next((value for value in said if not is_blank(value)), said[0])
        if not (said := [value for value in said if not is_blank(value)]):
            continue
        if field.is_list or (field.is_untyped and all(isinstance(value, list) for value in said)):
            entries = joined(path)
            distinct = list({identity(entry): entry for entry in entries}.values())
            values[path] = entries = distinct if field.plain.get("uniqueItems") else entries
            most = field.plain.get("maxItems")
            is_settled = most is None or (len(entries) <= most and (path == each or entries == distinct))
        else:
            is_settled = _agree(said, "enum" in field.plain) and not fields.misfit(field.schema, said[0])
        if not is_settled:
            values[path] = None
            open_paths.append(path)
    return values, open_paths


def _agree(said: Sequence[Any], is_label: bool) -> bool:
    """Says whether the parts' common value is the item's. Not so with digits, since equal counts must be added up."""
    if len(said) == 1:
        return True
    is_countless = is_label or said[0] == 0 or not DIGITS.search(repr(said[0]))
    return is_countless and all(value == said[0] for value in said)


def _joined(reader: PartReader, readings: Readings, shared: Sequence[Values], path: FieldPath) -> list[Any]:
    joined: list[Any] = []
    firsts: list[int] = []
    for index, reading in enumerate(readings):
        before, overlap = _overlapping(readings, index), shared[index].get(path)
        since = min((firsts[each] for each in before), default=len(joined))
        text = reader.text(range(readings[before.start].part.span.start, reading.part.span.stop))
        entries = reading.value.get(path) or []
        firsts.append(join(joined, since, entries, overlap if isinstance(overlap, list) else [], text))
    return joined


def _partial_results(
    readings: Readings, shared: Sequence[Values], paths: Container[FieldPath], has_rows: bool
) -> Iterator[PartialResult]:
    for reading, overlap in zip(readings, shared, strict=True):
        values = {path: value for path, value in reading.value.items() if path in paths and not is_blank(value)}
        twice = {path: value for path, value in overlap.items() if path in values and type(value) in (int, float)}
        part = reading.part
        if values:
            rows = len(part.span) if has_rows else None
            yield PartialResult(part.name, part.name, values, rows, twice if any(twice.values()) else {})


def _doubted(readings: Readings, given: Input, *, is_last_try: bool) -> set[str]:
    """Returns the parts to ask again after a failed check.

    Those are the parts whose own values the failure quotes, or none if it names only merged fields. A quote may match
    by chance, so the last try asks about all parts.
    """
    failure = given.attempt.failure
    quoted = {each.part.name: {text for text in _texts(each.value) if _is_in(text, failure)} for each in readings}
    times = Counter(text for texts in quoted.values() for text in texts)
    # A record in an overlap is in two parts. What more parts have, such as a label, points at none of them.
    named = {name for name, texts in quoted.items() if any(times[text] <= 2 for text in texts)}
    fields = {path: value for each in readings for path, value in each.value.items() if _is_in(dotted(path), failure)}
    is_merged = all(
        not isinstance(value, list) and len({identity(each.value[path]) for each in readings if path in each.value}) > 1
        for path, value in fields.items()
    )
    return named if not is_last_try and (named or (fields and is_merged)) else set(quoted)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
    elif type(value) in (str, int, float) and len(str(value)) >= SHORTEST_QUOTE:
        yield str(value)


def _is_in(text: str, failure: str) -> bool:
    return text in failure and re.search(rf"(?<!\w){re.escape(text)}(?!\w)", failure) is not None
