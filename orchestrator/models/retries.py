"""Retries, the shared wait after a rate limit, and the decision to pause."""

import asyncio
import math
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import TypeVar

from tenacity import AsyncRetrying, retry_if_exception_type, wait_exception, wait_random_exponential

from orchestrator.core.errors import Interrupted, Paused
from orchestrator.core.events import Notify
from orchestrator.models.environment import number_setting
from orchestrator.models.faults import UNCLEAR, BadRequest, TimedOut, Unavailable
from orchestrator.models.provider import Fault, FaultKind, Reply
from orchestrator.models.rates import RateLimit

T = TypeVar("T")
Probe = Callable[[], Awaitable[object]]

PATIENCE_SECONDS = 120.0
# Waits are shares of the patience: by default they grow from half a second to twenty.
FIRST_WAIT = 1 / 240
LONGEST_WAIT = 1 / 6
# The patience is over only once a request has failed this many times, or for this many seconds.
FEWEST_TRIES = 5
LONGEST_SILENCE = 600.0
MOST_STRIKES = 6
MOST_BILLED = 4
# The server may have come back just before the first probe that it answered, so one is not proof.
PROBES_TO_BLAME = 2
NOTICE_GAP = 1 / 4
# A failure that took this share of the slowest reply's time has waited in the server's queue.
QUEUED_SHARE = 0.9
# Where requests queue, a higher concurrency risks a long wait and a second bill. So it recovers this much more slowly.
SLOW_RECOVERY = 1 / 50


@dataclass(eq=False, slots=True)
class _Request:
    """One call, over all its tries."""

    probe: Probe | None
    tokens: int
    tries: int = 0
    sent: float = 0.0
    first_sent: float = math.inf
    limited_since: float = math.inf
    failing_since: float = math.inf
    last_failure: float = math.inf
    failures: int = 0
    strikes: int = 0
    """How often it has failed while other requests succeeded."""
    billed: int = 0
    """How many of its failures were paid for."""
    probes: int = 0
    """How many probes in a row the server has answered, each just after this request had failed."""

    def count_failure(self, fault: Fault, now: float, last_success: float) -> None:
        self.failures += 1
        if fault.usage and fault.usage.total:
            self.billed += 1
        if not isinstance(fault, Unavailable) and last_success > min(self.last_failure, self.sent):
            self.strikes += 1
        self.failing_since, self.last_failure = min(self.failing_since, now), now


class HeldBack(Exception):
    """An attempt has waited and sent nothing. It is admitted anew, since a limit or a pause may have come meanwhile."""


class _Again(Exception):
    """The request is to be sent again, after at least this many seconds."""

    def __init__(self, after: float) -> None:
        self.after = after


