"""Stopping a run from outside, as Ctrl-C does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from orchestrator.core.errors import Interrupted


@dataclass
class Stop:
    """Set from outside, such as by the first Ctrl-C: batches in flight land, and no more start."""

    asked: bool = False
    on_asked: Callable[[], None] | None = None
    """For whoever asks to call. None while there is nothing to let finish, and the run may be cancelled at once."""

    def ask(self) -> None:
        self.asked = True
        if self.on_asked:
            self.on_asked()

    @contextmanager
    def gently(self, on_asked: Callable[[], None]) -> Iterator[None]:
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
    """The block must change nothing, since the signal's handler may raise Interrupted anywhere in it."""
    token = _inside.set(True)
    try:
        if stop.asked:
            raise Interrupted("Stopped.")
        yield
    finally:
        _inside.reset(token)


@contextmanager
def cancellable() -> Iterator[None]:
    """For a long wait that holds up the event loop. A signal that would cancel the work raises Interrupted in it."""
    token = _waiting.set(True)
    try:
        yield
    finally:
        _waiting.reset(token)


def is_cancellable() -> bool:
    return _waiting.get()


def is_interruptible() -> bool:
    return _inside.get()
