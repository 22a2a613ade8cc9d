"""Reads and replaces single files, whole or not at all."""

import ctypes
import errno
import glob
import hashlib
import os
import stat
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from orchestrator.core.changes import Content
from orchestrator.core.errors import ItemError
from orchestrator.core.paths import folders_of
from orchestrator.core.text import LARGEST_FILE
from orchestrator.ledger.runs import opened

# Up to here it is quicker to flush files one by one than to flush the whole file system.
FEW_FILES = 100
# Opening follows no link, and does not wait for a pipe to get a writer.
FOR_READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
Stamp = tuple[int, int, int]


class Moved(Exception):
    """A file is not what it was a moment ago. The argument is its path."""


def read(file: Path | str, limit: int = LARGEST_FILE) -> Content | None:
    """Returns None if there is no such file."""
    try:
        descriptor = os.open(file, FOR_READING)
    except FileNotFoundError:
        return None
    except OSError as error:
        if error.errno in (errno.EMFILE, errno.ENFILE, errno.EIO):
            raise
        reason = "it has become a link" if error.errno == errno.ELOOP else f"it cannot be read: {error.strerror}"
        raise ItemError(reason) from None
    try:
        found = os.fstat(descriptor)
        if not stat.S_ISREG(found.st_mode):
            raise ItemError("it is not a regular file")
        if found.st_size > limit:
            raise ItemError(f"it is larger than {limit // 2**20} MB")
        data = os.read(descriptor, found.st_size + 1)
        if len(data) != found.st_size:  # It is being written, or the read was cut short.
            with open(descriptor, "rb", buffering=0, closefd=False) as stream:
                data += stream.read()
        return Content(data, stat.S_IMODE(found.st_mode))
    finally:
        os.close(descriptor)


def head(file: str, count: int) -> bytes:
    """Unlike `read`, `pread` takes nothing out of a pipe. It raises OSError there."""
    descriptor = os.open(file, FOR_READING)
    try:
        return os.pread(descriptor, count, 0)
    finally:
        os.close(descriptor)


def holds(file: Path | str, expected: Content | None) -> bool:
    try:
        return read(file, len(expected.data) if expected else 0) == expected
    except ItemError:
        return False


def stamp(found: os.stat_result) -> Stamp:
    """Changes whenever the file is saved."""
    return found.st_ino, found.st_ctime_ns, found.st_size


def temporary(file: Path) -> Path:
    """A file's draft always has the same name, so that recovery knows what to remove."""
    return file.with_name(_temporary_name(file.name))


def _temporary_name(name: str) -> str:
    return f".orchestrator-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}.tmp"


@contextmanager
def replacing(file: Path, *, private: bool = False) -> Iterator[TextIO]:
    """Gives a stream whose text replaces the file when the block ends. A kill leaves the old content or the new.

    A `private` file is for its owner alone, and several processes may write it at once. An item's file goes through
    `swap` instead.
    """
    target: Path | int
    if private:
        target, name = tempfile.mkstemp(dir=file.parent, prefix=".draft-")
        draft = Path(name)
    else:
        target = draft = temporary(file)
    try:
        with open(target, "w", encoding="utf-8") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        with suppress(OSError):
            draft.unlink()


def swap(root: Path | str, path: str, expected: Content | None, new: Content | None) -> None:
    """Replaces, creates or deletes a file, unless it differs from `expected`."""
    # Plain strings: over many small files, pathlib costs more than the system calls.
    file = f"{root}/{path}"
    folder, _, name = file.rpartition("/")
    if any(os.path.islink(f"{root}/{each}") for each in folders_of(path)):
        raise Moved(path)
    if new is None:
        if not holds(file, expected):
            raise Moved(path)
        with suppress(FileNotFoundError):
            os.unlink(file)
        return
    if expected is None:
        os.makedirs(folder or "/", exist_ok=True)
    draft = f"{folder}/{_temporary_name(name)}"
    try:
        _write_draft(draft, new, like=file)
        # Looked at as late as possible: the user may be saving this very file.
        if not holds(file, expected):
            raise Moved(path)
        if name.endswith(".py"):
            _drop_recent_bytecode(file)
        os.replace(draft, file)
    except (OSError, Moved) as error:
        with suppress(OSError):
            os.unlink(draft)
        if isinstance(error, Moved | FileNotFoundError):
            raise Moved(path) from None
        raise OSError(error.errno, error.strerror, file) from None


def _drop_recent_bytecode(file: str) -> None:
    """Python trusts its bytecode while the source keeps its size and its second, as it may if it was just written."""
    with suppress(OSError):
        if os.stat(file).st_mtime > time.time() - 2:
            source = Path(file)
            for bytecode in source.parent.glob(f"__pycache__/{glob.escape(source.stem)}.*.pyc"):
                bytecode.unlink()


def _write_draft(draft: str, content: Content, like: str) -> None:
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600)
    try:
        left = memoryview(content.data)
        while left:
            left = left[os.write(descriptor, left) :]
        inherit(descriptor, like)
        os.fchmod(descriptor, content.mode)
    finally:
        os.close(descriptor)


def inherit(descriptor: int, like: Path | str) -> None:
    """Carries over the owner and the extended attributes, access lists among them, as far as this user may."""
    with suppress(OSError):  # A new file has none to keep.
        old, new = os.stat(like), os.fstat(descriptor)
        if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
            for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
                with suppress(OSError):
                    os.fchown(descriptor, owner, group)
        if sys.platform == "linux":
            for name in os.listxattr(like):
                with suppress(OSError):
                    os.setxattr(descriptor, name, os.getxattr(like, name))


def default_mode() -> int:
    mask = os.umask(0o022)
    os.umask(mask)
    return 0o666 & ~mask


def flush(root: Path, paths: Sequence[str]) -> None:
    """Waits until these files, and the folders that name them, are on the disk."""
    if len(paths) > FEW_FILES:
        with opened(root) as descriptor:
            if sys.platform != "linux" or ctypes.CDLL(None).syncfs(descriptor) != 0:
                os.sync()
        return
    files = [root / path for path in paths]
    folders = {folder for file in files for folder in file.parents if folder.is_relative_to(root)}
    for each in (*files, *folders):
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            descriptor = os.open(each, os.O_RDONLY | os.O_NONBLOCK)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
