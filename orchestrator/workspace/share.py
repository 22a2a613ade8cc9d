"""How much of a change a file still has after other edits."""

import re
from collections.abc import Sequence

from orchestrator.diff import least_size
from orchestrator.ledger.records import Content, FileChange

WORD = re.compile(rb"\w+|\S")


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
