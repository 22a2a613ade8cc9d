"""Keeps to the requests and tokens a minute that the user has set."""

import math
from collections import deque
from dataclasses import dataclass

MINUTE = 60.0


@dataclass(slots=True)
class TokenUse:
    """What one request takes of a minute's tokens: an estimate at first, and then what it has used."""

    sent: float
    tokens: int


class RateLimit:
    def __init__(self, rpm: int | None = None, tpm: int | None = None) -> None:
        self._gap, self._tpm = MINUTE / rpm if rpm else 0.0, tpm
        self._last_sent = -math.inf
        self._uses = deque[TokenUse]()

    def wait(self, now: float, tokens: int) -> float:
        """Returns the seconds until a request may leave. Requests are spaced evenly, since bursts are limited too."""
        free_at = self._last_sent + self._gap
        while self._uses and self._uses[0].sent <= now - MINUTE:
            self._uses.popleft()
        excess = sum(use.tokens for use in self._uses) + tokens - (self._tpm or tokens)
        for use in self._uses:
            if excess <= 0:
                break
            if use.tokens:
                excess, free_at = excess - use.tokens, max(free_at, use.sent + MINUTE)
        return free_at - now

    def take(self, now: float, tokens: int) -> TokenUse:
        self._last_sent, use = now, TokenUse(now, tokens)
        if self._tpm:
            self._uses.append(use)
        return use
