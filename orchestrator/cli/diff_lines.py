"""The lines of a diff for a terminal, with the words that changed picked out."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from rich.text import Text

from orchestrator.cli.text import one_line, safe
from orchestrator.diff import Hunk, hunks
from orchestrator.items.item import Item
from orchestrator.items.text import split_lines
from orchestrator.ledger.records import FileChange
from orchestrator.workspace.patch import CONTEXT_LINES, group_near, pair_renames
from orchestrator.workspace.shapes import text_of

TOKEN = re.compile(r"\w+|[ \t]+|.|\n")
MOST_TOKENS = 1_500
# Where less than this stays the same, marks on single words are only noise.
LEAST_SHARE_SAME = 0.3
CHANGED = "reverse"
NO_NEWLINE = "\\ No newline at end of file"
Span = tuple[int, int]


def title_of(change: FileChange) -> str:
    what = " (new)" if not change.before else " (deleted)" if not change.after else ""
    return one_line(f"{change.renamed_from} → {change.path}" if change.renamed_from else change.path + what)


def line_counts(change: FileChange) -> tuple[int, int]:
    """Added and removed."""
    found = hunks(split_lines(text_of(change.before)), split_lines(text_of(change.after)))
    return sum(hunk.new_end - hunk.new_start for hunk in found), sum(hunk.end - hunk.start for hunk in found)


def change_lines(item: Item, changes: Sequence[FileChange], result: dict[str, object] | None) -> Iterator[Text]:
    if result is not None:
        yield Text(f"@@ {one_line(item.name)} @@", "cyan")
    yield from result_lines(item, result)
    yield from file_lines(changes)


def file_lines(changes: Sequence[FileChange], *, untitled: str | None = None) -> Iterator[Text]:
    """A title that equals `untitled` is left out, since the caller has shown it."""
    for change in pair_renames(changes):
        if title_of(change) != untitled:
            yield Text(title_of(change), "bold")
        before, after = change.before, change.after
        old, new = split_lines(text_of(before)), split_lines(text_of(after))
        if before and after and before.mode != after.mode:
            yield Text(f"mode {before.mode & 0o777:o} → {after.mode & 0o777:o}", "cyan")
        if before and after and old == new and before.data != after.data:
            yield Text("Its bytes changed, but no text did: it is binary, or has new line ends or encoding.", "dim")
        for group in group_near(hunks(old, new)):
            yield from _group_lines(old, new, group)


def _group_lines(old: Sequence[str], new: Sequence[str], group: Sequence[Hunk]) -> Iterator[Text]:
    start, end = max(0, group[0].start - CONTEXT_LINES), min(len(old), group[-1].end + CONTEXT_LINES)
    new_start, new_end = start + group[0].new_start - group[0].start, end + group[-1].new_end - group[-1].end
    yield Text(f"@@ -{_range(start, end)} +{_range(new_start, new_end)} @@", "cyan")
    for hunk in group:
        yield from map(_context, old[start : hunk.start])
        removed, added = "".join(old[hunk.start : hunk.end]), "".join(new[hunk.new_start : hunk.new_end])
        yield from replaced(removed, added)
        if removed and added and removed.endswith("\n") != added.endswith("\n"):
            yield Text(NO_NEWLINE + (" now" if removed.endswith("\n") else " before"), "dim")
        start = hunk.end
    yield from map(_context, old[start:end])


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _context(line: str) -> Text:
    return Text(" " + safe(line.removesuffix("\n")))


def result_lines(item: Item, result: dict[str, object] | None) -> Iterator[Text]:
    """A result field that rewrites a field of the row is shown against it."""
    if result is None:
        return
    row = item.row or {}
    if rest := {key: value for key, value in row.items() if key not in result}:
        yield Text(" " + one_line(json.dumps(rest, ensure_ascii=False)))
    for key, value in result.items():
        old, new = field_text(key, row[key]) if key in row else "", field_text(key, value)
        yield from [Text(f" {one_line(new)}")] if old == new else replaced(old, new)


def field_text(key: str, value: object) -> str:
    return f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"


def replaced(removed: str, added: str) -> list[Text]:
    # Made safe as a whole: a key that was cut into words would no longer be recognised.
    old, new = safe(removed), safe(added)
    old_lines, new_lines = split_lines(old), split_lines(new)
    pairs = zip(old_lines, new_lines, strict=True) if len(old_lines) == len(new_lines) else [(old, new)]
    minus, plus = list[Text](), list[Text]()
    for one, two in pairs:
        gone, come = _changed(one, two)
        minus += _marked("-", one, gone, "red")
        plus += _marked("+", two, come, "green")
    return minus + plus


def _changed(old: str, new: str) -> tuple[list[Span], list[Span]]:
    if not (old and new):
        return [], []
    left, right = TOKEN.findall(old), TOKEN.findall(new)
    found = hunks(left, right) if len(left) + len(right) <= MOST_TOKENS else _roughly(left, right)
    at_left, at_right = (list(accumulate(map(len, tokens), initial=0)) for tokens in (left, right))
    gone = [(at_left[hunk.start], at_left[hunk.end]) for hunk in found]
    come = [(at_right[hunk.new_start], at_right[hunk.new_end]) for hunk in found]
    same = len(old) - sum(end - start for start, end in gone)
    return (gone, come) if same >= LEAST_SHARE_SAME * min(len(old), len(new)) else ([], [])


def _roughly(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    """For text too long to search: word against word if the counts agree, or else all between the equal ends."""
    unequal = [n for n, (one, two) in enumerate(zip(old, new, strict=False)) if one != two]
    if len(old) == len(new):
        return [Hunk(n, n + 1, n, n + 1) for n in unequal]
    shorter = min(len(old), len(new))
    head = unequal[0] if unequal else shorter
    tail = next((n for n in range(shorter - head) if old[-1 - n] != new[-1 - n]), shorter - head)
    return [Hunk(head, len(old) - tail, head, len(new) - tail)]


def _marked(mark: str, text: str, spans: Sequence[Span], colour: str) -> Iterator[Text]:
    offset = 0
    for line in split_lines(text):
        shown = Text(mark + line.removesuffix("\n"), colour)
        for start, end in spans:
            if start < end and start < offset + len(line) and end > offset:
                shown.stylize(CHANGED, max(0, start - offset) + 1, end - offset + 1)
        offset += len(line)
        yield shown
