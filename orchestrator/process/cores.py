"""How many threads or processes are worth starting. llama.cpp's threads spin, so one too many slows all of them."""

import os
from pathlib import Path

MOST_COMMANDS = 8


def commands_at_once() -> int:
    """How many of a recipe's commands run side by side, unless it gives a `concurrency`."""
    return min(MOST_COMMANDS, usable_cores())


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, _container_quota() or allowed)


def _container_quota() -> int | None:
    """A container limited with `--cpus` still sees every core of its host."""
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return max(1, int(quota) // int(period))
    except (OSError, ValueError):  # No control groups, or "max".
        return None
