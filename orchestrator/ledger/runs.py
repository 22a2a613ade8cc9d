"""The folder that holds the runs: naming, finding and creating them, and telling which are alive."""

import fcntl
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from difflib import get_close_matches
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.ledger.ledger import Ledger
from orchestrator.recipe.paths import LEDGER_FILE, SAVED_INPUT

RUN_NAME = re.compile(r"\d{8}-\d{6}-\d{3}-.*")


def try_lock(descriptor: int, kind: int, patience: float = 0) -> bool:
    """Tries for `patience` seconds. The kernel drops the lock when its process dies, so no lock is ever stale."""
    deadline = time.monotonic() + patience
    while True:
        try:
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.02)
        else:
            return True


@contextmanager
def opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def is_alive(folder: Path) -> bool:
    with opened(folder) as descriptor:
        return not try_lock(descriptor, fcntl.LOCK_SH)


@contextmanager
def writing(folder: Path, near: Path = Path()) -> Iterator[Ledger]:
    """Opens the run's ledger for writing, which only one process may do at a time."""
    with opened(folder) as descriptor:
        # A reader that asks whether the run is alive holds the lock for an instant.
        if not try_lock(descriptor, fcntl.LOCK_EX, patience=1):
            raise InputError(f"Run {folder.name} is going on in another process. Wait for it, or stop it with Ctrl-C.")
        with Ledger(folder, write=True, near=near) as ledger:
            yield ledger


class Runs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{folder} is a file, so it cannot hold runs. Name a folder with --runs-dir.")

    def folders(self) -> list[Path]:
        """Returns the folder of each run, newest first."""
        return sorted((path.parent for path in self.folder.glob(f"*/{LEDGER_FILE}")), reverse=True)

    def ledgers(self, near: Path = Path(), first: Iterable[Path] = ()) -> Iterator[Ledger]:
        """Each run that is set up, newest first, and open for reading until the next is asked for.

        Those that are damaged or from a newer version are left out: they must not stand in the way of another run.
        The runs in the folders `first` come before the others, and may be in another runs folder.
        """
        for folder in dict.fromkeys((*first, *self.folders())):
            try:
                ledger = Ledger(folder, near=near)
            except InputError:
                continue
            with ledger:
                if ledger.is_set_up:
                    yield ledger

    def working_on(self, root: Path) -> Iterator[Ledger]:
        """The runs of one workspace, as `ledgers` gives them."""
        return (ledger for ledger in self.ledgers(root) if ledger.works_on(root))

    def find(self, name: str | None) -> Path:
        """The run with this name, or the only one whose name holds it. By default the latest that was not dry."""
        if name is None:
            return self._latest()
        names = [folder.name for folder in self.folders() if _is_set_up(folder)]
        wanted = Path(name).name
        found = [wanted] if wanted in names else [each for each in names if wanted in each]
        if len(found) == 1:
            return self.folder / found[0]
        near = found[:5] or get_close_matches(wanted, names, 1)
        hint = f"Did you mean {' or '.join(near)}?" if near else "`orchestrator runs` lists them."
        raise InputError(f"{'More than one' if found else 'No'} run in {self.folder} is called {name!r}. {hint}")

    def _latest(self) -> Path:
        dry = None
        for folder in self.folders():
            with Ledger(folder) as ledger:
                if ledger.is_set_up and not ledger.setup.dry:
                    return folder
                dry = dry or (ledger.is_set_up and folder.name)
        if dry:
            raise InputError(f"{self.folder} holds only dry runs. To see one, give its name: {dry}")
        raise InputError(
            f"There are no runs in {self.folder}. Start one with `orchestrator run RECIPE`, or pass --runs-dir."
        )

    @contextmanager
    def create(self, label: str, *, keep_blank: bool = True) -> Iterator[Ledger]:
        """Opens a new run's ledger. A run that is refused before anything was spent or changed leaves no trace."""
        had_folder = self.folder.exists()
        self.folder.mkdir(parents=True, exist_ok=True)
        self._remove_abandoned()
        with self._new_folder(label) as folder, Ledger(folder, write=True) as ledger:
            try:
                (folder / ".gitignore").write_text("*\n")
                ledger.database.create_tables()
                _sync_folders(self.folder, self.folder.parent)
                yield ledger
            except InputError:
                keep_blank = False
                raise
            finally:
                if not ledger.is_set_up or (not keep_blank and _is_blank(ledger)):
                    shutil.rmtree(folder, ignore_errors=True)
                    if not had_folder and not os.listdir(self.folder):
                        self.folder.rmdir()

    @contextmanager
    def _new_folder(self, label: str) -> Iterator[Path]:
        """Makes and locks a run's folder. The runs folder is never locked, since it may be or hold the workspace."""
        label = re.sub(r"[^A-Za-z0-9_]+", "-", label).strip("-")[:40] or "run"
        while True:
            # In UTC, so that names sort by age across a change of clocks.
            now = datetime.now(UTC)
            folder = self.folder / f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}-{label}"
            try:
                folder.mkdir(mode=0o700)
            except FileExistsError:
                continue
            with ExitStack() as stack:
                # Until it is locked, another command may take it for abandoned and remove it.
                with suppress(FileNotFoundError):
                    fcntl.flock(stack.enter_context(opened(folder)), fcntl.LOCK_EX)
                if folder.exists():
                    yield folder
                    return

    def _remove_abandoned(self) -> None:
        for folder in self.folder.iterdir():
            if not RUN_NAME.fullmatch(folder.name) or not folder.is_dir():
                continue
            with suppress(FileNotFoundError, PermissionError), opened(folder) as descriptor:
                if try_lock(descriptor, fcntl.LOCK_SH) and _is_abandoned(folder):
                    shutil.rmtree(folder)


def _is_abandoned(folder: Path) -> bool:
    ours = all(name in (".gitignore", SAVED_INPUT) or name.startswith(LEDGER_FILE) for name in os.listdir(folder))
    return ours and not ((folder / LEDGER_FILE).exists() and _is_set_up(folder))


def _sync_folders(*folders: Path) -> None:
    """SQLite syncs the run's own folder, but a power cut could still lose that folder's name."""
    for folder in folders:
        with suppress(OSError), opened(folder) as descriptor:
            os.fsync(descriptor)


def _is_set_up(folder: Path) -> bool:
    try:
        with Ledger(folder) as ledger:
            return ledger.is_set_up
    except InputError:
        return True  # Damaged, or from a newer version: whoever opens it is told.


def _is_blank(ledger: Ledger) -> bool:
    return not (ledger.batches.has_landed() or ledger.requests.totals().requests or ledger.intents.open())
