"""What the rest of a run will take, from the items' sizes and from the requests made so far."""

import math
from dataclasses import dataclass
from itertools import islice

from orchestrator.ledger.ledger import StepLedger
from orchestrator.models.provider import Usage
from orchestrator.planning.survey import Workload
from orchestrator.workers.agent.worker import AgentWorker

# Guesses for a run that has made no request yet.
TOKENS_PER_BYTE = 0.27
OUTPUT_PER_ITEM = 40
SECONDS_PER_REQUEST, OUTPUT_PER_SECOND = 2, 60
MOST_MEASURED = 50


@dataclass(frozen=True, slots=True)
class Estimate:
    items: int = 0
    """For the sub-agent."""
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


@dataclass(frozen=True, slots=True)
class Rates:
    tokens_per_byte: float
    output_per_weight: float
    seconds_per_item: float | None = None


def estimate(ledger: StepLedger, agent: AgentWorker, work: Workload, concurrency: int) -> Estimate:
    if round(work.items) == 0:
        return Estimate()
    rates = _measure(ledger, agent) or _guess(ledger, agent)
    # Batches that are cut to fit the context come out about two thirds full.
    requests = math.ceil(max(work.items / agent.batch_size, work.size / (agent.room(agent.model) * 2 / 3)))
    checkpoint = round(agent.checkpoint.size * rates.tokens_per_byte)
    fresh = round(work.size * rates.tokens_per_byte / requests)
    output = round(work.weight * rates.output_per_weight / requests)
    shortest = rules.fewest_tokens if (rules := agent.model.abilities.cache) else 0
    cached = checkpoint if checkpoint >= shortest or ledger.requests.totals("worker").cache_read else 0
    usage = Usage(input=fresh + checkpoint - cached, cache_read=cached, output=output)
    usd = None
    in_rounds = ledger.setup.engine == "batch"
    if pricing := agent.model.batch_pricing if in_rounds else agent.model.pricing:
        first = usage if agent.warm else Usage(input=usage.input, cache_write=cached, output=output)
        usd = pricing.cost(first) + pricing.cost(usage) * (requests - 1)
    seconds = requests * (SECONDS_PER_REQUEST + output / OUTPUT_PER_SECOND)
    if rates.seconds_per_item is not None:
        seconds = work.items * rates.seconds_per_item
    measured = rates.seconds_per_item is not None
    seconds /= min(concurrency, requests)
    return Estimate(round(work.items), requests, usage.total * requests, usd, seconds, measured, in_rounds)


def _guess(ledger: StepLedger, agent: AgentWorker) -> Rates:
    if agent.labels:
        return Rates(TOKENS_PER_BYTE, agent.labels.typical_tokens)
    return Rates(TOKENS_PER_BYTE, TOKENS_PER_BYTE if ledger.recipe.items.target else OUTPUT_PER_ITEM)


def _measure(ledger: StepLedger, agent: AgentWorker) -> Rates | None:
    asked, prompt, size, output, seconds = Workload(), 0, 0, 0, 0.0
    exchanges = (each for each in ledger.requests.exchanges(role="worker") if each.checkpoint == agent.checkpoint.hash)
    for exchange in islice(exchanges, MOST_MEASURED):
        if exchange.usage is None or exchange.reply is None or not exchange.items:
            continue
        # A round of tool calls adds to the cost of its batch, and no items.
        if not exchange.sent.results:
            asked.add(ledger.recipe, exchange.sent.text, exchange.items)
            size += agent.checkpoint.size + exchange.sent.size
        prompt, output = prompt + exchange.usage.prompt, output + exchange.usage.output
        seconds += exchange.seconds or 0
    return Rates(prompt / size, output / asked.weight, seconds / asked.items) if asked.items else None
