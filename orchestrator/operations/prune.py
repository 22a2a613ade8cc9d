"""`prune`: which runs may go, and deleting one so that a kill leaves it either whole or gone."""

import fcntl
import os
import shutil
import sqlite3
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.core.frozen import frozen
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.runs import RUN_NAME, Runs, is_alive, opened, try_lock
from orchestrator.operations.corrections import has_anything_to_hand_on
from orchestrator.recipe.paths import LEDGER_FILE

# Once its ledger has this name, a folder is no run any more, and whoever finds it may finish the deletion.
CONDEMNED = f"{LEDGER_FILE}.pruned"
ALIVE = "it is going on in another process"


@frozen
class Policy:
    """A run goes only if both `older_than` (in seconds) and `keep` let it."""

    older_than: float = 0
    keep: int = 0
    unfinished: bool = False


@frozen
class OldRun:
    folder: Path
    state: str = "unknown"
    written: float = 0
    size: int = 0
    obstacle: str | None = None
    """Why it stays, though it is old enough."""


def old_runs(runs: Runs, policy: Policy) -> list[OldRun]:
    """Newest first. Changes nothing."""
    found, seen = [], Counter[bool]()
    for folder in runs.folders():
        with suppress(FileNotFoundError):  # Another prune was quicker.
            if (run := _inspect(folder, policy, alive=is_alive(folder))) is None:
                continue
            # Dry runs are counted apart, so that a few of them do not push out the last run that can be undone.
            # One that was renamed or cannot be read has no place in the order.
            is_dry, is_ranked = run.state == "dry run", run.state != "unknown"
            seen[is_dry] += is_ranked
            if (seen[is_dry] > policy.keep or not is_ranked) and time.time() - run.written >= policy.older_than:
                found.append(run)
    return found


def delete(run: OldRun, policy: Policy) -> str | None:
    """Returns the reason if the run stays after all: it may have been resumed while the user was being asked."""
    with suppress(FileNotFoundError), opened(run.folder) as descriptor:
        if not try_lock(descriptor, fcntl.LOCK_EX, patience=1):
            return ALIVE
        if (now := _inspect(run.folder, policy, alive=False)) is None or now.obstacle:
            return now.obstacle if now else None
        if now.written != run.written:
            return "it has just been used"
        with Ledger(run.folder) as ledger:
            root = ledger.setup.root
        (run.folder / LEDGER_FILE).rename(run.folder / CONDEMNED)
        os.fsync(descriptor)  # A power cut must not bring the ledger back without its log.
        _clear(run.folder)
        _clear_map(Runs(run.folder.parent), root)
    return None


def _clear_map(runs: Runs, root: str) -> None:
    """A map from the Python interface keeps its items in a workspace beside the runs. That goes with its last run."""
    if Path(root).parent != runs.folder.resolve() / "maps":
        return
    if not any(ledger.setup.root == root for ledger in runs.ledgers()):
        shutil.rmtree(root, ignore_errors=True)


def finish_deletions(runs: Runs) -> None:
    """Clears away what a prune that was killed has left."""
    for folder in runs.folder.glob("*"):
        if RUN_NAME.fullmatch(folder.name) and folder.is_dir() and not folder.is_symlink():
            with suppress(FileNotFoundError, PermissionError), opened(folder) as descriptor:
                # Looked at before the lock too, because holding it makes a sound run seem alive.
                if _is_remnant(folder) and try_lock(descriptor, fcntl.LOCK_EX) and _is_remnant(folder):
                    _clear(folder)


def _is_remnant(folder: Path) -> bool:
    names = set(os.listdir(folder))
    return LEDGER_FILE not in names and (CONDEMNED in names or names <= {".gitignore"})


def _clear(folder: Path) -> None:
    # The mark goes after all else but the ignore file, which hides the rest from git and from jobs until the end.
    for path in sorted(folder.iterdir(), key=lambda path: (path.name == ".gitignore", path.name == CONDEMNED)):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    folder.rmdir()


def _inspect(folder: Path, policy: Policy, *, alive: bool) -> OldRun | None:
    """None for a run that was cut off before it began. The next run clears that away."""
    file = folder / LEDGER_FILE
    state, obstacle = "unknown", None
    if folder.is_symlink() or not RUN_NAME.fullmatch(folder.name):
        obstacle = "it is a link or was renamed, so it is yours to delete"
    else:
        try:
            with Ledger(folder) as ledger:
                if not ledger.is_set_up:
                    return None
                state = _state(ledger, alive)
                obstacle = ALIVE if alive else _obstacle(ledger, state, policy)
        except InputError as unreadable:
            obstacle = str(unreadable).removesuffix(".")
        except sqlite3.DatabaseError as error:
            obstacle = f"its ledger cannot be read ({error})"
    # Asked after closing: the last to close a ledger moves its log into it.
    return OldRun(folder, state, file.stat().st_mtime, 0 if obstacle else _size(folder), obstacle)


def _state(ledger: Ledger, alive: bool) -> str:
    if ledger.setup.dry:
        return "dry run"
    return "interrupted" if ledger.state[0] == "running" and not alive else ledger.state[0]


def _obstacle(ledger: Ledger, state: str, policy: Policy) -> str | None:
    if ledger.is_unsettled:
        return f"it was cut off while writing, and `orchestrator resume {ledger.name}` needs it to mend the files"
    if ledger.submissions.open():
        return f"it has paid requests at a provider's batch API, which `orchestrator resume {ledger.name}` collects"
    if Path(ledger.setup.root).is_relative_to(ledger.folder.resolve()):
        return "its workspace is inside it"
    if state in ("paused", "interrupted") and not policy.unfinished:
        return f"it is {state}; --unfinished deletes such runs too"
    if not ledger.setup.dry and has_anything_to_hand_on(ledger):
        return "the next run of its job takes your corrections or pinned notes from it. To drop them, delete its folder"
    return None


def _size(folder: Path) -> int:
    return sum(Path(above, name).lstat().st_size for above, _, names in os.walk(folder) for name in names)
