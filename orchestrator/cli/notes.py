"""The `notes` command."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from orchestrator.cli import flags
from orchestrator.cli.text import console, remark, say, say_json, styled, warn
from orchestrator.core.errors import InputError
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.ledger.notes import Note
from orchestrator.ledger.runs import Runs
from orchestrator.notes.editing import add_note, notes_room, pin_note, remove_note
from orchestrator.notes.notebook import working_set
from orchestrator.views.wording import in_step

SOURCES = {"user": "yours", "procedure": "from a procedure", "merge": "merged"}


def notes(
    name: flags.RunName = None,
    add: Annotated[str | None, Option("--add", metavar="TEXT", help="Add a note.")] = None,
    key: Annotated[
        str | None, Option("--key", metavar="KEY", help="With --add: store the note as the decision for this key.")
    ] = None,
    pinned: Annotated[bool, Option("--pinned", help="With --add: put it in every request.")] = False,
    pin: Annotated[int | None, Option("--pin", metavar="N", help="Put note N in every request.")] = None,
    unpin: Annotated[int | None, Option("--unpin", metavar="N", help="Stop putting note N in every request.")] = None,
    remove: Annotated[int | None, Option("--remove", metavar="N", help="Stop giving note N to batches.")] = None,
    batch: Annotated[int | None, Option("--batch", metavar="N", help="Show the notes that batch N was given.")] = None,
    search: Annotated[
        str | None, Option("--search", metavar="WORDS", help="Show the notes that match these words.")
    ] = None,
    step_name: Annotated[
        str | None, Option("--step", metavar="NAME", help="Only this step. Without it, an added note is for all steps.")
    ] = None,
    everything: Annotated[bool, Option("--all", help="Also show merged, removed and undone notes.")] = False,
    as_json: flags.Json = False,
    runs_dir: flags.RunsDir = flags.RUNS,
) -> None:
    """List or edit the notes that batches pass on to later ones.

    A note is a short fact or decision, such as how a term is translated. You can edit the notes while the run is
    going.
    """
    if (key or pinned) and add is None:
        raise InputError("--key and --pinned go with --add TEXT.")
    is_edit = any(edit is not None for edit in (add, pin, unpin, remove))
    with Ledger(Runs(runs_dir).find(name), write=is_edit) as ledger:
        steps = _steps(ledger, step_name)
        if not is_edit:
            found = {note.number: note for step in steps for note in _chosen(step, batch, search, everything)}
            _list_notes(ledger, list(found.values()), as_json)
            return
        edited = ledger if step_name is None else steps[0]
        done, caching = [], [step for step in steps if step.has_first_notes]
        with ledger.transaction():
            if remove is not None:
                done.append(f"Removed note {remove_note(edited, remove)}.")
            if unpin is not None:
                done.append(f"Unpinned note {pin_note(edited, unpin, False)}.")
            if pin is not None:
                done.append(f"Pinned note {pin_note(edited, pin, True)}.")
            if add is not None:
                done.append(in_step(f"Added note {add_note(edited, add, key, pinned=pinned)}", step_name) + ".")
        say("\n".join(done))
        if add is not None:
            from orchestrator.operations.lost_answers import tell_what_note_costs

            for step in caching:
                tell_what_note_costs(step, warn)


def _steps(ledger: Ledger, name: str | None) -> list[StepLedger]:
    if found := [step for step in ledger.steps if name in (None, step.step_name)]:
        return found
    names = ", ".join(step.step_name for step in ledger.steps if step.step_name)
    raise InputError(
        f"This run has no step {name!r}. " + (f"Its steps are: {names}." if names else "Leave --step out.")
    )


def _chosen(step: StepLedger, batch: int | None, search: str | None, everything: bool) -> list[Note]:
    if batch is not None:
        return step.notes.told(step.batches.get(batch).number)
    if search is not None:
        return step.notes.search(search)
    return [note for note in step.notes.all() if everything or note.state == "active"]


def _list_notes(ledger: Ledger, found: list[Note], as_json: bool) -> None:
    working = {note.number for step in ledger.steps for note in working_set(step.notes, notes_room(step))}
    names: dict[int | None, str | None] = {step.index: step.step_name for step in ledger.steps}
    if as_json:
        rows = [
            asdict(note) | {"step": names.get(note.step), "in_working_set": note.number in working} for note in found
        ]
        say_json(rows)
        return
    out = console()
    for note in found:
        place = "pinned" if note.pinned else "working set" if note.number in working else "stored"
        state = place if note.state == "active" else note.state.replace("_", " ")
        about = [SOURCES.get(note.source, f"batch {note.batch}"), state]
        if name := names.get(note.step):
            about.insert(0, f"step {name}")
        text = styled(f"{note.number:4}  {note.key} = {note.text}" if note.key else f"{note.number:4}  {note.text}")
        out.print(text.append(styled(f"  ({', '.join(about)})", "dim")))
    if not found:
        remark("No notes.")
