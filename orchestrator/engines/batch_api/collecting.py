"""Closes submissions: each request gets its bill, and each fork its reply or another turn to be sent."""

import time
from contextlib import aclosing
from dataclasses import replace
from functools import cache, partial

from orchestrator.billing.meter import RequestSpec, bill_for, dropped_by
from orchestrator.billing.metered_model import MeteredModel
from orchestrator.billing.model_pool import ModelPool
from orchestrator.core.errors import Paused
from orchestrator.core.events import Events
from orchestrator.engines.batch_api.clients import BatchClients
from orchestrator.ledger.batch_api import PendingRequest, Submission
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.requests import Bill, Charge
from orchestrator.models.batches.api import Gone, Remote, RequestResult
from orchestrator.models.conversation import Conversation
from orchestrator.models.provider import Fault, FaultKind, Reply, Usage

RESULTS_A_COMMIT = 500
MOST_FAULTS = 4
MOST_DOWNLOADS = 3
# After a refusal, the bytes that may be out at once double with each collected submission, until there is no limit.
ROOM_GROWTH, MOST_ROOM = 2, 2**40
# A small submission misses the cache in any case, and costs next to nothing.
FEWEST_TO_COMPARE = 20


class Collector:
    def __init__(self, ledger: StepLedger, models: ModelPool, clients: BatchClients, events: Events) -> None:
        self._ledger, self._models, self._clients, self._events = ledger, models, clients, events
        self._checkpoint = cache(ledger.requests.checkpoint)
        self._overpaid = 0.0
        """How much more the submission being collected has cost than direct requests that hit the cache."""
        self.trouble: Paused | None = None
        """Why nothing more is to be sent. What has come back lands first."""

    async def collect(self, submission: Submission, remote: Remote) -> None:
        """Closes a submission that has ended. Raises `Gone` if results that were paid for cannot be had."""
        if remote.refusal and not remote.done:
            await self.refused(submission, remote.refusal)
            return
        self._events.activity(f"Collecting the results of {submission.name}")
        self._overpaid = 0.0
        download = partial(self._download, submission, remote, await self._models.get(submission.model))
        for _ in range(MOST_DOWNLOADS):
            if (answered := await self._clients.call(download)) >= min(remote.succeeded, submission.requests):
                break
        else:
            raise Gone(f"Only {answered:,} of its {remote.succeeded:,} answers can be read.")
        if left := await self.withdraw(submission, "It expired or was cancelled before it was worked on."):
            how = "was cancelled" if remote.cancelled else "expired"
            self._events.notice(f"{submission.name} {how} with {left:,} requests not worked on. The rest is kept.")
        if self._overpaid > 0 and answered >= FEWEST_TO_COMPARE:
            self._events.notice(
                f"{submission.name} missed the provider's cache so often that it cost about ${self._overpaid:.2f} more "
                "than asking directly. Raise batch.size, or go on with `resume --engine local`."
            )
        if room := self._ledger.step_state.queue_room:
            self._ledger.step_state.queue_room = room * ROOM_GROWTH if room < MOST_ROOM else None

    async def refused(self, submission: Submission, fault: Fault) -> None:
        """The provider took none of it. If it was too much, less goes out at a time from now on."""
        await self.withdraw(submission, str(fault))
        taken = sum(other.size for other in self._ledger.submissions.open())
        if fault.kind in (FaultKind.RATE_LIMIT, FaultKind.OVERFLOW) and (taken or submission.requests > 1):
            self._ledger.step_state.queue_room = max(taken, submission.size // 2)
            self._events.notice(f"{fault} Sending less at a time.")
        else:
            self._ledger.step_state.queue_room = None
            self.trouble = Paused(f"The submission was refused. {fault} Resume later, or with `--engine local`.")

    async def withdraw(self, submission: Submission, why: str, *, maybe_billed: bool = False) -> int:
        """Closes the submission. The forks that are still out with it wait again. Returns how many those are."""
        left = 0
        with self._ledger.transaction(durable=True), self._ledger.requests.together():
            for parked in self._ledger.pending_requests.out_with(submission.tag):
                assert parked.ticket
                unknown, free = Bill(None, 0.0, parked.ticket.reserved, 0, 0), Bill(Usage(), 0.0, Charge(), 0, 0)
                self._ledger.requests.settle(parked.ticket, unknown if maybe_billed else free, why)
                self._ledger.pending_requests.wait_again(parked.number)
                left += 1
            self._ledger.submissions.close(submission)
        if not maybe_billed:
            await self._clients.discard(submission.model, submission.upload)
        return left

    async def _download(self, submission: Submission, remote: Remote, model: MeteredModel) -> int:
        """Gives how many answers it has seen. One that an earlier download recorded is not recorded again."""
        answered, page = set[str](), list[RequestResult]()
        async with aclosing(self._clients.api(submission.model).results(remote)) as results:
            async for result in results:
                if result.body is not None:
                    answered.add(result.custom_id)
                page.append(result)
                if len(page) == RESULTS_A_COMMIT:
                    self._record(submission, model, page)
                    page.clear()
        self._record(submission, model, page)
        return len(answered)

    def _record(self, submission: Submission, model: MeteredModel, results: list[RequestResult]) -> None:
        with self._ledger.requests.together():
            for result in results:
                tag, _, number = result.custom_id.partition("-")
                if tag == submission.tag and number.isdecimal() and (result.body is not None or result.fault):
                    for parked in self._ledger.pending_requests.out_with(tag, int(number)):
                        self._settle(submission, model, parked, result)

    def _settle(
        self, submission: Submission, model: MeteredModel, parked: PendingRequest, result: RequestResult
    ) -> None:
        assert parked.ticket
        conversation = Conversation(self._checkpoint(parked.fork.checkpoint), parked.fork.turns)
        bill = partial(
            bill_for, model.batch_pricing, at_most=parked.ticket.reserved, seconds=time.time() - submission.sent
        )
        try:
            if result.body is None:
                assert result.fault
                raise result.fault
            reply = self._clients.api(model.name).reply(result.body, conversation.base, model.batch_features)
        except Fault as fault:
            self._ledger.requests.settle(parked.ticket, bill(fault.usage, dropped=0), str(fault))
            self._after_fault(parked, fault)
            return
        self._ledger.requests.settle(parked.ticket, bill(reply.usage, dropped=dropped_by(conversation, reply)), reply)
        self._after_reply(parked, model, conversation, reply)
        if reply.usage:
            model.limits.learn_count(conversation, reply.usage)
            self._overpaid += _overpaid(model, reply.usage)

    def _after_reply(self, parked: PendingRequest, model: MeteredModel, asked: Conversation, reply: Reply) -> None:
        pending, fork = self._ledger.pending_requests, parked.fork
        pending.came_back(parked.number)
        cap = max(fork.max_output, reply.usage.output if reply.usage else 0)
        model.learn(asked, "worker", reply, cap)
        if reply.stop != "cut_off":
            return
        spec = RequestSpec("worker", fork.answer_tokens, [each.item for each in pending.items_of(parked.number)])
        try:
            if model.needs_more_room(asked, spec, reply, cap):
                pending.park(replace(fork, max_output=model.quote(asked, spec).max_output), "", parked.number)
        except Paused as pause:
            self.trouble = pause
            pending.park(replace(fork, max_output=0), "", parked.number)

    def _after_fault(self, parked: PendingRequest, fault: Fault) -> None:
        pending = self._ledger.pending_requests
        if fault.kind is FaultKind.FATAL:
            self.trouble = Paused(str(fault))
            pending.wait_again(parked.number)
        elif fault.kind in (FaultKind.OVERFLOW, FaultKind.REJECTED):
            pending.came_back(parked.number, fault)
        elif parked.faults + 1 < MOST_FAULTS:
            pending.wait_again(parked.number, faulted=True)
        else:
            pending.came_back(parked.number, Fault(FaultKind.REJECTED, f"{fault} It failed in {MOST_FAULTS} rounds."))


def _overpaid(model: MeteredModel, usage: Usage) -> float:
    if not (model.pricing and model.batch_pricing):
        return 0
    all_hits = Usage(usage.input, usage.cache_read + usage.cache_write, 0, usage.output)
    return model.batch_pricing.cost(usage) - model.pricing.cost(all_hits)
