"""Bar charts by batch. Plain boxes, which follow the page's width and theme."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil
from statistics import fmean

from orchestrator.ledger.reviews import Cost
from orchestrator.ledger.status import Status
from orchestrator.views.wording import dollars

MOST_BARS = 100


@dataclass(frozen=True, slots=True)
class Bar:
    batch: int
    """The first that it stands for."""
    percent: float
    label: str


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    top: str
    bars: list[Bar]
    caption: str
    checkpoint_percent: float = 0


def charts_of(status: Status, batches: Sequence[Cost]) -> list[Chart]:
    if not any(each.tokens for each in batches):
        return []
    width = ceil(len(batches) / MOST_BARS)
    contexts, checkpoint = [each.peak_tokens for each in batches], status.context.checkpoint_tokens
    top = max(*contexts, checkpoint, 1)
    caption = f"The largest request of {'each batch' if width == 1 else f'every {width} batches'}."
    if checkpoint:
        caption += f" The dashed line is the checkpoint, {_tokens(checkpoint)}."
    bars = _bars(contexts, width, max, top, _tokens)
    return [Chart("Context size", _tokens(top), bars, caption, 100 * checkpoint / top), _cost(status, batches, width)]


def _cost(status: Status, batches: Sequence[Cost], width: int) -> Chart:
    spent = status.usage
    text: Callable[[float], str]
    if spent.usd:
        title, values, total, text = (
            "Cost",
            [each.usd or 0 for each in batches],
            spent.usd,
            partial(dollars, precise=True),
        )
    else:
        title, values, total = "Tokens", [each.tokens for each in batches], spent.prompt_tokens + spent.output_tokens
        text = _tokens
    top = max(fmean(values[start : start + width]) for start in range(0, len(values), width))
    caption = f"{text(sum(values))} for the batches."
    if width > 1:
        caption += f" Each bar is the mean of {width} batches."
    # Each batch's tokens are rounded, so a small rest means nothing.
    if (rest := total - sum(values)) > total / 1000:
        caption += f" Another {text(rest)} went on planning, warm-up or items that have not landed."
    return Chart(f"{title} per batch", text(top), _bars(values, width, fmean, top or 1, text), caption)


def _bars(
    values: Sequence[float],
    width: int,
    summarise: Callable[[Sequence[float]], float],
    top: float,
    text: Callable[[float], str],
) -> list[Bar]:
    bars = []
    for start in range(0, len(values), width):
        group = values[start : start + width]
        name = f"Batch {start + 1}" if len(group) == 1 else f"Batches {start + 1} to {start + len(group)}"
        bars.append(Bar(start + 1, round(100 * summarise(group) / top, 1), f"{name}: {text(summarise(group))}"))
    return bars


def _tokens(number: float, /) -> str:
    return f"{number:,.0f} tokens"