class Pacer:
    """Paces all the requests to one provider. Use it from one event loop."""

    def __init__(
        self,
        concurrency: int,
        notice: Notify,
        rates: RateLimit | None = None,
        seconds: float | None = None,
    ) -> None:
        """`seconds` overrides the patience that the environment sets."""
        self._most = self._limit = float(concurrency)
        self._notice, self._rates = notice, rates or RateLimit()
        self._patience = patience() if seconds is None else seconds
        self._active = 0
        self._failing: set[_Request] = set()
        self._last_success = self._last_cut = self._last_notice = self._resume_at = -math.inf
        self._slowest, self._recovery = 0.0, 1.0
        self._waves = 0
        """How many times in a row a rate limit has halved the concurrency."""
        self._pause_reason: str | None = None
        self._halted = asyncio.Event()
        self._slot_freed = asyncio.Event()
        self._backoff = wait_random_exponential(self._patience * FIRST_WAIT * 2, self._patience * LONGEST_WAIT)

    @property
    def concurrency(self) -> int:
        """This many requests may be in flight at present."""
        return int(self._limit)

    async def call(self, attempt: Callable[[], Awaitable[T]], probe: Probe | None = None, tokens: int = 0) -> T:
        """Raises `Paused`, `Interrupted`, a `Fault` that concerns this request alone, or what `attempt` raises.

        `probe` sends a harmless request, which tells an outage from a request that the server chokes on.
        `tokens` is what the request is expected to take.
        """
        request = _Request(probe, tokens)
        try:
            # Nearly every first try succeeds, and setting tenacity up costs as much CPU as the rest of pacing.
            return await self._try(attempt, request)
        except _Again as again:
            return await self._retry(attempt, request, again)
        finally:
            self._failing.discard(request)

    def stop(self) -> None:
        """Ends all waiting and retrying. A first try still goes out, so that a batch under way can finish."""
        self._halted.set()
        self._wake()

    async def _retry(self, attempt: Callable[[], Awaitable[T]], request: _Request, first: _Again) -> T:
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(_Again),
            wait=wait_exception(_asked_wait) + self._backoff,
            sleep=self._sleep,
        )
        await self._sleep(first.after + random.uniform(0, self._patience * FIRST_WAIT))
        return await retrying(self._try, attempt, request)

    async def _try(self, attempt: Callable[[], Awaitable[T]], request: _Request) -> T:
        while True:
            try:
                return await self._send(attempt, request)
            except HeldBack:
                request.tries -= 1

    async def _send(self, attempt: Callable[[], Awaitable[T]], request: _Request) -> T:
        await self._admit(request)
        request.tries += 1
        request.sent = monotonic()
        request.first_sent = min(request.first_sent, request.sent)
        self._active += 1
        use = self._rates.take(request.sent, request.tokens)
        try:
            result = await attempt()
        except HeldBack:
            use.tokens = 0
            raise
        except Fault as fault:
            use.tokens = fault.usage.total if fault.usage else use.tokens
            if fault.kind is FaultKind.FATAL:
                raise self.pause(str(fault)) from fault
            if fault.kind is FaultKind.RATE_LIMIT:
                raise self._after_rate_limit(request, fault) from fault
            if fault.kind is FaultKind.PASSING:
                raise await self._after_failure(request, fault) from fault
            raise
        finally:
            self._active -= 1
            self._wake()
        self._last_success = monotonic()
        self._slowest = max(self._slowest, self._last_success - request.sent)
        if isinstance(result, Reply) and result.usage:
            use.tokens = result.usage.total
        if request.sent > self._last_cut:
            self._waves = 0
            self._limit = min(self._most, self._limit + self._recovery / self._limit)
        return result

    async def _admit(self, request: _Request) -> None:
        while True:
            self.raise_if_paused()
            now = monotonic()
            wait = max(self._resume_at - now, self._rates.wait(now, request.tokens))
            if self._halted.is_set() and (request.tries or wait > 0):
                raise Interrupted("Stopped while waiting to send a request.")
            if wait > 0:
                # A request in flight may yet give back tokens that it did not use.
                await self._sleep(min(wait, 1) if self._active else wait)
            elif self._active < self.concurrency:
                return
            else:
                await self._slot_freed.wait()

    def _after_rate_limit(self, request: _Request, fault: Fault) -> Exception:
        now = monotonic()
        request.limited_since = min(request.limited_since, now)
        fix = "Resume later, or raise the account's rate limit."
        if (fault.retry_after or 0) > self._patience:
            return self.pause(f"{fault} It asks for a wait of {fault.retry_after:.0f} seconds. {fix}")
        if now - max(request.limited_since, self._last_success) > self._patience and self._waves >= FEWEST_TRIES:
            return self.pause(f"{fault} No request has got through for {self._patience:g} seconds. {fix}")
        wait = fault.retry_after or 0.0
        # Requests that were already in flight at the last cut say nothing about the new limit.
        if request.sent > self._last_cut:
            self._last_cut = now
            self._waves += 1
            self._limit = max(1.0, self._limit / 2)
            share = min(LONGEST_WAIT, FIRST_WAIT * 2 ** min(self._waves, 10))
            wait = wait or self._patience * share * random.uniform(0.5, 1)
            self._tell(f"Rate limited: waiting {wait:.1f} s, then sending {self.concurrency} at a time.")
        self._resume_at = max(self._resume_at, now + wait)
        return _Again(0)

    async def _after_failure(self, request: _Request, fault: Fault) -> Exception:
        """Decides whether to give this request up, pause the run or try again. Returns what to raise."""
        now = monotonic()
        if self._was_queued(request, fault):
            return _Again(fault.retry_after or 0)
        unavailable = isinstance(fault, Unavailable)
        request.count_failure(fault, now, self._last_success)
        self._failing.add(request)
        if request.billed >= MOST_BILLED and request.probe and self._last_success == -math.inf:
            return await self._after_useless_replies(request, fault)

        waited = now - request.failing_since
        out_of_patience = waited > self._patience and (request.failures >= FEWEST_TRIES or waited > LONGEST_SILENCE)
        hopeless = request.strikes >= MOST_STRIKES or request.billed >= MOST_BILLED
        hopeless = hopeless or (out_of_patience and self._server_works(request, unavailable))
        if not hopeless and (out_of_patience or (request.failures >= FEWEST_TRIES and not unavailable)):
            await self._probe(request)
        if hopeless or request.probes >= PROBES_TO_BLAME:
            message = f"{fault} This request failed {request.failures} times."
            fault_class = BadRequest if fault.status in UNCLEAR else Fault
            return fault_class(FaultKind.REJECTED, message, usage=fault.usage, status=fault.status)

        fix = "Check the server and the network, then resume. ORCHESTRATOR_PATIENCE sets how many seconds to wait."
        if out_of_patience and not request.probes:
            return self.pause(f"{fault} Requests have failed for {self._patience:g} seconds. {fix}")
        if (fault.retry_after or 0) > self._patience:
            return self.pause(f"{fault} It asks for a wait of {fault.retry_after:.0f} seconds. {fix}")
        if request.failures > 1 and fault.retry_after != 0:
            self._tell(f"{fault} Trying again.")
        return _Again(fault.retry_after or 0)

    def _was_queued(self, request: _Request, fault: Fault) -> bool:
        """Says whether others were in this request's way, and lowers the concurrency if so."""
        now = monotonic()
        took = now - request.sent
        is_late = isinstance(fault, TimedOut) or took > max(self._slowest * QUEUED_SHARE, self._patience * FIRST_WAIT)
        if not (is_late or fault.status in (503, 529)) or (fault.usage and fault.usage.total):
            return False
        if request.sent < self._last_cut:
            return is_late
        if self.concurrency == 1 or (self._active == 1 and self._last_success < request.sent):
            return False
        self._last_cut, self._limit = now, max(1.0, self._limit // 2)
        if is_late:
            self._recovery = SLOW_RECOVERY
            self._tell(f"{fault} Requests may be waiting for each other there. Sending {self.concurrency} at a time.")
        return is_late

    async def _after_useless_replies(self, request: _Request, fault: Fault) -> Exception:
        """Nothing has succeeded yet, so every reply may be like these."""
        await self._probe(request)
        if request.probes:
            return Fault(
                FaultKind.REJECTED, f"{fault} This request failed {request.failures} times.", usage=fault.usage
            )
        return self.pause(f"{fault} No reply has been of any use. Check the model and the server, then resume.")

    async def _probe(self, request: _Request) -> None:
        if request.probe is None or self._halted.is_set() or self._resume_at > monotonic():
            return
        try:
            await request.probe()
            request.probes += 1
        except Fault:
            request.probes = 0

    def _server_works(self, request: _Request, unavailable: bool) -> bool:
        if monotonic() - self._last_success < self._patience / 2:
            return True
        if unavailable or request.probe:
            return False
        # At the end of a run only the bad requests are left. In an outage, one sent since the last success fails too.
        return all(other.first_sent < self._last_success for other in self._failing)

    def raise_if_paused(self) -> None:
        if self._pause_reason is not None:
            raise Paused(self._pause_reason)

    def pause(self, reason: str) -> Paused:
        """Every request that waits or comes later raises this too."""
        self._pause_reason = self._pause_reason or reason
        self.stop()
        return Paused(self._pause_reason)

    async def _sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._halted.wait()

    def _wake(self) -> None:
        self._slot_freed.set()
        self._slot_freed.clear()

    def _tell(self, message: str) -> None:
        if (now := monotonic()) - self._last_notice > self._patience * NOTICE_GAP:
            self._last_notice = now
            self._notice(message)


def _asked_wait(error: BaseException) -> float:
    return error.after if isinstance(error, _Again) else 0


def patience() -> float:
    """Returns the seconds for which requests may fail before the run pauses."""
    return number_setting("ORCHESTRATOR_PATIENCE", PATIENCE_SECONDS, "a number of seconds, such as 600")
