"""The results of a script that a sample is drawn from, and how many of them may be wrong."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from orchestrator.core.plan import Plan
from orchestrator.core.proposal import Proposal, read_sources
from orchestrator.ledger.samples import Covered
from orchestrator.operations.job import Job
from orchestrator.planning.acceptance import allowed_wrong, share_of
from orchestrator.planning.trial import AT_ONCE
from orchestrator.workers.occurrences import occurrences_of
from orchestrator.workers.script import ScriptWorker, as_covered

# A script with more kinds of result than this computes them, and one kind says nothing about another.
MOST_KINDS = 500


@dataclass(frozen=True)
class Population:
    results: list[Covered]
    kinds: dict[str, int]
    """How often each result occurs. Empty if there are too many kinds."""
    allowance: int
    name: str
    """Equal in two runs if the script gives the same results for the same pending rows."""


def kind_of(job: Job, proposal: Proposal) -> str:
    """The result's shape, by which a plan can dispute it."""
    return occurrences_of(proposal, job.recipe)[0].labels[-1]


async def population_of(job: Job, script: ScriptWorker, plan: Plan) -> Population:
    """All pending rows that the script answers, less those that are covered or have the sub-agent's answer."""
    store, certificates = job.ledger.samples, plan.certificates or []
    taken = job.ledger.items.answered().union(*(sample.asked for sample in store.all()))
    results, kinds, undecided, name = list[Covered](), Counter[str](), 0, hashlib.sha256()
    pending = (attempt for attempt in job.ledger.items.pending(parked=False) if attempt.is_fresh)
    while attempts := list(islice(pending, AT_ONCE)):
        covered = store.covered(certificates, [attempt.item.number for attempt in attempts])
        for verdict in await script.propose(read_sources(job, attempts)[0], remember=True):
            is_free = verdict.attempt.item.number not in taken
            if not isinstance(verdict, Proposal):
                undecided += is_free
                continue
            name.update(repr(result := as_covered(verdict)).encode())
            if is_free and result not in covered:
                undecided += 1
                results.append(result)
                if len(kinds) <= MOST_KINDS:
                    kinds[kind_of(job, verdict)] += 1
    used = sum(sample.most_wrong for sample in store.among(certificates))
    left = max(0, allowed_wrong(job.recipe.agreement, job.ledger.items.tally().total) - used)
    allowance = share_of(left, len(results), undecided)
    return Population(results, dict(kinds) if len(kinds) <= MOST_KINDS else {}, allowance, name.hexdigest())
