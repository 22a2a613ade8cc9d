"""Changes as a patch that `git apply` takes. A patch is bytes: it is never decoded."""

import os
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from orchestrator.core.changes import Content, FileChange, pair_renames
from orchestrator.core.errors import ItemError
from orchestrator.core.frozen import frozen
from orchestrator.core.hunks import Hunk, hunks
from orchestrator.core.text import decode

CONTEXT_LINES = 3
NEEDS_QUOTES = re.compile(rb'[\x00-\x1f\x7f"\\]')


@frozen
class PatchSection:
    """Hunks whose context lines meet."""

    whole: Hunk
    """The lines that it covers, with the context."""
    hunks: list[Hunk]

    @property
    def header(self) -> str:
        return f"@@ -{_range(self.whole.start, self.whole.end)} +{_range(self.whole.new_start, self.whole.new_end)} @@"


def patch(changes: Sequence[FileChange]) -> bytes:
    return b"".join(line for change in pair_renames(changes) for line in patch_lines(change))


def patch_lines(change: FileChange) -> Iterator[bytes]:
    """For one change as `pair_renames` gives it."""
    old_path, before, after = change.renamed_from or change.path, change.before, change.after
    old_name, new_name = _quote(f"a/{old_path}"), _quote(f"b/{change.path}")
    body = list(_body(before.data if before else b"", after.data if after else b""))
    header = []
    if before and after and _mode(before) != _mode(after):
        header += [b"old mode %s\n" % _mode(before), b"new mode %s\n" % _mode(after)]
    if change.renamed_from:
        header += [b"rename from %s\n" % _quote(old_path), b"rename to %s\n" % _quote(change.path)]
    if after and not before:
        header.append(b"new file mode %s\n" % _mode(after))
    if before and not after:
        header.append(b"deleted file mode %s\n" % _mode(before))
    if header or body:
        yield b"diff --git %s %s\n" % (old_name, new_name)
        yield from header
    if body:
        yield b"--- %s\n" % (_ended(old_name) if before else b"/dev/null")
        yield b"+++ %s\n" % (_ended(new_name) if after else b"/dev/null")
        yield from body


def _body(before: bytes, after: bytes) -> Iterator[bytes]:
    # Git ends lines at \n alone.
    old, new = (re.findall(rb"[^\n]*\n|[^\n]+", data) for data in (before, after))
    for section in sections(old, new):
        yield f"{section.header}\n".encode()
        start = section.whole.start
        for hunk in section.hunks:
            yield from _marked(b" ", old[start : hunk.start])
            yield from _marked(b"-", old[hunk.start : hunk.end])
            yield from _marked(b"+", new[hunk.new_start : hunk.new_end])
            start = hunk.end
        yield from _marked(b" ", old[start : section.whole.end])


def sections(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[PatchSection]:
    groups: list[list[Hunk]] = []
    for hunk in hunks(old, new):
        if groups and hunk.start - groups[-1][-1].end <= 2 * CONTEXT_LINES:
            groups[-1].append(hunk)
        else:
            groups.append([hunk])
    for group in groups:
        first, last = group[0], group[-1]
        above, below = min(CONTEXT_LINES, first.start), min(CONTEXT_LINES, len(old) - last.end)
        yield PatchSection(
            Hunk(first.start - above, last.end + below, first.new_start - above, last.new_end + below), group
        )


def _marked(mark: bytes, lines: Sequence[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield mark + line if line.endswith(b"\n") else mark + line + b"\n\\ No newline at end of file\n"


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _mode(content: Content) -> bytes:
    return b"100755" if content.mode & 0o100 else b"100644"


def _quote(path: str) -> bytes:
    name = os.fsencode(path)
    if not NEEDS_QUOTES.search(name):
        return name
    return b'"%s"' % NEEDS_QUOTES.sub(lambda found: b"\\%03o" % found[0][0], name)


def _ended(name: bytes) -> bytes:
    # The tab tells `patch` where a name with spaces ends.
    return name + b"\t" if b" " in name else name


def patch_text(changes: Sequence[FileChange]) -> str:
    """Each file is read in its own encoding, so this is not for `git apply`."""
    recoded = [replace(change, before=_as_utf8(change.before), after=_as_utf8(change.after)) for change in changes]
    return patch(recoded).decode(errors="replace")


def _as_utf8(content: Content | None) -> Content | None:
    try:
        return content and Content(decode(content.data, content.encoding).raw.encode(errors="replace"), content.mode)
    except ItemError:
        return content
