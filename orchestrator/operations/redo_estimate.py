"""What a redo of many items would take, going by a redo that has just been made."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import dropwhile

from orchestrator.core.changes import Outcome, Place
from orchestrator.core.errors import ItemError
from orchestrator.core.frozen import frozen
from orchestrator.core.input import Input
from orchestrator.core.item import LONGEST_FEEDBACK, Attempt
from orchestrator.core.protocols import Source
from orchestrator.core.text import text_of
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.requests import Charge
from orchestrator.ledger.spreads import Spread
from orchestrator.operations.open import Job
from orchestrator.operations.options import Options
from orchestrator.operations.redo import attempts_for
from orchestrator.operations.step import open_step
from orchestrator.operations.undo import in_place
from orchestrator.planning.estimate import Estimate, estimate, measure
from orchestrator.planning.workload import Workload, answers_grow
from orchestrator.sinks.verify import Verifier
from orchestrator.sources.listing import source_for
from orchestrator.workers.agent.request import REVIEWED, drafted_files, feedback_text, item_text, pictures_of
from orchestrator.workers.agent.worker import AgentWorker
from orchestrator.workspace.workspace import Workspace

MOST_READ = 500


@frozen
class PlannedRedo:
    occurrences: Mapping[Place, int]
    """The items, each with how many places in it are to be corrected."""
    comments: Mapping[Place, str]


@frozen
class RedoEstimates:
    each: list[Estimate | None]
    """None if the recipe's command does the work, at a cost that only it knows."""
    budget_left: Charge


async def estimate_redos(job: Job, spread: Spread, planned: Sequence[PlannedRedo], options: Options) -> RedoEstimates:
    """It asks no model."""
    step = job.ledger.steps[spread.step]
    shell = job.shell_for(step.recipe)
    async with open_step(job, step, shell, Verifier(step, shell), options) as opened:
        opened.workers.models.in_rounds = False
        await opened.workers.prepare_redo()
        agent, source = (
            opened.workers.agent,
            source_for(step.recipe, shell.workspace, job.source_settings, lambda _: None),
        )
        estimates = [
            _estimate(step, agent, spread, each, _workload(step, source, shell.workspace, each)) if agent else None
            for each in planned
        ]
        return RedoEstimates(estimates, opened.workers.models.budget.left())


def _estimate(step: StepLedger, agent: AgentWorker, spread: Spread, planned: PlannedRedo, work: Workload) -> Estimate:
    about_items = step.requests.exchanges(role="worker", items=sorted(spread.items))
    exchanges = list(dropwhile(lambda each: REVIEWED not in each.sent.text, about_items))
    rates = measure(step, agent, exchanges)
    if rates and not (step.recipe.output or answers_grow(step.recipe)):
        # The edits to a draft are as many as the places to correct, however long the file is.
        output = sum(each.usage.output for each in exchanges if each.usage)
        rates = replace(rates, output_per_weight=output / sum(each.corrected for each in spread.patterns))
        work = replace(work, places=sum(planned.occurrences.values()))
    return estimate(step, agent, work, 1, rates=rates, is_direct=True)


def _workload(step: StepLedger, source: Source, workspace: Workspace, planned: PlannedRedo) -> Workload:
    """The items as a request would hold them. Of very many, only some are read."""
    work, pairs = Workload(), list[tuple[Outcome, Attempt]]()
    for number, outcomes in in_place(step.run, planned.occurrences).items():
        attempts = attempts_for(step.batches.get(number), outcomes, planned.comments)
        pairs += zip(outcomes, attempts, strict=True)
    for outcome, attempt in pairs[:: len(pairs) // MOST_READ + 1]:
        with suppress(ItemError):
            given = _as_taken_back(step, source, outcome, attempt)
            beside = [*feedback_text(given, LONGEST_FEEDBACK * 2), *drafted_files(given, workspace, LONGEST_FEEDBACK)]
            work.add(step.recipe, "\n\n".join([*beside, item_text(given)]), pictures=pictures_of([given]))
    return work.times(len(pairs) / max(1, work.items))


def _as_taken_back(step: StepLedger, source: Source, outcome: Outcome, attempt: Attempt) -> Input:
    """The item's change is still in place, so its file is read from the ledger."""
    if own := next((change for change in outcome.changes if change.path == outcome.item.path), None):
        recipe = step.recipe
        return Input(attempt, text_of(own.before), may_excerpt=recipe.shows_excerpts, matching=recipe.items.pattern)
    return source.load(Attempt(outcome.item)).with_attempt(attempt)
