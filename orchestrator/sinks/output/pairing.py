"""Finds each row that the run wrote in the user's copy of the output file, however that was sorted or saved."""

import json
import sqlite3
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, groupby, starmap, zip_longest
from operator import itemgetter

from orchestrator.core.frozen import frozen
from orchestrator.sinks.output.reformatting import as_text, loose_form
from orchestrator.sinks.output.table import Columns
from orchestrator.sources.tables.rows_file import Row


@frozen
class Pair:
    written: Row | None
    """None for a row of the user's own."""
    found: Row | None
    """None if the user has deleted it."""


def pair_rows(written: Iterable[Row], found: Iterable[Row], columns: Columns) -> Iterator[Pair]:
    """Rows are matched by their exact inputs, then by their inputs however they are formatted, and then by their key.

    The pairs come in no particular order.
    """
    pairs = _match(_side_by_side(written, found, columns), partial(_exact, columns.inputs), columns)
    for names in filter(None, (columns.inputs, columns.key)):
        pairs = _match(pairs, partial(_loose, names), columns)
    return pairs


def _exact(names: Iterable[str], row: Row) -> str:
    return json.dumps([as_text(row.values.get(name)) for name in names])


def _loose(names: Iterable[str], row: Row) -> str:
    return json.dumps([loose_form(row.values.get(name)) for name in names])


def _side_by_side(written: Iterable[Row], found: Iterable[Row], columns: Columns) -> Iterator[Pair]:
    """Pairs the rows that are as they were and where they were, which is nearly all of most files."""

    def is_same(ours: Row, theirs: Row) -> bool:
        if any(ours.values.get(name) != theirs.values.get(name) for name in columns.inputs):
            return False
        return _loose(columns.results.values(), ours) == _loose(columns.results.values(), theirs)

    for ours, theirs in zip_longest(written, found):
        if ours and theirs and (ours.values == theirs.values or is_same(ours, theirs)):
            yield Pair(ours, theirs)
        else:
            yield from (pair for pair in (Pair(ours, None), Pair(None, theirs)) if pair.written or pair.found)


def _match(pairs: Iterable[Pair], key: Callable[[Row], str], columns: Columns) -> Iterator[Pair]:
    """Joins single rows that have the same key. They wait in a temporary database, so that memory stays flat."""
    with closing(sqlite3.connect("")) as singles:
        singles.execute("CREATE TABLE rows (key, is_written, line, cells)")
        for pair in pairs:
            if pair.written and pair.found:
                yield pair
            elif row := pair.written or pair.found:
                values = (key(row), row is pair.written, row.line, json.dumps(row.values))
                singles.execute("INSERT INTO rows VALUES (?, ?, ?, ?)", values)
        for _, equal in groupby(singles.execute("SELECT * FROM rows ORDER BY key, line"), itemgetter(0)):
            written, found = list[Row](), list[Row]()
            for _, is_written, line, cells in equal:
                (written if is_written else found).append(Row(line, json.loads(cells)))
            yield from _among_alike(written, found, columns)


def _among_alike(written: list[Row], found: list[Row], columns: Columns) -> Iterator[Pair]:
    """Equal rows that kept their result are paired first, so that sorting them is no correction."""
    if len(written) == len(found) == 1:
        yield Pair(written[0], found[0])
    elif len({_exact(columns.inputs, row) for row in written}) > 1:
        # These rows were different, and nothing is left to tell which is which.
        yield from (Pair(row, None) for row in written)
        yield from (Pair(None, row) for row in found)
    else:
        by_result, changed = defaultdict[str, deque[Row]](deque), []
        for row in written:
            by_result[_loose(columns.results.values(), row)].append(row)
        for row in found:
            if same := by_result[_loose(columns.results.values(), row)]:
                yield Pair(same.popleft(), row)
            else:
                changed.append(row)
        left = sorted(chain.from_iterable(by_result.values()), key=lambda row: row.line)
        yield from starmap(Pair, zip_longest(left, changed))
