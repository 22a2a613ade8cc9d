"""Ways for the helper process to go wrong in the middle of the second batch. It imports this module by itself."""

import os
import resource
import signal
import time
from pathlib import Path

from orchestrator.workspace.writer import write_in_helper


def write_with(fault, root, changes, *, waits):
    if changes[0].path != "f005.txt" or Path(root, "../happened").exists():
        return write_in_helper(root, changes, waits=waits)
    Path(root, "../happened").touch()
    write_in_helper(root, changes[:2], waits=waits)
    fault(root)
    failure = write_in_helper(root, changes[2:], waits=waits)
    return failure and type(failure)(failure.error, [*changes[:2], *failure.written])


def the_helper_dies(root):
    os.kill(os.getpid(), signal.SIGKILL)


def the_run_is_killed(root):
    os.kill(os.getppid(), signal.SIGKILL)
    time.sleep(60)  # The run's guardian has to end it, or the next command would wait for the lock in vain.


def the_run_is_stopped_at_once(root):
    for _ in range(2):
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(0.2)


def the_user_saves(root):
    Path(root, "f008.txt").write_text("mine\n")


def a_library_is_missing(root):
    raise ModuleNotFoundError("rapidfuzz")


def the_user_edits_our_line_and_the_helper_dies(root):
    Path(root, "f005.txt").write_text("old 5\nmark\nmine\n")
    the_helper_dies(root)


def the_user_edits_our_line_and_saves_a_later_file(root):
    Path(root, "f005.txt").write_text("old 5\nmark\nmine\n")
    the_user_saves(root)


def the_disk_is_full(root):
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
