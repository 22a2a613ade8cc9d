"""The public records. They are apart from the engine's own, which are free to change."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """Something that happened in a run. Later versions may add kinds."""

    kind: Literal["started", "activity", "planned", "batch", "failed", "notice"]
    text: str
    """For people: its wording may change."""
    run: str | None = None
    """The run's name, from `started` on."""
    batch: int | None = None
    item: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Batch:
    number: int
    worker: str
    """Such as `script` or `agent`."""
    items: int
    kept: int
    """How many of its items have not been taken back."""
    step: str | None = None
    """None in a recipe without `steps`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """Where one item stands."""

    id: str
    item: str
    """Its path, or what else people call it."""
    state: Literal["pending", "done", "unchanged", "failed", "undone"]
    value: dict[str, Any] | None
    """The answer, in a job that gives one for each item."""
    error: str | None
    step: str | None = None
    """None in a recipe without `steps`."""
