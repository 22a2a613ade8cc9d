"""The results of a script that a sample is drawn from, and how they compare with the sub-agent's on that sample."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from orchestrator.core.frozen import frozen
from orchestrator.core.input import Input
from orchestrator.core.markup import clip
from orchestrator.core.plan import Plan
from orchestrator.core.proposal import Proposal, commonest, partition
from orchestrator.core.protocols import Source, load_all
from orchestrator.ledger.agreement import most_wrong
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.samples import LONGEST_GIVEN, MOST_DIFFERENCES, Covered, Difference, Sample
from orchestrator.planning.acceptance import allowed_wrong, share_of
from orchestrator.planning.trial import AT_ONCE, Trials
from orchestrator.recipe.schema import Recipe
from orchestrator.workers.agent.worker import AgentWorker
from orchestrator.workers.occurrences import occurrences_of
from orchestrator.workers.script import Script, as_covered

# A script with more kinds of result than this computes them, and one kind says nothing about another.
MOST_KINDS = 500
# A sample is not taken further if the sub-agent fails on this share of its first rows.
FEWEST_TO_JUDGE, FAILING_SHARE = 20, 0.9
NO_RESULT = "no result"


@frozen
class Population:
    results: list[Covered]
    kinds: dict[str, int]
    """How often each result occurs. Empty if there are too many kinds."""
    allowance: int
    name: str
    """Equal in two runs if the script gives the same results for the same pending rows."""


def result_kind(recipe: Recipe, proposal: Proposal) -> str:
    """Gives the result's pattern, by which a plan can dispute it."""
    return occurrences_of(proposal, recipe)[0].labels[-1]


def allowance_left(
    ledger: StepLedger, certificates: Sequence[int] | None, put_off: int = 0, besides: Sample | None = None
) -> int:
    """Counts how many more rows may differ from the sub-agent's answers.

    `put_off` rows are beyond --limit, and add nothing. An unfinished sample of the student's may yet use all that it
    was allowed, so that is set aside, unless it is the sample `besides`.
    """
    reserved = sum(sample.allowance for sample in ledger.samples.of_student("open") if sample != besides)
    allowed = allowed_wrong(ledger.recipe.agreement, ledger.items.tally().total - put_off)
    return max(0, allowed - most_wrong(ledger, certificates) - reserved)


async def population_of(ledger: StepLedger, source: Source, script: Script, plan: Plan) -> Population:
    """Runs the script on all pending rows. Rows that have a certificate or the sub-agent's answer are left out."""
    store, certificates = ledger.samples, plan.certificates or []
    taken = ledger.answers.item_numbers().union(*(sample.asked for sample in store.all()))
    results, kinds, undecided, name = list[Covered](), Counter[str](), 0, hashlib.sha256()
    pending = (attempt for attempt in ledger.items.pending(parked=False) if attempt.is_fresh)
    while attempts := list(islice(pending, AT_ONCE)):
        covered = store.covered(certificates, [attempt.item.number for attempt in attempts])
        for result in await script.propose(load_all(source, attempts)[0], remember=True):
            is_free = result.attempt.item.number not in taken
            if not isinstance(result, Proposal):
                undecided += is_free
                continue
            name.update(repr(answer := as_covered(result)).encode())
            if is_free and answer not in covered:
                undecided += 1
                results.append(answer)
                if len(kinds) <= MOST_KINDS:
                    kinds[result_kind(ledger.recipe, result)] += 1
    left = allowance_left(ledger, certificates)
    allowance = share_of(left, len(results), undecided)
    return Population(results, dict(kinds) if len(kinds) <= MOST_KINDS else {}, allowance, name.hexdigest())


class NoAnswers(Exception):
    """The sub-agent gives hardly any usable answer, which says nothing about the script."""


class Comparison:
    def __init__(self, trials: Trials, script: Script, agent: AgentWorker) -> None:
        self._trials, self._script, self._agent = trials, script, agent
        self._ledger, self._recipe = trials.ledger, trials.ledger.recipe

    async def extend(self, sample: Sample, size: int) -> Sample:
        """A row counts against the script unless both sides answer it alike. Leaving any out would bias the sample."""
        rows = sample.rows[sample.size : size]
        inputs = self._trials.inputs(rows)
        by_script = {each.item.number: each for each in partition(await self._script.propose(inputs, remember=True))[0]}
        # A few go first, so that a sub-agent which cannot answer is not paid for the whole sample.
        first = max(FEWEST_TO_JUDGE, self._agent.batch_size) if not sample.size else 0
        by_agent = await self._answers(inputs[:first], must_answer=True) | await self._answers(inputs[first:])
        drawn = self._ledger.samples.covered([sample.number], rows)
        agreed, differed, differences = Counter(sample.agreed), Counter(sample.differed), list(sample.differences)
        for number in rows:
            ours, theirs = by_script.get(number), by_agent.get(number)
            if ours is None or ours.result is None or as_covered(ours) not in drawn:
                differed[NO_RESULT] += 1
            elif theirs and theirs.result == ours.result:
                agreed[result_kind(self._recipe, ours)] += 1
            else:
                differed[result_kind(self._recipe, ours)] += 1
                start = clip(ours.input.body, LONGEST_GIVEN)
                differences.append(Difference(ours.item.name, start, ours.result, theirs.result if theirs else None))
        return replace(sample, agreed=dict(agreed), differed=dict(differed), differences=differences[:MOST_DIFFERENCES])

    async def _answers(self, inputs: Sequence[Input], *, must_answer: bool = False) -> dict[int, Proposal]:
        """An answer that is missing or refused is asked for again, as it would be in the run."""
        passed, failed = await self._trials.ask_agent(self._agent, inputs, one_try=False)
        if must_answer and len(inputs) >= FEWEST_TO_JUDGE and len(failed) >= FAILING_SHARE * len(inputs):
            raise NoAnswers(
                f"The script cannot be judged: the sub-agent failed on {len(failed)} of the sample's first "
                f"{len(inputs)} rows, most often with: {commonest(each.reason for each in failed)}"
            )
        return {proposal.item.number: proposal for proposal in passed}
