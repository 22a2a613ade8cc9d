"""Keeps the sub-agent's good entries, so that none is paid for twice.

The ledger keeps an entry from its receipt until it lands. The cache keeps it after that, for other runs.
"""

import asyncio
import json
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace

from orchestrator.core.input import Input
from orchestrator.core.item import SavedDraft
from orchestrator.core.keys import missing_key, unmask
from orchestrator.core.proposal import Proposal, Rejected, WorkerResult
from orchestrator.ledger.ledger import StepLedger
from orchestrator.models.cache import ResultCache
from orchestrator.notes.notebook import NoteDraft
from orchestrator.workers.agent.judge import AgentProposal, Judge, Origin

# Older answers are in the result cache by then.
MOST_KEPT = 10_000
Ask = Callable[[Sequence[Input]], Awaitable[list[WorkerResult]]]


class AnswerCache:
    def __init__(self, ledger: StepLedger, cache: ResultCache, judge: Judge) -> None:
        self._ledger, self._cache, self._judge, self._key = ledger, cache, judge, judge.key

    def recall(self, inputs: Sequence[Input]) -> dict[int, WorkerResult]:
        """By item number, for those that have an answer already."""
        kept, mark = self._ledger.items.answers([given.item for given in inputs]), self._ledger.notes.users_mark()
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
        """How many have an answer from an earlier run."""
        if not self._cache.reuse:
            return 0
        mark = self._ledger.notes.users_mark()
        return sum(self._cache.get(self._key(given) + mark) is not None for given in inputs)

    def reread(self, given: Input, stored: str | bytes | None, from_cache: bool) -> AgentProposal | Rejected | None:
        """None if the stored entry is missing or no longer fits."""
        if stored is None:
            return None
        try:
            data = json.loads(stored)
            entry, notes = dict(data["entry"]), tuple(NoteDraft(*note) for note in data["notes"])
            origin = Origin(dict(data["seen"]), data["cacheable"], notes, () if from_cache else tuple(data["told"]))
            text = unmask(data.get("draft", ""))
            outcome = SavedDraft.from_data(json.loads(text)) if text else None
        except (ValueError, TypeError, KeyError):
            return None
        if missing_key(text) or data.get("built_on") not in (None, self._judge.cheaper_workers):
            return None
        # A stored entry is about the item as a fresh try shows it, whatever this try has.
        fresh = given.with_attempt(replace(given.attempt, draft=outcome))
        result = self._judge.judge(fresh, {**({"edits": []} if outcome else entry), "id": given.item.id}, origin)
        if isinstance(result, AgentProposal):
            mark = self._ledger.notes.users_mark() if from_cache else ""
            return replace(
                result, input=given, from_cache=from_cache, cache_key=(key := result.cache_key) and key + mark
            )
        return result if result.kind == "needs_file" and not (outcome and from_cache) else None

    def keep(self, results: Iterable[WorkerResult]) -> None:
        if good := [result for result in results if isinstance(result, AgentProposal) and not result.from_cache]:
            self._ledger.items.save_answers((each.item, self._key(each.input), each.stored) for each in good)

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

    def __init__(self, answers: AnswerCache, ask: Ask) -> None:
        self._cache, self._ask = answers, ask
        self._answers = OrderedDict[str, str]()
        self._in_flight: dict[str, asyncio.Event] = {}

    async def ask(self, inputs: Sequence[Input]) -> list[WorkerResult]:
        """A twin's answer is a proposal like any other, and is checked for itself."""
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
