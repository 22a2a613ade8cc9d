"""One version of a file as its difference from another."""

import struct
from itertools import accumulate

from orchestrator.core.hunks import between_equal_ends, hunks

# Where the replaced bytes start and end in the base, and how many follow in their place.
_HEADER = struct.Struct("<QQQ")


def make_delta(base: bytes, data: bytes) -> bytes:
    old, new, pieces = base.splitlines(keepends=True), data.splitlines(keepends=True), []
    offsets = list(accumulate(map(len, old), initial=0))
    for hunk in hunks(old, new):
        start, added = offsets[hunk.start], b"".join(new[hunk.new_start : hunk.new_end])
        # A line can be the whole file, as in minified JSON.
        inner = between_equal_ends(base[start : offsets[hunk.end]], added)
        added = added[inner.new_start : inner.new_end]
        pieces += [_HEADER.pack(start + inner.start, start + inner.end, len(added)), added]
    return b"".join(pieces)


def apply_delta(base: bytes, delta: bytes) -> bytes:
    """A damaged delta gives wrong bytes and no error, so the caller checks their hash."""
    pieces, kept, position = [], 0, 0
    while position + _HEADER.size <= len(delta):
        start, end, length = _HEADER.unpack_from(delta, position)
        position += _HEADER.size + length
        pieces += [base[kept:start], delta[position - length : position]]
        kept = end
    return b"".join([*pieces, base[kept:]])
