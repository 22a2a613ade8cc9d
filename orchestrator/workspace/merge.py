"""Three-way merges of files."""

from orchestrator.diff import hunks as hunks
from orchestrator.diff import least_size, line_by_line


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
