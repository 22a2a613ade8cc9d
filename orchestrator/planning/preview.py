"""What the user is shown before agreeing to a plan: how it did, a few of its results, and what the rest will cost."""

from dataclasses import dataclass, field, replace
from itertools import islice

from orchestrator.core.events import Event, Events
from orchestrator.core.frozen import frozen
from orchestrator.core.item import Attempt
from orchestrator.core.plan import Plan
from orchestrator.core.proposal import Deferred, Proposal, Rejected, partition
from orchestrator.core.protocols import load_all
from orchestrator.ledger.agreement import Agreement, read_agreement
from orchestrator.models.cache import ResultCache
from orchestrator.planning.audit import Audit
from orchestrator.planning.estimate import Estimate, estimate
from orchestrator.planning.lost_answers import MOST_LOOKED_UP, find_lost_answers
from orchestrator.planning.planner import TriedPlan
from orchestrator.planning.student.advice import advice
from orchestrator.planning.survey import Survey
from orchestrator.planning.trial import Trial, Trials
from orchestrator.workers.agent.worker import AgentWorker
from orchestrator.workers.pool import WorkerPool

SAMPLE_DIFFS = 2


@frozen
class Preview(Event):
    plan: Plan
    items: int
    trial: Trial | None
    audit: Audit
    samples: list[Proposal]
    agent_passed: int
    agent_failures: list[Rejected | Deferred]
    """How the sub-agent did on its first batch, if that was tried."""
    worker: str | None
    batch_size: int | None
    estimate: Estimate
    agreement: Agreement | None
    step: str | None = None
    """The step's name, in a recipe with `steps`."""
    command: str | None = None
    student: str | None = None
    """What a student will do, or could."""
    lost_answers: str | None = None
    """Says which paid answers will be asked for again."""
    has_verify: bool = False
    has_check: bool = False


@dataclass
class _AgentPart:
    passed: list[Proposal] = field(default_factory=list)
    failures: list[Rejected | Deferred] = field(default_factory=list)
    rest: Estimate = field(default_factory=Estimate)
    """What its items will take, apart from that first batch."""
    lost_answers: str | None = None


class Previewer:
    def __init__(self, workers: WorkerPool, trials: Trials, cache: ResultCache, events: Events, last: int) -> None:
        """`last` is the number of the last item that this command is to do."""
        self._workers, self._trials, self._cache, self._events, self._last = workers, trials, cache, events, last
        self._ledger, self._recipe = trials.ledger, trials.ledger.recipe

    async def preview(self, candidate: TriedPlan, found: Survey) -> Preview:
        """The workers must be following the candidate's plan."""
        plan, agent, items = candidate.plan, self._workers.agent, self._ledger.items.count_pending(self._last)
        # A script that waits for its sample does nothing yet.
        trial = candidate.trial if self._workers.script else None
        by_script = await self._script_samples(trial) if trial else []
        by_agent = await self._agent_part(agent, plan, trial, found, items) if agent else _AgentPart()
        script_seconds = trial.seconds + trial.seconds_per_check * items if trial else 0
        return Preview(
            plan=plan,
            items=items,
            trial=trial,
            audit=candidate.audit,
            samples=_worth_showing(by_script) + _worth_showing(by_agent.passed),
            agent_passed=len(by_agent.passed),
            agent_failures=by_agent.failures,
            worker=agent.model.label if agent else None,
            batch_size=agent.batch_size if agent else None,
            estimate=replace(by_agent.rest, seconds=by_agent.rest.seconds + script_seconds),
            agreement=read_agreement(self._ledger),
            step=self._recipe.name,
            command=self._recipe.command.run.strip() if self._recipe.command else None,
            student=advice(self._recipe, plan, by_agent.rest.items),
            lost_answers=by_agent.lost_answers,
            has_verify=self._recipe.verify is not None,
            has_check=self._recipe.check is not None,
        )

    async def _script_samples(self, trial: Trial) -> list[Proposal]:
        """Runs the script on the smallest item of its commonest pattern, and of its rarest ones."""
        assert self._workers.script
        numbers = [trial.smallest(pattern) for pattern in (*trial.patterns[-1:], *trial.patterns[:SAMPLE_DIFFS])]
        return partition(await self._workers.script.script.propose(self._trials.inputs(numbers), remember=True))[0]

    async def _agent_part(
        self, agent: AgentWorker, plan: Plan, trial: Trial | None, found: Survey, items: int
    ) -> _AgentPart:
        ledger, part, attempts = self._ledger, _AgentPart(), self._sample_of_agents_items(trial)
        if trial and trial.items:
            work = trial.left.times(items / trial.items)
        else:
            work = found.workload.times(items / found.total)
        lost = find_lost_answers(ledger, self._trials.source, self._cache, attempts, work.items, agent.answers.recall)
        if plan.author != "recipe" and round(work.items):
            part.passed, part.failures = await self._try_first_batch(agent, trial)
            for proposal in part.passed:
                work.add_item(self._recipe, proposal.input, sign=-1)
        if cached := round(work.items * self._share_cached(agent, attempts, part.passed)):
            work = work.times(1 - cached / work.items)
        part.rest = replace(estimate(ledger, agent, work, self._workers.concurrency), cached=cached)
        part.lost_answers = lost.text(estimate(ledger, agent, lost.work, 1).usd) if lost else None
        return part

    def _sample_of_agents_items(self, trial: Trial | None) -> list[Attempt]:
        if trial:
            return [Attempt(each.item) for number, each in trial.first_left.items() if number <= self._last]
        return self._ledger.items.spread(MOST_LOOKED_UP, self._last)

    def _share_cached(self, agent: AgentWorker, attempts: list[Attempt], done: list[Proposal]) -> float:
        """Estimates from a sample what share of the sub-agent's remaining items have an answer in the cache."""
        if not self._cache.reuse:
            return 0
        numbers = {attempt.item.number for attempt in attempts} - {proposal.item.number for proposal in done}
        # One at a time, since the items may be large.
        known = sum(agent.answers.count_known(self._trials.inputs([number])) for number in sorted(numbers))
        return known / max(1, len(numbers))

    async def _try_first_batch(
        self, agent: AgentWorker, trial: Trial | None
    ) -> tuple[list[Proposal], list[Rejected | Deferred]]:
        self._events.activity("Trying the sub-agent on its first batch")
        first = trial.first_left.values() if trial else self._ledger.items.pending(self._last)
        # The answer is kept for the run, so it must not come before what the item waits for.
        free = (attempt for attempt in first if attempt.item.number <= self._last and not attempt.item.after)
        inputs, _ = load_all(self._trials.source, islice(free, agent.batch_size))
        # An item in parts may be most of the job, which the user has yet to agree to.
        inputs = [given for given in inputs if not agent.needs_parts(given, agent.model)]
        return await self._trials.ask_agent(agent, inputs[: agent.capacity(inputs)])


def _worth_showing(proposals: list[Proposal]) -> list[Proposal]:
    return [proposal for proposal in proposals if proposal.changes or proposal.result][:SAMPLE_DIFFS]
