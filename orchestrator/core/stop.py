"""Stopping a run from outside, as Ctrl-C does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from orchestrator.core.errors import Interrupted


@dataclass
class Stop:
    """A request to stop, such as the first Ctrl-C. The batches in flight land, and no more start."""

    asked: bool = False
    on_asked: Callable[[], None] | None = None
    """Called when the stop is asked for. While it is None, nothing is in flight and the run may be cancelled."""

    def ask(self) -> None:
        self.asked = True
        if self.on_asked:
            self.on_asked()

    @contextmanager
    def gently(self, on_asked: Callable[[], None]) -> Iterator[None]:
        """Inside the block, a request to stop calls `on_asked` and lets the work in flight finish."""
        outer = self.on_asked

        def both() -> None:
            on_asked()
            if outer:
                outer()

        self.on_asked = both
        try:
            yield
        finally:
            self.on_asked = outer


_inside = ContextVar("interruptible", default=False)
_waiting = ContextVar("cancellable", default=False)


@contextmanager
def interruptible(stop: Stop) -> Iterator[None]:
    """Lets the first Ctrl-C raise Interrupted anywhere in the block, which must therefore change nothing."""
    token = _inside.set(True)
    try:
        if stop.asked:
            raise Interrupted("Stopped.")
        yield
    finally:
        _inside.reset(token)


@contextmanager
def cancellable() -> Iterator[None]:
    """Wraps a long wait that blocks the event loop. A signal that would cancel the run raises Interrupted there."""
    token = _waiting.set(True)
    try:
        yield
    finally:
        _waiting.reset(token)


def is_cancellable() -> bool:
    return _waiting.get()


def is_interruptible() -> bool:
    return _inside.get()
