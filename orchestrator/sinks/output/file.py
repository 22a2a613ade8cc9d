"""Writes a job's output file, whole, without losing what the user has put there."""

import errno
import itertools
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, cast

from orchestrator.core.errors import InputError, ItemError
from orchestrator.core.events import Notify
from orchestrator.diff.merge import merge
from orchestrator.ledger.ledger import StepLedger
from orchestrator.recipe.paths import is_stream
from orchestrator.recipe.schema import Recipe
from orchestrator.sinks.output.corrections import has_refused_values, take_corrections
from orchestrator.sinks.output.edits import EditedOutput
from orchestrator.sinks.output.formats.base import Format, OutputTable, Unreadable, Unwritable
from orchestrator.sinks.output.formats.json_lines import JsonLines
from orchestrator.sinks.output.formats.registry import format_of
from orchestrator.sinks.output.merge import Clash, Merged, has_same_rows, merge_rows
from orchestrator.sinks.output.table import Columns, step_table
from orchestrator.sources.output_rows import BY
from orchestrator.workspace import files
from orchestrator.workspace.presence import is_same_file, last_written
from orchestrator.workspace.workspace import Workspace

LARGEST_MERGE = 32 * 2**20
USUAL_COMPRESSION = 10
"""An xlsx or Parquet file counts as this many times its size, since a merge holds it unpacked in memory."""
_BOTH_CHANGED = "has been edited in rows that the run also changes"
_TOO_LARGE = "has edits besides corrections, and is too large to merge"


class _LeftAlone(Exception):
    """The user's copy cannot be written without losing an edit. The message says why."""


def output_file(recipe: Recipe, workspace: Workspace) -> Path:
    assert recipe.output
    try:
        file = workspace.root / workspace.resolve(recipe.output.path)
    except ItemError as error:
        raise InputError(f"output.path cannot be used: {error}.") from None
    if file.is_dir() or any(folder.is_file() for folder in file.parents):
        raise InputError(f"output.path cannot be used: no file can be written at {recipe.output.path}.")
    return file


def has_output_file(recipe: Recipe) -> bool:
    """False for standard output, which the command line writes once the run has ended."""
    return recipe.output is not None and not is_stream(recipe.output.path)


def remove_temporary(recipe: Recipe, workspace: Workspace) -> None:
    """Removes the half-written file that a killed run may have left."""
    if has_output_file(recipe):
        with suppress(InputError):  # The path is in other use by now.
            files.temporary(output_file(recipe, workspace)).unlink(missing_ok=True)


def write_results(step: StepLedger, workspace: Workspace, notice: Notify) -> None:
    if step.recipe.output is None or not step.is_listed:
        return
    if not has_output_file(step.recipe):
        step.step_state.results_due = False
        return
    file = output_file(step.recipe, workspace)
    _finish_last_write(step, file)
    seen = _stamp(file)
    take_corrections(step, file, notice)
    problem = _write(step, file, seen, notice)
    with step.transaction():
        step.step_state.output_problem = problem
        step.step_state.results_due = False


def follow_corrections(step: StepLedger, file: Path, workspace: Workspace, notice: Notify) -> None:
    """Takes the user's corrections from the output file, and writes it again if there were any."""
    before = step.batches.latest()
    _finish_last_write(step, file)
    take_corrections(step, file, notice, again=True)
    if step.batches.latest() > before:
        write_results(step, workspace, notice)


def _finish_last_write(step: StepLedger, file: Path) -> None:
    """Updates the run's copy if a kill came just after a write. Otherwise new results would pass for edits."""
    if (written := last_written(step, file)) != step.last_written(file.name):
        written.replace(step.last_written(file.name))


def would_change_output(step: StepLedger, workspace: Workspace) -> bool:
    """Whether the output file lacks any of the step's rows and results, or has others. Their spelling is ignored."""
    if not (has_output_file(step.recipe) and step.is_listed):
        return False
    file, form = output_file(step.recipe, workspace), format_of(step.recipe)
    if not file.exists():
        return step.items.tally().total > 0
    with tempfile.NamedTemporaryFile(dir=step.folder, suffix=file.suffix) as latest:
        try:
            form.write(cast(BinaryIO, latest.file), step_table(step)[0])
        except Unwritable:
            return True
        latest.flush()
        return not has_same_rows(Path(latest.name), file, form)


def _write(step: StepLedger, file: Path, seen: files.Stamp | None, notice: Notify) -> str | None:
    """Writes the file, or returns why it could not.

    It works with three files in the run's folder: `latest` has the results as they are now, `last` is what was written
    before, and `merged` is `latest` with the edits that the user has made since `last`.
    """
    recipe, folder, last = step.recipe, step.folder, step.last_written(file.name)
    assert recipe.output
    latest, merged = (folder / step.scope.file_name(f"{kind}-{file.name}") for kind in ("latest", "merged"))
    merged.unlink(missing_ok=True)
    if seen and not last.exists() and not _has_results(step):
        return None  # An earlier run's results are worth more than a file with none.
    table, columns = step_table(step)
    try:
        with latest.open("wb") as stream:
            format_of(recipe).write(stream, table)
    except Unwritable as reason:
        return _not_written(recipe.output.path, latest, table, reason)
    source = latest
    if seen and not last.exists():
        if not is_same_file(latest, file):
            notice(f"{recipe.output.path} was replaced. Its old content is in {_back_up(file, folder)}.")
    elif seen and not is_same_file(last, file):
        try:
            source = _with_edits(step, file, latest, merged, columns, notice)
        except _LeftAlone as why:
            return _left_alone(recipe.output.path, latest, str(why))
    # The files must reach the disk in this order, or after a power cut old results would pass for the user's edits.
    files.flush(folder, [latest.name, merged.name])
    if not (is_same_file(source, file) or _replace(file, source, seen)):
        return _left_alone(recipe.output.path, latest, _BOTH_CHANGED)
    files.flush(file.parent, [file.name])
    latest.replace(last)
    merged.unlink(missing_ok=True)
    return None


