"""Turns a worker's draft into exact changes to files, and refuses what the recipe does not allow."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations

from orchestrator.core.changes import Content, FileChange
from orchestrator.core.errors import ItemError
from orchestrator.core.input import Input
from orchestrator.core.proposal import Draft
from orchestrator.core.text import LARGEST_FILE, TextFile
from orchestrator.workspace.globs import matches
from orchestrator.workspace.workspace import Workspace


class FileChanges:
    def __init__(self, workspace: Workspace, writable: Sequence[str]) -> None:
        self._workspace, self._writable = workspace, writable

    def of(self, given: Input, draft: Draft) -> tuple[FileChange, ...]:
        if draft.result is not None:
            raise ItemError("a result was given, but this job changes files; a job with results needs `output`")
        if draft.contents:
            return self._exactly(given, draft.contents)
        item, others = given.item, {self._workspace.resolve(path): text for path, text in draft.files.items()}
        own = item.own_file
        new_name = self._new_name(given, draft)
        text, delete = draft.text, draft.delete
        for name in (own, new_name):
            if not (name and name in others):
                continue
            if text is not None:
                raise ItemError(f"the text of {name} was given twice")
            text = others.pop(name)
            delete = delete or text is None
        changes = self._own_changes(given, text, new_name, delete, draft.forms.get(own or ""))
        for path, other_text in others.items():
            self._require_writable(given, path)
            before = self._workspace.read(path)
            after = None if other_text is None else self._content(draft.forms.get(path, before), other_text)
            changes.append(FileChange(path, before, after))
        _refuse_nesting(changes)
        return tuple(change for change in changes if change.before != change.after)

    def _exactly(self, given: Input, contents: Mapping[str, Content | None]) -> tuple[FileChange, ...]:
        """If the item's file is gone and just one other is new, that is its new name."""
        own, changes = given.item.own_file or "", []
        for path, content in contents.items():
            if self._workspace.resolve(path) != path:
                raise ItemError(f"{path} is reached through a link")
            before = given.basis[path] if path in given.basis else self._workspace.read(path)
            changes.append(FileChange(path, before, content and replace(content, encoding=self._workspace.encoding)))
        created = [change.path for change in changes if change.after and not change.before]
        is_renamed = own in contents and contents[own] is None and len(created) == 1 and not given.item.target
        new_name = self._new_name(given, Draft(rename_to=created[0])) if is_renamed else None
        changes = [replace(each, renamed_from=own) if each.path == new_name else each for each in changes]
        changes = [change for change in changes if change.before != change.after]
        for change in changes:
            if change.path not in (own, new_name):
                self._require_writable(given, change.path)
        _refuse_nesting(changes)
        return tuple(changes)

    def _new_name(self, given: Input, draft: Draft) -> str | None:
        item = given.item
        if (draft.rename_to or draft.delete) and (item.path is None or item.target):
            raise ItemError("only an item's own file can be renamed or deleted, and not in a job with a target")
        if not draft.rename_to or (name := self._workspace.resolve(draft.rename_to)) == item.path:
            return None
        if posixpath.dirname(name) != posixpath.dirname(item.path or "") or not self._workspace.may_show(name):
            self._require_writable(given, name)
        if self._workspace.read(name) is not None:
            raise ItemError(f"it cannot be renamed to {name}, which already exists")
        return name

    def _own_changes(
        self, given: Input, text: str | None, new_name: str | None, delete: bool, form: Content | None
    ) -> list[FileChange]:
        own = given.item.own_file
        if own is None:
            if text is not None:
                raise ItemError("this item has no file of its own; name the file to write, or set items.target")
            return []
        before = given.basis[own]
        if delete:
            if text is not None or new_name:
                raise ItemError("the file cannot be both deleted and changed")
            return [FileChange(own, before, None)]
        copy = bool(form or given.item.target)
        if text is not None and given.is_document:
            # A document has no form to hand on, so its target is in UTF-8.
            return [FileChange(own, before, self._workspace.content(_within_limit(TextFile().encode(text)), before))]
        after = before if text is None else self._content(form or before, text, given.file, copy)
        if new_name:
            return [FileChange(own, before, None), FileChange(new_name, None, after, renamed_from=own)]
        return [FileChange(own, before, after)]

    def _content(self, before: Content | None, text: str, like: TextFile | None = None, copy: bool = True) -> Content:
        """A file keeps its own form. A new target takes its source's, in an encoding that can hold any text."""
        if copy and before:
            like = self._workspace.decode(before)
        elif copy and like and not like.encoding.startswith("utf"):
            like = TextFile(like.raw)
        like = like or TextFile()
        data = before.data if before and text == like.text else like.encode(text)
        return self._workspace.content(_within_limit(data), before)

    def _require_writable(self, given: Input, path: str) -> None:
        if path == given.item.path:
            raise ItemError(f"{path} is this item's source, which a job with a target leaves alone")
        if not matches(path, self._writable):
            raise ItemError(f"{path} is not this item's file, and the recipe's `writable` does not cover it")


def _within_limit(data: bytes) -> bytes:
    if len(data) > LARGEST_FILE:
        raise ItemError(f"the new text is larger than {LARGEST_FILE // 2**20} MB")
    return data


def _refuse_nesting(changes: list[FileChange]) -> None:
    for one, other in permutations(changes, 2):
        if other.path.startswith(f"{one.path}/"):
            raise ItemError(f"{one.path} cannot be both a file and a folder")
