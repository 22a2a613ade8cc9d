"""Turns what a script or a model wants into exact changes, and refuses what the job may not do."""

import json
import posixpath
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from orchestrator.core.changes import Content, FileChange
from orchestrator.core.errors import ItemError
from orchestrator.core.item import WorkerKind
from orchestrator.core.keys import REDACTED, missing_key, redact
from orchestrator.core.proposal import Input, Proposal
from orchestrator.core.stray_characters import refuse_stray_characters, strings_in
from orchestrator.core.text import LARGEST_FILE, TextFile, text_of
from orchestrator.operations.job import Job
from orchestrator.recipe.results import MISFIT, respelled, result_validator
from orchestrator.workspace.tree import matches

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

MOST_REMEMBERED, LONGEST_REMEMBERED = 10_000, 200


@dataclass
class Draft:
    text: str | None = None
    """For the item's target if it has one, or else for its own file."""
    result: dict[str, Any] | None = None
    rename_to: str | None = None
    delete: bool = False
    files: dict[str, str | None] = field(default_factory=dict)


class Drafter:
    def __init__(self, job: Job) -> None:
        self._recipe, self._workspace = job.recipe, job.workspace
        self._valid: set[str] = set()

    def proposal(self, source: Input, draft: Draft, worker: WorkerKind) -> Proposal:
        """Raises ItemError."""
        proposal = self._proposal(source, draft, worker)
        # What the user's own script writes is the user's choice.
        if worker == "agent" or self._recipe.script is None:
            self._refuse_accidents(source, draft)
        return proposal

    def _refuse_accidents(self, source: Input, draft: Draft) -> None:
        given = [source.text or "", source.item.path or "", *strings_in(source.row), self._recipe_text]
        for text in strings_in([draft.text, draft.result, draft.rename_to, *draft.files]):
            refuse_stray_characters(text, *given)
            _refuse_hidden_keys(text, "", given)
        for path, written in draft.files.items():
            if written:
                path = self._workspace.resolve(path)
                before = text_of(self._workspace.read(path))
                refuse_stray_characters(written, before, *given)
                _refuse_hidden_keys(written, "" if path == source.item.path else before, given)

    @cached_property
    def _recipe_text(self) -> str:
        return "\n".join(strings_in(self._recipe.model_dump()))

    def _proposal(self, source: Input, draft: Draft, worker: WorkerKind) -> Proposal:
        if self._recipe.output:
            return Proposal(source, worker, result=self.valid_result(draft))
        if draft.result is not None:
            raise ItemError("a result was given, but this job changes files; a job with results needs `output`")
        item, others = source.item, {self._workspace.resolve(path): text for path, text in draft.files.items()}
        own = item.target or item.path
        new_name = self._new_name(source, draft)
        text, delete = draft.text, draft.delete
        for name in [name for name in (own, new_name) if name and name in others]:
            if text is not None:
                raise ItemError(f"the text of {name} was given twice")
            text = others.pop(name)
            delete = delete or text is None
        changes = self._own_changes(source, text, new_name, delete)
        for path, other_text in others.items():
            self._require_writable(source, path)
            before = self._workspace.read(path)
            changes.append(FileChange(path, before, None if other_text is None else self._content(before, other_text)))
        _refuse_nesting(changes)
        return Proposal(source, worker, tuple(change for change in changes if change.before != change.after))

    def _new_name(self, source: Input, draft: Draft) -> str | None:
        item = source.item
        if (draft.rename_to or draft.delete) and (item.path is None or item.target):
            raise ItemError("only an item's own file can be renamed or deleted, and not in a job with a target")
        if not draft.rename_to or (name := self._workspace.resolve(draft.rename_to)) == item.path:
            return None
        if posixpath.dirname(name) != posixpath.dirname(item.path or "") or not self._workspace.may_show(name):
            self._require_writable(source, name)
        if self._workspace.read(name) is not None:
            raise ItemError(f"it cannot be renamed to {name}, which already exists")
        return name

    def _own_changes(self, source: Input, text: str | None, new_name: str | None, delete: bool) -> list[FileChange]:
        own = source.item.target or source.item.path
        if own is None:
            if text is not None:
                raise ItemError("this item has no file of its own; name the file to write, or set items.target")
            return []
        before = source.basis[own]
        if delete:
            if text is not None or new_name:
                raise ItemError("the file cannot be both deleted and changed")
            return [FileChange(own, before, None)]
        after = before if text is None else self._content(before, text, source.file, bool(source.item.target))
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
        if len(data) > LARGEST_FILE:
            raise ItemError(f"the new text is larger than {LARGEST_FILE // 2**20} MB")
        return self._workspace.content(data, before)

    def _require_writable(self, source: Input, path: str) -> None:
        if path == source.item.path:
            raise ItemError(f"{path} is this item's source, which a job with a target leaves alone")
        if not matches(path, self._recipe.writable):
            raise ItemError(f"{path} is not this item's file, and the recipe's `writable` does not cover it")

    def valid_result(self, draft: Draft) -> dict[str, Any]:
        if draft.result is None or draft.text is not None or draft.rename_to or draft.delete or draft.files:
            raise ItemError("this job needs a result for each item, and changes no files")
        # Labels repeat, and the validator is slow.
        if repr(draft.result) in self._valid:
            return draft.result
        try:
            json.dumps(draft.result, ensure_ascii=False, allow_nan=False).encode()
        except ValueError:
            raise ItemError("the result holds NaN, infinity or broken Unicode") from None
        result, errors = respelled(draft.result, self._validator)
        if errors:
            raise ItemError(f"{MISFIT} at {errors[0].json_path}: {errors[0].message[:600]}")
        if len(self._valid) < MOST_REMEMBERED and len(seen := repr(result)) < LONGEST_REMEMBERED:
            self._valid.add(seen)
        return result

    @cached_property
    def _validator(self) -> "Validator":
        assert self._recipe.output
        return result_validator(self._recipe.output.result_schema)


def _refuse_hidden_keys(text: str, before: str, given: list[str]) -> None:
    """Tools show a file with its keys redacted, and a model may write back what it was shown."""
    if "[key" not in text:
        return
    if REDACTED in text and REDACTED not in before and redact(before) != before:
        raise ItemError(f"{REDACTED} stands for a key that is not shown; change the file with edits that leave it out")
    if (problem := missing_key(text)) and not any(map(missing_key, (before, *given))):
        raise ItemError(f"the answer {problem}")


def _refuse_nesting(changes: list[FileChange]) -> None:
    for one in changes:
        if any(other.path.startswith(f"{one.path}/") for other in changes):
            raise ItemError(f"{one.path} cannot be both a file and a folder")
