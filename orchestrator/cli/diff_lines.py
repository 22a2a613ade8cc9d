"""The lines of a diff for a terminal, with the words that changed picked out."""

import json
from collections.abc import Iterator, Sequence
from itertools import cycle

from rich.text import Text

from orchestrator.cli.text import one_line, safe
from orchestrator.core.changes import FileChange
from orchestrator.core.hunks import Hunk, hunks
from orchestrator.core.item import Item
from orchestrator.core.text import split_lines, text_of
from orchestrator.diff.patch import CONTEXT_LINES, group_near, pair_renames
from orchestrator.diff.words import Span, changed_spans, marked_lines

# Where less than this stays the same, marks on single words are only noise.
LEAST_SHARE_SAME = 0.3
CHANGED = "reverse"
NO_NEWLINE = "\\ No newline at end of file"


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
        yield from _replaced(removed, added)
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
    return list(_replaced(removed, added))


def _replaced(removed: str, added: str) -> Iterator[Text]:
    # Made safe as a whole: a key that was cut into words would no longer be recognised.
    old, new = safe(removed), safe(added)
    old_lines, new_lines = split_lines(old), split_lines(new)
    pairs = zip(old_lines, new_lines, strict=True) if len(old_lines) == len(new_lines) else [(old, new)]
    to_come = []
    for one, two in pairs:
        gone, come = _changed(one, two)
        yield from _marked("-", one, gone, "red")
        to_come.append((two, come))
    for two, come in to_come:
        yield from _marked("+", two, come, "green")


def _changed(old: str, new: str) -> tuple[list[Span], list[Span]]:
    if not (old and new):
        return [], []
    gone, come = changed_spans(old, new)
    same = len(old) - sum(end - start for start, end in gone)
    return (gone, come) if same >= LEAST_SHARE_SAME * min(len(old), len(new)) else ([], [])


def _marked(mark: str, text: str, spans: Sequence[Span], colour: str) -> Iterator[Text]:
    for pieces in marked_lines(text, spans):
        yield Text.assemble(mark, *zip(pieces, cycle(("", CHANGED))), style=colour)
