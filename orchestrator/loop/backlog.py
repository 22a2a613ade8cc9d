"""Where the loop finds its pending items, and where it records those that must be tried again or have failed."""

from collections.abc import Iterator
from typing import Protocol

from orchestrator.core.events import Emit, ItemFailed
from orchestrator.core.item import Attempt
from orchestrator.core.proposal import Deferred, Rejected
from orchestrator.ledger.ledger import StepLedger


class Backlog(Protocol):
    def pending(self) -> Iterator[Attempt]: ...

    def retry(self, attempt: Attempt) -> None: ...

    def fail(self, result: Rejected | Deferred) -> None: ...


class LedgerBacklog(Backlog):
    """A step's pending items up to number `last`, or only those of them that are `chosen`."""

    def __init__(self, ledger: StepLedger, emit: Emit, last: int, chosen: list[int] | None = None) -> None:
        self._ledger, self._emit, self._last, self._chosen = ledger, emit, last, chosen

    def count(self) -> int:
        return self._ledger.items.count_pending(self._last) if self._chosen is None else sum(1 for _ in self.pending())

    def pending(self) -> Iterator[Attempt]:
        if self._chosen is None:
            return self._ledger.items.pending(self._last, parked=False)
        return iter(self._ledger.items.pending_among(self._chosen))

    def retry(self, attempt: Attempt) -> None:
        self._ledger.items.save_attempt(attempt)

    def fail(self, result: Rejected | Deferred) -> None:
        ledger = self._ledger
        with ledger.transaction():
            ledger.items.mark([result.item.number], "failed", ledger.batches.latest(), result.reason)
            ledger.items.record_inputs([result.input])
        self._emit(ItemFailed(result.item.name, result.reason))
