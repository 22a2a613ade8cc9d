"""Makes what the user has corrected in the output file the results of those rows."""

from pathlib import Path
from typing import Any

from orchestrator.core.errors import InputError, Misfit
from orchestrator.core.events import Notify
from orchestrator.core.wording import some, some_lines
from orchestrator.ledger.corrections import CorrectionStore
from orchestrator.ledger.earlier_runs import does_job, has_written, other_steps
from orchestrator.ledger.ledger import StepLedger
from orchestrator.sinks.output.carried_corrections import as_corrections, place_corrections, without_old_fields
from orchestrator.sinks.output.edited_lists import EditedLists
from orchestrator.sinks.output.edits import EditedOutput, RowEdit
from orchestrator.sinks.output.result_reader import ResultReader
from orchestrator.sinks.output.versions import is_older_version
from orchestrator.workspace import files
from orchestrator.workspace.presence import is_same_file, last_written


def take_corrections(step: StepLedger, file: Path, notice: Notify, *, again: bool = False) -> None:
    """With `again`, it reads even a file that has not been saved since, and so repeats what it had to refuse."""
    written = step.last_written(file.name)
    if not file.is_file() or is_same_file(written, file):
        return
    stamp = list(files.stamp(file.stat()))
    if stamp == step.step_state.output_read and not (again and written.exists()):
        return
    if not written.exists():
        with step.transaction():
            _take_from_earlier_run(step, file, notice)
            step.step_state.output_read = stamp
        return
    if later := next((each.name for each in other_steps(step, later=True) if has_written(each, file)), None):
        notice(f"The later run {later} has written {step.outline.output}, so this run reads no corrections from it.")
    else:
        _take_own(step, written, file, notice)
    step.step_state.output_read = stamp


def _take_own(step: StepLedger, written: Path, file: Path, notice: Notify) -> None:
    output = _edited(step, written, file, notice)
    taken, refused = _validated(step, output, _edits(step, output, written, file, notice))
    if refused:
        notice(
            f"Values in {step.outline.output} that the schema refuses ({len(refused):,}). They stay in the file, but "
            f"are no results until you mend them or the schema:{some_lines(refused)}"
        )
    if news := [(edit.status.item, result) for edit, result in taken if result != edit.status.result]:
        # On the disk before the run's copy takes them on, or a power cut could lose them.
        with step.transaction(durable=True):
            batch = CorrectionStore(step).record(news)
        names = some([item.name for item, _ in news])
        notice(f"Took your corrections from {step.outline.output} ({len(news):,}), as batch {batch}: {names}.")
    if taken:
        step.step_state.results_due = True
        output.absorb([edit for edit, _ in taken])


def has_refused_values(step: StepLedger, written: Path, file: Path) -> bool:
    output = _edited(step, written, file, lambda _: None)
    return bool(_validated(step, output, _edits(step, output, written, file, lambda _: None))[1])


def _validated(
    step: StepLedger, output: EditedOutput, edits: list[RowEdit]
) -> tuple[list[tuple[RowEdit, dict[str, Any]]], list[str]]:
    """The edits that give a valid result, each with that result, and why the others are refused."""
    reader, is_text, taken, refused = ResultReader(step.recipe), output.gives_text, [], []
    for edit in edits:
        try:
            taken.append((edit, reader.valid(reader.read(edit.status.result or {}, edit.given, is_text=is_text))))
        except Misfit as misfit:
            refused.append(f"{edit.status.item.name}: {misfit}")
    return taken, refused


def _take_from_earlier_run(step: StepLedger, file: Path, notice: Notify) -> None:
    """Until a run first writes the file, what the user edits is an earlier run's output."""
    earlier = other_steps(step)
    writer = next((each for each in earlier if has_written(each, file)), None)
    if writer is None or not does_job(writer, step.setup, step.recipe):
        return
    before = set(step.step_state.edits_taken)
    if is_same_file(written := last_written(writer, file), file) and not before:
        return
    output, edited = _edited(writer, written, file, notice), []
    reader = ResultReader(step.recipe, output.format)
    for edit in _edits(writer, output, written, file, notice):
        start = without_old_fields(edit.status.result or {}, writer, step)
        result = reader.read(start, without_old_fields(edit.given, writer, step), is_text=output.gives_text)
        if result != start:
            edited.append((edit.status.item, result))
    step.step_state.edits_taken = numbers = [item.number for item, _ in edited]
    # An edit that has been taken and is now gone was the user's second thought, which counts as well.
    if restored := before.difference(numbers):
        statuses = (each for each in writer.items.statuses() if each.item.number in restored)
        edited += [(each.item, without_old_fields(each.result, writer, step)) for each in statuses if each.result]
    CorrectionStore(step).add_waiting(as_corrections(writer, edited))
    if edited and step.is_listed:
        place_corrections(step, notice)


def _edited(step: StepLedger, written: Path, file: Path, notice: Notify) -> EditedOutput:
    assert step.recipe.output
    return (EditedLists if step.recipe.output.each else EditedOutput)(step, written, file, notice)


def _edits(step: StepLedger, output: EditedOutput, written: Path, file: Path, notice: Notify) -> list[RowEdit]:
    if is_older_version(step, written, file):
        notice(f"{step.outline.output} is older than what run {step.name} wrote, so no corrections are read from it.")
        return []
    try:
        return output.edits()
    except InputError as error:
        notice(f"No corrections could be read from {error}")
        return []
