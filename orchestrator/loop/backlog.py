"""Where the loop finds its pending items, and where it records those that must be tried again or have failed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Protocol

from orchestrator.core.events import Emit, ItemFailed, Notice
from orchestrator.core.item import Attempt, Item
from orchestrator.core.proposal import Deferred, Rejected
from orchestrator.ledger.ledger import StepLedger
from orchestrator.loop.groups import HeldProposals
from orchestrator.loop.precedence import Precedence, has_precedence
from orchestrator.sources.findings import remaining_text


class Backlog(Protocol):
    def pending(self) -> Iterator[Attempt]: ...

    def whose_turn(self, attempts: list[Attempt]) -> list[Attempt]:
        """Holds back those that must wait for another item, and gives those whose wait is over."""
        return attempts

    def retry(self, attempt: Attempt) -> None: ...

    def hand_on(self, attempt: Attempt) -> None:
        """Hears that an item goes to the next worker."""
        return

    def fail(self, result: Rejected | Deferred) -> None: ...


@dataclass
class LedgerBacklog(Backlog):
    """A step's pending items up to number `last`, or only those of them that are `chosen`."""

    ledger: StepLedger
    emit: Emit
    last: int
    chosen: list[int] | None = None
    held: HeldProposals = field(default_factory=HeldProposals)
    keeps_going: bool = False
    """Whether an item is done even if a file that it imports has failed."""
    for_now: Sequence[int] | None = None
    """While a chore has set these, no other item is handed out."""
    _precedence: Precedence | None = None

    def count(self) -> int:
        items = self.ledger.items
        return items.count_pending(self.last) if self.chosen is None else len(items.pending_among(self.chosen))

    def pending(self) -> Iterator[Attempt]:
        ledger, keys = self.ledger, self.ledger.recipe.items
        if self.chosen is not None:
            return iter(ledger.items.pending_among(self.chosen))
        if self.for_now is not None:
            return chain.from_iterable(ledger.items.pages_among(self.for_now))
        if not has_precedence(keys):
            return ledger.items.pending(self.last, parked=False)
        # One stubborn finding must not keep all the files that import its own from being mended.
        self._precedence = Precedence(ledger, self.fail, needs_success=not (self.keeps_going or keys.findings))
        return (attempt for attempt in ledger.items.pending(self.last, parked=False) if attempt.item not in self.held)

    def whose_turn(self, attempts: list[Attempt]) -> list[Attempt]:
        return self._precedence.whose_turn(attempts) if self._precedence else attempts

    def retry(self, attempt: Attempt) -> None:
        """The item's last answer is spent."""
        with self.ledger.transaction():
            self.ledger.answers.forget(attempt.item.number)
            self.ledger.items.keep_attempt(attempt)

    def hand_on(self, attempt: Attempt) -> None:
        if attempt.passed:
            self.ledger.items.keep_attempt(attempt)

    def fail(self, result: Rejected | Deferred) -> None:
        ledger, item = self.ledger, result.item
        if isinstance(result, Rejected) and result.kind == "outdated":
            self._put_off(item)
            return
        reason = f"{result.reason}\n{remaining_text(item.findings)}" if item.findings else result.reason
        is_dependent = isinstance(result, Rejected) and result.kind == "dependent"
        draft = result.draft if isinstance(result, Rejected) and not is_dependent else None
        with ledger.transaction():
            ledger.items.mark([item.number], "failed", ledger.batches.latest(), reason, keep_work=is_dependent)
            ledger.items.record_inputs([result.input])
            # `resume --retry` goes on from paid work. A script's costs nothing to do again.
            if draft and draft.worker != "script":
                ledger.items.keep_attempt(Attempt(item, draft=draft, passed=(*result.attempt.passed, "script")))
        self.emit(ItemFailed(item.name, reason))

    def _put_off(self, item: Item) -> None:
        """The next listing of the findings brings it back."""
        ledger = self.ledger
        with ledger.transaction():
            ledger.listing.set_state(item.number, "retired")
            ledger.step_state.findings = replace(ledger.step_state.findings, has_put_off=True)
        if ledger.setup.dry:
            self.emit(Notice(f"{item.name} has changed since its findings were listed. A real run lists them again."))
