"""`--review`: the user sees each batch before it lands, and may send items back with a comment."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from orchestrator.core.changes import Outcome
from orchestrator.core.errors import InputError, Paused
from orchestrator.core.frozen import frozen
from orchestrator.core.input import Input
from orchestrator.core.item import LONGEST_FEEDBACK, Attempt
from orchestrator.core.markup import as_json, clip, size_of
from orchestrator.core.proposal import Draft, NotLanded, Proposal, Rejected, Waiting
from orchestrator.core.protocols import Sink
from orchestrator.core.stop import Stop
from orchestrator.diff.patch import patch_text
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.reviews import Cost
from orchestrator.models.cache import ResultCache
from orchestrator.notes.editing import add_note
from orchestrator.sinks.recording import RecordingSink, last_worker

LONGEST_COMMENT = 2_000


@frozen
class Offer:
    """A batch that has passed its checks and is about to land."""

    step: StepLedger
    number: int
    worker: str
    outcomes: Sequence[Outcome]
    cost: Cost
    refusal: str = ""
    """Why the last decision on it could not be carried out."""


@frozen
class Decision:
    """`keep` and `stop` settle the whole offer. After `drop` or `redo`, the other items are offered again."""

    action: Literal["keep", "keep_all", "drop", "redo", "stop"]
    items: frozenset[int] = frozenset()
    comment: str = ""
    pin: bool = False


Reviewer = Callable[[Offer], Awaitable[Decision]]


@dataclass
class ReviewedSink(Sink):
    """Stands before a sink, and lets through what the reviewer keeps. Other batches work on meanwhile."""

    sink: RecordingSink
    reviewer: Reviewer | None
    """None once the user has said to keep all."""
    ledger: StepLedger
    cache: ResultCache
    stop: Stop
    prepare_redo: Callable[[], Awaitable[None]]
    """Sees to it that a worker can follow a comment, or raises."""

    def __post_init__(self) -> None:
        self._turn = asyncio.Lock()

    def validate(self, given: Input, draft: Draft, worker: str) -> Proposal:
        return self.sink.validate(given, draft, worker)

    def release(self) -> list[Rejected]:
        return self.sink.release()

    async def land(self, proposals: Sequence[Proposal]) -> list[NotLanded]:
        # Held until the batch has landed, so that the next one is shown against the files as they then are.
        async with self._turn:
            ready, not_landed = self.sink.admit(proposals)
            if self.reviewer:
                ready, turned_down = await self._ask(self.reviewer, ready)
                not_landed += turned_down
            return not_landed + await self.sink.land(ready)

    async def _ask(self, reviewer: Reviewer, ready: list[Proposal]) -> tuple[list[Proposal], list[NotLanded]]:
        number, turned_down, refusal = self.ledger.batches.latest() + 1, list[NotLanded](), ""
        while ready and not self.stop.asked:
            cost = self.ledger.reviews.cost(number, [proposal.item.number for proposal in ready])
            outcomes = [proposal.outcome for proposal in ready]
            decision = await reviewer(Offer(self.ledger, number, last_worker(ready), outcomes, cost, refusal))
            if decision.action in ("keep", "keep_all"):
                self.reviewer = reviewer if decision.action == "keep" else None
                return [replace(proposal, approved=True) for proposal in ready], turned_down
            if decision.action == "stop":
                self.stop.ask()
                break
            try:
                turned_down += await self._turn_down([p for p in ready if p.item.number in decision.items], decision)
                ready, refusal = [p for p in ready if p.item.number not in decision.items], ""
            except (InputError, Paused) as error:
                refusal = str(error)
        # Nothing lands unseen. These stay pending, and the ledger keeps their paid answers.
        return [], [*turned_down, *(Waiting(proposal.input) for proposal in ready)]

    async def _turn_down(self, proposals: Sequence[Proposal], decision: Decision) -> list[NotLanded]:
        ledger, redo = self.ledger, decision.action == "redo"
        numbers, batch = [proposal.item.number for proposal in proposals], ledger.batches.latest() + 1
        if redo:
            require_comment(decision.comment)
            await self.prepare_redo()
        self.cache.evict(filter(None, [ledger.step_state.plan_key, *(each.cache_key for each in proposals)]))
        if not redo:
            with ledger.transaction():
                ledger.items.mark(numbers, "undone", batch)
                ledger.items.record_inputs(proposal.input for proposal in proposals)
            return [Waiting(proposal.input) for proposal in proposals]
        again = [each.input.with_attempt(sent_back(each, decision.comment)) for each in proposals]
        with ledger.transaction():
            if decision.pin:
                add_note(ledger, decision.comment, pinned=True)
            ask_again(ledger, batch, [given.attempt for given in again])
        return [
            Rejected(given, "sent_back", decision.comment, each) for given, each in zip(again, proposals, strict=True)
        ]


def require_comment(comment: str) -> None:
    if not comment.strip() or size_of(comment) > LONGEST_COMMENT:
        raise InputError(f"A comment takes 1 to {LONGEST_COMMENT:,} bytes. Longer text belongs in the recipe's facts.")


def ask_again(ledger: StepLedger, batch: int, attempts: Sequence[Attempt]) -> None:
    ledger.items.mark([attempt.item.number for attempt in attempts], "pending", None)
    ledger.reviews.ask_again(batch, attempts)
    for attempt in attempts:
        ledger.items.keep_attempt(attempt)


def sent_back(proposal: Proposal, comment: str) -> Attempt:
    """A fresh attempt that goes on from what the user turned down. Earlier comments still hold."""
    attempt = proposal.attempt
    answer = as_json(proposal.result) if proposal.result is not None else patch_text(proposal.changes)
    comments = "\n".join(filter(None, [attempt.comment, comment.strip()]))
    rejected = clip(answer.replace("\r\n", "\n") or "(no change)", LONGEST_FEEDBACK)
    return Attempt(
        attempt.item, also_show=attempt.also_show, comment=comments, rejected=rejected, draft=proposal.as_draft("")
    )
