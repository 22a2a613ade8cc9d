"""A model as one role of a run uses it: paced, within the budget, and asked again in a form that its server takes."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from orchestrator.billing.budget import Allowance, Budget, worst_case
from orchestrator.billing.meter import Call, Meter, RequestSpec
from orchestrator.billing.picture_loader import PictureLoader
from orchestrator.billing.prompt_cache import CacheHitMonitor, PromptCache
from orchestrator.ledger.requests import RequestStore, Role
from orchestrator.models.catalog import Settings
from orchestrator.models.conversation import Checkpoint, Conversation, Turn, estimate_tokens
from orchestrator.models.faults import BadRequest, CutPrompt, EmptyReply, TooDense
from orchestrator.models.limits import MOST_THINKING, TokenLimits
from orchestrator.models.prices import Pricing, window_of
from orchestrator.models.probes import ROUND_WINDOWS, SMALL_CAP, Prober, Sent, bare, without_items
from orchestrator.models.profile import ProfileKeeper, without
from orchestrator.models.provider import Abilities, Fault, FaultKind, Features, Keep, Provider, Reply, Usage
from orchestrator.models.retries import HeldBack, Pacer
from orchestrator.models.sight import Sight
from orchestrator.models.streaming import StreamPolicy

# If warming fails, or its replies outlast the cache, requests must not go on waiting for each other.
MOST_WAITS_TO_WARM = 3
# Nearly every refusal that is sent again has changed an option or a limit, and there are not this many.
MOST_REFUSALS = 12
# A smaller batch may need less thinking, so one item's reply weighs more in giving up.
MOST_VAIN_REPLIES, WEIGHT_OF_ONE_ITEM = 6, 3
NO_SCHEMA = ("schema", "simple schema")


@dataclass(frozen=True, slots=True)
class Served:
    """A model's server, which the roles that use the model share."""

    provider: Provider
    abilities: Abilities
    pacer: Pacer
    profile: ProfileKeeper


@dataclass(slots=True)
class _Asking:
    """One question, over all the forms in which it is sent."""

    conversation: Conversation
    spec: RequestSpec
    waits: Iterator[int] = field(default_factory=lambda: iter(range(MOST_WAITS_TO_WARM)))
    left_out: tuple[str, ...] = ()
    """The options that this request tries without. If that helps, all the later ones do too."""
    empty_replies: int = 0
    call: Call | None = None
    is_blamed: bool = False
    """Whether probes have found no other cause for its refusal."""
    doubted_window: int | None = None
    """A window at which the server may have cut the prompt of the last reply."""


