"""Notes on their way into one fork and out of it. They follow the checkpoint, so its cache still hits."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from orchestrator.core.frozen import frozen
from orchestrator.core.markup import clip, escape, size_of
from orchestrator.ledger.notes import Note, NoteStore, cue_of, stems
from orchestrator.models.conversation import Json

LONGEST_NOTE, LONGEST_KEY = 2_000, 200
# The tags, and the line that counts the notes left out.
FRAME_BYTES = 90
OWN_TAGS = re.compile(r"<(?=/?\s*(user_)?notes\b)", re.IGNORECASE)


@frozen
class NoteDraft:
    """A note in an answer. It counts once its batch lands."""

    text: str
    key: str | None = None
    relied_on: bool = False
    """A decision that the batch was told and did not repeat. It matters when the answer comes from the cache."""


def note_draft(text: str, key: str | None = None) -> NoteDraft:
    """Puts the note on one line, so that it cannot pass for two."""
    return NoteDraft(" ".join(clip(text, LONGEST_NOTE).split()), " ".join((key or "").split())[:LONGEST_KEY] or None)


def note_drafts_in(answer: Json | None) -> list[NoteDraft]:
    given = (answer or {}).get("notes")
    if not isinstance(given, list):
        return []
    entries = [entry if isinstance(entry, dict) else {"text": entry} for entry in given]
    usable = [entry for entry in entries if isinstance(entry.get("text"), str) and entry["text"].strip()]
    return [note_draft(entry["text"], entry["key"] if isinstance(entry.get("key"), str) else None) for entry in usable]


def line(note: Note | NoteDraft) -> str:
    return OWN_TAGS.sub(r"<\\", escape(f"- {note.key} = {note.text}\n" if note.key else f"- {note.text}\n"))


def fitting(notes: Iterable[Note], room: int, *, skip_long: bool = False) -> list[Note]:
    """Takes notes from the first on, as far as they fit. A very long one does not hold up the rest."""
    taken, whole = [], room
    for note in notes:
        size = size_of(line(note))
        if size <= room:
            taken.append(note)
            room -= size
        elif not skip_long and size <= whole // 2:
            break
    return taken


def working_set(store: NoteStore, room: int) -> list[Note]:
    """Returns as many notes as fit: the pinned ones, then the user's, then the latest."""
    return fitting(store.active(), room - FRAME_BYTES)


def notes_for_request(store: NoteStore, items: str, room: int) -> tuple[list[Note], int]:
    """Returns the notes for one request, and how many are left out.

    They are the working set, whose oldest notes give way to those that the items call for.
    """
    working, count = working_set(store, room), store.count()
    if len(working) == count:
        return working, 0
    room -= FRAME_BYTES
    called_for = store.search(items, rare_only=True)
    lessons = called_for[:1] + fitting(called_for[1:], room // 3, skip_long=True)
    first = [note for note in working if note.pinned or note.source == "user"]
    told = fitting(dict.fromkeys([*first, *store.decisions_for(items), *lessons, *working]), room, skip_long=True)
    return told, count - sum(note.state == "active" for note in told)


def notes_text(notes: Sequence[Note], own: Sequence[NoteDraft], left_out: int) -> str:
    """`own` are what earlier parts of the same file have noted."""
    ordered = sorted(notes, key=lambda note: note.number)
    users = "".join(line(note) for note in ordered if note.source == "user")
    others = "".join(line(note) for note in ordered if note.source != "user") + "".join(map(line, own))
    if left_out:
        others += f"({left_out:,} more notes are in the store.)\n"
    return "".join(f"<{tag}>\n{text}</{tag}>\n" for tag, text in (("user_notes", users), ("notes", others)) if text)


class Notebook:
    """The notes of one fork: those that it was told, and those that its answers have added."""

    def __init__(self, store: NoteStore, room: int, told: Iterable[Note] = ()) -> None:
        self._store, self._room = store, room
        self._told = {note.number: note for note in told}
        self._drafts: list[NoteDraft] = []

    @property
    def told(self) -> tuple[int, ...]:
        return tuple(self._told)

    def before(self, text: str) -> str:
        """Returns the request's text with the notes ahead of it."""
        if not self._room:
            return text
        own, room = list[NoteDraft](), self._room
        # What this fork has noted itself may take half of the room.
        for draft in dict.fromkeys(self._drafts):
            if room - size_of(line(draft)) > self._room // 2:
                own.append(draft)
                room -= size_of(line(draft))
        notes, left_out = notes_for_request(self._store, text, room)
        self._told |= {note.number: note for note in notes}
        return "\n".join(filter(None, [notes_text(notes, own, left_out), text]))

    def take(self, answer: Json | None) -> None:
        if self._room:
            self._drafts += note_drafts_in(answer)

    def recall(self, words: str) -> Iterator[str]:
        return map(line, dict.fromkeys([*self._store.decisions_for(words), *self._store.search(words)]))

    def for_item(self, item_text: Callable[[], str]) -> tuple[NoteDraft, ...]:
        """An answer's notes go with each of its items, since any of them may be the one that lands."""
        decisions = [note for note in self._told.values() if note.key]
        words = stems(item_text()) if decisions else set()
        relied_on = [NoteDraft(note.text, note.key, True) for note in decisions if cue_of(note.key or "") in words]
        return tuple(dict.fromkeys([*self._drafts, *relied_on]))
