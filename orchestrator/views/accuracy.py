"""The accuracy that the user's verdicts show, in words, for `review`, `status` and the report."""

import math
from collections.abc import Iterator

from orchestrator.core.wording import count
from orchestrator.ledger.status import Status
from orchestrator.ledger.verdicts import Accuracy
from orchestrator.views.wording import in_step


def share_text(accuracy: Accuracy) -> str:
    return "Unknown" if accuracy.accuracy is None else f"{round(accuracy.accuracy * 100, 1):g}%"


def interval_text(accuracy: Accuracy) -> str:
    """Rounded outwards, so that it never claims more than was shown."""
    low, high = math.floor(accuracy.interval[0] * 1000 + 1e-9) / 10, math.ceil(accuracy.interval[1] * 1000 - 1e-9) / 10
    if not _has_all(accuracy):
        return f"{low:g}% to {high:g}% with {accuracy.confidence:.0%} confidence"
    return f"{low:g}% to {high:g}%" if accuracy.skipped else "with no sampling error"


def verdicts_text(accuracy: Accuracy) -> str:
    items = count(accuracy.population, "item")
    among = f"among all {items}" if _has_all(accuracy) else f"in a random sample of the {items}"
    return f"{accuracy.right:,} right and {accuracy.wrong:,} wrong {among}"


def accuracy_text(accuracy: Accuracy) -> str:
    return f"{share_text(accuracy)} ({interval_text(accuracy)}): {verdicts_text(accuracy)}"


def remarks_on(status: Status) -> Iterator[str]:
    """Each step's figure, and what the run's figure does not say."""
    if (accuracy := status.accuracy) is None:
        return
    if len(status.steps) > 1:
        yield from (in_step(accuracy_text(step.accuracy), step.name) for step in status.steps if step.accuracy)
    if left_out := status.items.failed + status.items.undone:
        yield f"A draw leaves out what has failed or is undone: {count(left_out, 'item')}."
    if accuracy.skipped:
        yield f"Skipped: {accuracy.skipped:,}. The interval holds whether those are right or wrong."
    if accuracy.outdated:
        yield f"Redone, undone or retired since their verdict: {accuracy.outdated:,}. They count as they were."
    if accuracy.uncovered:
        yield (
            f"Not covered: {count(accuracy.uncovered, 'item')} finished since the draw. "
            "`orchestrator review --sample N` takes them in."
        )


def _has_all(accuracy: Accuracy) -> bool:
    return accuracy.right + accuracy.wrong + accuracy.skipped == accuracy.population
