"""Runs a command in a mount namespace of its own, in which overlays cover some folders.

Run as a program: `mounter.py LAYERS CWD FOLDER... -- COMMAND...`. The layers of the Nth folder are in LAYERS/N:
`shown` lies over the folder, `upper` takes the command's writes, and `work` is the kernel's.
It starts once for every check, so it imports as little as it can.
"""

import ctypes
import os
import sys

FAILED = 125
COMPLAINT = "The private copy could not be set up: "

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_RECURSIVE, _SLAVE = 0x4000, 0x80000
_SIGPIPE, _SIGXFSZ = 13, 25


def _require(result: int, what: str) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), f"{what} ({os.strerror(ctypes.get_errno())})")


def _enter_namespace(libc: ctypes.CDLL) -> None:
    user, group = os.geteuid(), os.getegid()
    # Root needs no user namespace, and without one it keeps its rights over everybody's files.
    if libc.unshare(_NEW_MOUNTS) != 0:
        _require(libc.unshare(_NEW_USERS | _NEW_MOUNTS), "user namespaces are not allowed")
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            with open(f"/proc/self/{name}", "wb", buffering=0) as file:
                file.write(text.encode())
    # Otherwise the overlay could spread to the system's own mounts.
    _require(libc.mount(None, b"/", None, ctypes.c_ulong(_RECURSIVE | _SLAVE), None), "mounting is not allowed")


def _cover(libc: ctypes.CDLL, folder: str, layers: str) -> None:
    # No real path stands in the options, where a comma or a colon would split it.
    os.chdir(layers)
    lower = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    # Without `volatile`, the end of each command would flush the whole temporary file system.
    options = f"lowerdir=shown:/proc/self/fd/{lower},upperdir=upper,workdir=work,userxattr,volatile"
    result = libc.mount(b"overlay", os.fsencode(folder), b"overlay", ctypes.c_ulong(0), options.encode())
    _require(result, "the kernel refuses an overlay")


def main(layers: str, cwd: str, *rest: str) -> None:
    folders, command = rest[: rest.index("--")], list(rest[rest.index("--") + 1 :])
    libc = ctypes.CDLL(None, use_errno=True)
    try:
        # Python has ignored these signals and may have set a locale. The command must inherit neither.
        for number in (_SIGPIPE, _SIGXFSZ):
            libc.signal(number, None)
        with open("/proc/self/environ", "rb") as file:
            environment = dict(entry.split(b"=", 1) for entry in file.read().split(b"\0") if entry.find(b"=") > 0)
        _enter_namespace(libc)
        for index, folder in enumerate(folders):
            _cover(libc, folder, f"{layers}/{index}")
        os.chdir(cwd)
        os.execve(command[0], command, environment)
    except OSError as error:
        print(f"{COMPLAINT}{error.strerror}", file=sys.stderr)
        sys.exit(FAILED)


if __name__ == "__main__":
    main(*sys.argv[1:])
