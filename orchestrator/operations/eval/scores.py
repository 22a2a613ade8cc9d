"""From the candidates' answers to accuracies, paired differences and the one to choose."""

from collections import Counter
from collections.abc import Sequence

from orchestrator.core.frozen import frozen
from orchestrator.core.intervals import exact_interval
from orchestrator.ledger.items import ItemStatus
from orchestrator.operations.eval.gold import text_of
from orchestrator.operations.eval.sample import GoldSample

MOST_CONFUSIONS = 5


@frozen
class Confusion:
    field: str
    gold: str
    answer: str | None
    """None if the result lacks the field."""
    rows: int


@frozen
class FailedRow:
    item: str
    reason: str


@frozen
class Marks:
    right: set[int]
    """The numbers of the rows in which every gold field is right."""
    confusions: list[Confusion]
    failures: list[FailedRow]


@frozen
class AccuracyDifference:
    """One candidate's accuracy less another's, on the same rows."""

    accuracy: float
    interval: tuple[float, float]
    wins: int
    """The rows in which only this one is right."""
    losses: int
    clearly_worse: bool


def mark(sample: GoldSample, answers: Sequence[ItemStatus]) -> Marks:
    right, confused, failures = set[int](), Counter[tuple[str, str, str | None]](), []
    for answer in answers:
        if (result := answer.result) is None:
            failures.append(FailedRow(answer.item.name, answer.error or ""))
            continue
        wrong = [
            (field.name, gold.shown, text_of(result[field.name]) if field.name in result else None)
            for field, gold in zip(sample.fields, sample.gold[answer.item.number], strict=True)
            if not field.is_right(gold, result)
        ]
        confused.update(wrong)
        if not wrong:
            right.add(answer.item.number)
    return Marks(right, [Confusion(*key, rows) for key, rows in confused.most_common(MOST_CONFUSIONS)], failures)


def paired_difference(wins: int, losses: int, size: int) -> AccuracyDifference:
    """The difference is the share of rows in which the two differ, times the lean of those rows to one side.

    Each factor gets its exact interval. So the whole is below zero just when McNemar's exact test finds the candidate
    worse, and it keeps its width when the two happen to differ in no row.
    """
    shares, leans = exact_interval(wins + losses, size), exact_interval(wins, wins + losses)
    corners = [round(share * (2 * lean - 1), 6) for share in shares for lean in leans]
    return AccuracyDifference((wins - losses) / size, (min(corners), max(corners)), wins, losses, max(corners) < 0)


def cheapest(costs: dict[int, float | None]) -> int | None:
    """Of equals, the first. An unknown price is never taken for the lowest, unless there is no other to choose."""
    if len(costs) == 1:
        return next(iter(costs))
    priced = {index: usd for index, usd in costs.items() if usd is not None}
    return min(priced, key=priced.__getitem__, default=None)
