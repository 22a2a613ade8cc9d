"""What a run tells whoever is watching. The engine prints nothing."""

from collections.abc import Callable

from orchestrator.core.frozen import frozen


class Event:
    pass


@frozen
class Notice(Event):
    text: str


@frozen
class Activity(Event):
    """What the run is busy with, outside the batches."""

    text: str


@frozen
class BatchLanded(Event):
    number: int
    worker: str
    done: int
    unchanged: int


@frozen
class ItemFailed(Event):
    item: str
    reason: str


Emit = Callable[[Event], None]
Notify = Callable[[str], None]


class Events:
    """How the parts of a run reach whoever is watching."""

    def __init__(self, emit: Emit) -> None:
        self.emit = emit

    def notice(self, text: str) -> None:
        self.emit(Notice(text))

    def activity(self, text: str) -> None:
        self.emit(Activity(text))
