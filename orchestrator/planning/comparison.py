"""Has the sub-agent answer the rows of a sample, and counts where it agrees with the script."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from orchestrator.checks.command import Checker
from orchestrator.core.markup import clip
from orchestrator.core.proposal import Input, Proposal, WorkerResult, part
from orchestrator.ledger.samples import Difference, Sample
from orchestrator.loop.scheduler import FAILING_SHARE, FEWEST_TO_JUDGE, commonest
from orchestrator.operations.job import Job
from orchestrator.planning.audit import try_agent
from orchestrator.planning.population import kind_of
from orchestrator.planning.trial import sources_of
from orchestrator.workers.agent.worker import AgentWorker
from orchestrator.workers.script import ScriptWorker, as_covered

MOST_DIFFERENCES = 20
LONGEST_GIVEN = 400
NO_RESULT = "no result"


class NoAnswers(Exception):
    """The sub-agent gives hardly any usable answer, which says nothing about the script."""


class Comparison:
    def __init__(self, job: Job, script: ScriptWorker, agent: AgentWorker, checker: Checker, concurrency: int) -> None:
        self._job, self._script, self._agent, self._checker = job, script, agent, checker
        self._slots = asyncio.Semaphore(concurrency)

    async def extend(self, sample: Sample, size: int) -> Sample:
        """A row counts against the script unless both sides answer it alike. Leaving any out would bias the sample."""
        rows = sample.rows[sample.size : size]
        sources = sources_of(self._job, rows)
        by_script = {each.item.number: each for each in part(await self._script.propose(sources, remember=True))[0]}
        # A few go first, so that a sub-agent which cannot answer is not paid for the whole sample.
        first = max(FEWEST_TO_JUDGE, self._agent.size) if not sample.size else 0
        by_agent = await self._answers(sources[:first], must_answer=True) | await self._answers(sources[first:])
        drawn = self._job.ledger.samples.covered([sample.number], rows)
        agreed, differed, differences = Counter(sample.agreed), Counter(sample.differed), list(sample.differences)
        for number in rows:
            ours, theirs = by_script.get(number), by_agent.get(number)
            if ours is None or ours.result is None or as_covered(ours) not in drawn:
                differed[NO_RESULT] += 1
            elif theirs and theirs.result == ours.result:
                agreed[kind_of(self._job, ours)] += 1
            else:
                differed[kind_of(self._job, ours)] += 1
                given = clip(ours.source.body, LONGEST_GIVEN)
                differences.append(Difference(ours.item.name, given, ours.result, theirs.result if theirs else None))
        return replace(sample, agreed=dict(agreed), differed=dict(differed), differences=differences[:MOST_DIFFERENCES])

    async def _answers(self, sources: Sequence[Input], *, must_answer: bool = False) -> dict[int, Proposal]:
        """An answer that is missing or refused is asked for again, as it would be in the run."""
        answers: dict[int, Proposal] = {}
        count, reasons = len(sources), list[str]()
        for tries in range(1, self._job.recipe.batch.attempts + 1):
            passed, setbacks = part(await self._ask(sources))
            answers |= {proposal.item.number: proposal for proposal in passed}
            reasons += (each.reason for each in setbacks)
            again = {each.attempt.item.number: each for each in setbacks if each.kind not in ("gave_up", "hopeless")}
            sources = [
                replace(
                    source, attempt=replace(source.attempt, tries=tries, failure=each.reason, candidate=each.answer)
                )
                for source in sources
                if (each := again.get(source.item.number))
            ]
        if must_answer and count >= FEWEST_TO_JUDGE and (failed := count - len(answers)) >= FAILING_SHARE * count:
            raise NoAnswers(
                f"The script cannot be judged: the sub-agent failed on {failed} of the sample's first {count} rows, "
                f"most often with: {commonest(reasons)}"
            )
        return answers

    async def _ask(self, sources: Sequence[Input]) -> list[WorkerResult]:
        size = self._agent.size
        batches = [sources[start : start + size] for start in range(0, len(sources), size)]
        # One request puts the checkpoint in the provider's cache before the rest fan out.
        verdicts = await self._batch(batches.pop(0)) if batches and not self._agent.warm else []
        # If one batch meets a pause, the others finish first, so that what they paid for is kept.
        for ending in await asyncio.gather(*map(self._batch, batches), return_exceptions=True):
            if isinstance(ending, BaseException):
                raise ending
            verdicts += ending
        return verdicts

    async def _batch(self, sources: Sequence[Input]) -> list[WorkerResult]:
        async with self._slots:
            return await try_agent(self._job, self._agent, self._checker, sources)
