"""Scratch folders. Each is locked by the run that made it, so one that nobody has locked is abandoned."""

import errno
import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.core.errors import InputError, Paused
from orchestrator.process.guardian import remove_tree

_NAME = re.compile(r"orchestrator-scratch-([0-9a-f]{16})")
_AS_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
# A command may clear up after a write has failed, so the folder need not be quite full any more.
_FULL_BYTES, _NEARLY_FULL_BYTES = 64 << 10, 1 << 30


def new_path(outside: Path | None) -> Path:
    """Only names the folder, since the guardian must know the name before the folder exists."""
    return _temp_folder(outside) / f"orchestrator-scratch-{os.urandom(8).hex()}"


def marker(scratch: Path) -> str:
    """Names the environment variable that the run's descendants carry. It is unique, so that runs can nest."""
    return f"ORCHESTRATOR_CHILD_{scratch.name.rpartition('-')[2]}"


def _temp_folder(outside: Path | None) -> Path:
    # tempfile.gettempdir() writes a trial file, which a kill would leave behind, and may settle on the current folder.
    for name in filter(None, (os.environ.get("TMPDIR"), "/tmp", "/var/tmp")):
        folder = Path(name).resolve()
        inside = outside is not None and folder.is_relative_to(outside.resolve())
        if not inside and folder.is_dir() and os.access(folder, os.W_OK | os.X_OK):
            return folder
    raise InputError("There is no writable temporary folder outside the workspace. Set TMPDIR to one.")


def create(scratch: Path) -> int:
    """Makes the folder and returns the descriptor that holds its lock."""
    while True:
        scratch.mkdir(mode=0o700)
        # Until it is locked, another run may take it for abandoned and remove it.
        with suppress(FileNotFoundError):
            lock = os.open(scratch, _AS_FOLDER)
            with suppress(OSError):  # Where folders cannot be locked, none is ever taken for abandoned.
                fcntl.flock(lock, fcntl.LOCK_SH)
            if scratch.exists():
                return lock
            os.close(lock)


@contextmanager
def must_have_room(scratch: Path) -> Iterator[None]:
    """Wraps writes to a scratch folder, whose own errors name a file that is being copied, or none."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise _full(scratch) from None
        raise


def require_room(scratch: Path, output: str) -> None:
    """Pauses the run if a command failed, with this output, because the scratch folder is full."""
    room = os.statvfs(scratch)
    complains = any(os.strerror(number).lower() in output.lower() for number in _NO_ROOM)
    lacks_bytes = room.f_blocks and room.f_bavail * room.f_frsize < (_NEARLY_FULL_BYTES if complains else _FULL_BYTES)
    lacks_names = room.f_files and room.f_favail < (1000 if complains else 1)
    if lacks_bytes or lacks_names:
        raise _full(scratch)


def _full(scratch: Path) -> Paused:
    return Paused(
        f"The temporary folder {scratch.parent} is full. Nothing is lost. "
        "Free some disk space there, or set TMPDIR to another folder, then try again."
    )


def remove_abandoned(parent: Path) -> None:
    """Does the work of guardians that died with their runs."""
    with suppress(OSError):
        for name in filter(_NAME.fullmatch, os.listdir(parent)):
            with suppress(OSError):
                _remove_if_unlocked(parent / name)


def _remove_if_unlocked(scratch: Path) -> None:
    lock = os.open(scratch, _AS_FOLDER)
    try:
        if os.fstat(lock).st_uid == os.getuid():
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            remove_tree(str(scratch))
    finally:
        os.close(lock)
