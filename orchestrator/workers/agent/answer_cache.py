"""Keeps the sub-agent's good entries, so that none is paid for twice.

The ledger keeps an entry from its receipt until it lands. The cache keeps it after that, for other runs.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace

from orchestrator.core.input import Input
from orchestrator.core.proposal import Proposal, Rejected, WorkerResult
from orchestrator.ledger.ledger import StepLedger
from orchestrator.models.cache import ResultCache
from orchestrator.workers.agent.judge import AgentProposal, Judge
from orchestrator.workers.agent.stored_answer import StoredAnswer

# The deduplicator keeps this many answers. Older ones have reached the result cache by then.
MOST_KEPT = 10_000
AskAbout = Callable[[Sequence[Input]], Awaitable[list[WorkerResult]]]


class AnswerCache:
    def __init__(self, ledger: StepLedger, cache: ResultCache, judge: Judge) -> None:
        self._ledger, self._cache, self._judge, self._key = ledger, cache, judge, judge.key

    def recall(self, inputs: Sequence[Input]) -> dict[int, WorkerResult]:
        """Returns, by item number, the answers that the ledger or the result cache already has."""
        kept, mark = self._ledger.answers.of([given.item for given in inputs]), self._ledger.notes.users_mark()
        found: dict[int, WorkerResult] = {}
        for given in inputs:
            # An answer to the whole file does for an excerpt too.
            attempt, keys = given.attempt, (self._key(given), self._judge.scope + given.fingerprint)
            stored = next(filter(None, (kept.get((given.item.number, key)) for key in keys)), None)
            has_history = attempt.tries or attempt.also_show or attempt.comment or attempt.wants_whole
            from_cache = not (stored or has_history) and self._cache.reuse
            result = self.reread(given, self._cache.get(self._key(given) + mark) if from_cache else stored, from_cache)
            if result:
                found[given.item.number] = result
        return found

    def count_known(self, inputs: Sequence[Input]) -> int:
        """Counts the items that have an answer from an earlier run."""
        if not self._cache.reuse:
            return 0
        mark = self._ledger.notes.users_mark()
        return sum(self._cache.get(self._key(given) + mark) is not None for given in inputs)

    def reread(self, given: Input, stored: str | bytes | None, from_cache: bool) -> AgentProposal | Rejected | None:
        """Judges a stored answer anew. Returns None if it is missing or no longer fits."""
        answer = StoredAnswer.from_json(stored) if stored else None
        if answer is None or answer.built_on not in (None, self._judge.cheaper_workers):
            return None
        # The numbers of notes mean nothing in another run.
        origin, outcome = replace(answer.origin, told=()) if from_cache else answer.origin, answer.outcome
        # A stored entry is about the item as a fresh try shows it, whatever this try has.
        fresh = given.with_attempt(replace(given.attempt, draft=outcome))
        entry = {"edits": []} if outcome else answer.entry
        result = self._judge.judge(fresh, {**entry, "id": given.item.id}, origin)
        if isinstance(result, AgentProposal):
            mark = self._ledger.notes.users_mark() if from_cache else ""
            return replace(
                result, input=given, from_cache=from_cache, cache_key=result.cache_key and result.cache_key + mark
            )
        return result if result.kind == "needs_file" and not (outcome and from_cache) else None

    def keep(self, results: Iterable[WorkerResult]) -> None:
        if good := [result for result in results if isinstance(result, AgentProposal) and not result.from_cache]:
            self._ledger.answers.save((each.item, self._key(each.input), each.stored) for each in good)

    def share(self, landed: Iterable[Proposal]) -> None:
        """Puts verified answers in the cache, for other runs."""
        own = (each for each in landed if isinstance(each, AgentProposal) and not each.from_cache)
        fresh = {each.cache_key: each.stored.encode() for each in own if each.cache_key}
        if fresh and self._cache.reuse:
            self._cache.put_many(fresh)

    def evict(self, proposal: Proposal) -> None:
        self._cache.evict(filter(None, [proposal.cache_key]))


class Deduplicator:
    """Equal rows are different items, but only one of them needs to be asked about."""

    def __init__(self, answers: AnswerCache, ask: AskAbout) -> None:
        self._cache, self._ask = answers, ask
        self._answers = OrderedDict[str, str]()
        self._in_flight: dict[str, asyncio.Event] = {}

    async def ask(self, inputs: Sequence[Input]) -> list[WorkerResult]:
        """A twin is an item equal to one that is already asked about. It takes that answer, and is checked itself."""
        finished, own, twins = asyncio.Event(), dict[int, Input](), list[Input]()
        led = []
        for given in inputs:
            if not given.attempt.is_fresh:
                own[given.item.number] = given
            elif given.fingerprint in self._answers or given.fingerprint in self._in_flight:
                twins.append(given)
            else:
                own[given.item.number], self._in_flight[given.fingerprint] = given, finished
                led.append(given.fingerprint)
        try:
            results = await self._ask(list(own.values())) if own else []
            self._keep(results)
        finally:
            finished.set()
            for key in led:
                del self._in_flight[key]
        return [*results, *[await self._follow(twin) for twin in twins]]

    def _keep(self, results: Sequence[WorkerResult]) -> None:
        for result in results:
            if isinstance(result, AgentProposal) and not result.attempt.comment:
                self._answers[result.input.fingerprint] = result.stored
        while len(self._answers) > MOST_KEPT:
            self._answers.popitem(last=False)

    async def _follow(self, given: Input) -> WorkerResult:
        if event := self._in_flight.get(given.fingerprint):
            await event.wait()
        result = self._cache.reread(given, self._answers.get(given.fingerprint), from_cache=True)
        return result or Rejected(given, "batch_too_large", "an equal item got no answer")
