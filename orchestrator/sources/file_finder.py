"""Finds the files of a step: those that its globs match or its command names."""

import codecs
import os
import posixpath
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from orchestrator.core.events import Notify
from orchestrator.core.item import Item
from orchestrator.core.keys import holds_secrets
from orchestrator.recipe.schema import Recipe
from orchestrator.sources.documents.formats import HTML
from orchestrator.sources.documents.selection import Documents
from orchestrator.sources.inspection import LEAVE_OUT, EncodingNotices, Inspection, inspect_file
from orchestrator.sources.source import NoItems
from orchestrator.sources.targets import targets_among
from orchestrator.workspace.globs import deepest_match, fixed_start, is_literal, matches, spellings
from orchestrator.workspace.tree import Tree

_IGNORE_FILES = ".gitignore or another of git's ignore files"
_GIT_QUOTED = re.compile(rb'"(?:[^"\\]|\\[abtnvfr"\\]|\\[0-3][0-7]{2})*"')


class FileFinder:
    def __init__(self, recipe: Recipe, root: Path, notice: Notify, documents: Documents) -> None:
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
        while self._items.exclude and path.strip("/"):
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
            elif self._items.findings and _may_hold_secrets(name, real):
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
        if name not in self._literal and _may_hold_secrets(name, real):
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


def _may_hold_secrets(name: str, real: str) -> bool:
    return holds_secrets(name.rpartition("/")[2]) or holds_secrets(real.rpartition("/")[2])


def printable(path: str) -> str:
    """The name with each byte that the locale cannot read written as `\\xNN`, so that it can be stored and shown."""
    return os.fsencode(path).decode(sys.getfilesystemencoding(), errors="backslashreplace")
