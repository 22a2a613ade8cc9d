"""Compares a saved draft with the workspace, whose files may have changed since the draft was made."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from orchestrator.core.changes import Content, FileChange, fingerprint
from orchestrator.core.errors import ItemError
from orchestrator.core.item import DraftFile, SavedDraft
from orchestrator.core.wording import some
from orchestrator.diff.merge import merge
from orchestrator.workspace.workspace import Workspace


def lost_files(draft: SavedDraft | None, workspace: Workspace) -> list[str]:
    """Returns the draft's files that someone else has changed. Writing their drafted text would undo that change."""
    return [file.path for file in draft.files if not _is_unchanged(file, workspace)] if draft else []


def without_files(draft: SavedDraft | None, lost: list[str]) -> SavedDraft | None:
    if not (draft and lost):
        return draft
    kept = tuple(file for file in draft.files if file.path not in lost)
    return replace(draft, files=kept, reason=f"{draft.reason}\n{loss_text(lost)}".strip()) if kept else None


def loss_text(lost: list[str]) -> str:
    return f"The draft has lost its change to {some(lost)}, because that has changed meanwhile. Make it again."


def merged_onto(changes: Sequence[FileChange], now: Mapping[str, Content | None]) -> tuple[FileChange, ...]:
    """The changes as if they had been made to the files in `now`, wherever the two merge."""
    moved = {change.path: change for change in changes}
    for change in changes:
        origin = change.renamed_from or change.path
        base, file = moved[origin].before, now.get(origin)
        if base and file and change.after and (data := merge(base.data, change.after.data, file.data)) is not None:
            mode = file.mode if change.after.mode == base.mode else change.after.mode
            moved[change.path] = replace(change, after=replace(change.after, data=data, mode=mode))
            moved[origin] = replace(moved[origin], before=replace(base, data=file.data, mode=file.mode))
    return tuple(moved.values())


def _is_unchanged(file: DraftFile, workspace: Workspace) -> bool:
    try:
        return fingerprint(workspace.read(file.path)) == file.basis
    except ItemError:
        return False
