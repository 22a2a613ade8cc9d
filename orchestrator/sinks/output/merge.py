"""Merges the user's edits to an output file with the run's new results, by row and by cell."""

import io
import json
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Sequence
from itertools import starmap
from pathlib import Path

from orchestrator.core.changes import USER
from orchestrator.core.frozen import frozen
from orchestrator.sinks.output.formats.base import Cells, Format, Table, Unreadable
from orchestrator.sinks.output.pairing import pair_rows
from orchestrator.sinks.output.reformatting import is_reformatted
from orchestrator.sinks.output.table import Columns
from orchestrator.sources.output_rows import BY, ERROR
from orchestrator.sources.tables.rows_file import Row

ABSENT = object()


class Clash(Exception):
    """Both sides have changed the same cell, or one has deleted a row that the other has changed."""


@frozen
class Merged:
    data: bytes
    outdated: int = 0
    """The rows that have lost an edit, because a refresh has changed or removed their input."""


def merge_rows(base: Path, ours: Path, theirs: Path, form: Format, columns: Columns) -> Merged:
    """`base` is what the run wrote last."""
    old, new, results = form.load(base), form.load(ours), [*columns.results.values(), *columns.ours]
    edited = form.load(theirs, [name for name in old.columns if name not in results])
    inputs, new_inputs = _inputs(old.rows, results), _inputs(new.rows, results)
    origins = _origins(old, edited, columns.among([*inputs, *results]))
    shared = [name for name in inputs if name in new_inputs]
    # A row whose other input columns a refresh has changed is known by its key.
    named = [name for name in columns.key if name in shared]
    successors = _pair(old.rows, new.rows, [[*inputs, *new_inputs], *filter(None, (shared, named))])
    placed, outdated = list[tuple[int | None, Cells]](), 0
    for origin, row in zip(origins, edited.rows, strict=True):
        if origin is None:
            placed.append((None, row))
        elif (successor := successors[origin]) is None:
            outdated += not all(
                is_reformatted(old.rows[origin].get(name), row.get(name)) for name in old.rows[origin] | row
            )
        else:
            merged, has_lost = _merged(old.rows[origin], new.rows[successor], row, results)
            placed.append((successor, merged))
            outdated += has_lost
    added = set(range(len(new.rows))).difference(successors)
    for deleted in set(range(len(old.rows))).difference(origins):
        if (successor := successors[deleted]) is not None and _differ(old.rows[deleted], new.rows[successor], results):
            if not _differ(old.rows[deleted], new.rows[successor], inputs):
                raise Clash
            added.add(successor)
    placed += [(index, new.rows[index]) for index in sorted(added)]
    order = [origin for origin in origins if origin is not None]
    rows = _in_our_order(placed) if order == sorted(order) else [row for _, row in placed]
    out = io.BytesIO()
    form.write_merged(out, Table(rows, _columns(old, new, edited, rows), edited.delimiter), ours, theirs)
    return Merged(out.getvalue(), outdated)


def _origins(old: Table, edited: Table, columns: Columns) -> list[int | None]:
    """For each of the user's rows, the index of the one that the run wrote. A row of their own has none."""
    origins: list[int | None] = [None] * len(edited.rows)
    for pair in pair_rows(starmap(Row, enumerate(old.rows)), starmap(Row, enumerate(edited.rows)), columns):
        if pair.written and pair.found:
            origins[pair.found.line] = pair.written.line
    return origins


def has_same_rows(ours: Path, theirs: Path, form: Format) -> bool:
    """The order of rows, who gave a result, and columns that the user has added make no difference."""
    try:
        new, found = form.load(ours).rows, form.load(theirs).rows
    except Unreadable:
        return False
    names = [*_inputs(new, [BY]), ERROR]

    def counted(rows: list[Cells]) -> Counter[str]:
        return Counter(_key({name: form.comparable(cell) for name, cell in row.items()}, names) for row in rows)

    return counted(new) == counted(found)


def _inputs(rows: Sequence[Cells], results: Collection[str]) -> list[str]:
    return [name for name in dict.fromkeys(name for row in rows for name in row) if name not in results]


def _pair(rows: Sequence[Cells], others: Sequence[Cells], keys: Sequence[Sequence[str]]) -> list[int | None]:
    """For each row, the index of the other that is equal in the first key's columns, or failing that in the next's."""
    found: list[int | None] = [None] * len(rows)
    for names in keys:
        if None not in found:
            break
        taken = set(found)
        waiting: dict[str, deque[int]] = defaultdict(deque)
        for index, row in enumerate(others):
            if index not in taken:
                waiting[_key(row, names)].append(index)
        for index, row in enumerate(rows):
            if found[index] is None and (equal := waiting.get(_key(row, names))):
                found[index] = equal.popleft()
    return found


def _key(row: Cells, names: Sequence[str]) -> str:
    return json.dumps([row.get(name) for name in names], sort_keys=True)


def _differ(one: Cells, other: Cells, names: Collection[str]) -> bool:
    return any(one.get(name, ABSENT) != other.get(name, ABSENT) for name in names)


def _in_our_order(placed: Sequence[tuple[int | None, Cells]]) -> list[Cells]:
    """For a user who has not sorted the file. A row of their own stays behind the one that it followed."""
    ranked, rank = [], -1
    for index, row in placed:
        rank = rank if index is None else index
        ranked.append((rank, row))
    return [row for _, row in sorted(ranked, key=lambda pair: pair[0])]


def _merged(old: Cells, new: Cells, edited: Cells, results: Collection[str]) -> tuple[Cells, bool]:
    """Also tells whether an edit has given way to the result for a changed input."""
    row, is_corrected, has_lost = {}, False, False
    for name in dict.fromkeys([*new, *edited]):
        before, ours, theirs = (side.get(name, ABSENT) for side in (old, new, edited))
        # Who gave the result follows from the other cells, and how a spreadsheet spells a cell is no edit.
        if (name == BY and BY in results) or (name in old and is_reformatted(before, edited.get(name))):
            theirs = before
        if theirs not in (before, ours) and ours != before:
            if not _differ(old, new, _inputs([old, new], results)):
                raise Clash
            theirs, has_lost = ours, True
        if (value := ours if theirs == before else theirs) is not ABSENT:
            row[name] = value
        is_corrected |= name in results and name not in (BY, ERROR) and value != ours
    if is_corrected and BY in results:
        row[BY] = USER
    return row, has_lost


def _columns(old: Table, new: Table, edited: Table, rows: Sequence[Cells]) -> list[str]:
    """A column that either side has taken out stays only while a cell needs it."""
    added = [name for name in new.columns if name not in edited.columns]
    filled = {name for row in rows for name in row}
    gone = {name for name in old.columns if name not in new.columns or name not in edited.columns}
    return [name for name in (*edited.columns, *added) if name in filled or name not in gone]
