"""Cleans up after a run, however it ended.

Run as a program, in a session of its own: `guardian.py SCRATCH MARKER [FD...]`. Standard input says `+PID` when a
child starts and `-PID` when it is gone. The kernel closes that pipe when the run dies, even by SIGKILL.
It runs without site-packages, so it imports only the standard library.
"""

import os
import signal
import stat
import sys
import time
from collections.abc import Collection
from contextlib import suppress

# A process stuck in the kernel, on a dead network mount say, must not lock the workspace for ever.
PATIENCE_SECONDS = 30
# A run may have a scratch folder of the same name in these too.
SPARE_FOLDERS = ("/var/tmp", "/dev/shm")


def kill_group(group: int, number: int = signal.SIGKILL) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def kill_all(leaders: Collection[int], marker: str) -> None:
    """Kills what is in the leaders' sessions or has `marker` in its environment, with its descendants, and waits."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    killed: set[int] = set()
    # A process shows no environment in the middle of an exec, so one empty pass proves too little.
    empty_passes = 0
    while empty_passes < 2 and time.monotonic() < deadline:
        # Look before killing: an orphan no longer says whose it was.
        parents = _parents_in_proc() if os.path.exists("/proc/self/stat") else _parents_from_ps()
        found = {pid for pid in parents if pid in killed or _belongs(pid, leaders, marker)}
        while more := {pid for pid, parent in parents.items() if parent in found} - found:
            found |= more
        for leader in leaders:
            kill_group(leader)
        killed = set(filter(_kill, found))
        empty_passes = 0 if killed else empty_passes + 1
        time.sleep(0.003)


def has_survivors(leader: int, marker: str) -> bool:
    """Takes a quick look, on Linux, at the processes that have been started since this one."""
    with open("/proc/loadavg", "rb") as file:
        numbers_wrapped = int(file.read().split()[-1]) < leader
    pids = map(int, filter(str.isdigit, os.listdir("/proc")))
    return any(_belongs(pid, [leader], marker) for pid in pids if pid > leader or numbers_wrapped)


def _kill(pid: int) -> bool:
    with suppress(OSError):
        os.kill(pid, signal.SIGKILL)
        return True
    return False


def _belongs(pid: int, leaders: Collection[int], marker: str) -> bool:
    with suppress(OSError):
        return os.getsid(pid) in leaders or marker.encode() in _read(pid, "environ")
    return False


def _read(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.read()


def _parents_in_proc() -> dict[int, int]:
    """Returns the parent of each live process."""
    parents = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError, ValueError):
            state, parent = _read(pid, "stat").rpartition(b")")[2].split()[:2]
            if state not in b"ZX":
                parents[pid] = int(parent)
    return parents


def _parents_from_ps() -> dict[int, int]:
    with os.popen("/bin/ps -A -o pid= -o ppid= -o stat=") as listing:
        return {int(row[0]): int(row[1]) for row in map(str.split, listing) if not row[-1].startswith("Z")}


def remove_tree(top: str) -> None:
    """Removes what it can, read-only folders included. Links are removed, never followed."""
    pending, folders = [top], []
    while pending:
        path = pending.pop()
        with suppress(OSError):
            if stat.S_ISDIR(os.lstat(path).st_mode):
                folders.append(path)
                os.chmod(path, 0o700)
                pending += [os.path.join(path, name) for name in os.listdir(path)]
            else:
                os.unlink(path)
    for folder in reversed(folders):
        with suppress(OSError):
            os.rmdir(folder)


def main(scratch: str, marker: str, *held: str) -> None:
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    leaders: set[int] = set()
    for line in sys.stdin.buffer:
        if line.startswith(b"+"):
            leaders.add(int(line[1:]))
        elif line.startswith(b"-"):
            leaders.discard(int(line[1:]))
        else:
            break
    kill_all(leaders, marker)
    for descriptor in held:
        os.close(int(descriptor))
    for parent in (os.path.dirname(scratch), *SPARE_FOLDERS):
        remove_tree(os.path.join(parent, os.path.basename(scratch)))


if __name__ == "__main__":
    main(*sys.argv[1:])