class MeteredModel:
    def __init__(
        self,
        served: Served,
        settings: Settings,
        pricing: Pricing | None,
        budget: Budget,
        requests: RequestStore,
        context_tokens: int | None = None,
        notice: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.name, self.abilities, self.pacer = served.provider.name, served.abilities, served.pacer
        self.label = settings.label(self.name)
        """Answers are kept under it."""
        self.pricing, self.profile, self.requests, self._notice = pricing, served.profile, requests, notice
        given = settings.given.model_copy(update={"window": settings.given.window or window_of(self.name)})
        self.limits = TokenLimits(self.abilities, given, self.profile, context_tokens)
        self.wanted = Features(
            tools=self.abilities.tools,
            cache_marks=self.abilities.cache is not None,
            effort=settings.effort,
            temperature=given.temperature if self.abilities.temperature else None,
        )
        self._meter = Meter(served.provider, self.limits, self.profile, budget, requests)
        self._prober, self._streaming = Prober(self.profile, self.pacer), StreamPolicy()
        self.sight, self._pictures = Sight(self.abilities, self.profile, notice), PictureLoader(requests.pictures)
        self._caches: dict[str, tuple[PromptCache | None, CacheHitMonitor]] = {}
        self._told, self._schema_works, self._takes_task, self._vain_replies = False, False, False, 0

    @property
    def room(self) -> int:
        """The most bytes that a request may hold."""
        return self.limits.prompt_bytes

    @property
    def batch_features(self) -> Features:
        return without(self.wanted, self.profile.now.refused)

    @property
    def is_long_lived_in_batches(self) -> bool:
        """A batch API works through its requests over hours, and the usual lifetime is minutes."""
        return bool(self.abilities.cache and self.abilities.cache.long) and "long cache" not in self.profile.now.refused

    @property
    def batch_pricing(self) -> Pricing | None:
        if self.pricing and (rules := self.abilities.cache) and rules.long and self.is_long_lived_in_batches:
            return self.pricing.writing_for(rules.long).in_batches()
        return self.pricing and self.pricing.in_batches()

    def quote(self, conversation: Conversation, spec: RequestSpec) -> Allowance:
        """The worst case for this request in a provider's batch API."""
        output = self.limits.output_cap(conversation, spec.answer_tokens)
        return Allowance(worst_case(self.batch_pricing, self.limits.prompt_bound(conversation), output), output)

    async def ask(self, conversation: Conversation, spec: RequestSpec) -> Reply:
        if spec.replay_key and (reply := self.requests.replay(spec.replay_key)):
            return reply
        conversation = await self.with_pictures(conversation, spec.role)
        asking, refusals = _Asking(conversation, spec), 0
        tokens = estimate_tokens(conversation.size) + spec.answer_tokens
        while True:
            try:
                reply = await self.pacer.call(partial(self._attempt, asking), partial(self._is_up, asking), tokens)
            except BadRequest as fault:
                if (refusals := refusals + 1) > MOST_REFUSALS:
                    raise
                await self._after_refusal(asking, fault)
            except CutPrompt as fault:
                self._after_cut_prompt(conversation, fault)
                raise
            else:
                if await self._stands(asking, reply):
                    return reply

    async def with_pictures(self, conversation: Conversation, role: Role) -> Conversation:
        """Reads its pictures into memory. Raises `PictureFault` if one cannot be read, or the model is blind."""
        if not conversation.pictures:
            return conversation
        await self.require_sight(conversation, role)
        return await self._pictures.load(conversation)

    async def require_sight(self, conversation: Conversation, role: Role) -> None:
        await self.sight.require(conversation, partial(self._ask_aside, role))

    async def _ask_aside(self, role: Role, conversation: Conversation) -> Reply:
        """A small question about no item. The refusal of one with a picture is raised with no search for its cause."""
        asking = _Asking(conversation, RequestSpec(role, SMALL_CAP, is_short=True))

        async def attempt() -> Reply:
            asking.call = self._probe_call(role, self._sent_for(asking))
            try:
                return await self._meter.send(asking.call)
            except EmptyReply as empty:
                return Reply(Turn("assistant"), "end", empty.usage)

        for _ in range(0 if conversation.pictures else MOST_REFUSALS):
            try:
                return await self.pacer.call(attempt, partial(self._is_up, asking))
            except BadRequest as fault:
                await self._after_refusal(asking, fault)
        return await self.pacer.call(attempt, partial(self._is_up, asking))

    async def _after_refusal(self, asking: _Asking, fault: BadRequest) -> None:
        """Returns if the request is worth sending again."""
        assert asking.call
        sent, room = asking.call.sent, self.room
        if sent.conversation.pictures:
            self.sight.doubt()
            await self.require_sight(sent.conversation, asking.spec.role)
        if asking.is_blamed:
            # No probe has these marks, so the request itself is tried without them.
            if sent.features.turn_marks:
                asking.left_out += ("turn marks",)
                return
            # Some servers take only a few pictures at once, and an item that overflows is asked about in parts.
            if len(asking.spec.items) == 1 and len(sent.conversation.turns[0].pictures) > 1:
                raise Fault(FaultKind.OVERFLOW, str(fault), usage=Usage())
            raise fault
        try:
            await self._prober.explain(sent, fault, partial(self._probe, asking.spec.role), self.limits.prompt_tokens)
        except TooDense:
            self._learn_density(asking.conversation)
            raise
        except BadRequest:
            if not fault.may_be_chance:
                raise
            asking.is_blamed = True  # The server may have come round meanwhile, and a refusal is free.
        if self.room < min(room, asking.conversation.size):
            raise Fault(FaultKind.OVERFLOW, str(fault), usage=Usage())

    def _after_cut_prompt(self, conversation: Conversation, fault: CutPrompt) -> None:
        counted = fault.usage.prompt if fault.usage else 0
        if self.abilities.may_cut_prompts and counted in ROUND_WINDOWS:
            self._prober.learn_cutting(counted)
        self._learn_density(conversation, counted)

    def _learn_density(self, conversation: Conversation, counted: int = 0) -> None:
        turns = sum(turn.counted_tokens for turn in conversation.turns)
        self.limits.learn_density(conversation, max(counted, estimate_tokens(conversation.base.size) + turns))

    async def _stands(self, asking: _Asking, reply: Reply) -> bool:
        """Says whether this is the reply to go by. If not, the request is worth sending again."""
        assert asking.call
        sent, spec = asking.call.sent, asking.spec
        await self.require_sight(sent.conversation, spec.role)
        if asking.doubted_window and reply.usage:
            if await self._prober.cuts_prompts(sent, asking.doubted_window, partial(self._probe, spec.role)):
                if reply.usage.prompt == self.limits.window or sent.conversation.size > self.room:
                    message = f"{self.name} read only {reply.usage.prompt:,} tokens of a longer prompt."
                    raise Fault(FaultKind.OVERFLOW, message, usage=reply.usage)
                return False
            self._prober.note_accepted(reply.usage.prompt, sent.max_output)
        if asking.left_out:
            self.profile.refuse(asking.left_out, self.wanted)
        if sent.features.stream and reply.usage is None:
            self.profile.refuse(["streaming"], self.wanted)
        await self.check_refusal(sent.conversation, spec, reply)
        return not self.needs_more_room(sent.conversation, spec, reply, sent.max_output)

    def _is_unproven(self, conversation: Conversation, role: Role) -> bool:
        """Until the model has answered for some item, no item is blamed for its failing to."""
        return role not in ("notes", *self.profile.now.answered) and conversation.base.schema is not None

    def needs_more_room(self, conversation: Conversation, spec: RequestSpec, reply: Reply, cap: int) -> bool:
        """Says whether the reply lacked room that there now is. Raises `Paused` if the model only ever thinks."""
        if not self.limits.was_cut_off_thinking(reply, cap):
            return False
        if self.limits.has_more_than(cap, conversation, spec.answer_tokens):
            return True
        self._vain_replies += 1 if len(spec.items) > 1 else WEIGHT_OF_ONE_ITEM
        is_hopeless = self._vain_replies >= MOST_VAIN_REPLIES or cap >= MOST_THINKING
        if is_hopeless and self._is_unproven(conversation, spec.role):
            raise self.pacer.pause(
                f"{self.name} has spent {cap:,} tokens on thinking and given no answer yet. Lower its "
                "effort (--effort low), raise its max_output or window, or name another model. Then resume."
            )
        return False

    async def check_refusal(self, conversation: Conversation, spec: RequestSpec, reply: Reply) -> None:
        """Raises `Paused` if the model has refused, and refuses the checkpoint with no items too."""
        if reply.stop != "refusal" or self._takes_task:
            return
        if not (spec.items and self._is_unproven(conversation, spec.role)):
            return
        probe = without_items(self._sent_for(_Asking(conversation, spec)))
        call = self._probe_call(spec.role, probe)
        with suppress(Fault):
            if (await self.pacer.call(partial(self._meter.send, call))).stop == "refusal":
                reason = reply.turn.text[:300].strip().rstrip(".") or "it gave no reason"
                raise self.pacer.pause(
                    f"{self.name} refuses the task even with no item: {reason}. "
                    "Reword it and use `resume --recipe FILE`, or name another model."
                )
        self._takes_task = True

    def _sent_for(self, asking: _Asking) -> Sent:
        conversation, spec, profile = asking.conversation, asking.spec, self.profile.now
        cuts_prompts = self.abilities.cuts_prompts or profile.cuts_prompts
        # Most batches call no tool, and their items are never sent again. The planner's turns usually are.
        goes_on = spec.role == "planner" or len(conversation.turns) > 1
        features = replace(
            self.wanted,
            stream=self._streaming.streams(is_short=spec.is_short),
            turn_marks=goes_on and self.wanted.cache_marks,
            cuts_at=self.limits.window if cuts_prompts else None,
        )
        cap = self.limits.output_cap(conversation, spec.answer_tokens)
        return Sent(conversation, cap, without(features, (*profile.refused, *asking.left_out)), profile)

    async def _attempt(self, asking: _Asking) -> Reply:
        is_final = partial(self._judge, asking)
        call = asking.call = Call(self._sent_for(asking), asking.spec, Keep.BRIEFLY, self.pricing, is_final)
        try:
            # Only the worker's checkpoint is used again and again.
            reply = await (self._send_cached(asking, call) if asking.spec.role == "worker" else self._meter.send(call))
        except EmptyReply as empty:
            # Some servers hold the reasoning to the schema, and then have nothing left for the answer.
            asking.empty_replies += 1 + empty.has_reasoning
            if asking.empty_replies > 1 and self.abilities.cache is None and not self._schema_works:
                asking.left_out += NO_SCHEMA if asking.conversation.base.schema else ()
            raise
        except Fault as fault:
            if fault.usage is None:
                self._streaming.see(call.seconds, None)
            raise
        self._streaming.see(call.seconds, reply.usage.output if reply.usage else 0)
        return reply

    def _judge(self, asking: _Asking, reply: Reply) -> bool:
        """Learns from a reply, and says whether it is sure to stand."""
        assert asking.call
        sent = asking.call.sent
        prompt = reply.usage.prompt if reply.usage else estimate_tokens(sent.conversation.size)
        asking.doubted_window = self._doubted_window(sent, reply.usage)
        if not asking.doubted_window:
            self._prober.note_accepted(prompt, sent.max_output)
        self.learn(sent.conversation, asking.spec.role, reply, sent.max_output)
        self._schema_works |= reply.answer is not None and sent.features.schema != "none"
        may_be_unseen = sent.conversation.pictures and not self.sight.is_trusted
        return not (may_be_unseen or asking.doubted_window or self.limits.was_cut_off_thinking(reply, sent.max_output))

    def _doubted_window(self, sent: Sent, usage: Usage | None) -> int | None:
        if usage is None or not self.abilities.may_cut_prompts or sent.features.cuts_at:
            return None
        if self.profile.now.cuts_prompts and (window := self.limits.window):
            # That came to light while this request was on its way.
            return window if self.limits.prompt_bound(sent.conversation) > window else None
        return self._prober.doubted_window(sent.conversation, usage.prompt, self.limits.prompt_tokens)

    def learn(self, conversation: Conversation, role: Role, reply: Reply, cap: int) -> None:
        if reply.usage:
            self.limits.learn_density(conversation, reply.usage.prompt)
            self.sight.check_count(conversation, reply.usage)
        if reply.stop == "end" and role not in (answered := self.profile.now.answered):
            self.profile.update(answered=[*answered, role])
        self.limits.learn_thinking(reply, cap)

    def _probe_call(self, role: Role, sent: Sent) -> Call:
        return Call(sent, RequestSpec(role, 0), Keep.BRIEFLY, self.pricing)

    async def _is_up(self, asking: _Asking) -> None:
        """Raises a `Fault` unless the model gives a reply."""
        await self._meter.send(self._probe_call(asking.spec.role, bare(self._sent_for(asking))))

    async def _probe(self, role: Role, sent: Sent) -> Usage | None:
        """Raises a `Fault` unless the server took the request, whatever the model made of it."""
        call = self._probe_call(role, sent)
        try:
            usage = (await self._meter.send(call)).usage
        except Fault as fault:
            if not (isinstance(fault, EmptyReply) or (fault.usage and fault.usage.total)):
                raise
            usage = fault.usage
        if usage and not self._doubted_window(sent, usage):
            self._prober.note_accepted(usage.prompt, call.sent.max_output)
        return usage

    async def _send_cached(self, asking: _Asking, call: Call) -> Reply:
        prompt_cache, hits = self._cache(asking.conversation.base)
        call.keep = Keep.USUAL
        if prompt_cache is None:
            reply, due = await self._meter.send(call), True
        elif prompt_cache.is_being_warmed and next(asking.waits, None) is not None:
            await prompt_cache.wait()
            raise HeldBack
        else:
            due = prompt_cache.is_warm
            reply = await self._send_warming(call, prompt_cache)
        if reply.usage:
            hits.see(asking.conversation, reply.usage, due=due)
            if prompt_cache:
                prompt_cache.is_cached = not hits.never_cached
        return reply

    async def _send_warming(self, call: Call, prompt_cache: PromptCache) -> Reply:
        use, reply = prompt_cache.set_out(), None
        if prompt_cache.is_long:
            call.keep, call.pricing = Keep.LONG, self.pricing and self.pricing.writing_for(prompt_cache.lifetime)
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
            prompt_cache.came_back(use, answered=reply is not None)
        return reply

    def _cache(self, checkpoint: Checkpoint) -> tuple[PromptCache | None, CacheHitMonitor]:
        if checkpoint.hash not in self._caches:
            rules = self.abilities.cache
            self._caches[checkpoint.hash] = (
                PromptCache(rules) if rules else None,
                CacheHitMonitor(self.name, rules, self._tell_once),
            )
        return self._caches[checkpoint.hash]

    def _tell_once(self, text: str) -> None:
        if not self._told:
            self._told = True
            self._notice(text)
