"""The user's own changes to a run's notes. They need no lock: a running job reads its notes afresh for each batch.

A note that is added to the whole run holds for all its steps.
"""

from itertools import takewhile

from orchestrator.core.errors import InputError
from orchestrator.core.events import Notify
from orchestrator.core.markup import size_of
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.ledger.notes import Note
from orchestrator.models.conversation import BYTES_PER_TOKEN
from orchestrator.notes.notebook import FRAME_BYTES, LONGEST_NOTE, note_draft, working_set


def notes_room(ledger: Ledger | StepLedger) -> int:
    """Gives the room in bytes. A small context budget can make it less than the recipe asks for."""
    return max(step.step_state.notes_room for step in _steps(ledger))


def add_note(ledger: Ledger | StepLedger, text: str, key: str | None = None, *, pinned: bool = False) -> int:
    note = note_draft(text, key)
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


def copy_pinned_notes(earlier: StepLedger, step: StepLedger, notice: Notify) -> None:
    """`earlier` did the same job in an earlier run. Only the user pins a note, so each is theirs."""
    has_own = {(note.key, note.text) for note in step.notes.active()}
    for note in pinned_notes(earlier):
        if (note.key, note.text) in has_own:
            continue
        text = f"{note.key} = {note.text}" if note.key else note.text
        try:
            number = copy_pinned_note(note, step)
        except InputError as error:
            notice(f"This pinned note of run {earlier.name} is not carried over: {text}\n{error}")
        else:
            # `notes` works on the latest run, which a dry one never is.
            number = note.number if step.setup.dry else number
            notice(
                f"Carried over a pinned note from run {earlier.name}: {text}\nAnswers that were given without it are "
                f"not reused. `orchestrator notes --remove {number}` drops it."
            )


def pinned_notes(step: StepLedger) -> list[Note]:
    return sorted(takewhile(lambda note: note.pinned, step.notes.active()), key=lambda note: note.number)


def copy_pinned_note(note: Note, step: StepLedger) -> int:
    """Raises `InputError`, and changes nothing, if there is no room for it."""
    with step.database.undone_on_error():
        return add_note(step.run if note.step is None else step, note.text, note.key, pinned=True)


def pin_note(ledger: Ledger | StepLedger, number: int, pinned: bool) -> int:
    with ledger.transaction():
        if (state := ledger.notes.get(number).state) != "active":
            raise InputError(f"Note {number} is {state.replace('_', ' ')}. Add its text again with --add.")
        ledger.notes.pin(number, pinned)
        if pinned:
            require_pins_to_fit(ledger)
    return number


def remove_note(ledger: Ledger | StepLedger, number: int) -> int:
    ledger.notes.remove(ledger.notes.get(number).number)
    return number


def require_pins_to_fit(ledger: Ledger | StepLedger) -> None:
    for step in _steps(ledger):
        working = working_set(step.notes, room := notes_room(step))
        # A step that has notes turned off does not stand in the way of a pin for the others.
        if (room or not notes_room(step.run)) and any(note not in working for note in pinned_notes(step)):
            raise InputError(
                f"The pinned notes would not fit in {room // BYTES_PER_TOKEN:,} tokens. "
                "Unpin one, or raise budget.notes_tokens and use `resume --recipe FILE`."
            )


def _steps(ledger: Ledger | StepLedger) -> list[StepLedger]:
    return ledger.steps if isinstance(ledger, Ledger) else [ledger]
