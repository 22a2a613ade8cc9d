"""Limits this process to the system calls that computing and reading need.

Whatever is not listed fails, which holds for root too, and for calls that future kernels add.
"""

import ctypes
import errno
import os
import struct
from collections.abc import Iterable

from . import syscalls
from .kernel import call, forgo_new_privileges

_PR_SET_SECCOMP, _MODE_FILTER = 22, 2
# Classic BPF, over struct seccomp_data.
_LOAD, _AND, _JUMP_IF_EQUAL, _JUMP_IF_ABOVE, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ALLOW, _FAIL_WITH, _KILL = 0x7FFF0000, 0x00050000, 0x80000000
_REFUSE = _FAIL_WITH | errno.EPERM

_CLONE_THREAD = 0x10000
# F_DUPFD to F_SETLKW, and F_DUPFD_CLOEXEC. Not F_SETOWN or leases, which signal and stall other processes.
_FCNTL_COMMANDS = (*range(8), 1030)
# TCGETS, TCGETS2, TIOCGWINSZ, FIONREAD, FIONBIO, FIONCLEX, FIOCLEX
_IOCTL_REQUESTS = (0x5401, 0x802C542A, 0x5413, 0x541B, 0x5421, 0x5450, 0x5451)

Program = list[bytes]


def restrict() -> None:
    machine = os.uname().machine
    if machine not in syscalls.ARCHITECTURES or struct.calcsize("P") != 8:
        raise OSError(f"There is no system call filter for this Python on {machine}.")
    install(build(machine, os.getpid()))


def install(program: Program) -> None:
    code = ctypes.create_string_buffer(b"".join(program))
    forgo_new_privileges()
    call("prctl", _PR_SET_SECCOMP, _MODE_FILTER, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)


def build(machine: str, pid: int) -> Program:
    rules = {name: [_step(_RETURN, _ALLOW)] for name in syscalls.HARMLESS} | _conditional_rules(pid)
    program = [
        _step(_LOAD, _ARCHITECTURE),
        _step(_JUMP_IF_EQUAL, syscalls.ARCHITECTURES[machine], 1, 0),
        _step(_RETURN, _KILL),
        _step(_LOAD, _NUMBER),
    ]
    for name, rule in rules.items():
        if (number := syscalls.number(name, machine)) is not None:
            program += [_step(_JUMP_IF_EQUAL, number, 0, len(rule)), *rule]
    # Told that a recent call such as clone3 or openat2 does not exist, the C library uses an older one.
    return [
        *program,
        _step(_JUMP_IF_ABOVE, syscalls.LAST_OLD_CALL, 0, 1),
        _step(_RETURN, _FAIL_WITH | errno.ENOSYS),
        _step(_RETURN, _REFUSE),
    ]


def _conditional_rules(pid: int) -> dict[str, Program]:
    # Landlock judges an open by its access mode, yet O_TRUNC empties a file that is opened only for reading.
    flags = os.O_TRUNC | 3
    honest_opens = (os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_WRONLY | os.O_TRUNC, os.O_RDWR | os.O_TRUNC)
    return {
        "open": _allow_if(1, honest_opens, flags),
        "openat": _allow_if(2, honest_opens, flags),
        "clone": _allow_if(0, [_CLONE_THREAD], _CLONE_THREAD),
        "kill": _allow_if(0, [pid]),
        "tgkill": _allow_if(0, [pid]),
        "fcntl": _allow_if(1, _FCNTL_COMMANDS),
        "ioctl": _allow_if(1, _IOCTL_REQUESTS),
        # Its own memory only: some advice, given by root, takes pages away from the whole machine.
        "madvise": _allow_if(2, [0], ~31 & 0xFFFFFFFF),
        # Limits can be read but not set: both halves of the pointer to the new ones must be zero.
        "prlimit64": [
            _step(_LOAD, _ARGUMENTS + 8 * 2 + 4),
            _step(_JUMP_IF_EQUAL, 0, 1, 0),
            _step(_RETURN, _REFUSE),
            *_allow_if(2, [0]),
        ],
    }


def _allow_if(argument: int, values: Iterable[int], mask: int = 0xFFFFFFFF) -> Program:
    """Tests the lower half of an argument, which is all that the kernel reads of an int."""
    program = [_step(_LOAD, _ARGUMENTS + 8 * argument), _step(_AND, mask)]
    for value in values:
        program += [_step(_JUMP_IF_EQUAL, value, 0, 1), _step(_RETURN, _ALLOW)]
    return [*program, _step(_RETURN, _REFUSE)]


def _step(operation: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, operand)
