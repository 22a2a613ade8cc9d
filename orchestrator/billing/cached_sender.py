"""Sends the sub-agent's requests so that their checkpoint is written to the provider's cache once, and then read."""

from dataclasses import replace

from orchestrator.billing.meter import Call, Meter
from orchestrator.billing.prompt_cache import CacheHitMonitor, PromptCache
from orchestrator.core.events import Notify
from orchestrator.models.conversation import Checkpoint
from orchestrator.models.faults import BadRequest
from orchestrator.models.lifetimes import CacheRules
from orchestrator.models.provider import Fault, FaultKind, Keep, Reply, Usage
from orchestrator.models.retries import HeldBack


class CachedSender:
    def __init__(self, meter: Meter, model: str, rules: CacheRules | None, notice: Notify) -> None:
        """`rules` is None for a server that has no cache, or one that cannot be steered."""
        self._meter, self._model, self._rules, self._notice = meter, model, rules, notice
        self._caches: dict[str, tuple[PromptCache | None, CacheHitMonitor]] = {}
        self._has_warned = False

    async def send(self, call: Call, *, may_wait: bool) -> Reply:
        """With `may_wait`, it waits for a request that is writing the cache, and then raises `HeldBack`."""
        conversation = call.sent.conversation
        prompt_cache, hits = self._cache_of(conversation.base)
        call.keep = Keep.USUAL
        if prompt_cache is None:
            reply, expects_hit = await self._meter.send(call), True
        elif prompt_cache.is_being_warmed and may_wait:
            await prompt_cache.wait()
            raise HeldBack
        else:
            expects_hit = prompt_cache.is_warm
            reply = await self._send_through(prompt_cache, call)
        if reply.usage:
            hits.see(conversation, reply.usage, expects_hit=expects_hit)
            if prompt_cache:
                prompt_cache.is_cached = not hits.never_cached
        return reply

    async def _send_through(self, prompt_cache: PromptCache, call: Call) -> Reply:
        use, reply = prompt_cache.begin_use(), None
        if prompt_cache.is_long:
            call.keep, call.pricing = Keep.LONG, call.pricing and call.pricing.writing_for(prompt_cache.lifetime)
            # One price holds for all that a request writes, and a round of tool calls is not worth this one.
            call.sent = replace(call.sent, features=replace(call.sent.features, turn_marks=False))
        try:
            reply = await self._meter.send(call)
        except BadRequest as fault:
            if call.keep is not Keep.LONG or fault.kind is not FaultKind.REJECTED:
                raise
            prompt_cache.do_without_long()
            raise Fault(FaultKind.PASSING, str(fault), usage=Usage(), retry_after=0) from None
        finally:
            prompt_cache.end_use(use, answered=reply is not None)
        return reply

    def _cache_of(self, checkpoint: Checkpoint) -> tuple[PromptCache | None, CacheHitMonitor]:
        if checkpoint.hash not in self._caches:
            prompt_cache = PromptCache(self._rules) if self._rules else None
            self._caches[checkpoint.hash] = prompt_cache, CacheHitMonitor(self._model, self._rules, self._warn_once)
        return self._caches[checkpoint.hash]

    def _warn_once(self, text: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            self._notice(text)
