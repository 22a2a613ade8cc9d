"""Looks at a listed file: whether it matches `items.matching`, and whether it can be worked on as text."""

import codecs
import os
import re
import stat

from orchestrator.core.encodings import SET_ENCODING, marked_encoding
from orchestrator.core.errors import ItemError
from orchestrator.core.events import Notify
from orchestrator.core.frozen import frozen
from orchestrator.core.text import LARGEST_FILE, TextFile, decode, refuse_document
from orchestrator.core.wording import some
from orchestrator.recipe.schema import Items
from orchestrator.sources.documents.selection import names_source
from orchestrator.workspace.files import head

LEAVE_OUT = "leave it out with items.exclude"


@frozen
class Inspection:
    wanted: bool = True
    problem: str | None = None
    """Why it cannot be worked on."""
    file: TextFile | None = None


class EncodingNotices:
    """Names the files that may have been read in another encoding than the user has in mind."""

    def __init__(self, stated: str | None) -> None:
        self._stated = stated
        self._assumed: list[str] = []
        self._utf8: list[str] = []

    def add(self, name: str, file: TextFile | None) -> None:
        if file and file.assumed:
            self._assumed.append(name)
        elif file and self._stated and file.encoding == "utf-8" and not file.mark and not file.raw.isascii():
            self._utf8.append(name)

    def tell(self, notice: Notify) -> None:
        if self._assumed:
            notice(f"Not UTF-8, and read as Windows-1252: {some(self._assumed)}. {SET_ENCODING}")
        if self._utf8 and self._stated and not codecs.lookup(self._stated).name.startswith("utf-8"):
            notice(f"Valid UTF-8, and read as that although items.encoding is {self._stated}: {some(self._utf8)}.")


def decode_item(data: bytes, path: str, items: Items) -> TextFile:
    """An item's own file, which has to be plain text and to fit the recipe's encoding. Raises ItemError."""
    file = decode(data, items.encoding)
    if not names_source(path, items):
        refuse_document(data)
    if items.encoding and file.assumed:
        raise ItemError(f"it is not valid {items.encoding}, which items.encoding names; convert it, or {LEAVE_OUT}")
    return file


def inspect_file(path: str, pattern: re.Pattern[str] | None, items: Items) -> Inspection:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return Inspection(problem=f"it is a folder or a device, not a file; {LEAVE_OUT}")
        if status.st_size > LARGEST_FILE:
            problem = f"it is larger than {LARGEST_FILE // 2**20} MiB; split it, or {LEAVE_OUT}"
            return Inspection(pattern is None or _large_file_holds(path, pattern, items.encoding), problem)
        data = head(path, status.st_size)
    except FileNotFoundError:
        return Inspection(problem=f"it does not exist; check its name, or {LEAVE_OUT}")
    except OSError as error:
        return Inspection(problem=f"it cannot be read ({error.strerror}); mend that, or {LEAVE_OUT}")
    try:
        file = decode_item(data, path, items)
    except ItemError as error:
        text = data.decode(items.encoding or "utf-8", errors="replace")
        return Inspection(pattern is None or bool(pattern.search(text)), str(error))
    return Inspection(pattern is None or bool(pattern.search(file.text)), file=file)


def _large_file_holds(path: str, pattern: re.Pattern[str], encoding: str | None) -> bool:
    with open(path, "rb") as file:
        marked = marked_encoding(file.read(4))
    with open(path, encoding=marked or encoding or "utf-8", errors="replace") as text:
        if marked:
            text.read(1)  # or `^` would not match at the start
        overlap = ""
        while piece := text.read(2**20):
            if pattern.search(overlap + piece):
                return True
            overlap = piece[-(2**16) :]
    return False
