"""Decides which replies are streamed. A stream survives a long wait, but each of its events costs CPU."""

QUICK_SECONDS = 20
SHORT_REPLY_TOKENS = 2_000
QUICK_AFTER_A_SLOW_ONE = 20


class StreamPolicy:
    """Every reply is streamed, but for short answers from a model whose last ones came quickly."""

    def __init__(self) -> None:
        self._quick_ones_needed = 1

    def streams(self, *, is_short: bool) -> bool:
        return not is_short or self._quick_ones_needed > 0

    def see(self, seconds: float, tokens: int | None) -> None:
        """`tokens` is None where no reply came."""
        is_quick = tokens is not None and tokens < SHORT_REPLY_TOKENS and seconds < QUICK_SECONDS
        self._quick_ones_needed = max(0, self._quick_ones_needed - 1) if is_quick else QUICK_AFTER_A_SLOW_ONE
