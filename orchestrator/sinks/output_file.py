"""Writes a job's output file, whole, without losing what the user has put there."""

import errno
import filecmp
import io
import itertools
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from orchestrator.core.errors import InputError, ItemError
from orchestrator.diff.merge import merge
from orchestrator.ledger.ledger import StepLedger
from orchestrator.recipe.paths import suffix
from orchestrator.recipe.schema import Recipe
from orchestrator.sinks.output_format import BY, OutputRow, write_output
from orchestrator.sinks.output_merge import Clash, Merged, Unreadable, has_same_rows, merge_rows
from orchestrator.workspace import files
from orchestrator.workspace.workspace import Workspace

NOT_FINISHED = {"pending": "pending: the run has not finished this item", "undone": "undone"}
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
    problem = _write(step, output_file(step.recipe, workspace), notice)
    with step.transaction():
        step.step_state.output_problem = problem
        step.step_state.results_due = False


def would_change_output(step: StepLedger, workspace: Workspace) -> bool:
    """Whether the output file lacks any of the step's rows and results, or has others. Their spelling is ignored."""
    if step.recipe.output is None or not step.is_listed:
        return False
    file, draft = output_file(step.recipe, workspace), io.BytesIO()
    if not file.exists():
        return step.items.tally().total > 0
    write_output(draft, step.recipe, lambda: _outcomes(step))
    return not has_same_rows(draft.getvalue(), file.read_bytes(), is_csv=suffix(file.name) == ".csv")


def _write(step: StepLedger, file: Path, notice: Callable[[str], None]) -> str | None:
    """The run's folder keeps what was last written, as the base for a merge with the user's edits."""
    recipe, folder, last = step.recipe, step.folder, step.last_written(file.name)
    assert recipe.output
    draft, merged = (folder / step.scope.file_name(f"{kind}-{file.name}") for kind in ("latest", "merged"))
    if _same(draft, file) or (draft.exists() and _same(merged, file)):  # A kill came just after the file was replaced.
        draft.replace(last)
    merged.unlink(missing_ok=True)
    if file.exists() and not last.exists() and not step.batches.has_landed():
        return None  # An earlier run's results are worth more than a file with none.
    with draft.open("wb") as stream:
        results = write_output(stream, recipe, lambda: _outcomes(step))
    source, seen = draft, _stamp(file)
    if seen and not last.exists():
        notice(f"{recipe.output.path} was replaced. Its old content is in {_back_up(file, folder)}.")
    elif seen and not _same(last, file):
        small = file.stat().st_size + draft.stat().st_size <= LARGEST_MERGE
        if not small or (both := _merged(recipe, last, draft, file, results)) is None:
            return _left_alone(recipe.output.path, draft)
        if both.outdated:
            notice(
                f"Some rows that you edited in {recipe.output.path} have changed or left the input, so those edits no "
                f"longer apply ({both.outdated:,}). Your copy is in {_back_up(file, folder)}."
            )
        merged.write_bytes(both.data)
        source = merged
    # In this order on the disk, or after a power cut old results would pass for the user's edits.
    files.flush(folder, [draft.name, merged.name])
    if not (_same(source, file) or _replace(file, source, seen)):
        return _left_alone(recipe.output.path, draft)
    files.flush(file.parent, [file.name])
    draft.replace(last)
    merged.unlink(missing_ok=True)
    return None


def _merged(recipe: Recipe, last: Path, draft: Path, file: Path, results: list[str]) -> Merged | None:
    sides, items = (last.read_bytes(), draft.read_bytes(), file.read_bytes()), recipe.items
    if sides[0] == sides[1] and BY not in results:
        return Merged(sides[2])  # The run has nothing new, so the user's copy stays as it is, to the byte.
    key = [items.id] if items.id else items.columns
    try:
        is_csv = suffix(file.name) == ".csv"
        return merge_rows(*sides, is_csv=is_csv, results=results, key=[*key, *items.for_each] if key else [])
    except Clash:
        return None
    except Unreadable:
        return None if (data := merge(*sides)) is None else Merged(data)


def _back_up(file: Path, folder: Path) -> Path:
    marks = itertools.chain([""], (f"{number}-" for number in itertools.count(2)))
    names = (folder / f"replaced-{mark}{file.name}" for mark in marks)
    backup = next(name for name in names if not name.exists() or _same(name, file))
    if not backup.exists():
        shutil.copy2(file, backup)
    files.flush(folder, [backup.name])
    return backup


def _outcomes(step: StepLedger) -> Iterator[OutputRow]:
    for status in step.items.statuses():
        error = status.error or NOT_FINISHED.get(status.state)
        yield OutputRow(status.item, status.result, error, status.worker)


def _same(one: Path, other: Path) -> bool:
    filecmp.clear_cache()
    return one.exists() and other.exists() and filecmp.cmp(one, other, shallow=False)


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


def _left_alone(path: str, draft: Path) -> str:
    return (
        f"{path} has been edited in rows that the run also changes, so it was left alone. The results are in "
        f"{draft}. To have them written to {path}, move your copy away and run `orchestrator resume`."
    )
