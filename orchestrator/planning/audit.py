"""In a job that changes files, has the sub-agent do a few items, to see whether it comes to what the script did."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from functools import partial

from orchestrator.checks.command import Checker
from orchestrator.core.markup import size_of
from orchestrator.core.proposal import Input, Proposal, Rejected, WorkerResult, part
from orchestrator.core.text import text_of
from orchestrator.core.threads import off_loop
from orchestrator.operations.job import Job
from orchestrator.planning.survey import spaced
from orchestrator.planning.trial import Trial, sources_of
from orchestrator.workers.agent.answer_cache import cache_verified
from orchestrator.workers.agent.request import item_text
from orchestrator.workers.agent.worker import AgentWorker
from orchestrator.workers.occurrences import LEFT, UNCHANGED, item_label, occurrences_of
from orchestrator.workers.script import ScriptWorker

FEWEST, MOST = 3, 12
MOST_BYTES = 60_000


@dataclass(frozen=True, slots=True)
class Disagreement:
    script: Proposal
    agent: Proposal
    shapes: list[str]
    """Those of the script's shapes that are in doubt."""


@dataclass
class Audit:
    asked: int = 0
    agreed: list[int] = field(default_factory=list)
    disagreements: list[Disagreement] = field(default_factory=list)
    agent_changed_any: bool = False

    @property
    def compared(self) -> int:
        """An item on which the sub-agent failed says nothing about the script."""
        return len(self.agreed) + len(self.disagreements)


def choose(trial: Trial, cleared: Container[str] = (), seen: Container[int] = ()) -> list[int]:
    """One item for each shape not yet `cleared`, the rare ones first; an unchanged one; and a few from all over."""
    shapes = [shape for shape in trial.shapes if shape.label not in cleared]
    always = [shape for shape in shapes if shape.label.startswith((UNCHANGED, LEFT))][-1:] + shapes[-1:]
    most = min(MOST, max(FEWEST, trial.items // 4))
    chosen: list[int] = []
    for shape in (*shapes[:1], *always, *shapes):
        if len(chosen) < most and shape.items.isdisjoint(chosen):
            chosen.append(min(shape.items, key=lambda number: (number in seen, trial.sizes[number], number)))
    typical = sorted(trial.sizes.values())[len(trial.sizes) // 2] if trial.sizes else 0
    others = [number for number, size in trial.sizes.items() if size <= 2 * typical and number not in chosen]
    return chosen + spaced(others[::-1], max(0, FEWEST - len(chosen)))


async def audit(
    job: Job, script: ScriptWorker, agent: AgentWorker, checker: Checker, trial: Trial, numbers: Sequence[int]
) -> Audit:
    sources = _affordable(sources_of(job, numbers), agent)
    by_script = {proposal.item.number: proposal for proposal in part(await script.propose(sources, remember=True))[0]}
    found = Audit(asked=len(sources))
    for theirs in part(await try_agent(job, agent, checker, sources))[0]:
        if ours := by_script.get(theirs.item.number):
            found.agent_changed_any |= bool(theirs.changes)
            if _effect(ours) == _effect(theirs):
                found.agreed.append(ours.item.number)
            else:
                shapes = await off_loop(partial(_in_doubt, job, trial, ours, theirs))
                found.disagreements.append(Disagreement(ours, theirs, shapes))
    return found


async def try_agent(job: Job, agent: AgentWorker, checker: Checker, sources: Sequence[Input]) -> list[WorkerResult]:
    """The answers are kept, so the run does not pay for them again."""
    verdicts: list[WorkerResult] = []
    while sources:
        count = agent.fitting(sources[: agent.size])
        for verdict in await agent.propose(sources[:count]):
            crowded = isinstance(verdict, Rejected) and verdict.kind == "too_many"
            alone = [source for source in sources[:count] if source.item is verdict.attempt.item]
            verdicts += await agent.propose(alone) if crowded else [verdict]
        sources = sources[count:]
    verdicts = await checker.sift(verdicts)
    cache_verified(job, part(verdicts)[0])
    return verdicts


def _affordable(sources: Sequence[Input], agent: AgentWorker) -> list[Input]:
    """A file that takes several requests is too dear, unless all are. The planner still sees its shape."""
    kept, left = list[Input](), MOST_BYTES
    for source in sources:
        size = size_of(item_text(source))
        if size <= agent.room(agent.model) and (size <= left or len(kept) < FEWEST):
            kept.append(source)
            left -= size
    return kept or sorted(sources, key=lambda source: len(source.text or ""))[:1]


def _effect(proposal: Proposal) -> object:
    return {change.path: change.after and text_of(change.after) for change in proposal.changes}


def _in_doubt(job: Job, trial: Trial, ours: Proposal, theirs: Proposal) -> list[str]:
    """The shapes of the places where they differ. If the script only missed something, its item's rarest shape."""
    shared = {(spot.before, spot.after) for spot in occurrences_of(theirs, job.recipe)}
    differing = [spot for spot in occurrences_of(ours, job.recipe) if (spot.before, spot.after) not in shared]
    shapes = [shape.label for shape in trial.shapes if ours.item.number in shape.items]
    return [label for label in shapes if any(label in spot.labels for spot in differing)] or shapes[:1]


def disputed_in(trial: Trial, disagreements: Sequence[Disagreement], agreed: Sequence[int]) -> list[str]:
    """What the script may no longer do: a whole shape, or one item where the sub-agent mostly agreed on that shape."""
    doubts = Counter(label for each in disagreements for label in each.shapes)
    backed = {shape.label: len(shape.items.intersection(agreed)) for shape in trial.shapes}
    shapes = {label for label, times in doubts.items() if times >= backed[label]}
    return sorted(shapes | {item_label(each.script.item) for each in disagreements if shapes.isdisjoint(each.shapes)})
