"""The sub-agent's answer for one item, in the form in which the ledger and the result cache keep it."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Self

from orchestrator.core.frozen import frozen
from orchestrator.core.item import SavedDraft
from orchestrator.core.keys import mask, missing_key, unmask
from orchestrator.models.conversation import Json
from orchestrator.notes.notebook import NoteDraft


@frozen
class Origin:
    """What went into an entry, and what came with it."""

    seen: Mapping[str, str]
    """The fingerprints of other files as the model saw them."""
    cacheable: bool
    """It is false if the model has used a tool, since the answer may then depend on any file."""
    notes: tuple[NoteDraft, ...] = ()
    """The notes that the model wrote, and the decisions that it relied on."""
    told: tuple[int, ...] = ()
    """The numbers of the notes that it was shown."""
    since: int | None = None
    """When the model was asked, which with a batch API was before this process began."""


@frozen
class StoredAnswer:
    entry: Json
    origin: Origin
    outcome: SavedDraft | None = None
    """The files that the entry came to, where it was given on a draft or a later excerpt."""
    built_on: str | None = None
    """A digest of the script and the command, if the outcome holds their work."""

    def to_json(self) -> str:
        origin = self.origin
        data = {
            "entry": self.entry,
            "seen": origin.seen,
            "cacheable": origin.cacheable,
            "notes": [(note.text, note.key, note.relied_on) for note in origin.notes],
            "told": origin.told,
        }
        if self.outcome:
            data |= {"draft": mask(json.dumps(asdict(self.outcome))), "built_on": self.built_on}
        return json.dumps(data)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self | None:
        """Returns None if the text is damaged, or if it held a key that is no longer set."""
        try:
            data = json.loads(text)
            notes = tuple(NoteDraft(*note) for note in data["notes"])
            origin = Origin(dict(data["seen"]), data["cacheable"], notes, tuple(data["told"]))
            draft = unmask(data.get("draft", ""))
            outcome = SavedDraft.from_data(json.loads(draft)) if draft else None
            return None if missing_key(draft) else cls(dict(data["entry"]), origin, outcome, data.get("built_on"))
        except (ValueError, TypeError, KeyError):
            return None
