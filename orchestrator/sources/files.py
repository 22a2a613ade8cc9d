"""The files of a step: those that its globs match or its command names, and whether each can be worked on."""

import codecs
import os
import posixpath
import re
import stat
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from orchestrator.core.changes import Content
from orchestrator.core.encodings import SET_ENCODING, marked_encoding
from orchestrator.core.errors import ItemError
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt, Item
from orchestrator.core.keys import holds_secrets
from orchestrator.core.text import LARGEST_FILE, TextFile, decode, refuse_document
from orchestrator.core.wording import some
from orchestrator.recipe.schema import Items, Recipe
from orchestrator.sources.documents.formats import HTML, FileType
from orchestrator.sources.documents.selection import Documents, names_source
from orchestrator.sources.source import BaseSource, NoItems
from orchestrator.sources.targets import targets_among
from orchestrator.workspace.globs import deepest_match, fixed_start, is_literal, matches, spellings
from orchestrator.workspace.tree import Tree

LEAVE_OUT = "leave it out with items.exclude"
_IGNORE_FILES = ".gitignore or another of git's ignore files"
_GIT_QUOTED = re.compile(rb'"(?:[^"\\]|\\[abtnvfr"\\]|\\[0-3][0-7]{2})*"')


@dataclass(frozen=True, slots=True)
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

    def tell(self, notice: Callable[[str], None]) -> None:
        if self._assumed:
            notice(f"Not UTF-8, and read as Windows-1252: {some(self._assumed)}. {SET_ENCODING}")
        if self._utf8 and self._stated and not codecs.lookup(self._stated).name.startswith("utf-8"):
            notice(f"Valid UTF-8, and read as that although items.encoding is {self._stated}: {some(self._utf8)}.")


def file_encoding(recipe: Recipe) -> str | None:
    """The recipe's encoding for the workspace's files. That of a rows file says nothing of how to write others."""
    return recipe.items.encoding if recipe.items.kind == "file" or recipe.output else None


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
        with open(path, "rb", buffering=0) as stream:
            data = stream.read()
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


