"""The user's own changes to a run's notes. They need no lock: a running job reads its notes afresh for each batch."""

from itertools import takewhile

from orchestrator.core.errors import InputError
from orchestrator.core.markup import size_of
from orchestrator.ledger.ledger import Ledger
from orchestrator.models.conversation import BYTES_PER_TOKEN
from orchestrator.notes.selection import FRAME_BYTES, LONGEST_NOTE, jotting, working_set


def notes_room(ledger: Ledger) -> int:
    """In bytes. A small context budget can make it less than the recipe asks for."""
    return int(ledger.step_state.notes_room)


def add_note(ledger: Ledger, text: str, key: str | None = None, *, pinned: bool = False) -> int:
    note = jotting(text, key)
    if not note.text or size_of(text) > LONGEST_NOTE:
        raise InputError(f"A note takes 1 to {LONGEST_NOTE:,} bytes. Longer text belongs in the recipe's facts.")
    if notes_room(ledger) <= FRAME_BYTES:
        raise InputError("This run has no room for notes. Raise budget.notes_tokens, and use `resume --recipe FILE`.")
    with ledger.transaction():
        if note.key and (taken := ledger.notes.decision(note.key)) and taken.text != note.text:
            raise InputError(
                f"{taken.key} is already decided as {taken.text!r}. Add --remove {taken.number} to replace it."
            )
        number = ledger.notes.add(note.text, note.key, "user", pinned=pinned)
        require_pins_to_fit(ledger)
    return number


def pin_note(ledger: Ledger, number: int, pinned: bool) -> int:
    with ledger.transaction():
        if (state := ledger.notes.get(number).state) != "active":
            raise InputError(f"Note {number} is {state.replace('_', ' ')}. Add its text again with --add.")
        ledger.notes.pin(number, pinned)
        if pinned:
            require_pins_to_fit(ledger)
    return number


def remove_note(ledger: Ledger, number: int) -> int:
    ledger.notes.remove(ledger.notes.get(number).number)
    return number


def require_pins_to_fit(ledger: Ledger) -> None:
    working = working_set(ledger.notes, notes_room(ledger))
    if any(note not in working for note in takewhile(lambda note: note.pinned, ledger.notes.active())):
        raise InputError(
            f"The pinned notes would not fit in {notes_room(ledger) // BYTES_PER_TOKEN:,} tokens. "
            "Unpin one, or raise budget.notes_tokens and use `resume --recipe FILE`."
        )
