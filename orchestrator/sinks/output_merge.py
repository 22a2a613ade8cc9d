"""Merges the user's edits to an output file with the run's new results, by row and by cell."""

import codecs
import csv
import io
import json
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.sinks.output_format import BY, ERROR, json_line

Row = dict[str, Any]
ABSENT = object()


class Clash(Exception):
    """Both sides have changed the same cell, or one has deleted a row that the other has changed."""


class Unreadable(Exception):
    """The user's copy is no longer a table with the run's columns."""


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    columns: list[str]
    """Empty for JSON Lines."""


def merge_rows(base: bytes, ours: bytes, theirs: bytes, *, is_csv: bool, results: Collection[str]) -> bytes:
    """`base` is what the run wrote last, and `results` are the columns that it fills. Rows keep the user's order."""
    read = _read_csv if is_csv else _read_json_lines
    old, new, edited = read(base), read(ours), read(theirs)
    kept = [name for name in old.columns if name not in results]
    if len(old.rows) != len(new.rows) or not set(kept) <= set(edited.columns):
        raise Unreadable
    origins = _origins(old.rows, edited.rows, results)
    for deleted in set(range(len(old.rows))) - set(origins):
        if old.rows[deleted] != new.rows[deleted]:
            raise Clash
    rows = [
        row if origin is None else _merged(old.rows[origin], new.rows[origin], row, results)
        for origin, row in zip(origins, edited.rows, strict=True)
    ]
    if not is_csv:
        return "".join(map(json_line, rows)).encode(errors="backslashreplace")
    return _as_csv(rows, _columns(old, new, edited, rows), has_mark=theirs.startswith(codecs.BOM_UTF8))


def _origins(old: Sequence[Row], edited: Sequence[Row], results: Collection[str]) -> list[int | None]:
    """For each of the user's rows, the row that it was. One whose input was edited is new: no result is for it."""
    inputs = [name for name in dict.fromkeys(name for row in old for name in row) if name not in results]
    waiting: dict[str, deque[int]] = defaultdict(deque)
    for index, row in enumerate(old):
        waiting[_key(row, inputs)].append(index)
    return [equal.popleft() if (equal := waiting[_key(row, inputs)]) else None for row in edited]


def _key(row: Row, names: Sequence[str]) -> str:
    return json.dumps([row.get(name) for name in names])


def _merged(old: Row, new: Row, edited: Row, results: Collection[str]) -> Row:
    row, is_corrected = {}, False
    for name in dict.fromkeys([*new, *edited]):
        before, ours, theirs = (side.get(name, ABSENT) for side in (old, new, edited))
        # Who gave the result follows from the other cells, so it cannot clash.
        if theirs not in (before, ours) and ours != before and not (name == BY and BY in results):
            raise Clash
        if (value := ours if theirs == before else theirs) is not ABSENT:
            row[name] = value
        is_corrected |= name in results and name not in (BY, ERROR) and value != ours
    if is_corrected and BY in results:
        row[BY] = "user"
    return row


def _columns(old: Table, new: Table, edited: Table, rows: Sequence[Row]) -> list[str]:
    """A column that either side has taken out stays only while a cell needs it."""
    added = [name for name in new.columns if name not in edited.columns]
    filled = {name for row in rows for name in row}
    gone = {name for name in old.columns if name not in new.columns or name not in edited.columns}
    return [name for name in (*edited.columns, *added) if name in filled or name not in gone]


def _read_csv(data: bytes) -> Table:
    """An empty cell counts as absent, so that a column can come and go."""
    try:
        columns, *lines = csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""), strict=True)
    except (ValueError, csv.Error):
        raise Unreadable from None
    if len(set(columns)) < len(columns) or any(len(line) > len(columns) for line in lines):
        raise Unreadable
    rows = [{name: cell for name, cell in zip(columns, line, strict=False) if cell} for line in lines if line]
    return Table(rows, columns)


def _read_json_lines(data: bytes) -> Table:
    try:
        rows = [json.loads(line) for line in data.splitlines() if line.strip()]
    except (ValueError, RecursionError):
        raise Unreadable from None
    if not all(isinstance(row, dict) for row in rows):
        raise Unreadable
    return Table(rows, [])


def _as_csv(rows: Sequence[Row], columns: Sequence[str], *, has_mark: bool) -> bytes:
    stream = io.StringIO(newline="")
    writer = csv.DictWriter(stream, columns)
    writer.writeheader()
    writer.writerows(rows)
    text = stream.getvalue()
    return text.encode("utf-8-sig" if has_mark or not text.isascii() else "utf-8")