class FileFinder:
    def __init__(self, recipe: Recipe, root: Path, notice: Callable[[str], None], documents: Documents) -> None:
        self._recipe = recipe
        self._documents = documents
        self._items = recipe.items
        self._notice = notice
        self._tree = Tree(root, self._unreadable_folder, notice)
        self._patterns = [each for pattern in self._items.files or [] for each in self._on_disk(pattern)]
        self._literal = {posixpath.normpath(pattern) for pattern in self._patterns}
        self._left_out: Counter[str] = Counter()
        self._hints: list[str] = []

    def find(self, printed: list[str]) -> Iterator[Item]:
        """`printed` are a command's names. Names are gathered first; each file is read only when its turn comes."""
        names = self._globbed() if self._items.files else printed
        encodings, files, unmatched = EncodingNotices(self._items.encoding), self._resolved(names), 0
        self._drop_own_files(files)
        for path, problem in files.items():
            shown = printable(path)
            if problem is None:
                found = self._inspect(path)
                problem = found.problem
                # Also if it does not match: the wrong encoding may be why.
                encodings.add(shown, found.file)
                if not found.wanted:
                    unmatched += 1
                    continue
            if shown != path:
                problem = f"its name is not valid {sys.getfilesystemencoding().upper()}; rename it, or {LEAVE_OUT}"
            yield Item(path=shown, problem=problem)
        encodings.tell(self._notice)
        self._documents.tell(self._notice, len(files))
        if unmatched == len(files):
            self._left_out[f"without a match for items.matching ({self._items.matching})"] = unmatched
            raise NoItems(self._why_none(), is_clean=unmatched > 0 or not self._items.files)

    def _inspect(self, path: str) -> Inspection:
        file, document = f"{self._tree.root}/{path}", self._documents.type_of(path)
        if document is HTML:
            source = inspect_file(file, None, self._items)
            return source if source.problem else Inspection(*self._documents.inspect(path, HTML), source.file)
        if document:
            return Inspection(*self._documents.inspect(path, document))
        found = inspect_file(file, self._items.pattern, self._items)
        return replace(found, problem=self._documents.explained(path, found.problem)) if found.problem else found

    def _why_none(self) -> str:
        if reasons := "; ".join(f"{count} {reason}" for reason, count in self._left_out.items() if count):
            return f"No items: every file found was left out: {reasons}."
        if not self._items.files:
            return "No items: items.command printed no paths. It should print one path per line."
        hints = self._hints or ["Paths are relative to that folder (see --root), and ignored files are left out."]
        patterns = ", ".join(self._items.files)
        return " ".join([f"No items: no file in {printable(str(self._tree.root))} matches {patterns}.", *hints])

    def _on_disk(self, pattern: str) -> list[str]:
        """The spellings of a glob that start at something that exists, or else the first."""
        by_start = {fixed_start(each): each for each in reversed(spellings(pattern))}
        found = [each for start, each in by_start.items() if os.path.lexists(self._tree.root / start)]
        return found or [spellings(pattern)[0]]

    def _unreadable_folder(self, folder: str) -> None:
        if not self._excluded(folder):
            self._notice(f"The folder {printable(folder)} cannot be read, so its files are not listed.")

    def _globbed(self) -> list[str]:
        found: set[str] = set()
        missing = []
        for pattern in self._patterns:
            start = fixed_start(pattern)
            exists = os.path.lexists(self._tree.root / pattern)
            # A linked folder that the glob spells out is followed, as a shell would; `**` never follows one.
            real = self._tree.resolve(start) if os.path.isdir(self._tree.root / start) else start
            if real is None:
                self._hint(f"{start} is a link that leaves the workspace, so its files are not listed.")
                continue
            depth = None if exists else deepest_match(pattern)
            names = (start + name[len(real) :] if real else name for name in self._tree.files(real, depth))
            matched = {name for name in names if matches(name, [pattern])}
            found |= matched
            if is_literal(pattern) and not exists:
                missing.append(start)
            elif not matched:
                self._explain_empty(pattern, real)
        return sorted(found.union(missing)) if found else []

    def _explain_empty(self, pattern: str, start: str) -> None:
        is_dir = os.path.isdir(self._tree.root / start)
        if self._tree.reserved(start, is_dir):
            self._hint(f"{start} belongs to git or to a run, so it is not listed.")
        elif os.path.lexists(self._tree.root / start) and self._tree.ignored(start, is_dir):
            self._hint(f"{start} is hidden by {_IGNORE_FILES}, so it is not listed. items.command can name it.")
        elif len(self._items.files or []) > 1:
            self._notice(f"No file matches {pattern}.")
        elif "/" not in pattern and any(matches(name, [f"**/{pattern}"]) for name in self._tree.files()):
            self._hints.append(f"To look in subfolders too, write **/{pattern}.")

    def _hint(self, text: str) -> None:
        self._hints.append(text)
        self._notice(text)

    def names_in(self, output: bytes) -> list[str]:
        if b"\0" in output:
            return [os.fsdecode(name) for name in output.split(b"\0") if name]
        names = []
        for line in output.removeprefix(codecs.BOM_UTF8).splitlines():
            if _GIT_QUOTED.fullmatch(line) and not os.path.lexists(self._tree.root / os.fsdecode(line)):
                line = line[1:-1].decode("unicode_escape").encode("latin-1")  # how git prints an unusual name
            if line.strip() and b"\0" not in line:
                names.append(os.fsdecode(line))
        return names

    def _excluded(self, path: str) -> bool:
        while path.strip("/") and self._items.exclude:
            if matches(path, self._items.exclude):
                return True
            path = posixpath.dirname(path)
        return False

    def _resolved(self, names: list[str]) -> dict[str, str | None]:
        """Each file's path, with why it cannot be worked on."""
        files: dict[str, str | None] = {}
        for written in names:
            name, real = posixpath.normpath(written), self._tree.resolve(written)
            if self._excluded(name) or (real and self._excluded(real)):
                self._left_out["by items.exclude"] += 1
            elif real is None:
                files[name] = f"it leads outside the workspace; {LEAVE_OUT}"
            elif real != name and self._tree.reserved(real):
                files[name] = f"it leads to a file of git or of a run; {LEAVE_OUT}"
            elif self._items.findings and any(holds_secrets(posixpath.basename(path)) for path in (name, real)):
                files[real] = f"it may hold secrets; mend it yourself, or {LEAVE_OUT}"
            elif reason := self._held_back(name, real):
                self._left_out[f"because it {reason}"] += 1
                self._notice(f"{printable(name)} is not listed, because it {reason}.")
            elif not self._items.files and self._tree.reserved(real):
                self._left_out["as files of git or of a run"] += 1
            else:
                files.setdefault(real or ".", None)
        return files

    def _held_back(self, name: str, real: str) -> str | None:
        if name not in self._literal and any(holds_secrets(posixpath.basename(path)) for path in (name, real)):
            return "may hold secrets (name it in full under items.files to include it)"
        if self._items.files and real != name and self._tree.ignored(real):
            return f"is a link to a file that {_IGNORE_FILES} hides"
        return None

    def _drop_own_files(self, files: dict[str, str | None]) -> None:
        """A second run must not take what the first one wrote for more work."""
        own = targets_among(self._items, list(files), self._tree)
        if own:
            example = printable(min(own))
            self._notice(f"Targets that exist already are not listed as sources: {len(own)}, such as {example}.")
        if self._recipe.output and (output := self._tree.resolve(self._recipe.output.path)) in files:
            own.add(output or "")
        for path in own:
            self._left_out["as the job's own output"] += 1
            del files[path]


def printable(path: str) -> str:
    """The name with each byte that the locale cannot read written as `\\xNN`, so that it can be stored and shown."""
    return os.fsencode(path).decode(sys.getfilesystemencoding(), errors="backslashreplace")
