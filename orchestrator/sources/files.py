"""The source whose items are files. Each is read when its turn comes."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from orchestrator.core.changes import Content
from orchestrator.core.errors import ItemError
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt, Item
from orchestrator.core.text import TextFile
from orchestrator.recipe.schema import Recipe
from orchestrator.sources.documents.formats import HTML, FileType
from orchestrator.sources.documents.selection import Documents
from orchestrator.sources.file_finder import FileFinder
from orchestrator.sources.inspection import decode_item
from orchestrator.sources.source import BaseSource


def file_encoding(recipe: Recipe) -> str | None:
    """The recipe's encoding for the workspace's files. That of a rows file says nothing of how to write others."""
    return recipe.items.encoding if recipe.items.kind == "file" or recipe.output else None


class FileSource(BaseSource):
    @cached_property
    def documents(self) -> Documents:
        return Documents(self.recipe, self.workspace, converts_html=self.settings.converts_html)

    def items(self) -> Iterator[Item]:
        finder = FileFinder(self.recipe, self.workspace.root, self.notice, self.documents)
        return finder.find(finder.names_in(self.command_result.stdout if self.command_result else b""))

    def load(self, attempt: Attempt) -> Input:
        item, path = attempt.item, attempt.item.path
        assert path is not None
        # What was wrong when the item was listed may have been mended since.
        if item.problem and not self._may_be_read(path):
            raise ItemError(item.problem)
        target, attempt = self.read_target(item), self.with_valid_draft(attempt)
        if found := self.documents.type_of(path):
            given = self._load_document(attempt, path, found, target)
        else:
            content, file = self._read(item, path)
            basis, may_excerpt = {**target, path: content}, self.recipe.shows_excerpts
            given = Input(attempt, file.text, None, file, basis, may_excerpt, self.recipe.items.pattern)
        if self.recipe.items.target and not item.target:
            raise ItemError(
                "it can be read now, but was listed without a target; `orchestrator resume --refresh` does it"
            )
        return given

    def _may_be_read(self, path: str) -> bool:
        with suppress(ItemError):
            return self.workspace.resolve(path) == path and self.workspace.may_show(path)
        return False

    def _read(self, item: Item, path: str) -> tuple[Content, TextFile]:
        try:
            if (content := self.workspace.read(path)) is None:
                raise ItemError("the file no longer exists")
            return content, decode_item(content.data, path, self.recipe.items)
        except ItemError as error:
            raise ItemError(item.problem or str(error)) from None

    def _load_document(self, attempt: Attempt, path: str, found: FileType, target: dict[str, Content | None]) -> Input:
        if found is HTML:
            self._read(attempt.item, path)  # Its source has to decode like any other text.
        self.documents.require_usable(path, found)
        read = self.documents.reader.read(path, found)
        return Input(
            attempt, read.text, basis=target, is_document=True, document_digest=read.digest, pictures=read.pictures
        )
