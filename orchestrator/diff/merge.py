"""Three-way merges of files, and how much of a change a file still has after other edits."""

import re
from collections.abc import Sequence

from orchestrator.core.changes import Content, FileChange
from orchestrator.core.hunks import hunks, least_size, line_by_line

WORD = re.compile(rb"\w+|\S")


def distance(old: bytes, new: bytes) -> int:
    """How many lines are removed or added."""
    return least_size(old.splitlines(), new.splitlines())


def merge(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """`base` with both sides' changes, or None if they touch the same lines. Neighbouring lines do not conflict."""
    if base == theirs or ours == theirs:
        return ours
    if base == ours:
        return theirs
    lines = base.splitlines(keepends=True)
    edits = set()
    for side in (ours.splitlines(keepends=True), theirs.splitlines(keepends=True)):
        edits |= {(h.start, h.end, tuple(side[h.new_start : h.new_end])) for h in line_by_line(hunks(lines, side))}
    merged: list[bytes] = []
    position, previous = 0, None
    for start, end, replacement in sorted(edits):
        if start < position or (start, end) == previous:
            return None
        merged += [*lines[position:start], *replacement]
        position, previous = end, (start, end)
    merged += lines[position:]
    # One side dropped the final newline and the other wrote past it.
    if not all(line.endswith((b"\n", b"\r")) for line in merged[:-1]):
        return None
    return b"".join(merged)


def is_lost(change: FileChange, now: Content | None) -> bool:
    """Whether `now` has less than half of the change."""
    return share_kept(change, now) < 0.5


def share_kept(change: FileChange, now: Content | None) -> float:
    """1 if `now` has all of the change, and 0 if it has none. Text that was replaced once more counts half."""
    if change.before == change.after:
        return 1
    if now is None:
        return float(change.after is None)
    if change.before is None:
        return 1
    before, after = change.before.data, change.after.data if change.after else b""
    if before == after:
        return float(change.after is not None and now != change.before)
    by_line = _share(*(data.splitlines(keepends=True) for data in (before, after, now.data)))
    if by_line == 1:
        return 1
    # Words tell an edit beside ours, in the same line, from one that takes ours out. They also ignore line ends.
    words = [WORD.findall(data) for data in (before, after, now.data)]
    return by_line if words[0] == words[1] else _share(*words)


def _share(before: Sequence[bytes], after: Sequence[bytes], now: Sequence[bytes]) -> float:
    """Other edits are as far from both sides, so they cancel out."""
    lead = least_size(before, now) - least_size(after, now)
    return min(1, max(0, 0.5 + lead / (2 * least_size(before, after))))
