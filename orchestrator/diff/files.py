"""Names what happens to a file as a whole, which no changed line would show."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from orchestrator.core.changes import Content
from orchestrator.core.errors import ItemError
from orchestrator.core.text import TextFile, decode
from orchestrator.diff.edits import edits_between
from orchestrator.diff.labels import DROPPED, LabelledEdit

MODE, LINE_ENDS = "changes a file's permissions", "changes a file's line ends"
ENCODING, BINARY = "changes a file's encoding", "changes a binary file"
UNSEEN_IN_TEXT = (MODE, LINE_ENDS, ENCODING, BINARY)
RENAMES = "renames a file"


def kind_of(path: str) -> str:
    suffix = PurePosixPath(path).suffix
    return f"a {suffix} file" if suffix else "a file"


def renaming(old: str, new: str) -> Iterator[LabelledEdit]:
    for edit in edits_between(old, new, "prose"):
        # A third label would name what stands before the dot, which is each file's own name.
        yield LabelledEdit((RENAMES, *(f"{RENAMES}: {label}" for label in edit.labels[1:2])))


def unseen_edits(before: Content, after: Content) -> Iterator[LabelledEdit]:
    if before.mode != after.mode:
        yield LabelledEdit((MODE, f"{MODE} from {before.mode & 0o777:o} to {after.mode & 0o777:o}"), DROPPED)
    if before.data == after.data or (_is_plain(before.data) and _is_plain(after.data)):
        return
    old, new = _decoded(before), _decoded(after)
    if old is None or new is None:
        yield LabelledEdit((BINARY,))
        return
    # ASCII reads the same in most encodings.
    if old.mark != new.mark or (old.encoding != new.encoding and not (old.raw.isascii() or new.raw.isascii())):
        yield LabelledEdit((ENCODING,), DROPPED)
    one, two = _line_ends(old.raw), _line_ends(new.raw)
    if one and two and (one != two or (old.text == new.text and old.raw != new.raw)):
        yield LabelledEdit((LINE_ENDS, f"{LINE_ENDS} from {one} to {two}"), DROPPED)


def _is_plain(data: bytes) -> bool:
    return data.isascii() and b"\r" not in data and b"\0" not in data


def _decoded(content: Content) -> TextFile | None:
    with suppress(ItemError):
        return decode(content.data, content.encoding)
    return None


def _line_ends(raw: str) -> str:
    windows = raw.count("\r\n")
    times = {"CRLF": windows, "LF": raw.count("\n") - windows, "CR": 0 if "\n" in raw else raw.count("\r")}
    return " and ".join(name for name, number in times.items() if number)
