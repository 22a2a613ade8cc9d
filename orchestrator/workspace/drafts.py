"""Holds a saved draft against the workspace, which may have moved on since."""

from dataclasses import replace

from orchestrator.core.changes import fingerprint
from orchestrator.core.errors import ItemError
from orchestrator.core.item import DraftFile, SavedDraft
from orchestrator.core.wording import some
from orchestrator.workspace.workspace import Workspace


def still_valid(draft: SavedDraft, workspace: Workspace) -> SavedDraft | None:
    """Without the files that someone else has changed, whose drafted text would undo that change."""
    kept = tuple(file for file in draft.files if _is_unchanged(file, workspace))
    if len(kept) == len(draft.files):
        return draft
    lost = some([file.path for file in draft.files if file not in kept])
    reason = f"{draft.reason}\nThe draft has lost its change to {lost}, because that has changed meanwhile."
    return replace(draft, files=kept, reason=reason.strip()) if kept else None


def _is_unchanged(file: DraftFile, workspace: Workspace) -> bool:
    try:
        return fingerprint(workspace.read(file.path)) == file.basis
    except ItemError:
        return False
