"""Lets only one command at a time write to a workspace. The lock is on the folder itself, so no file is left in it."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from platformdirs import user_state_path

from orchestrator.core.changes import digest
from orchestrator.core.errors import InputError
from orchestrator.core.frozen import frozen
from orchestrator.ledger.runs import Runs, is_alive, opened, try_lock
from orchestrator.recipe.paths import LEDGER_FILE

# After a kill the lock is held until the run's children are dead, which takes a moment.
PATIENCE_SECONDS = 1.5


@frozen
class Lock:
    root: Path
    descriptors: tuple[int, ...]

    def sign(self, run: Path) -> None:
        """Notes in the user's state folder which run writes here, so that the next command can recover that run."""
        text = json.dumps({"version": 1, "run": str(run), "from_root": os.path.relpath(run.resolve(), self.root)})
        for note in _notes(self.root):
            with suppress(OSError):  # The note is a help, and the lock does not rest on it.
                # A kill while rewriting the note would hide a run that still needs recovery.
                if not note.exists() or note.read_bytes() != text.encode():
                    note.parent.mkdir(parents=True, exist_ok=True)
                    note.write_text(text)


@contextmanager
def locked(root: Path, runs: Runs) -> Iterator[Lock]:
    """Locks the root and shares a lock on every folder above, so that nested workspaces exclude each other."""
    with ExitStack() as stack:
        descriptors = []
        for folder in (root, *root.parents):
            try:
                descriptors.append(stack.enter_context(opened(folder)))
            except PermissionError:
                if folder == root:
                    raise
                continue
            if not try_lock(descriptors[-1], fcntl.LOCK_EX if folder == root else fcntl.LOCK_SH, PATIENCE_SECONDS):
                raise InputError(
                    f"{_holder(folder, runs)} is writing to {folder}. Wait for it to end, or stop it with Ctrl-C. "
                    "`status`, `diff` and `log` work meanwhile."
                )
        yield Lock(root, tuple(descriptors))


def _holder(root: Path, runs: Runs) -> str:
    candidates = [*last_writers(root), *runs.folders()]
    return next((f"Run {folder.name}" for folder in candidates if is_alive(folder)), "Another orchestrator command")


def _notes(root: Path) -> list[Path]:
    """Returns the files that `sign` writes: one named after the path, and one after the inode, which a rename keeps."""
    found = root.stat()
    names = (digest(os.fsencode(root))[:32], f"inode-{found.st_dev}-{found.st_ino}")
    return [user_state_path("orchestrator") / "workspaces" / f"{name}.json" for name in names]


def last_writers(root: Path) -> list[Path]:
    """Returns the folders of runs that may have written here last, in whatever runs folder they are."""
    folders = []
    for note in _notes(root) if root.is_dir() else ():
        with suppress(OSError, ValueError, KeyError):
            fields = json.loads(note.read_text())
            places = [Path(fields["run"]), Path(os.path.normpath(root / fields.get("from_root", fields["run"])))]
            folders += [folder for folder in places if (folder / LEDGER_FILE).exists()]
    return list(dict.fromkeys(folders))
