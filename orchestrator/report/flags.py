"""Why batches are flagged: the script that made them, and the item on which the sub-agent contradicted it."""

from collections.abc import Iterator, Sequence

from orchestrator.core.changes import Batch
from orchestrator.core.frozen import frozen
from orchestrator.core.keys import is_secret
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.state import CONTRADICTED
from orchestrator.views.secrets import WITHHELD


@frozen
class Flagged:
    step: StepLedger
    reason: str
    item: str
    """The name that the reason ends with. Empty if it names none."""
    batches: list[Batch]
    scripts: list[str]
    answers: Sequence[str]
    """The script's and the sub-agent's. A ledger of format 1 has not kept them."""


def flags_of(step: StepLedger) -> Iterator[Flagged]:
    """Batches that were taken back are included, since a flag usually leads to that."""
    flagged, kept = [batch for batch in step.batches.all() if batch.flag], step.step_state.contradictions
    for reason in dict.fromkeys(batch.flag or "" for batch in flagged):
        batches = [batch for batch in flagged if batch.flag == reason]
        plans = map(step.plan, dict.fromkeys(batch.plan for batch in batches))
        item = reason.removeprefix(CONTRADICTED) if reason.startswith(CONTRADICTED) else ""
        answers: Sequence[str] = ()
        if found := next((each for each in kept if each.item == item), None):
            answers = (WITHHELD, WITHHELD) if any(map(is_secret, found.paths)) else (found.script, found.agent)
        scripts = [plan.script for plan in plans if plan and plan.script]
        yield Flagged(step, reason.removesuffix(item), item, batches, scripts, answers)
