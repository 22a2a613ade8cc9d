"""Runs Python on what seems to be a machine with no sandbox.

The kernel is told to answer that Landlock and mounting do not exist, for one process and its descendants. The product
finds that out as it would on an old kernel. Skip such tests unless `SUPPORTED`.
"""

import errno
import os
import struct
import subprocess
import sys

from orchestrator.process.script_host import seccomp

_LANDLOCK_CREATE_RULESET = 444
_MOUNT = {"x86_64": 165, "aarch64": 40}
SUPPORTED = sys.platform == "linux" and os.uname().machine in _MOUNT

# Each stands in for `sys.executable` at the start of a command line.
PYTHON = [sys.executable, "-P", __file__, "none"]
PYTHON_WITHOUT_LANDLOCK = [sys.executable, "-P", __file__, "bubblewrap"]


def run_cli(*arguments, **options):
    """`python -m orchestrator ARGUMENTS`, with its output captured as text. `options` go to subprocess.run."""
    defaults = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 120}
    return subprocess.run([*PYTHON, "-m", "orchestrator", *map(str, arguments)], **defaults | options)


def _remove_calls(numbers):
    load_number, jump_if_equal, finish = 0x20, 0x15, 0x06
    steps = [(load_number, 0, 0, 0)]
    for number in numbers:
        steps += [(jump_if_equal, 0, 1, number), (finish, 0, 0, 0x00050000 | errno.ENOSYS)]
    steps.append((finish, 0, 0, 0x7FFF0000))
    seccomp.install([struct.pack("HBBI", *step) for step in steps])


if __name__ == "__main__":
    mount = [_MOUNT[os.uname().machine]] if sys.argv[1] == "none" else []
    _remove_calls([_LANDLOCK_CREATE_RULESET, *mount])
    os.execv(sys.executable, [sys.executable, *sys.argv[2:]])
