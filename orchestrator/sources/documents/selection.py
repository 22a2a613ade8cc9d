"""Which of a step's files are read as documents, and what the user is told of that when they are listed."""

import posixpath
import re

from orchestrator.core.errors import InputError, ItemError
from orchestrator.core.events import Notify
from orchestrator.core.text import decode
from orchestrator.core.wording import some
from orchestrator.recipe.schema import Items, Recipe
from orchestrator.sources.documents.formats import (
    BINARY_ENDINGS,
    HTML,
    INSTALL,
    FileType,
    has_packages,
    is_html,
    prefers_html_as_text,
)
from orchestrator.sources.documents.reader import DocumentReader
from orchestrator.sources.targets import target_ending
from orchestrator.workspace.workspace import Workspace

_KEEP_MARKUP = "To work on the markup, set items.html to source."


def names_source(path: str, items: Items) -> bool:
    """Whether the recipe asks for a document's source, with an encoding and a glob such as `*.{ps,eps}`."""
    if not items.encoding:
        return False
    ending = re.escape(posixpath.splitext(path)[1][1:])
    return not (items.files and ending) or any(re.search(rf"[.{{,]{ending}([,}}]|$)", glob) for glob in items.files)


class Documents:
    def __init__(self, recipe: Recipe, workspace: Workspace, *, converts_html: bool = True) -> None:
        self.reader, self._recipe, self._workspace = DocumentReader(workspace), recipe, workspace
        self._converts_html = converts_html
        self._are_read = bool(recipe.output or recipe.items.target)
        self._converted_unasked: list[str] = []
        self._unsearched: list[str] = []
        self._unreadable: list[str] = []

    def type_of(self, path: str) -> FileType | None:
        """None for a file that this step takes as plain text."""
        if not self._are_read:
            return None
        found = self.reader.type_of(path)
        if found and not self._is_source(path):
            return found
        return HTML if is_html(path) and self._reads_html_as_text() else None

    def _is_source(self, path: str) -> bool:
        # Only what decodes can be worked on as source, and a compressed PDF does not.
        if not names_source(path, self._recipe.items):
            return False
        try:
            content = self._workspace.read(path)
            return bool(content and decode(content.data, self._recipe.items.encoding))
        except ItemError:
            return False

    def _reads_html_as_text(self) -> bool:
        if self._recipe.items.html:
            return self._recipe.items.html == "text"
        return self._converts_html and prefers_html_as_text(self._recipe) and has_packages()

    def explained(self, path: str, problem: str) -> str:
        """Why a file is not plain text, with the way to read it if it is a document."""
        found = None if self._are_read else self.reader.type_of(path)
        if found and found.kind:
            return f"only a job with output or items.target can read it, since {problem}"
        return problem

    def require_usable(self, path: str, found: FileType) -> None:
        """Raises ItemError. No parser is asked, so listing many documents is quick."""
        self.reader.require_readable(path, found)
        if (target := self._recipe.items.target) and (ending := target_ending(target, path)) in BINARY_ENDINGS:
            raise ItemError(f"its target would be a {ending} file, but only text is written; end items.target in .md")

    def inspect(self, path: str, found: FileType) -> tuple[bool, str | None]:
        """Whether it is an item, and why it cannot be worked on."""
        items = self._recipe.items
        if found is HTML and not has_packages():
            raise InputError(f"items.html is text. Set it to source, or {INSTALL}")
        if found is HTML and not items.html:
            self._converted_unasked.append(path)
        try:
            self.require_usable(path, found)
        except ItemError as error:
            if items.pattern:
                self._unsearched.append(path)
            if found.kind and not has_packages():
                self._unreadable.append(path)
            return not items.pattern, str(error)
        if not items.pattern:
            return True, None
        try:
            reading = self.reader.read(path, found)
        except ItemError as error:
            return True, str(error)
        is_match = bool(items.pattern.search(reading.text))
        if reading.pictures and not is_match:
            self._unsearched.append(path)
        return is_match, None

    def tell(self, notice: Notify, files: int) -> None:
        """Raises InputError if none of the files can be read, so that no planner is paid for nothing."""
        unreadable = f"Documents that cannot be read: {some(self._unreadable)}. To read them, {INSTALL}"
        if len(self._unreadable) == files > 0:
            raise InputError(unreadable)
        if self._converted_unasked:
            notice(f"Read as text, without the markup: {some(self._converted_unasked)}. {_KEEP_MARKUP}")
        if self._unsearched:
            notice(f"Not listed, since items.matching cannot search all that they hold: {some(self._unsearched)}.")
        if self._unreadable:
            notice(unreadable)
        self._converted_unasked, self._unsearched, self._unreadable = [], [], []
