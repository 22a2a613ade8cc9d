"""In a job that changes files, has the sub-agent do a few items, to see whether it comes to what the script did."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from functools import partial

from orchestrator.core.frozen import frozen
from orchestrator.core.input import Input
from orchestrator.core.proposal import Proposal, partition
from orchestrator.core.text import text_of
from orchestrator.core.threads import off_loop
from orchestrator.diff.occurrences import UNCHANGED
from orchestrator.diff.patterns import Pattern
from orchestrator.planning.survey import spaced
from orchestrator.planning.trial import Trial, Trials
from orchestrator.recipe.schema import Recipe
from orchestrator.workers.agent.request import item_size
from orchestrator.workers.agent.worker import AgentWorker
from orchestrator.workers.occurrences import LEFT, item_label, occurrences_of
from orchestrator.workers.script import Script

FEWEST, MOST = 3, 12
MOST_BYTES = 60_000


@frozen
class Disagreement:
    script: Proposal
    agent: Proposal
    patterns: list[str]
    """Those of the script's patterns that are in doubt."""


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
    """Picks an item for each pattern not yet `cleared`, rare ones first, an unchanged item, and a few from all over."""
    patterns = [pattern for pattern in trial.patterns if pattern.label not in cleared]
    always = [pattern for pattern in patterns if pattern.label.startswith((UNCHANGED, LEFT))][-1:] + patterns[-1:]
    most = min(MOST, max(FEWEST, trial.items // 4))
    chosen: list[int] = []
    # Many one-off edits of one kind must not use up the audit.
    first_of_kind: dict[str, Pattern] = {}
    for pattern in patterns:
        first_of_kind.setdefault(_kind(pattern), pattern)
    for pattern in (*patterns[:1], *always, *first_of_kind.values(), *patterns):
        if len(chosen) < most and pattern.items.isdisjoint(chosen):
            chosen.append(trial.control(pattern, seen))
    typical = sorted(trial.sizes.values())[len(trial.sizes) // 2] if trial.sizes else 0
    others = [number for number, size in trial.sizes.items() if size <= 2 * typical and number not in chosen]
    others = [number for number in others if number not in trial.trivial] or others
    return chosen + spaced(others[::-1], max(0, FEWEST - len(chosen)))


def _kind(pattern: Pattern) -> str:
    return pattern.example.labels[0]


async def audit(trials: Trials, script: Script, agent: AgentWorker, trial: Trial, numbers: Sequence[int]) -> Audit:
    inputs = _affordable(trials.inputs(numbers), agent)
    by_script = {
        proposal.item.number: proposal for proposal in partition(await script.propose(inputs, remember=True))[0]
    }
    found = Audit(asked=len(inputs))
    for theirs in (await trials.ask_agent(agent, inputs))[0]:
        if ours := by_script.get(theirs.item.number):
            found.agent_changed_any |= bool(theirs.changes)
            if _effect(ours) == _effect(theirs):
                found.agreed.append(ours.item.number)
            else:
                patterns = await off_loop(partial(_in_doubt, trials.ledger.recipe, trial, ours, theirs))
                found.disagreements.append(Disagreement(ours, theirs, patterns))
    return found


def _affordable(inputs: Sequence[Input], agent: AgentWorker) -> list[Input]:
    """A file that takes several requests is too dear, unless all are. The planner still sees its pattern."""
    kept, left = list[Input](), MOST_BYTES
    for given in inputs:
        size = item_size(given)
        if not agent.needs_parts(given, agent.model) and (size <= left or len(kept) < FEWEST):
            kept.append(given)
            left -= size
    return kept or sorted(inputs, key=item_size)[:1]


def _effect(proposal: Proposal) -> object:
    return {change.path: change.after and text_of(change.after) for change in proposal.changes}


def _in_doubt(recipe: Recipe, trial: Trial, ours: Proposal, theirs: Proposal) -> list[str]:
    """Gives the patterns of the places that differ. If the script only missed something, gives the item's rarest."""
    by_script, by_agent = occurrences_of(ours, recipe), occurrences_of(theirs, recipe)
    same_lines = {(occurrence.before, occurrence.after) for occurrence in by_agent}
    differing = [occurrence for occurrence in by_script if (occurrence.before, occurrence.after) not in same_lines]
    # On a line with several edits, those that both have made are not in doubt, if another explains the difference.
    same_edits = {(occurrence.before, occurrence.exact_label) for occurrence in by_agent}
    explained = {each.before for each in differing if (each.before, each.exact_label) not in same_edits}
    in_doubt = {
        label
        for each in differing
        if each.before not in explained or (each.before, each.exact_label) not in same_edits
        for label in each.possible_patterns
    }
    patterns = [pattern.label for pattern in trial.patterns if ours.item.number in pattern.items]
    return [label for label in patterns if label in in_doubt] or patterns[:1]


def disputed_in(trial: Trial, disagreements: Sequence[Disagreement], agreed: Sequence[int]) -> list[str]:
    """Lists what the script may no longer do: a pattern, or one item if the sub-agent mostly agreed on its pattern."""
    doubts = Counter(label for each in disagreements for label in each.patterns)
    backed = {pattern.label: len(pattern.items.intersection(agreed)) for pattern in trial.patterns}
    patterns = {label for label, times in doubts.items() if times >= backed[label]}
    # Exact names split one mistake into several patterns, of which the audit may not have reached all.
    kinds = {_kind(pattern) for pattern in trial.patterns if pattern.label in patterns}
    compared = {*agreed, *(each.script.item.number for each in disagreements)}
    patterns |= {each.label for each in trial.patterns if _kind(each) in kinds and each.items.isdisjoint(compared)}
    return sorted(
        patterns | {item_label(each.script.item) for each in disagreements if patterns.isdisjoint(each.patterns)}
    )
