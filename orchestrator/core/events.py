"""What a run tells whoever is watching. The engine prints nothing."""

from collections.abc import Callable
from dataclasses import dataclass

from orchestrator.core.item import WorkerKind


class Event:
    pass


@dataclass(frozen=True, slots=True)
class Notice(Event):
    text: str


@dataclass(frozen=True, slots=True)
class Activity(Event):
    """What the run is busy with, outside the batches."""

    text: str


@dataclass(frozen=True, slots=True)
class BatchLanded(Event):
    number: int
    worker: WorkerKind
    done: int
    unchanged: int


@dataclass(frozen=True, slots=True)
class ItemFailed(Event):
    item: str
    reason: str


Emit = Callable[[Event], None]
