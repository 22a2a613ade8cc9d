"""Keeps a checkpoint in a provider's prompt cache, and tells the user if the hits fail."""

import asyncio
import math
from collections import deque
from dataclasses import dataclass
from time import time as now  # Not the monotonic clock, which stands still while a laptop sleeps.

from orchestrator.core.events import Notify
from orchestrator.models.conversation import Conversation
from orchestrator.models.lifetimes import CacheRules, Lifetime
from orchestrator.models.provider import Usage

# A request takes a moment to arrive, so an entry this close to its end counts as gone.
MARGIN = 0.98
# Reading from the cache costs this share of the usual input price.
READ_PRICE = 0.1


@dataclass(slots=True)
class Use:
    """One request's use of the cache."""

    started: float
    warm: bool
    warming: asyncio.Event | None = None


class PromptCache:
    """What is known of one checkpoint in one model's cache: when it was last used, and how long it is kept."""

    def __init__(self, rules: CacheRules) -> None:
        self._rules = rules
        self.lifetime: Lifetime = rules.usual
        self.is_cached = True
        """False once the provider has been seen not to cache this checkpoint."""
        self._last_used = self._last_answered = -math.inf
        self._kept_for = 0.0
        self._lapse_cost = 0.0
        self._warming: asyncio.Event | None = None

    @property
    def is_long(self) -> bool:
        return self.lifetime is self._rules.long

    @property
    def is_warm(self) -> bool:
        return now() - self._last_used < self._kept_for * MARGIN

    @property
    def is_being_warmed(self) -> bool:
        """Until that request is answered, any other would miss and pay for a write of its own."""
        return self._warming is not None and self.is_cached

    async def wait(self) -> None:
        if self._warming:
            await self._warming.wait()

    def begin_use(self) -> Use:
        """Call this just before a request is sent, and `end_use` afterwards."""
        use = Use(now(), self.is_warm)
        if use.warm:
            self._last_used = use.started  # It renews the entry, however long its reply takes.
        elif self._warming is None:
            self._choose_lifetime(use.started - self._last_used)
            self._warming = use.warming = asyncio.Event()
        return use

    def end_use(self, use: Use, *, answered: bool) -> None:
        if answered:
            self._last_answered = max(self._last_answered, use.started)
            self._last_used = max(self._last_used, use.started)
            self._kept_for = self._kept_for if use.warm else self.lifetime.seconds
        else:
            self._last_used = self._last_answered  # Or the retries of an outage would seem to keep it warm.
        if use.warming:
            self._warming = None
            use.warming.set()

    def do_without_long(self) -> None:
        self._rules = CacheRules(self._rules.fewest_tokens, self._rules.usual)
        self.lifetime = self._rules.usual

    def _choose_lifetime(self, gap: float) -> None:
        """The entry has expired, `gap` seconds after its last use, and must be written again.

        The long lifetime costs more to write. It is chosen once the writes that it would have saved have cost as much.
        """
        usual, long = self._rules.usual, self._rules.long
        if long is None or not self._kept_for:
            return
        # A warming request that fails must not count the same lapse again.
        self._kept_for = 0
        self._lapse_cost = self._lapse_cost + usual.write_price - READ_PRICE if gap < long.seconds * MARGIN else 0
        worth_it = self.is_cached and self._lapse_cost >= long.write_price - usual.write_price
        self.lifetime = long if worth_it else usual


# A job of a batch or two loses too little to be worth a warning.
UNCACHED_TO_TELL = 3
WATCHED, MISSES_TO_TELL = 16, 8


class CacheHitMonitor:
    """Watches the bills for one checkpoint at one model, and warns if the checkpoint is not read from the cache."""

    def __init__(self, name: str, rules: CacheRules | None, tell: Notify) -> None:
        self._name, self._rules, self._tell = name, rules, tell
        self._cached = 0
        """The checkpoint's tokens, once the provider has reported any as cached."""
        self._uncached = 0
        self._missed: deque[bool] = deque(maxlen=WATCHED)

    @property
    def never_cached(self) -> bool:
        # A model that caches by itself reports no write, so its first reply proves nothing.
        return not self._cached and self._uncached > 1

    def see(self, conversation: Conversation, usage: Usage, *, expects_hit: bool) -> None:
        """`expects_hit` says whether the cache should have held the checkpoint."""
        tokens = usage.prompt * conversation.base.size // max(1, conversation.size)
        self._cached = max(self._cached, min(tokens, usage.cache_read + usage.cache_write))
        if not self._cached:
            self._uncached += 1
            # Many other servers cache without reporting it.
            if self._rules and self._uncached >= UNCACHED_TO_TELL and tokens < self._rules.fewest_tokens:
                self._tell(
                    f"The checkpoint, about {tokens:,} tokens, is too short for {self._name} to cache (it takes "
                    f"{self._rules.fewest_tokens:,}), so each request pays for all of it. "
                    "A larger batch.size spreads that over more items."
                )
        if expects_hit and (self._cached or self._rules):
            self._missed.append(usage.cache_read * 2 <= self._cached)
            if (misses := sum(self._missed)) >= MISSES_TO_TELL:
                cause = "a gateway that drops cache marks" if self._rules else "other clients of the same server"
                self._tell(
                    f"{self._name} read the checkpoint from its cache in only {len(self._missed) - misses} of the last "
                    f"{len(self._missed)} requests, so the run may cost more or take longer than estimated. "
                    f"Look for {cause}, or for requests being spread over several servers."
                )
