"""When corrections reach the ledger: as a run starts, whenever it is opened to work, and from a review."""

from pathlib import Path
from typing import Any

from orchestrator.core.errors import InputError
from orchestrator.core.events import Notify
from orchestrator.ledger.corrections import CorrectionStore
from orchestrator.ledger.earlier_runs import does_job, other_steps, steps_of_job
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.ledger.runs import Runs
from orchestrator.ledger.scope import step_of
from orchestrator.notes.editing import copy_pinned_notes, pinned_notes
from orchestrator.operations.open import Job
from orchestrator.sinks.output.carried_corrections import copy_corrections, place_corrections
from orchestrator.sinks.output.corrections import take_corrections
from orchestrator.sinks.output.file import follow_corrections, has_output_file, write_results
from orchestrator.workspace.presence import is_same_file
from orchestrator.workspace.workspace import Workspace


def carry_over(ledger: Ledger, workspace: Workspace, notice: Notify) -> None:
    """For a new run: each step gets the corrections and the pinned notes of the latest run that did its job."""
    for step in ledger.steps:
        others = other_steps(step)
        if earlier := next((each for each in others if does_job(each, step.setup, step.recipe)), None):
            copy_pinned_notes(earlier, step, notice)
            if step.recipe.output:
                copy_corrections(earlier, step)
        if has_output_file(step.recipe):
            take_corrections(step, _output_of(step, workspace), notice)
        if step.is_listed:
            place_corrections(step, notice)
    # A later step may have brought a note that holds for all of them.
    for step in ledger.steps:
        step.step_state.first_notes = step.notes.users_mark()


def has_anything_to_hand_on(ledger: Ledger) -> bool:
    """Whether a new run would take corrections or pinned notes from this one."""
    runs = Runs(ledger.folder.parent)
    if not Path(ledger.setup.root).is_dir():
        return False
    for step in ledger.steps:
        store = CorrectionStore(step)
        if pinned_notes(step) or store.waiting() or any(store.in_place()) or is_output_edited(ledger):
            latest = next((each.name for each in steps_of_job(runs, step.setup, step.recipe)), None)
            if latest == ledger.name:
                return True
    return False


def read_corrections(ledger: Ledger, workspace: Workspace, notice: Notify) -> None:
    """From each step's output file, before any work is done or taken back."""
    for step in ledger.steps:
        if has_output_file(step.recipe) and not ledger.setup.dry:
            follow_corrections(step, _output_of(step, workspace), workspace, notice)


def is_output_edited(ledger: Ledger) -> bool:
    workspace = Workspace(Path(ledger.setup.root))
    outputs = [(step, _output_of(step, workspace)) for step in ledger.steps if step.outline.output]
    return any(file.is_file() and not is_same_file(step.last_written(file.name), file) for step, file in outputs)


def _output_of(step: StepLedger, workspace: Workspace) -> Path:
    """Whether a file can be written there is asked when the step starts."""
    return (workspace.root / (step.outline.output or "")).resolve()


def set_result(job: Job, number: int, result: dict[str, Any]) -> str | None:
    """Makes this valid result the item's. Gives the reason if the output file could not follow."""
    step = job.ledger.steps[step_of(number)]
    if step.items.states([number])[number] in ("retired", "replaced"):
        raise InputError("A refresh has retired this item, or done it again. Set its value in the later batch.")
    with step.transaction(durable=True):
        CorrectionStore(step).record([(step.items.get(number), result)])
    write_results(step, job.workspace, job.notice)
    return step.step_state.output_problem
