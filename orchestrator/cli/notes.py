"""The `notes` command."""

import json
from dataclasses import asdict
from typing import Annotated

from typer import Option

from orchestrator.cli import flags
from orchestrator.cli.flags import RUNS
from orchestrator.cli.text import console, remark, say, styled
from orchestrator.core.errors import InputError
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.notes import Note
from orchestrator.ledger.runs import Runs
from orchestrator.notes.editing import add_note, notes_room, pin_note, remove_note
from orchestrator.notes.selection import working_set

SOURCES = {"user": "yours", "procedure": "from a procedure", "merge": "merged"}


def notes(
    name: flags.RunName = None,
    add: Annotated[str | None, Option("--add", metavar="TEXT", help="Add a note.")] = None,
    key: Annotated[str | None, Option("--key", help="With --add: make it a decision under this key.")] = None,
    pinned: Annotated[bool, Option("--pinned", help="With --add: put it in every request.")] = False,
    pin: Annotated[int | None, Option("--pin", metavar="N", help="Put note N in every request.")] = None,
    unpin: Annotated[int | None, Option("--unpin", metavar="N", help="Let note N leave the working set.")] = None,
    remove: Annotated[int | None, Option("--remove", metavar="N", help="Tell note N to no more batches.")] = None,
    batch: Annotated[int | None, Option("--batch", help="Show what this batch was told.")] = None,
    search: Annotated[str | None, Option("--search", metavar="WORDS", help="Find notes.")] = None,
    everything: Annotated[bool, Option("--all", help="Also merged, removed and taken-back notes.")] = False,
    as_json: flags.Json = False,
    runs_dir: flags.RunsDir = RUNS,
) -> None:
    """List, add, pin and remove a run's notes, also while it is going."""
    if (key or pinned) and add is None:
        raise InputError("--key and --pinned go with --add TEXT.")
    is_edit = any(edit is not None for edit in (add, pin, unpin, remove))
    with Ledger(Runs(runs_dir).find(name), write=is_edit) as ledger:
        if not is_edit:
            _list_notes(ledger, _chosen(ledger, batch, search, everything), as_json)
            return
        done = []
        with ledger.transaction():
            if remove is not None:
                done.append(f"Removed note {remove_note(ledger, remove)}.")
            if unpin is not None:
                done.append(f"Unpinned note {pin_note(ledger, unpin, False)}.")
            if pin is not None:
                done.append(f"Pinned note {pin_note(ledger, pin, True)}.")
            if add is not None:
                done.append(f"Added note {add_note(ledger, add, key, pinned=pinned)}.")
    say("\n".join(done))


def _chosen(ledger: Ledger, batch: int | None, search: str | None, everything: bool) -> list[Note]:
    if batch is not None:
        return ledger.notes.told(ledger.batches.get(batch).number)
    if search is not None:
        return ledger.notes.search(search)
    return [note for note in ledger.notes.all() if everything or note.state == "active"]


def _list_notes(ledger: Ledger, found: list[Note], as_json: bool) -> None:
    working = {note.number for note in working_set(ledger.notes, notes_room(ledger))}
    if as_json:
        print(json.dumps([{**asdict(note), "in_working_set": note.number in working} for note in found], indent=2))
        return
    out = console()
    for note in found:
        place = "pinned" if note.pinned else "working set" if note.number in working else "stored"
        about = f"{SOURCES.get(note.source, f'batch {note.batch}')}, {place if note.state == 'active' else note.state}"
        text = styled(f"{note.number:4}  {note.key} = {note.text}" if note.key else f"{note.number:4}  {note.text}")
        out.print(text.append(f"  ({about.replace('_', ' ')})", "dim"))
    if not found:
        remark("No notes.")
