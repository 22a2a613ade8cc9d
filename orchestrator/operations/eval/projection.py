"""What the whole job would cost with one candidate, from the bills for real requests.

A sample is too small to be scaled up as it is: its last batch is not full, and its first writes the prompt cache.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple
from itertools import islice

from orchestrator.core.changes import digest
from orchestrator.core.frozen import frozen
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.runs import Runs
from orchestrator.models.cache import ResultCache
from orchestrator.models.prices import price_of
from orchestrator.models.provider import Usage
from orchestrator.planning.estimate import estimate
from orchestrator.planning.lost_answers import worker_label
from orchestrator.planning.workload import Workload
from orchestrator.workers.agent.worker import AgentWorker

MOST_READ = 1_000


@frozen
class Billed:
    """One request about rows."""

    model: str
    new_rows: int
    """It is 0 for another try, or for a round of tool calls."""
    size: int
    """The prompt's, in bytes."""
    usage: Usage


@frozen
class Projection:
    usd: float | None
    tokens: int
    measured: bool = True
    """False if no bill was to be had, and the figures are guessed from the rows' sizes."""


def find_bills(ledger: StepLedger, agent: AgentWorker, cache: ResultCache, enough_rows: float) -> list[Billed]:
    """Answers from the cache come with no bill, so an earlier eval's or run's bills may have to stand in."""
    key = digest(json.dumps(["bills", agent.checkpoint.hash, agent.model.label, agent.batch_size]).encode())
    found = [_bills_in(ledger, agent)]
    if not cache.reuse:
        return found[0]
    with suppress(ValueError, TypeError):
        stored = json.loads(cache.get(key) or "[]")
        found.append([Billed(model, rows, size, Usage(*usage)) for model, rows, size, usage in stored])
    if max(map(_rows, found)) < enough_rows:
        found += _bills_of_runs(ledger, agent)
    if bills := max(found, key=_rows):
        cache.put_many({key: json.dumps([astuple(each) for each in bills]).encode()})
    return bills


def _bills_of_runs(own: StepLedger, agent: AgentWorker) -> Iterator[list[Billed]]:
    for run in Runs(own.folder.parent).ledgers():
        for step in () if run.run_state.candidate else run.steps:
            if step.outline.rows and worker_label(step) == agent.model.label:
                yield _bills_in(step, agent)


def _bills_in(step: StepLedger, agent: AgentWorker) -> list[Billed]:
    checkpoint = agent.checkpoint
    if not (new_rows := step.requests.first_answers(checkpoint.hash)):
        return []
    exchanges = (each for each in step.requests.exchanges(role="worker") if each.checkpoint == checkpoint.hash)
    bills = [
        Billed(each.model, new_rows.get(each.number, 0), checkpoint.size + each.sent.size, each.usage)
        for each in islice(exchanges, MOST_READ)
        if each.usage and each.items and each.model in (step.models or ())
    ]
    return bills if _rows(bills) else []


def _rows(bills: Sequence[Billed]) -> int:
    return sum(each.new_rows for each in bills)


def project(ledger: StepLedger, agent: AgentWorker, work: Workload, bills: Sequence[Billed]) -> Projection:
    guess = estimate(ledger, agent, work, concurrency=1)
    if not (bills and guess.requests):
        return Projection(guess.usd, guess.tokens, measured=not guess.requests)
    first, rows = [each for each in bills if each.new_rows], _rows(bills)
    tokens_per_byte = sum(each.usage.prompt for each in first) / sum(each.size for each in first)
    prompt = round((agent.checkpoint.size + work.size / guess.requests) * tokens_per_byte)
    output = round(sum(each.usage.output for each in first) / rows * work.weight(ledger.recipe) / guess.requests)
    cached = min(prompt, max(each.usage.cache_read + each.usage.cache_write for each in first))
    # Each entry is a model, a request's usage, and how many such requests the job would have.
    kinds = [
        (agent.model.name, Usage(input=prompt - cached, cache_write=cached, output=output), 1.0),
        (agent.model.name, Usage(input=prompt - cached, cache_read=cached, output=output), guess.requests - 1),
        *((each.model, each.usage, work.weight(ledger.recipe) / rows) for each in bills if not each.new_rows),
    ]
    tokens, usd = round(sum(usage.total * times for _, usage, times in kinds)), 0.0
    for model, usage, times in kinds:
        if (pricing := price_of(model, ledger.recipe.prices)) is None:
            return Projection(None, tokens)
        usd += pricing.cost(usage) * times
    return Projection(round(usd, 9), tokens)
