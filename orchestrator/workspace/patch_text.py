"""Changes as a patch for a person or a model to read."""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.errors import ItemError
from orchestrator.items.text import decode
from orchestrator.ledger.records import Content, FileChange
from orchestrator.workspace.patch import patch


def patch_text(changes: Sequence[FileChange]) -> str:
    """Each file is read in its own encoding, so this is not for `git apply`."""
    recoded = [replace(change, before=_as_utf8(change.before), after=_as_utf8(change.after)) for change in changes]
    return patch(recoded).decode(errors="replace")


def _as_utf8(content: Content | None) -> Content | None:
    try:
        return content and Content(decode(content.data, content.encoding).raw.encode(errors="replace"), content.mode)
    except ItemError:
        return content
