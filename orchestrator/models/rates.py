"""Keeps to the requests and tokens a minute that the user has set."""

import math
from collections import deque
from dataclasses import dataclass

MINUTE = 60.0


@dataclass(slots=True)
class Share:
    """What one request takes of a minute's tokens: an estimate at first, and then what it has used."""

    sent: float
    tokens: int


class RateLimit:
    def __init__(self, rpm: int | None = None, tpm: int | None = None) -> None:
        self._gap, self._tpm = MINUTE / rpm if rpm else 0.0, tpm
        self._last_sent = -math.inf
        self._shares = deque[Share]()

    def wait(self, now: float, tokens: int) -> float:
        """Returns the seconds until a request may leave. They are spaced evenly, since providers also limit bursts."""
        free_at = self._last_sent + self._gap
        while self._shares and self._shares[0].sent <= now - MINUTE:
            self._shares.popleft()
        excess = sum(share.tokens for share in self._shares) + tokens - (self._tpm or tokens)
        for share in self._shares:
            if excess <= 0:
                break
            if share.tokens:
                excess, free_at = excess - share.tokens, max(free_at, share.sent + MINUTE)
        return free_at - now

    def take(self, now: float, tokens: int) -> Share:
        self._last_sent, share = now, Share(now, tokens)
        if self._tpm:
            self._shares.append(share)
        return share
