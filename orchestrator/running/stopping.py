"""Work that does not await, and that a signal may cut short all the same."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from orchestrator.errors import Interrupted
from orchestrator.running.job import Stop

_inside = ContextVar("interruptible", default=False)


@contextmanager
def interruptible(stop: Stop) -> Iterator[None]:
    """The block must change nothing, since the signal's handler may raise Interrupted anywhere in it."""
    token = _inside.set(True)
    try:
        if stop.asked:
            raise Interrupted("Stopped.")
        yield
    finally:
        _inside.reset(token)


def is_interruptible() -> bool:
    return _inside.get()
