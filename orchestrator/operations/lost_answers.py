"""Tells of paid answers that will be asked for again, where there is no plan's preview to say it."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from orchestrator.core.events import Notify
from orchestrator.core.input import Input
from orchestrator.ledger.ledger import StepLedger
from orchestrator.models.cache import ResultCache
from orchestrator.planning.estimate import estimate
from orchestrator.planning.lost_answers import MOST_LOOKED_UP, USERS_NOTES, LostAnswers, Recall, find_lost_answers
from orchestrator.sources.files import file_encoding
from orchestrator.sources.listing import source_for
from orchestrator.sources.source import SourceSettings
from orchestrator.workers.pool import WorkerPool
from orchestrator.workspace.workspace import Workspace


def tell_of_lost_answers(workers: WorkerPool, last: int, notice: Notify) -> None:
    """For a run that goes on under its plan."""
    step, agent = workers.ledger, workers.agent
    if agent and (lost := _among_pending(step, workers.workspace, workers.cache, last, agent.answers.recall)):
        usd = estimate(step, agent, lost.work, 1).usd
        notice(step.labelled(lost.text(usd, at_most=bool(workers.script or workers.command))))


def tell_what_note_costs(step: StepLedger, notice: Notify) -> None:
    """For the first note that the user adds in a run, with which the answers in the result cache no longer apply."""

    def waiting(inputs: Sequence[Input]) -> set[int]:
        return {number for number, _ in step.answers.of([given.item for given in inputs])}

    root, plan = Path(step.setup.root), step.plan()
    if not (plan and plan.has_agent and step.setup.use_cache and root.is_dir()):
        return
    with closing(ResultCache()) as cache:
        workspace = Workspace(root, file_encoding(step.recipe))
        lost = _among_pending(step, workspace, cache, step.scope.last, waiting)
    # With any other cause, the answers were lost before the note.
    if lost and lost.causes == [USERS_NOTES]:
        notice(step.labelled(f"{lost.text(lost.usd_before)} `orchestrator notes --remove N` takes the note back."))


def _among_pending(
    step: StepLedger, workspace: Workspace, cache: ResultCache, last: int, recall: Recall
) -> LostAnswers | None:
    source = source_for(step.recipe, workspace, SourceSettings.of(step.run, step.setup), lambda _: None)
    attempts = step.items.spread(MOST_LOOKED_UP, last)
    return find_lost_answers(step, source, cache, attempts, step.items.count_pending(last), recall)
