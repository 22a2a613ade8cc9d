"""Writes a job's output file, whole, without losing what the user has put there."""

import errno
import io
import itertools
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from orchestrator.core.errors import InputError, ItemError
from orchestrator.diff.merge import merge
from orchestrator.ledger.ledger import StepLedger
from orchestrator.recipe.paths import suffix
from orchestrator.recipe.schema import Recipe
from orchestrator.sinks.corrections import take_corrections
from orchestrator.sinks.output_edits import EditedOutput
from orchestrator.sinks.output_format import Columns, write_output
from orchestrator.sinks.output_merge import Clash, Merged, Unreadable, has_same_rows, merge_rows
from orchestrator.sources.output_rows import BY, output_rows
from orchestrator.workspace import files
from orchestrator.workspace.presence import is_same_file, last_written
from orchestrator.workspace.workspace import Workspace

LARGEST_MERGE = 32 * 2**20


def output_file(recipe: Recipe, workspace: Workspace) -> Path:
    assert recipe.output
    try:
        file = workspace.root / workspace.resolve(recipe.output.path)
    except ItemError as error:
        raise InputError(f"output.path cannot be used: {error}.") from None
    if file.is_dir() or any(folder.is_file() for folder in file.parents):
        raise InputError(f"output.path cannot be used: no file can be written at {recipe.output.path}.")
    return file


def remove_temporary(recipe: Recipe, workspace: Workspace) -> None:
    """After a kill."""
    if recipe.output:
        with suppress(InputError):  # The path is in other use by now.
            files.temporary(output_file(recipe, workspace)).unlink(missing_ok=True)


def write_results(step: StepLedger, workspace: Workspace, notice: Callable[[str], None]) -> None:
    if step.recipe.output is None or not step.is_listed:
        return
    file = output_file(step.recipe, workspace)
    _finish_last_write(step, file)
    seen = _stamp(file)
    take_corrections(step, file, notice)
    problem = _write(step, file, seen, notice)
    with step.transaction():
        step.step_state.output_problem = problem
        step.step_state.results_due = False


def follow_corrections(step: StepLedger, file: Path, workspace: Workspace, notice: Callable[[str], None]) -> None:
    """Takes the user's corrections from the output file, and writes it again if there were any."""
    before = step.batches.latest()
    _finish_last_write(step, file)
    take_corrections(step, file, notice, again=True)
    if step.batches.latest() > before:
        write_results(step, workspace, notice)


def _finish_last_write(step: StepLedger, file: Path) -> None:
    """After a kill. Otherwise the run's own results would pass for the user's edits."""
    if (written := last_written(step, file)) != step.last_written(file.name):
        written.replace(step.last_written(file.name))


def would_change_output(step: StepLedger, workspace: Workspace) -> bool:
    """Whether the output file lacks any of the step's rows and results, or has others. Their spelling is ignored."""
    if step.recipe.output is None or not step.is_listed:
        return False
    file, draft = output_file(step.recipe, workspace), io.BytesIO()
    if not file.exists():
        return step.items.tally().total > 0
    write_output(draft, step.recipe, lambda: output_rows(step))
    return not has_same_rows(draft.getvalue(), file.read_bytes(), is_csv=suffix(file.name) == ".csv")


def _write(step: StepLedger, file: Path, seen: files.Stamp | None, notice: Callable[[str], None]) -> str | None:
    """The run's folder keeps what was last written, as the base for a merge with the user's edits."""
    recipe, folder, last = step.recipe, step.folder, step.last_written(file.name)
    assert recipe.output
    draft, merged = (folder / step.scope.file_name(f"{kind}-{file.name}") for kind in ("latest", "merged"))
    merged.unlink(missing_ok=True)
    tally = step.items.tally()
    if seen and not last.exists() and not (step.batches.has_landed() or 0 < tally.done == tally.total):
        return None  # An earlier run's results are worth more than a file with none.
    with draft.open("wb") as stream:
        columns = write_output(stream, recipe, lambda: output_rows(step))
    source = draft
    if seen and not last.exists():
        if not is_same_file(draft, file):
            notice(f"{recipe.output.path} was replaced. Its old content is in {_back_up(file, folder)}.")
    elif seen and not is_same_file(last, file):
        if both := _merged(last, draft, file, columns):
            if both.outdated:
                notice(
                    f"Some rows that you edited in {recipe.output.path} have changed or left the input, so those edits "
                    f"no longer apply ({both.outdated:,}). Your copy is in {_back_up(file, folder)}."
                )
            merged.write_bytes(both.data)
            source = merged
        elif EditedOutput(step, last, file, lambda _: None).is_only_saved_again():
            notice(
                f"{recipe.output.path} is written in the run's own format. Your copy is in {_back_up(file, folder)}."
            )
        else:
            return _left_alone(recipe.output.path, draft, is_large=_is_large(draft, file))
    # In this order on the disk, or after a power cut old results would pass for the user's edits.
    files.flush(folder, [draft.name, merged.name])
    if not (is_same_file(source, file) or _replace(file, source, seen)):
        return _left_alone(recipe.output.path, draft)
    files.flush(file.parent, [file.name])
    draft.replace(last)
    merged.unlink(missing_ok=True)
    return None


def _is_large(draft: Path, file: Path) -> bool:
    return file.stat().st_size + draft.stat().st_size > LARGEST_MERGE


def _merged(last: Path, draft: Path, file: Path, columns: Columns) -> Merged | None:
    if _is_large(draft, file):
        return None
    sides = last.read_bytes(), draft.read_bytes(), file.read_bytes()
    if sides[0] == sides[1] and BY not in columns.ours:
        return Merged(sides[2])  # The run has nothing new, so the user's copy stays as it is, to the byte.
    try:
        return merge_rows(*sides, is_csv=suffix(file.name) == ".csv", columns=columns)
    except Clash:
        return None
    except Unreadable:
        return None if (data := merge(*sides)) is None else Merged(data)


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


def _left_alone(path: str, draft: Path, *, is_large: bool = False) -> str:
    why = (
        "has edits besides corrections, and is too large to merge"
        if is_large
        else "has been edited in rows that the run also changes"
    )
    return (
        f"{path} {why}, so it was left alone. The results are in "
        f"{draft}. To have them written to {path}, move your copy away and run `orchestrator resume`."
    )
