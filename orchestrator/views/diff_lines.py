"""The lines of a diff, with the words that changed marked. Keys are hidden, and escaping is left to the front end."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from orchestrator.core.changes import FileChange
from orchestrator.core.hunks import hunks, line_by_line
from orchestrator.core.item import Item
from orchestrator.core.keys import redact
from orchestrator.core.text import split_lines, text_of
from orchestrator.diff.labels import field_text
from orchestrator.diff.patch import sections
from orchestrator.diff.words import Span, changed_spans, marked_lines

# Where less than this stays the same, marks on single words are only noise.
LEAST_SHARE_SAME = 0.3
NOT_AS_TEXT = "What changed is not shown as text: line ends, the encoding, binary data or a key."
Sign = Literal[" ", "-", "+", "@", "\\"]


class Line(NamedTuple):
    """A tuple, since a report holds hundreds of thousands of them as JSON."""

    sign: Sign
    """As in a patch, `@` opens a section and a backslash stands before a remark."""
    number: int
    """The line's number in its file, or 0 if it has none."""
    pieces: list[str]
    """The text, in pieces that alternate between unchanged and changed words."""


def remark_line(text: str) -> Line:
    return Line("\\", 0, [text])


def path_text(change: FileChange) -> str:
    return f"{change.renamed_from} → {change.path}" if change.renamed_from else change.path


def mode_text(change: FileChange) -> str:
    """Empty if the mode has not changed."""
    before, after = change.before, change.after
    if before and after and before.mode != after.mode:
        return f"mode {before.mode & 0o777:o} → {after.mode & 0o777:o}"
    return ""


def line_counts(change: FileChange) -> tuple[int, int]:
    """Returns how many lines were added, and how many removed."""
    found = hunks(split_lines(text_of(change.before)), split_lines(text_of(change.after)))
    return sum(hunk.new_end - hunk.new_start for hunk in found), sum(hunk.end - hunk.start for hunk in found)


def lines_lost(change: FileChange) -> int:
    before, after = text_of(change.before), text_of(change.after)
    return before.count("\n", 0, -1) + bool(before) - after.count("\n", 0, -1) - bool(after)


def file_lines(change: FileChange, *, paired: bool = False) -> Iterator[Line]:
    """With `paired`, each old line stands directly above the line that it became."""
    # Keys are hidden first, since a key that is split into words would not be recognised.
    before, after = redact(text_of(change.before)), redact(text_of(change.after))
    if before == after and change.before and change.after and change.before.data != change.after.data:
        yield remark_line(NOT_AS_TEXT)
    old, new = split_lines(before), split_lines(after)
    for section in sections(old, new):
        yield Line("@", 0, [section.header])
        position = section.whole.new_start
        for hunk in line_by_line(section.hunks) if paired else section.hunks:
            yield from _context(new, position, hunk.new_start)
            removed, added = old[hunk.start : hunk.end], new[hunk.new_start : hunk.new_end]
            yield from _replaced(removed, added, hunk.start + 1, hunk.new_start + 1)
            position = hunk.new_end
        yield from _context(new, position, section.whole.new_end)
    if before and after and before.endswith("\n") != after.endswith("\n"):
        what = "added" if after.endswith("\n") else "removed"
        yield remark_line(f"The newline at the end of the file was {what}.")


def given_fields(item: Item) -> dict[str, object]:
    return item.row or ({} if item.text is None else {"text": item.text})


def result_lines(item: Item, result: dict[str, object]) -> Iterator[Line]:
    """A result field that rewrites a given field is shown against it."""
    given = given_fields(item)
    for key, value in result.items():
        old, new = field_text(key, given[key]) if key in given else "", field_text(key, value)
        yield from unchanged(new) if old == new else replaced(old, new)


def unchanged(text: str) -> Iterator[Line]:
    return (Line(" ", 0, [line]) for line in text.split("\n"))


def replaced(old: str, new: str, old_first: int = 0, new_first: int = 0) -> Iterator[Line]:
    return _replaced(split_lines(redact(old)), split_lines(redact(new)), old_first, new_first)


def _context(lines: Sequence[str], start: int, end: int) -> Iterator[Line]:
    return (Line(" ", index + 1, [lines[index].removesuffix("\n")]) for index in range(start, end))


def _replaced(removed: Sequence[str], added: Sequence[str], old_first: int, new_first: int) -> Iterator[Line]:
    """If both sides have as many lines, they are compared line by line. Otherwise they are compared as a whole."""
    pairs = zip(removed, added, strict=True) if len(removed) == len(added) else [("".join(removed), "".join(added))]
    to_come = []
    for offset, (old, new) in enumerate(pairs):
        gone, come = _changed(old, new)
        yield from _marked("-", old, gone, old_first and old_first + offset)
        to_come.append((new, come))
    for offset, (new, come) in enumerate(to_come):
        yield from _marked("+", new, come, new_first and new_first + offset)


def _changed(old: str, new: str) -> tuple[list[Span], list[Span]]:
    if not (old and new):
        return [], []
    gone, come = changed_spans(old, new)
    same = len(old) - sum(end - start for start, end in gone)
    return (gone, come) if same >= LEAST_SHARE_SAME * min(len(old), len(new)) else ([], [])


def _marked(sign: Sign, text: str, spans: Sequence[Span], first: int) -> Iterator[Line]:
    # Changed words with only a space between them read as one change.
    joined: list[Span] = []
    for start, end in spans:
        if joined and text[joined[-1][1] : start] in ("", " "):
            start, _ = joined.pop()
        joined.append((start, end))
    for offset, pieces in enumerate(marked_lines(text, joined)):
        yield Line(sign, first and first + offset, pieces)
