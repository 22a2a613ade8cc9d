"""What a batch API is asked for, and what follows when it refuses that."""

import pytest

from orchestrator.models.prices import price_of
from tests.engines.helpers import ANTHROPIC, BATCH
from tests.support.project import each, parity
from tests.support.real_servers import thinking
from tests.support.server import Error

label = each(parity)


def batched(server):
    return [seen for seen in server.requests if seen.batched and seen.usage.total]


def test_a_batch_has_the_effort_and_the_long_cache_lifetime(project, labelling, model):
    server = labelling(model, facts=["many short words " * 400])
    project.run(*BATCH, "--effort", "high")
    assert {(seen.effort, seen.long_lived) for seen in batched(server)} == {("high", True)}


def test_the_long_lifetime_is_billed_at_its_own_price(project, labelling):
    server = labelling(facts=["many short words " * 400])
    project.run(*BATCH)
    (rates, *_), usd = price_of(ANTHROPIC, {}).tiers, 0
    for seen in server.requests:
        used, write = seen.usage, 2 * rates.input if seen.long_lived else rates.cache_write
        cached = used.cache_read * rates.cache_read + used.cache_write * write
        usd += (used.input * rates.input + cached + used.output * rates.output) / (2e6 if seen.batched else 1e6)
    assert any(seen.usage.cache_write for seen in batched(server))
    assert project.status()["usage"]["usd"] == pytest.approx(usd)


@pytest.mark.parametrize(
    "refuses", [lambda seen: seen.long_lived, lambda seen: seen.effort, lambda seen: seen.max_output > 4096]
)
def test_after_a_refused_option_the_rows_still_go_at_batch_prices(project, labelling, refuses):
    server = labelling(rows=300, respond=lambda seen: Error("rejected") if refuses(seen) else label(seen))
    project.run(*BATCH)
    assert project.counts() == {"done": 300} and len(batched(server)) >= 20


def test_one_stray_refusal_leaves_the_long_lifetime_on(project, labelling):
    refusals = [Error("rejected")]
    server = labelling(respond=lambda seen: refusals.pop() if refusals else label(seen))
    project.run(*BATCH)
    assert all(seen.long_lived for seen in batched(server)) and project.counts() == {"done": 100}


def test_the_room_for_thinking_grows_from_round_to_round_and_costs_no_try(project, labelling):
    server = labelling(rows=10, respond=thinking(30_000, label), batch={"size": 10, "attempts": 1})
    project.run(*BATCH)
    assert project.counts() == {"done": 10} and len(batched(server)) == len(server.requests) == 3


def test_a_model_that_never_stops_thinking_pauses_and_a_lower_effort_goes_on(project, labelling):
    server = labelling(rows=20, respond=lambda seen: (label if seen.effort == "low" else thinking(10**6, label))(seen))
    assert "--effort low" in " ".join(project.run(*BATCH, "--effort", "high", code=3).err.split())
    assert project.counts() == {"pending": 20} and len(server.requests) <= 8
    project.cli("resume", "--yes", "--effort", "low")
    assert project.counts() == {"done": 20}
