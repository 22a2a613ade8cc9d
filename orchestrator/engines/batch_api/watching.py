"""Follows the submissions that are out, until each is collected or known never to have arrived."""

import time
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial

from orchestrator.core.errors import Paused
from orchestrator.core.events import Events
from orchestrator.core.frozen import frozen
from orchestrator.engines.batch_api.clients import BatchClients
from orchestrator.engines.batch_api.collecting import Collector
from orchestrator.engines.engine import BatchOptions
from orchestrator.ledger.batch_api import Submission
from orchestrator.ledger.ledger import StepLedger
from orchestrator.models.batches.api import BatchApi, Gone, Remote
from orchestrator.models.provider import Fault
from orchestrator.models.retries import patience

# A submission that was cut off may still be on its way in. It gets this share of the patience to show up.
TIME_TO_SHOW = 1 / 4
SURELY_SHOWN_AFTER = 3600
MOST_LOST = 3


class SubmissionWatcher:
    def __init__(
        self, ledger: StepLedger, clients: BatchClients, collector: Collector, options: BatchOptions, events: Events
    ) -> None:
        self._ledger, self._store, self._clients = ledger, ledger.submissions, clients
        self._collector, self._options, self._events = collector, options, events
        self._others = set[str]()
        """The ids at the provider that are known to belong to other submissions."""
        self._missed_since: dict[str, float] = {}
        self._suspected = set[str]()
        self._perhaps_cancelled_before = {submission.tag for submission in self._store.open()}
        self._lost = 0

    @property
    def is_searching(self) -> bool:
        """Whether a submission may or may not have arrived, and that will be known within moments."""
        return any(each.remote_id is None and each.tag not in self._suspected for each in self._store.open())

    async def look(self) -> bool:
        """Asks the provider about each open submission, and says whether any was closed."""
        before = self._store.open()
        for submission in before:
            try:
                if remote := await self._remote(submission):
                    await self._follow(submission, remote)
            except Gone as gone:
                await self._give_up(submission, str(gone))
        return len(self._store.open()) < len(before)

    async def _remote(self, submission: Submission) -> Remote | None:
        api = self._clients.api(submission.model)
        if submission.remote_id:
            return await self._clients.call(partial(api.look, submission.remote_id))
        self._others |= self._store.remote_ids()
        result = await self._clients.call(partial(search, api, submission, self._others))
        if result.found:
            self._events.notice(f"The submission that was in doubt did arrive, as {result.found.id}.")
        elif result.suspects:
            self._suspect(submission, result.suspects)
        else:
            await self._missed(submission)
        return result.found

    def _suspect(self, submission: Submission, suspects: tuple[str, ...]) -> None:
        doubt = f"{' or '.join(suspects)} may be it, and only the results will tell."
        if self._options.resubmit:
            raise Gone(doubt)
        if submission.tag not in self._suspected:
            self._suspected.add(submission.tag)
            self._events.notice(f"A submission's id was never recorded. {doubt} Nothing is sent again before that.")

    async def _missed(self, submission: Submission) -> None:
        self._suspected.discard(submission.tag)
        waited = time.monotonic() - self._missed_since.setdefault(submission.tag, time.monotonic())
        if waited < TIME_TO_SHOW * patience() and time.time() - submission.sent < SURELY_SHOWN_AFTER:
            return
        await self._collector.withdraw(submission, "The submission never arrived.")
        self._events.notice("The submission that was in doubt never arrived, and cost nothing.")
        self._lost += 1
        if self._lost >= MOST_LOST:
            self._collector.trouble = Paused(f"{MOST_LOST} submissions in a row did not arrive. Resume later.")

    async def _follow(self, submission: Submission, remote: Remote) -> None:
        self._lost = 0
        if (known := replace(submission, remote_id=remote.id, done=remote.done)) != submission:
            self._store.save(known)
        is_wanted = bool(self._ledger.pending_requests.first_item_of(known.tag))
        if remote.ended:
            await self._collector.collect(known, remote)
            # A user who cancels and then resumes means to go on. One who cancels under a waiting run does not.
            if remote.cancelled and is_wanted and known.tag not in self._perhaps_cancelled_before:
                self._collector.trouble = Paused(f"{remote.id} was cancelled. `resume` sends what is left again.")
        elif not (remote.cancelled or is_wanted):
            with suppress(Fault):  # It may have ended just now. If not, the next look tries again.
                await self._clients.api(known.model).cancel(remote.id)
                self._events.notice(f"Cancelled {remote.id}: it was made from the recipe as it was before the edit.")
        elif not remote.cancelled:
            self._perhaps_cancelled_before.discard(known.tag)

    async def _give_up(self, submission: Submission, why: str) -> None:
        doubt = f"There is no telling what became of {submission.name}, of {submission.requests:,} requests. {why}"
        ask, question = self._options.confirm, "Send what is missing again, at the risk of paying twice?"
        is_wanted = self._ledger.pending_requests.first_item_of(submission.tag)
        if is_wanted and not (self._options.resubmit or (ask and ask(f"{doubt}\n{question}"))):
            raise Paused(
                f"{doubt} Check the key, and look in the provider's console. `resume --resubmit` sends what is "
                "missing again, which may pay for it twice."
            )
        await self._collector.withdraw(submission, why, maybe_billed=True)


# This machine's clock may be wrong, even by a time zone.
CLOCK_SLACK = 26 * 3600


@frozen
class Search:
    found: Remote | None = None
    suspects: tuple[str, ...] = ()
    """Open submissions of the same size. Whose they are shows when they end."""


async def search(api: BatchApi, submission: Submission, others: set[str]) -> Search:
    """Raises `Gone` if there is no way to know. `others` has the ids known to be another's, and gains more."""
    suspects = []
    for remote in await api.since(submission.sent - CLOCK_SLACK):
        if remote.tag == submission.tag:
            return Search(remote)
        is_like = remote.requests == submission.requests and remote.created <= submission.sent + CLOCK_SLACK
        if api.keeps_tags or remote.id in others or not is_like:
            continue
        if not remote.ended:
            suspects.append(remote.id)
        elif await _tag_in_results(api, remote) == submission.tag:
            return Search(remote)
        else:
            others.add(remote.id)
    if api.account != submission.account and not suspects:
        raise Gone("It was sent with another key or address, and this one does not show it.")
    return Search(suspects=tuple(suspects))


async def _tag_in_results(api: BatchApi, remote: Remote) -> str:
    async with aclosing(api.results(remote)) as results:
        async for result in results:
            return result.custom_id.partition("-")[0]
    raise Gone(f"{remote.id} may be it, and has no results that would tell.")
