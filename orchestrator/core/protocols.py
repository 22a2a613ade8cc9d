"""The parts that a step is made of. docs/extending.md shows how to add one.

A class that inherits from its protocol gets the methods that have a body here.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from orchestrator.core.errors import ItemError, Outdated
from orchestrator.core.frozen import frozen
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt, Item
from orchestrator.core.proposal import Deferred, Draft, NotLanded, Proposal, Rejected, WorkerResult, partition


class Source(Protocol):
    """Lists a step's items, and loads each when its turn comes."""

    def items(self) -> Iterator[Item]:
        """Raises `InputError`, perhaps after some items, if they cannot be listed."""

    def load(self, attempt: Attempt) -> Input:
        """The item as it reads now. Raises `ItemError` if it cannot be worked on."""


@frozen
class Retry:
    attempt: Attempt
    alone: bool = False
    """Whether it gets a batch to itself."""


class Worker(Protocol):
    """Answers a batch of items. A step has one or more workers, and each may defer an item to the next."""

    name: str
    """The ledger records it with each batch."""
    keeps_order: bool = False
    """Whether its batches land in the order in which they started."""

    @property
    def batch_size(self) -> int:
        return 1

    @property
    def concurrency(self) -> int:
        """How many of its batches may be in flight at this moment."""
        return sys.maxsize

    def accepts(self, attempt: Attempt) -> bool:
        """Says whether it takes this item. An item that no worker accepts goes to the last one.

        By default it refuses an item that has used a try or has a comment, and one that it has handed on before.
        """
        return not (attempt.tries or attempt.comment or self.name in attempt.passed)

    def capacity(self, inputs: Sequence[Input]) -> int:
        """How many of these, from the first, fit into one batch. It is at least one."""
        return len(inputs)

    async def propose(self, inputs: Sequence[Input]) -> list[WorkerResult]:
        """Gives one result for each input, and changes no file."""

    def after_failure(self, rejected: Rejected) -> Retry | Deferred | None:
        """Says what follows for the item: another try, the next worker, or nothing, which fails it."""
        if rejected.kind != "wrong":
            return None
        return Deferred(rejected.input.with_attempt(rejected.next_attempt("")), rejected.reason)

    def settled(self, landed: Sequence[Proposal], not_landed: Sequence[NotLanded]) -> None:
        """Hears what the sink did with one of its batches."""
        return


class Check(Protocol):
    """Something that a proposal must pass before it lands."""

    async def check(self, proposals: Sequence[Proposal]) -> list[Proposal | Rejected]:
        """Judges each proposal by itself."""


class Sink(Protocol):
    """Turns drafts into proposals, and lands proposals: it writes their changes or results, and records them."""

    def validate(self, given: Input, draft: Draft, worker: str) -> Proposal:
        """Raises `ItemError` for a draft that this step may not carry out."""

    def expect(self, proposals: Sequence[Proposal]) -> None:
        """Hears of a batch that has to wait for an earlier one. It may use the time, but must land nothing."""
        return

    async def land(self, proposals: Sequence[Proposal]) -> list[NotLanded]:
        """Gives the reason for each proposal that did not land."""

    def release(self) -> list[Rejected]:
        """Gives the rejections that it has held back until nothing else was left to try."""
        return []


class LandingHook(Protocol):
    """Takes part in each landing. The notes use this, so that they are recorded together with their batch."""

    def admit(self, proposals: Sequence[Proposal]) -> list[Proposal | Rejected]:
        """May still reject a proposal. It is called at the moment of landing, when no other batch can come between."""

    def record(self, batch: int, proposals: Sequence[Proposal]) -> None:
        """It is called in the transaction that records the batch."""


class Chore(Protocol):
    """Work that needs a moment with no batch in flight."""

    def is_due(self, *, is_idle: bool) -> bool:
        """While a chore is due, only retries start. `is_idle` says that no batch is left to start or to wait for."""

    async def run(self) -> None: ...


@frozen
class Step:
    """All that the loop needs to know of a step."""

    source: Source
    workers: Sequence[Worker]
    """The cheapest comes first. A chore may change the list."""
    checks: Sequence[Check]
    sink: Sink
    concurrency: int


def load_all(source: Source, attempts: Iterable[Attempt]) -> tuple[list[Input], list[Rejected]]:
    """Gives the items that can be read, and the reason for each of the others."""
    inputs, unreadable = [], []
    for attempt in attempts:
        try:
            inputs.append(source.load(attempt))
        except ItemError as error:
            unreadable.append(
                Rejected(Input(attempt), "outdated" if isinstance(error, Outdated) else "permanent", str(error))
            )
    return inputs, unreadable


async def check_all(checks: Sequence[Check], results: Sequence[WorkerResult]) -> tuple[list[Proposal], list[NotLanded]]:
    """Gives the proposals that pass every check, and all the other results."""
    proposals, others = partition(results)
    for check in checks:
        proposals, others = partition([*others, *await check.check(proposals)])
    return proposals, others
