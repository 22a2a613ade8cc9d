"""What the rest of a run will take, from the items' sizes and from the requests made so far."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from orchestrator.core.frozen import frozen
from orchestrator.core.picture import MOST_PICTURES
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.requests import Exchange
from orchestrator.models.conversation import BYTES_PER_TOKEN
from orchestrator.models.provider import Usage
from orchestrator.planning.workload import Workload, answers_grow
from orchestrator.workers.agent.packing import Forecast
from orchestrator.workers.agent.worker import AgentWorker

# Guesses for a run that has made no request yet.
TOKENS_PER_BYTE = 0.27
OUTPUT_PER_ITEM = 40
SHARE_IN_RECORDS = 0.15
SECONDS_PER_REQUEST, OUTPUT_PER_SECOND = 2, 60
MOST_MEASURED = 50


@frozen
class Estimate:
    items: int = 0
    """How many items the sub-agent is to be paid for."""
    requests: int = 0
    tokens: int = 0
    usd: float | None = 0.0
    seconds: float = 0
    measured: bool = True
    """Whether it rests on real requests."""
    in_rounds: bool = False
    """Then the dollars are at batch prices, and the provider decides the time."""
    cached: int = 0
    """How many more items have an answer from an earlier run, and cost nothing."""
    long: int = 0
    """How many of the items are done in parts."""


@frozen
class Rates:
    tokens_per_byte: float
    output_per_weight: float
    seconds_per_item: float | None = None
    tokens_per_picture_byte: float = 1 / BYTES_PER_TOKEN


def estimate(
    ledger: StepLedger,
    agent: AgentWorker,
    work: Workload,
    concurrency: int,
    *,
    rates: Rates | None = None,
    is_direct: bool = False,
) -> Estimate:
    """With `is_direct`, no request goes to a batch API, whatever the run's engine."""
    if round(work.items) == 0:
        return Estimate()
    rates = rates or measure(ledger, agent, ledger.requests.exchanges(role="worker")) or _guess(ledger, agent)
    whole, parts = _in_parts(agent, work)
    # Batches that are cut to fit the context come out about two thirds full.
    fills = (whole.size / agent.room.for_items(), whole.pictures / MOST_PICTURES)
    batches = min(whole.items, max(whole.items / agent.batch_size, max(fills) / (2 / 3)))
    requests = max(1, math.ceil(round(batches + parts.requests, 6)))
    checkpoint = round(agent.checkpoint.size * rates.tokens_per_byte)
    text = (work.size - work.picture_size + parts.more_bytes) * rates.tokens_per_byte
    fresh = round((text + work.picture_size * rates.tokens_per_picture_byte) / requests)
    # Each part and each merge has an answer of its own.
    more_answers = 0 if answers_grow(ledger.recipe) else parts.requests - (work.items - whole.items)
    output = round((work.weight(ledger.recipe) + more_answers) * rates.output_per_weight / requests)
    shortest = rules.fewest_tokens if (rules := agent.model.abilities.cache) else 0
    cached = checkpoint if checkpoint >= shortest or ledger.requests.totals("worker").cache_read else 0
    usage = Usage(input=fresh + checkpoint - cached, cache_read=cached, output=output)
    usd = None
    in_rounds = ledger.setup.engine == "batch" and not is_direct
    if pricing := agent.model.batch_pricing if in_rounds else agent.model.pricing:
        first = usage if agent.forks.warm else Usage(input=usage.input, cache_write=cached, output=output)
        usd = pricing.cost(first) + pricing.cost(usage) * (requests - 1)
        if in_rounds and parts.requests and (usual := agent.model.pricing):
            # Parts are sent directly.
            usd += (usual.cost(usage) - pricing.cost(usage)) * requests * (1 - whole.size / work.size)
    seconds = requests * (SECONDS_PER_REQUEST + output / OUTPUT_PER_SECOND)
    if rates.seconds_per_item is not None:
        seconds = (whole.items + parts.requests) * rates.seconds_per_item
    measured = rates.seconds_per_item is not None
    seconds /= min(concurrency, requests)
    long = round(work.items - whole.items)
    return Estimate(round(work.items), requests, usage.total * requests, usd, seconds, measured, in_rounds, long=long)


def _in_parts(agent: AgentWorker, work: Workload) -> tuple[Workload, Forecast]:
    """Returns the items that fit one request, and a forecast for those that are done in parts."""
    whole, requests, more_bytes = replace(work), 0.0, 0.0
    room, part_room = agent.room.for_items(), agent.room.for_part()
    for (size, pictures), count in work.long.items():
        if count > 0 and (size > room or pictures > MOST_PICTURES):
            each = agent.long_items.forecast(size, pictures, part_room)
            requests, more_bytes = requests + count * each.requests, more_bytes + count * each.more_bytes
            whole.items, whole.size = whole.items - count, whole.size - count * size
            whole.pictures -= count * pictures
    return whole, Forecast(requests, more_bytes)


def _guess(ledger: StepLedger, agent: AgentWorker) -> Rates:
    if agent.labels:
        return Rates(TOKENS_PER_BYTE, agent.labels.typical_tokens)
    if not answers_grow(ledger.recipe):
        return Rates(TOKENS_PER_BYTE, OUTPUT_PER_ITEM)
    return Rates(TOKENS_PER_BYTE, TOKENS_PER_BYTE * (1 if ledger.recipe.items.target else SHARE_IN_RECORDS))


def measure(ledger: StepLedger, agent: AgentWorker, made: Iterable[Exchange]) -> Rates | None:
    """Works out the rates from real requests. Returns None if none of them was about an item."""
    asked, prompt, size, output, seconds = Workload(), 0, 0, 0, 0.0
    exchanges = (each for each in made if each.checkpoint == agent.checkpoint.hash)
    for exchange in islice(exchanges, MOST_MEASURED):
        if exchange.usage is None or exchange.reply is None or not exchange.items:
            continue
        # A round of tool calls adds to the cost of its batch, and no items.
        if not exchange.sent.results:
            asked.add(ledger.recipe, exchange.sent.text, exchange.items, pictures=exchange.sent.pictures)
            size += agent.checkpoint.size + exchange.sent.size
        prompt, output = prompt + exchange.usage.prompt, output + exchange.usage.output
        seconds += exchange.seconds or 0
    if not asked.items:
        return None
    rates = Rates(prompt / size, output / asked.weight(ledger.recipe), seconds / asked.items)
    return replace(rates, tokens_per_picture_byte=rates.tokens_per_byte) if asked.pictures else rates
