"""Bar charts by batch. Plain boxes, which follow the page's width and theme."""

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil

from orchestrator.core.frozen import frozen
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.status import Status
from orchestrator.report.batches import BatchRow
from orchestrator.views.wording import dollars

MOST_BARS = 100


@frozen
class Bar:
    batch: int
    """A bar may stand for several batches, and then shows the largest."""
    amount: float
    text: str


@frozen
class Chart:
    title: str
    column: str
    """The column by which the list of batches is sorted for this figure."""
    superlative: str
    bars: list[Bar]
    caption: str
    checkpoint: int = 0

    @property
    def highest(self) -> Bar:
        return max(self.bars, key=lambda bar: bar.amount)

    def percent(self, amount: float) -> float:
        return round(100 * amount / (max(self.highest.amount, self.checkpoint) or 1), 1)


def charts_of(ledger: Ledger, status: Status, batches: Sequence[BatchRow]) -> list[Chart]:
    if not any(each.tokens for each in batches):
        return []
    peaks, checkpoint = [each.peak for each in batches], status.context.checkpoint_tokens
    caption = [f"The dashed line is the checkpoint, {_tokens(checkpoint)}."] if checkpoint else []
    if status.context.peak_tokens > max(peaks):
        caption.append(
            f"The run's largest request, {_tokens(status.context.peak_tokens)}, {peak_text(ledger, batches)}."
        )
    context = Chart(
        "Largest request of each batch", "peak", "largest", _bars(peaks, _tokens), " ".join(caption), checkpoint
    )
    return [context, _cost(status, batches)]


def peak_text(ledger: Ledger, batches: Sequence[BatchRow]) -> str:
    """Says where the run's largest request belongs, as the end of a sentence."""
    peak = ledger.requests.totals().peak
    if own := next((each for each in batches if each.peak == peak), None):
        return f"was in batch {own.number}"
    if ledger.requests.totals("planner").peak == peak:
        return "was the planner's"
    return (
        "merged notes"
        if ledger.requests.totals("notes").peak == peak
        else "is in no batch: it warmed up or tested the model, or its items have not landed"
    )


def _cost(status: Status, batches: Sequence[BatchRow]) -> Chart:
    spent = status.usage
    text: Callable[[float], str]
    if spent.usd:
        title, column, values, total = "Cost", "usd", [each.usd or 0 for each in batches], spent.usd
        text = partial(dollars, precise=True)
    else:
        title, column, values = "Tokens", "tokens", [each.tokens for each in batches]
        total, text = spent.prompt_tokens + spent.output_tokens, _tokens
    caption = f"All batches come to {text(sum(values))}."
    # Each batch's tokens are rounded, so a small rest means nothing.
    if (rest := total - sum(values)) > total / 1000:
        caption += f" Another {text(rest)} went on planning, warm-up or items that have not landed."
    return Chart(f"{title} of each batch", column, "dearest", _bars(values, text), caption)


def _bars(values: Sequence[float], text: Callable[[float], str]) -> list[Bar]:
    width = ceil(len(values) / MOST_BARS)
    groups = (range(start, min(start + width, len(values))) for start in range(0, len(values), width))
    highest = (max(group, key=values.__getitem__) for group in groups)
    return [Bar(index + 1, values[index], text(values[index])) for index in highest]


def _tokens(number: float, /) -> str:
    return f"{number:,.0f} tokens"
