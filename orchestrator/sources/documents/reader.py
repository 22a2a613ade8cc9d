"""Reads a workspace's documents, and remembers the latest ones."""

import threading
from functools import partial

from orchestrator.core.changes import digest
from orchestrator.core.errors import ItemError
from orchestrator.core.frozen import frozen
from orchestrator.core.picture import Picture
from orchestrator.core.text import LARGEST_FILE, decode
from orchestrator.core.wording import some
from orchestrator.sources.documents.conversion import LARGEST_DOCUMENT, SPLIT_IT
from orchestrator.sources.documents.formats import HEAD, HTML, INSTALL, FileType, has_packages, type_of
from orchestrator.sources.documents.parsers import Document, shared_parsers
from orchestrator.workspace.workspace import Workspace

# In characters. An item is loaded for the survey, the estimate, the trial, the run and each retry.
MOST_REMEMBERED = 32 * 2**20


@frozen
class Converted:
    digest: str
    text: str = ""
    pictures: tuple[Picture, ...] = ()
    problem: str | None = None

    @property
    def size(self) -> int:
        return len(self.text) + 1000 * (1 + len(self.pictures))


class DocumentReader:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._readings: dict[str, Converted] = {}
        """A cache of conversions, with the most recently used one last."""
        self._size = 0
        self._lock = threading.Lock()

    def type_of(self, path: str) -> FileType | None:
        try:
            return type_of(path, self._workspace.head(path, HEAD))
        except OSError:
            return None  # Reading it as text names the cause.

    def require_readable(self, path: str, found: FileType) -> None:
        """Raises ItemError for the faults that can be seen without parsing the file."""
        if found.kind is None:
            raise ItemError(f"it is {found.name}; {found.advice}")
        if not has_packages():
            raise ItemError(f"it is {found.name}, not plain text; to read it, {INSTALL}")
        limit = LARGEST_FILE if found is HTML else LARGEST_DOCUMENT
        if self._workspace.size(path) > limit:
            raise ItemError(f"it is larger than {limit // 2**20} MiB; {SPLIT_IT}")

    def read(self, path: str, found: FileType) -> Converted:
        self.require_readable(path, found)
        assert found.kind
        if not (seen := self._workspace.fingerprint(path)):
            raise ItemError("the file no longer exists, or cannot be read")
        return self._reading(Document(found.kind, seen, partial(self._bytes, path, seen, found)), path)

    def _bytes(self, path: str, seen: str, found: FileType) -> bytes:
        content = self._workspace.read(path, LARGEST_DOCUMENT)
        if content is None or digest(content.data) != seen:
            raise ItemError("the file changed while it was worked on; `orchestrator resume --retry` reads it again")
        if found is HTML:
            return decode(content.data, self._workspace.encoding).text.encode(errors="replace")
        return content.data

    def _reading(self, document: Document, path: str) -> Converted:
        key = f"{document.digest}{path}"
        with self._lock:
            if (reading := self._readings.pop(key, None)) is None:
                reading = _convert(document)
                self._size += reading.size
            self._readings[key] = reading
            while self._size > MOST_REMEMBERED:
                self._size -= self._readings.pop(next(iter(self._readings))).size
        if reading.problem:
            raise ItemError(reading.problem)
        return reading


def _convert(document: Document) -> Converted:
    parsers = shared_parsers()
    try:
        conversion = parsers.convert(document)
    except ItemError as error:
        return Converted(document.digest, problem=str(error))
    pictures = (
        Picture(
            digest(f"{document.digest} {figure.place}".encode()),
            figure.media_type,
            figure.width,
            figure.height,
            partial(parsers.draw, document, figure.place),
            figure.caption,
            figure.offset,
        )
        for figure in conversion.figures
    )
    return Converted(document.digest, conversion.text, tuple(pictures))


def reference_text(workspace: Workspace, path: str) -> str | None:
    """The text of a file that a model is given to consult, which may be a document. None if there is no such file."""
    try:
        return workspace.decode(content).text if (content := workspace.read(path)) else None
    except ItemError:
        reader = DocumentReader(workspace)
        if (found := reader.type_of(path)) is None:
            raise
    reading = reader.read(path, found)
    if captions := [picture.caption for picture in reading.pictures]:
        raise ItemError(f"only an item can be shown as pictures, and this file needs them ({some(captions)})")
    return reading.text
