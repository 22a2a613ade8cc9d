"""Packs waiting forks into submissions, within the provider's limits and the budget, and sends them."""

import asyncio
import math
import os
import tempfile
import time
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO

from orchestrator.billing.budget import OverBudget
from orchestrator.billing.meter import RequestSpec
from orchestrator.billing.metered_model import MeteredModel
from orchestrator.billing.model_pool import ModelPool
from orchestrator.core.errors import Paused
from orchestrator.core.events import Events
from orchestrator.core.stop import Stop
from orchestrator.engines.batch_api.clients import BatchClients
from orchestrator.engines.batch_api.collecting import Collector
from orchestrator.ledger.batch_api import PendingRequest, Submission
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.requests import Charge
from orchestrator.models.batches.api import Gone, Remote
from orchestrator.models.conversation import Checkpoint, Conversation
from orchestrator.models.provider import Fault, FaultKind

RATE_LIMITS_TO_WAIT_OUT = 3
BUDGET_SPLITS_ROUND = (
    "Each request is reserved at its worst case, and the budget does not cover that for all of them. "
    "The rest follow in later rounds; a larger budget would need fewer."
)


@dataclass
class _Packet:
    """A submission that is being put together."""

    model: MeteredModel
    file: IO[bytes]
    tag: str = field(default_factory=lambda: os.urandom(8).hex())
    charges: dict[int, Charge] = field(default_factory=dict)
    """The worst case of each request in the file, by its fork's number."""


class Sender:
    def __init__(
        self,
        ledger: StepLedger,
        models: ModelPool,
        clients: BatchClients,
        collector: Collector,
        events: Events,
        stop: Stop,
        scratch: Path,
    ) -> None:
        self._ledger, self._models, self._clients, self._collector = ledger, models, clients, collector
        self._events, self._stop, self._scratch = events, stop, scratch

    async def send(self, checkpoint: Checkpoint, last: int) -> None:
        """Whatever the budget or the provider's queue has no room for goes on waiting."""
        for name in self._ledger.pending_requests.models_waited_for():
            model = await self._models.get(name)  # A submission is for one model.
            while not self._stop.asked:
                with tempfile.TemporaryFile(dir=self._scratch) as file:
                    packet = await self._pack(_Packet(model, file), checkpoint, last)
                    if self._stop.asked or not (packet.charges and await self._submit(packet, checkpoint)):
                        break

    async def _pack(self, packet: _Packet, checkpoint: Checkpoint, last: int) -> _Packet:
        model, api, budget = packet.model, self._clients.api(packet.model.name), self._models.budget
        out = sum(submission.size for submission in self._ledger.submissions.open())
        room = min(api.most_bytes, (self._ledger.step_state.queue_room or math.inf) - out)
        left, total = budget.left(), Charge()
        for parked in self._ledger.pending_requests.at("waiting", last):
            if self._stop.asked:
                break
            if parked.fork.model != model.name:
                continue
            conversation = Conversation(checkpoint, parked.fork.turns)
            quote = model.quote(conversation, RequestSpec("worker", parked.fork.answer_tokens))
            name = f"{packet.tag}-{parked.number}"
            line = api.line(name, conversation, quote.max_output, model.batch_features, model.is_long_lived_in_batches)
            is_alone = not (out or packet.charges)
            if len(packet.charges) == api.most_requests or (packet.file.tell() + len(line) > room and not is_alone):
                break
            if not left.covers(total + quote.charge):
                if is_alone:
                    worst = f"Its worst case is {quote.charge.tokens:,} tokens, which only the local engine can trim."
                    raise OverBudget(f"{budget.exhausted()} {worst}")
                self._models.tell_once(BUDGET_SPLITS_ROUND)
                break
            packet.file.write(line)
            packet.charges[parked.number], total = quote.charge, total + quote.charge
            await asyncio.sleep(0)
        return packet

    async def _submit(self, packet: _Packet, checkpoint: Checkpoint) -> bool:
        """Gives whether the provider has surely taken it."""
        name, api, size = packet.model.name, self._clients.api(packet.model.name), packet.file.tell()
        self._events.activity(f"Submitting to {name}. Requests: {len(packet.charges):,}")
        try:
            upload = await self._clients.call(partial(api.upload, packet.file, packet.tag))
        except Gone as gone:
            raise _no_batch_api(gone) from None
        if self._stop.asked:
            await self._clients.discard(name, upload)
            return False
        submission = Submission(packet.tag, name, api.account, len(packet.charges), size, time.time(), upload)
        with self._ledger.transaction(durable=True), self._ledger.requests.together():
            self._ledger.submissions.save(submission)
            for number, charge in packet.charges.items():
                self._begin(self._ledger.pending_requests.get(number), checkpoint, charge, packet.tag)
        try:
            remote = await self._create(packet, upload)
        except Gone as gone:
            await self._collector.withdraw(submission, str(gone))
            raise _no_batch_api(gone) from None
        except Fault as fault:
            # After a passing fault the provider may have it all the same. The intent stays until that is known.
            if fault.kind is FaultKind.PASSING:
                self._events.notice(f"{fault} Looking whether the submission arrived.")
            else:
                await self._collector.refused(submission, fault)
            return False
        self._ledger.submissions.save(replace(submission, remote_id=remote.id))
        return True

    async def _create(self, packet: _Packet, upload: str | None) -> Remote:
        """Only a rate limit is tried again, since only that has surely made no submission."""
        create = partial(self._clients.api(packet.model.name).create, packet.file, upload, packet.tag)
        for _ in range(RATE_LIMITS_TO_WAIT_OUT):
            try:
                return await create()
            except Fault as fault:
                if fault.kind is not FaultKind.RATE_LIMIT:
                    raise
                await self._clients.wait(fault.retry_after or 0)
                if self._stop.asked:
                    raise
        return await create()

    def _begin(self, parked: PendingRequest, checkpoint: Checkpoint, charge: Charge, tag: str) -> None:
        items = [pending.item for pending in self._ledger.pending_requests.items_of(parked.number)]
        conversation = Conversation(checkpoint, parked.fork.turns)
        ticket = self._ledger.requests.begin("worker", parked.fork.model, conversation, charge, items)
        self._ledger.pending_requests.sent(parked.number, tag, ticket)


def _no_batch_api(gone: Gone) -> Paused:
    return Paused(f"{gone} This address or key has no batch API. Check them, or go on with `resume --engine local`.")
