"""Linux namespaces: for programs that would call out if they could, and to be an ordinary user."""

import ctypes
import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path

from tests.support.requirements import missing

UNSHARE = ["unshare", "-Urn"]
# All that is started inside dies with it. The shell reaps the orphans.
OWN_PROCESSES = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", '"$@"; exit $?', "sh"]
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
NEW_MOUNTS, NEW_USERS = 0x20000, 0x10000000
USER, GROUP = 1234, 5678


def has_namespaces(*more):
    return (
        bool(shutil.which("unshare")) and not subprocess.run([*UNSHARE, *more, "true"], capture_output=True).returncode
    )


def pass_with_only_loopback(scenarios, folder, env=None):
    """Runs a file of tests where nothing can call out, and where all that they start dies with them."""
    if not has_namespaces(*OWN_PROCESSES):
        missing(f"{scenarios.name} runs only inside Linux namespaces, and `unshare` gives none here")
    inner = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", f"--basetemp={folder}/t", scenarios]
    ended = subprocess.run(
        [*UNSHARE, *OWN_PROCESSES, *inner],
        cwd=Path(__file__).parents[2],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert " passed" in ended.stdout


def has_only_loopback():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def raise_loopback():
    assert has_only_loopback(), "this must run in a network namespace that has nothing but loopback"
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def ordinary_user(*, may_unshare=True, mounts=()):
    """For `prepare`: the test's files now belong to a user with no privileges. A mount is (kind, folder, options)."""
    libc, user, group = ctypes.CDLL(None, use_errno=True), os.geteuid(), os.getegid()
    assert libc.unshare(NEW_USERS | NEW_MOUNTS) == 0
    for name, text in (("setgroups", "deny"), ("uid_map", f"{USER} {user} 1"), ("gid_map", f"{GROUP} {group} 1")):
        Path("/proc/self", name).write_text(text)
    for kind, folder, options in mounts:
        assert libc.mount(b"none", os.fsencode(folder), kind.encode(), ctypes.c_ulong(0), options.encode()) == 0
    if not may_unshare:
        Path("/proc/sys/user/max_user_namespaces").write_text("0")  # This holds only in the new namespace.
    version_3, no_capabilities = struct.pack("Ii", 0x20080522, 0), bytes(24)
    assert libc.capset(version_3, no_capabilities) == 0
