"""Writes a job's output file, whole, without losing what the user has put there."""

import errno
import filecmp
import itertools
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from orchestrator.core.errors import InputError, ItemError
from orchestrator.diff.merge import merge
from orchestrator.ledger.ledger import Ledger
from orchestrator.recipe.paths import suffix
from orchestrator.recipe.schema import Recipe
from orchestrator.sinks.output_format import BY, OutputRow, write_output
from orchestrator.sinks.output_merge import Clash, Unreadable, merge_rows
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


def last_written(ledger: Ledger, name: str) -> Path:
    return ledger.folder / f"written-{name}"


def remove_temporary(recipe: Recipe, workspace: Workspace) -> None:
    """After a kill."""
    if recipe.output:
        with suppress(InputError):  # The path is in other use by now.
            files.temporary(output_file(recipe, workspace)).unlink(missing_ok=True)


def write_results(recipe: Recipe, workspace: Workspace, ledger: Ledger, notice: Callable[[str], None]) -> None:
    if recipe.output is None:
        return
    problem = _write(recipe, output_file(recipe, workspace), ledger, notice)
    with ledger.transaction():
        ledger.step_state.output_problem = problem
        ledger.step_state.results_due = False


def _write(recipe: Recipe, file: Path, ledger: Ledger, notice: Callable[[str], None]) -> str | None:
    """The run's folder keeps what was last written, as the base for a merge with the user's edits."""
    assert recipe.output
    last = last_written(ledger, file.name)
    draft, merged = ledger.folder / f"latest-{file.name}", ledger.folder / f"merged-{file.name}"
    if _same(draft, file) or (draft.exists() and _same(merged, file)):  # A kill came just after the file was replaced.
        draft.replace(last)
    merged.unlink(missing_ok=True)
    if file.exists() and not last.exists() and not ledger.batches.latest():
        return None  # An earlier run's results are worth more than a file with none.
    with draft.open("wb") as stream:
        results = write_output(stream, recipe, lambda: _outcomes(ledger))
    source, seen = draft, _stamp(file)
    if seen and not last.exists():
        notice(f"{recipe.output.path} was replaced. Its old content is in {_back_up(file, ledger.folder)}.")
    elif seen and not _same(last, file):
        small = file.stat().st_size + draft.stat().st_size <= LARGEST_MERGE
        if not small or (data := _merged(last, draft, file, results)) is None:
            return _left_alone(recipe.output.path, draft)
        merged.write_bytes(data)
        source = merged
    # In this order on the disk, or after a power cut old results would pass for the user's edits.
    files.flush(ledger.folder, [draft.name, merged.name])
    if not (_same(source, file) or _replace(file, source, seen)):
        return _left_alone(recipe.output.path, draft)
    files.flush(file.parent, [file.name])
    draft.replace(last)
    merged.unlink(missing_ok=True)
    return None


def _merged(last: Path, draft: Path, file: Path, results: list[str]) -> bytes | None:
    sides = last.read_bytes(), draft.read_bytes(), file.read_bytes()
    if sides[0] == sides[1] and BY not in results:
        return sides[2]  # The run has nothing new, so the user's copy stays as it is, to the byte.
    try:
        return merge_rows(*sides, is_csv=suffix(file.name) == ".csv", results=results)
    except Clash:
        return None
    except Unreadable:
        return merge(*sides)


def _back_up(file: Path, folder: Path) -> Path:
    names = (folder / f"replaced-{f'{number}-' * (number > 1)}{file.name}" for number in itertools.count(1))
    backup = next(name for name in names if not name.exists() or _same(name, file))
    if not backup.exists():
        shutil.copy2(file, backup)
    files.flush(folder, [backup.name])
    return backup


def _outcomes(ledger: Ledger) -> Iterator[OutputRow]:
    for standing in ledger.items.standings():
        error = standing.error or NOT_FINISHED.get(standing.state)
        yield OutputRow(standing.item, standing.result, error, standing.worker)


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
