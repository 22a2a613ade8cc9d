"""The hosted providers' prompt caches: warming, lifetimes, what they cost, and what the user is told."""

import asyncio
import threading

import pytest

from orchestrator.core.errors import Paused
from orchestrator.models.conversation import Checkpoint, Turn
from orchestrator.recipe.schema import Price
from tests.support.server import Drop, Error, ModelServer
from tests.support.server_model import served_model, wave

CLAUDE, GPT, OLD_GPT = "anthropic/claude-haiku-5-5", "openai/gpt-6-luna", "openai/gpt-5.4"
LONG = Checkpoint("Label each row.", (Turn("user", "A fact about rows. " * 300),))
SHORT = Checkpoint("Label each row.")
MINUTE, HOUR = 60, 3600
hosted = pytest.mark.parametrize("name", [CLAUDE, GPT])


def play(name, steps, checkpoint=LONG, respond=lambda seen: "done", role="worker", **options):
    """A step is a number of batches sent at once, or a function of the server. Gives requests, notices and totals."""
    notices = []

    async def run():
        prices = {name: Price(input=1, output=0, cache_read=0.1)}
        async with served_model(name, server, notices.append, prices=prices, **options) as model:
            for step in steps:
                step(server) if callable(step) else await wave(model, checkpoint, step, role)
            return model.requests.totals()

    with ModelServer(respond) as server:
        totals = asyncio.run(run())
    assert server.refused == []
    return server.requests, notices, totals


def after(seconds):
    return lambda server: server.cache.skip(seconds)


def writes(requests):
    return [index for index, seen in enumerate(requests) if seen.usage.cache_write]


@hosted
def test_cold_requests_that_go_out_together_all_miss(name):
    together = threading.Barrier(3, timeout=30)
    requests, _, _ = play(name, [3], respond=lambda seen: str(together.wait()), role="planner")
    assert writes(requests) == [0, 1, 2]


@hosted
def test_one_request_warms_the_cache_at_the_start_and_after_a_gap(name):
    requests, notices, _ = play(name, [6, after(13 * HOUR), 6])
    assert writes(requests) == [0, 6]
    assert sum(seen.usage.cache_read > 1024 for seen in requests) == 10
    assert not notices and not any(seen.long_lived for seen in requests)


def test_a_steady_pace_keeps_the_cheap_lifetime():
    requests, _, _ = play(CLAUDE, [1, after(4 * MINUTE)] * 5)
    assert writes(requests) == [0] and not any(seen.long_lived for seen in requests)


@pytest.mark.parametrize(("name", "gap", "short", "price"), [(CLAUDE, 10 * MINUTE, 1, 2), (GPT, HOUR, 2, 2.5)])
def test_a_slow_pace_buys_the_long_lifetime_and_is_billed_for_it(name, gap, short, price):
    requests, notices, totals = play(name, [1, after(gap)] * 6)
    assert writes(requests) == list(range(short + 1))
    assert [seen.long_lived for seen in requests] == [False] * short + [True] * (6 - short)
    assert len({seen.checkpoint for seen in requests}) == 1 and not notices
    written = requests[0].usage.cache_write * (1.25 * short + price)
    assert totals.usd == pytest.approx((totals.input + totals.cache_read / 10 + written) / 1e6)


def test_a_gap_that_no_lifetime_bridges_goes_back_to_the_cheap_one():
    requests, _, _ = play(CLAUDE, [1, after(10 * MINUTE), 1, after(2 * HOUR), 1])
    assert [seen.long_lived for seen in requests] == [False, True, False]


def test_slow_replies_use_the_lifetime_up():
    def slowly(server):
        server.respond = lambda seen: server.cache.skip(6 * MINUTE) or "done"

    requests, _, _ = play(CLAUDE, [slowly, 4])
    assert writes(requests) == [0, 1] and requests[1].long_lived


def test_the_worst_case_of_a_lost_request_counts_the_long_write():
    answers = iter(["done", Drop(), "done"])
    requests, _, totals = play(CLAUDE, [1, after(10 * MINUTE), 1], respond=lambda seen: next(answers))
    assert requests[1].long_lived and totals.unconfirmed_usd >= requests[1].usage.prompt * 2 / 1e6


def test_a_gateway_that_refuses_the_long_lifetime_gets_the_usual_one():
    def respond(seen):
        return Error("rejected", message="cache_control.ttl: not permitted") if seen.long_lived else "done"

    requests, _, _ = play(CLAUDE, [1, after(10 * MINUTE)] * 3, respond=respond)
    assert [seen.long_lived for seen in requests] == [False, True, False, False]


def test_those_who_wait_for_a_warming_request_see_its_pause():
    asked = []
    with pytest.raises(Paused):
        play(CLAUDE, [5], respond=lambda seen: asked.append(seen) or Error("key"))
    assert len(asked) == 1


@pytest.mark.parametrize(("name", "fewest"), [(CLAUDE, "512"), (GPT, "1,024"), (OLD_GPT, "1,024")])
def test_a_checkpoint_that_is_too_short_is_mentioned_once(name, fewest):
    requests, (notice,), _ = play(name, [1, 1, after(HOUR // 2), 6, after(HOUR // 2), 12], SHORT)
    assert "too short" in notice and f"it takes {fewest}" in notice
    assert not any(seen.long_lived for seen in requests)


@pytest.mark.parametrize("name", [CLAUDE, OLD_GPT, "compatible/small"])
def test_hits_that_fall_away_are_mentioned_once(name):
    def lose(server):
        server.cache.clear()

    assert play(name, [1, 8, lose, 1, 8])[1] == []
    (notice,) = play(name, [1, 8, *[lose, 1] * 10])[1]
    assert "in only 8 of the last 16 requests" in notice
