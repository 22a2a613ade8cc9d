"""`--review`: the user sees each batch before it lands."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from orchestrator.core.errors import InputError, Paused
from orchestrator.core.proposal import Proposal, Rejected, reject
from orchestrator.notes.editing import add_note
from orchestrator.operations.job import Decision, Job, Offer, Reviewer
from orchestrator.sinks.files import Lander
from orchestrator.workers.agent.request import require_comment, sent_back
from orchestrator.workers.pool import WorkerPool


class Gate:
    """Stands before the lander, and lets through what the reviewer keeps. Other batches work on meanwhile."""

    def __init__(self, job: Job, workers: WorkerPool, lander: Lander) -> None:
        self._job, self._workers, self._lander = job, workers, lander
        self._reviewer = job.reviewer
        self._turn = asyncio.Lock()

    async def land(self, proposals: Sequence[Proposal]) -> list[Rejected]:
        if self._job.reviewer is None:
            return await self._lander.land(proposals)
        # Held until the batch has landed, so that the next one is shown against the files as they then are.
        async with self._turn:
            ready, setbacks = self._lander.sift(proposals)
            if self._reviewer:
                ready, turned_down = await self._ask(self._reviewer, ready)
                setbacks += turned_down
            return setbacks + await self._lander.land(ready)

    async def _ask(self, reviewer: Reviewer, ready: list[Proposal]) -> tuple[list[Proposal], list[Rejected]]:
        job, setbacks, refusal = self._job, list[Rejected](), ""
        number = job.ledger.batches.latest() + 1
        while ready and not job.stop.asked:
            cost = job.ledger.reviews.cost(number, [proposal.item.number for proposal in ready])
            decision = await reviewer(Offer(number, ready[0].worker, [p.outcome for p in ready], cost, refusal))
            if decision.action in ("keep", "keep_all"):
                self._reviewer = reviewer if decision.action == "keep" else None
                return [replace(proposal, approved=True) for proposal in ready], setbacks
            if decision.action == "stop":
                job.stop.asked = True
                self._workers.models.stop()
                break
            try:
                setbacks += await self._turn_down([p for p in ready if p.item.number in decision.items], decision)
                ready, refusal = [p for p in ready if p.item.number not in decision.items], ""
            except (InputError, Paused) as error:
                refusal = str(error)
        # Nothing lands unseen. These stay pending, and the ledger keeps their paid answers.
        return [], setbacks + [reject(proposal, "", "withheld") for proposal in ready]

    async def _turn_down(self, proposals: Sequence[Proposal], decision: Decision) -> list[Rejected]:
        ledger, redo = self._job.ledger, decision.action == "redo"
        numbers, batch = [proposal.item.number for proposal in proposals], ledger.batches.latest() + 1
        if redo:
            require_comment(decision.comment)
            await call_in_agent(self._job, self._workers)
        self._job.cache.evict(filter(None, [ledger.step_state.plan_key, *(each.cache_key for each in proposals)]))
        if not redo:
            ledger.items.mark(numbers, "undone", batch)
            return [reject(proposal, "", "withheld") for proposal in proposals]
        attempts = [sent_back(proposal.attempt, proposal.outcome, decision.comment) for proposal in proposals]
        with ledger.transaction():
            if decision.pin:
                add_note(ledger, decision.comment, pinned=True)
            ledger.items.mark(numbers, "pending", None)
            ledger.reviews.ask_again(batch, attempts)
        return [Rejected(attempt, "sent_back", decision.comment) for attempt in attempts]


async def call_in_agent(job: Job, workers: WorkerPool) -> None:
    """Items that were sent back need a sub-agent, even where the plan has none."""
    if workers.agent or (plan := job.ledger.plan()) is None:
        return
    try:
        workers.agent = await workers.agent_for(plan)
    except InputError as error:
        why = "This run's plan is a script alone, and a script cannot follow a comment. " * (plan.strategy == "script")
        raise InputError(f"{why}A redo needs a model, so nothing was changed.\n{error}") from None
    job.ledger.step_state.notes_room = workers.agent.notes_room
