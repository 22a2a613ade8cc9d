"""Limits which files this process can open.

Only the rights of Landlock's first version (Linux 5.13) are used, so every kernel runs the same rules. What later
versions added (truncation, device ioctls, TCP, signals) is refused by the seccomp filter.
"""

import os
import stat
import struct
import sys
from collections.abc import Callable, Sequence
from typing import Any

from .kernel import call, forgo_new_privileges

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on every processor
_PATH_BENEATH = 1
_WRITE_FILE, _READ_FILE, _READ_DIR = 1 << 1, 1 << 2, 1 << 3
_ALL_RIGHTS = (1 << 13) - 1
_O_PATH = 0o10000000


def restrict(readable: Sequence[str], listable: Sequence[str]) -> None:
    ruleset = call("syscall", _CREATE_RULESET, struct.pack("Q", _ALL_RIGHTS), 8, 0)
    for path in readable:
        _allow(ruleset, path, _READ_FILE | _READ_DIR)
    for path in listable:
        _allow(ruleset, path, _READ_DIR)
    _allow(ruleset, os.devnull, _READ_FILE | _WRITE_FILE)
    forgo_new_privileges()
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        descriptor = os.open(path, _O_PATH | os.O_NOFOLLOW)
    except OSError:
        return  # It has gone since it was listed.
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISDIR(mode):
        rights &= ~_READ_DIR
    if rights and not stat.S_ISLNK(mode):  # A link's target decides for itself.
        call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
    os.close(descriptor)


def watch_for_new_files(root: str, hidden: Sequence[str], on_outdated: Callable[[], object]) -> None:
    """Calls `on_outdated` when the script is about to be refused a file only because the file is new.

    Beside a hidden file, each file has a rule of its own, bound to its inode, and landing a change replaces the inode.
    This is no part of the defence: it only asks for fresh rules, before the script can catch the error and go astray.
    """
    inside, hidden_prefixes = os.path.join(root, ""), tuple(f"{path}/" for path in hidden)

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int) or arguments[2] & os.O_ACCMODE != os.O_RDONLY:
            return
        name = os.fsencode(arguments[0])
        if _is_refused(name):
            path = os.fsdecode(os.path.realpath(name))
            if path.startswith(inside) and not f"{path}/".startswith(hidden_prefixes):
                on_outdated()

    sys.addaudithook(hook)


def _is_refused(name: bytes) -> bool:
    try:
        os.close(call("open", name, os.O_RDONLY | os.O_NONBLOCK))  # os.open would call the hook again
    except OSError as error:
        return isinstance(error, PermissionError) and os.access(name, os.R_OK)
    return False
