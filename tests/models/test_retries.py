import asyncio

import pytest

from orchestrator.core.errors import InputError, Interrupted, Paused
from orchestrator.models.faults import Unavailable
from orchestrator.models.provider import Fault, FaultKind, Usage
from orchestrator.models.retries import Pacer

BROKEN = Fault(FaultKind.PASSING, "It broke.")
DOWN = Unavailable(FaultKind.PASSING, "It is down.")
LIMITED = Fault(FaultKind.RATE_LIMIT, "Slow down.")


class Attempt:
    """Raises or returns each outcome in turn, and the last for ever."""

    def __init__(self, *outcomes):
        self.outcomes, self.tries = outcomes, 0

    async def __call__(self):
        outcome = self.outcomes[min(self.tries, len(self.outcomes) - 1)]
        self.tries += 1
        await asyncio.sleep(0)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


@pytest.fixture
def make_pacer(monkeypatch):
    def make(patience, concurrency=8, notice=print):
        monkeypatch.setenv("ORCHESTRATOR_PATIENCE", str(patience))
        return Pacer(concurrency, notice)

    return make


async def outcomes_of(pacer, *attempts):
    return await asyncio.gather(*map(pacer.call, attempts), return_exceptions=True)


async def settle():
    for _ in range(20):
        await asyncio.sleep(0)


def test_passing_faults_are_retried(make_pacer):
    attempt = Attempt(BROKEN, DOWN, LIMITED, "done")
    assert (asyncio.run(make_pacer(0.2).call(attempt)), attempt.tries) == ("done", 4)


@pytest.mark.parametrize("error", [Fault(FaultKind.OVERFLOW, ""), Fault(FaultKind.REJECTED, ""), Paused(), KeyError()])
def test_other_errors_pass_through_and_free_their_slot(make_pacer, error):
    attempt = Attempt(error)
    assert asyncio.run(outcomes_of(make_pacer(1, concurrency=1), attempt, Attempt("done"))) == [error, "done"]
    assert attempt.tries == 1


def test_a_fatal_fault_pauses_callers_that_wait_or_come_later(make_pacer):
    async def run(pacer):
        first = await outcomes_of(pacer, Attempt(BROKEN), Attempt(Fault(FaultKind.FATAL, "Set the key.")), never)
        return first + await outcomes_of(pacer, never)

    never = Attempt("done")
    outcomes = asyncio.run(run(make_pacer(100_000, concurrency=1)))
    assert [(type(it), str(it)) for it in outcomes] == [(Paused, "Set the key.")] * 4
    assert never.tries == 0


@pytest.mark.parametrize("fault", [BROKEN, DOWN, LIMITED])
def test_an_outage_pauses_with_its_cause(make_pacer, fault):
    async def run(pacer):
        await pacer.call(Attempt("done"))
        return await outcomes_of(pacer, Attempt(fault), Attempt(fault))

    for outcome in asyncio.run(run(make_pacer(0.05))):
        assert isinstance(outcome, Paused)
        assert str(fault) in str(outcome)


def test_a_wait_longer_than_the_patience_pauses_at_once(make_pacer):
    with pytest.raises(Paused, match="3600 seconds"):
        asyncio.run(make_pacer(60).call(Attempt(Fault(FaultKind.RATE_LIMIT, "No.", retry_after=3600))))


def test_a_request_that_fails_while_others_succeed_is_rejected(make_pacer):
    async def run(pacer):
        async def bad():
            await pacer.call(Attempt("done"))
            raise BROKEN

        return await outcomes_of(pacer, bad) + await outcomes_of(pacer, Attempt("done"))

    rejected, later = asyncio.run(run(make_pacer(0.2)))
    assert (rejected.kind, later) == (FaultKind.REJECTED, "done")


def test_the_last_request_left_is_rejected_unless_the_server_is_down(make_pacer):
    rejected, _ = asyncio.run(outcomes_of(make_pacer(0.05), Attempt(BROKEN), Attempt("done")))
    paused, _ = asyncio.run(outcomes_of(make_pacer(0.05), Attempt(DOWN), Attempt("done")))
    assert (rejected.kind, type(paused)) == (FaultKind.REJECTED, Paused)


def test_useless_replies_are_paid_for_only_a_few_times(make_pacer):
    attempt = Attempt(Fault(FaultKind.PASSING, "Empty.", usage=Usage(input=5)))
    (outcome,) = asyncio.run(outcomes_of(make_pacer(0.2), attempt))
    assert (outcome.kind, attempt.tries) == (FaultKind.REJECTED, 4)


def test_a_rate_limit_holds_everyone_until_a_stop_interrupts_them(make_pacer):
    async def run(pacer):
        limited = asyncio.create_task(outcomes_of(pacer, Attempt(Fault(FaultKind.RATE_LIMIT, "", retry_after=500))))
        await settle()
        held = asyncio.create_task(outcomes_of(pacer, other))
        await settle()
        pacer.stop()
        return await limited + await held

    other, notices = Attempt("done"), []
    outcomes = asyncio.run(run(make_pacer(1000, notice=notices.append)))
    assert ([type(it) for it in outcomes], other.tries) == ([Interrupted] * 2, 0)
    assert notices == ["Rate limited: waiting 500.0 s, then sending 4 at a time."]


def test_after_a_stop_a_first_try_goes_out_but_no_second(make_pacer):
    pacer, failing = make_pacer(1000), Attempt(BROKEN)
    pacer.stop()
    done, interrupted = asyncio.run(outcomes_of(pacer, Attempt("done"), failing))
    assert (done, type(interrupted), failing.tries) == ("done", Interrupted, 1)


def test_concurrency_halves_once_per_wave_and_recovers(make_pacer):
    pacer, in_flight, levels = make_pacer(0.2), set(), []

    async def watched():
        in_flight.add(token := object())
        levels.append(len(in_flight))
        await asyncio.sleep(0)
        in_flight.remove(token)

    async def run():
        await outcomes_of(pacer, *(Attempt(LIMITED, KeyError()) for _ in range(8)))
        assert pacer.concurrency == 4
        await outcomes_of(pacer, *[watched] * 100)

    asyncio.run(run())
    assert (levels[:4], max(levels), pacer.concurrency) == ([1, 2, 3, 4], 8, 8)


@pytest.mark.parametrize("value", ["soon", "-1", "nan", "inf"])
def test_a_bad_patience_is_named(make_pacer, value):
    with pytest.raises(InputError, match="ORCHESTRATOR_PATIENCE"):
        make_pacer(value)