def _has_results(step: StepLedger) -> bool:
    """No input rows give an empty output. No files do not, since files may drop out of the list once they are done."""
    tally = step.items.tally()
    if not tally.total and step.recipe.items.kind in ("row", "aggregate"):
        return True
    return step.batches.has_landed() or 0 < tally.done == tally.total


def _with_edits(step: StepLedger, file: Path, latest: Path, merged: Path, columns: Columns, notice: Notify) -> Path:
    """Gives the file that is to take the place of the user's edited copy: `latest`, or else `merged`."""
    form, last = format_of(step.recipe), step.last_written(file.name)
    size = (file.stat().st_size + latest.stat().st_size) * (USUAL_COMPRESSION if form.is_binary else 1)
    is_large = size > LARGEST_MERGE
    if (form.is_binary or not is_large) and BY not in columns.ours and not _has_news(form, last, latest):
        shutil.copyfile(file, merged)  # The user's copy stays as it is, to the byte.
        return merged
    with suppress(InputError):  # A file that cannot be read is left alone below.
        if extras := form.extras(file):
            raise _LeftAlone(f"has {extras} of yours that writing it would lose")
    if step.recipe.output and step.recipe.output.each:
        # The rows of one item cannot be told apart, so a merge could put an edit on the wrong one.
        # Such a file is written anew, and `latest` already has the corrections.
        if has_refused_values(step, last, file):
            raise _LeftAlone("has values of yours that need mending")
    elif not is_large and (both := _merged(last, latest, file, form, columns)):
        merged.write_bytes(both.data)
        if both.outdated or (form.is_binary and not is_same_file(merged, file)):
            notice(_back_up_edited(step, file, both.outdated))
        return merged
    elif not EditedOutput(step, last, file, lambda _: None).is_only_saved_again():
        raise _LeftAlone(_TOO_LARGE if is_large else _BOTH_CHANGED)
    notice(_back_up_edited(step, file))
    return latest


def _back_up_edited(step: StepLedger, file: Path, outdated: int = 0) -> str:
    """Saves the user's copy, and returns the notice that says why. `outdated` counts the edits that no longer apply."""
    name, where = step.outline.output, f"Your copy is in {_back_up(file, step.folder)}."
    if not outdated:
        return f"{name} is written in the run's own format. {where}"
    return (
        f"Some rows that you edited in {name} have changed or left the input, so those edits "
        f"no longer apply ({outdated:,}). {where}"
    )


def _has_news(form: Format, last: Path, latest: Path) -> bool:
    if is_same_file(last, latest):
        return False
    # In a binary file, a correction that was typed as text has other bytes than the number that it stands for.
    return not form.is_binary or any(
        old != new for old, new in itertools.zip_longest(form.rows(last), form.rows(latest))
    )


def _merged(last: Path, latest: Path, file: Path, form: Format, columns: Columns) -> Merged | None:
    try:
        return merge_rows(last, latest, file, form, columns)
    except (Clash, Unwritable):
        return None
    except Unreadable:
        data = None if form.is_binary else merge(last.read_bytes(), latest.read_bytes(), file.read_bytes())
        return None if data is None else Merged(data)


def _back_up(file: Path, folder: Path) -> Path:
    marks = itertools.chain([""], (f"{number}-" for number in itertools.count(2)))
    names = (folder / f"replaced-{mark}{file.name}" for mark in marks)
    backup = next(name for name in names if not name.exists() or is_same_file(name, file))
    if not backup.exists():
        shutil.copy2(file, backup)
    files.flush(folder, [backup.name])
    return backup


def _stamp(file: Path) -> files.Stamp | None:
    try:
        return files.stamp(file.stat())
    except FileNotFoundError:
        return None


def _replace(file: Path, source: Path, seen: files.Stamp | None) -> bool:
    """False if the file has been saved since it was `seen`."""
    file.parent.mkdir(parents=True, exist_ok=True)
    temporary = files.temporary(file)
    try:
        if file.exists() and not (file.stat().st_mode & 0o222 and os.access(file, os.W_OK)):
            raise PermissionError(errno.EACCES, "it is read-only")
        with temporary.open("wb") as stream, source.open("rb") as content:
            files.inherit(stream.fileno(), file)
            if file.exists():
                shutil.copymode(file, temporary)
            shutil.copyfileobj(content, stream)
            stream.flush()
            os.fsync(stream.fileno())
        if _stamp(file) != seen:
            temporary.unlink()
            return False
        temporary.replace(file)
    except OSError as error:
        temporary.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(file)) from None
    return True


def _not_written(path: str, latest: Path, table: OutputTable, reason: Unwritable) -> str:
    latest.unlink()
    with (whole := latest.with_suffix(".jsonl")).open("wb") as stream:
        JsonLines().write(stream, table)
    return (
        f"{path} was not written, because {reason}. All the results are in {whole}. To have them written at no cost, "
        "end output.path in .csv, .jsonl or .parquet, and run `orchestrator resume --recipe RECIPE`."
    )


def _left_alone(path: str, latest: Path, why: str) -> str:
    return (
        f"{path} {why}, so it was left alone. The results are in "
        f"{latest}. To have them written to {path}, move your copy away and run `orchestrator resume`."
    )
