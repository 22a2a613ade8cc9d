"""Sends a request again and again until the server takes its form and has read all of it.

Servers differ in the options that they accept, in their windows, and in whether they cut a long prompt without saying
so. What is found out goes into the server's profile, so that later requests have the right form from the start.
"""

from dataclasses import dataclass, replace
from functools import partial

from orchestrator.billing.cached_sender import CachedSender
from orchestrator.billing.meter import Call, Meter, RequestSpec
from orchestrator.core.events import Notify
from orchestrator.ledger.requests import Role
from orchestrator.models.conversation import Conversation, Turn, estimate_tokens
from orchestrator.models.faults import BadRequest, CutPrompt, EmptyReply, TooDense
from orchestrator.models.limits import TokenLimits
from orchestrator.models.prices import Pricing
from orchestrator.models.probes import ROUND_WINDOWS, SMALL_CAP, Prober, Sent, bare, without_items
from orchestrator.models.profile import ProfileKeeper, without
from orchestrator.models.provider import Abilities, Fault, FaultKind, Features, Keep, Reply, Usage
from orchestrator.models.retries import HeldBack, Pacer
from orchestrator.models.sight import Sight
from orchestrator.models.streaming import StreamPolicy

# Nearly every refusal that is sent again has changed an option or a limit, and there are not this many.
MOST_REFUSALS = 12
# If warming fails, or its replies outlast the cache, requests must not go on waiting for each other.
MOST_WAITS_TO_WARM = 3
NO_SCHEMA = ("schema", "simple schema")


@dataclass(slots=True)
class Question:
    """One question to a model, with what has been tried for it so far."""

    conversation: Conversation
    spec: RequestSpec
    call: Call | None = None
    """The latest form in which it was sent."""
    left_out: tuple[str, ...] = ()
    """The options that this request tries without. If that helps, all the later ones do too."""
    refusals: int = 0
    empty_replies: int = 0
    waits_to_warm: int = 0
    is_blamed: bool = False
    """Whether probes have found no other cause for its refusal."""
    doubted_window: int | None = None
    """A window at which the server may have cut the prompt of the last reply."""

    @property
    def sent(self) -> Sent:
        assert self.call
        return self.call.sent


class Negotiator:
    def __init__(
        self,
        abilities: Abilities,
        profile: ProfileKeeper,
        pacer: Pacer,
        meter: Meter,
        limits: TokenLimits,
        sight: Sight,
        wanted: Features,
        pricing: Pricing | None,
        notice: Notify,
    ) -> None:
        self._abilities, self._profile, self._pacer, self._meter = abilities, profile, pacer, meter
        self._limits, self._sight, self._wanted, self._pricing = limits, sight, wanted, pricing
        self._prober, self._streaming = Prober(profile, pacer), StreamPolicy()
        self._cached = CachedSender(meter, profile.now.name, abilities.cache, notice)
        self._schema_works = False

    async def reply_to(self, question: Question) -> Reply:
        attempt, is_up = partial(self._attempt, question), partial(self._is_up, question)
        tokens = estimate_tokens(question.conversation.size) + question.spec.answer_tokens
        while True:
            try:
                reply = await self._pacer.call(attempt, is_up, tokens)
            except BadRequest as fault:
                question.refusals += 1
                if question.refusals > MOST_REFUSALS:
                    raise
                await self._after_refusal(question, fault)
            except CutPrompt as fault:
                self._after_cut_prompt(question.conversation, fault)
                raise
            else:
                if await self._was_read_whole(question, reply):
                    self._remember_form(question, reply)
                    return reply

    async def require_sight(self, conversation: Conversation, role: Role) -> None:
        await self._sight.require(conversation, partial(self._ask_aside, role))

    async def ask_without_items(self, conversation: Conversation, spec: RequestSpec) -> Reply:
        call = self._probe_call(spec.role, without_items(self._sent_for(Question(conversation, spec))))
        return await self._pacer.call(partial(self._meter.send, call))

    def learn(self, conversation: Conversation, role: Role, reply: Reply, cap: int) -> None:
        if reply.usage:
            self._limits.learn_density(conversation, reply.usage.prompt)
            self._sight.check_count(conversation, reply.usage)
        if reply.stop == "end" and role not in (answered := self._profile.now.answered):
            self._profile.update(answered=[*answered, role])
        self._limits.learn_thinking(reply, cap)

    def _sent_for(self, question: Question) -> Sent:
        """Puts the question in the best form that the server is not known to refuse."""
        conversation, spec, profile = question.conversation, question.spec, self._profile.now
        cuts_prompts = self._abilities.cuts_prompts or profile.cuts_prompts
        # Most batches call no tool, and their items are never sent again. The planner's turns usually are.
        goes_on = spec.role == "planner" or len(conversation.turns) > 1
        features = replace(
            self._wanted,
            stream=self._streaming.streams(is_short=spec.is_short),
            turn_marks=goes_on and self._wanted.cache_marks,
            cuts_at=self._limits.window if cuts_prompts else None,
        )
        cap = self._limits.output_cap(conversation, spec.answer_tokens)
        return Sent(conversation, cap, without(features, (*profile.refused, *question.left_out)), profile)

    async def _attempt(self, question: Question) -> Reply:
        is_final = partial(self._is_final, question)
        call = question.call = Call(self._sent_for(question), question.spec, Keep.BRIEFLY, self._pricing, is_final)
        try:
            reply = await self._send(question, call)
        except EmptyReply as empty:
            # Some servers hold the reasoning to the schema, and then have nothing left for the answer.
            question.empty_replies += 1 + empty.has_reasoning
            if question.empty_replies > 1 and self._abilities.cache is None and not self._schema_works:
                question.left_out += NO_SCHEMA if question.conversation.base.schema else ()
            raise
        except Fault as fault:
            if fault.usage is None:
                self._streaming.see(call.seconds, None)
            raise
        self._streaming.see(call.seconds, reply.usage.output if reply.usage else 0)
        return reply

    async def _send(self, question: Question, call: Call) -> Reply:
        # Only the worker's checkpoint is used again and again.
        if question.spec.role != "worker":
            return await self._meter.send(call)
        try:
            return await self._cached.send(call, may_wait=question.waits_to_warm < MOST_WAITS_TO_WARM)
        except HeldBack:
            question.waits_to_warm += 1
            raise

    def _is_final(self, question: Question, reply: Reply) -> bool:
        """Learns from a reply, and says whether it is sure to be used, so that a resumed run may replay it."""
        sent = question.sent
        prompt = reply.usage.prompt if reply.usage else estimate_tokens(sent.conversation.size)
        question.doubted_window = self._doubted_window(sent, reply.usage)
        if not question.doubted_window:
            self._prober.note_accepted(prompt, sent.max_output)
        self.learn(sent.conversation, question.spec.role, reply, sent.max_output)
        self._schema_works |= reply.answer is not None and sent.features.schema != "none"
        may_be_unseen = sent.conversation.pictures and not self._sight.is_trusted
        return not (
            may_be_unseen or question.doubted_window or self._limits.was_cut_off_thinking(reply, sent.max_output)
        )

    def _doubted_window(self, sent: Sent, usage: Usage | None) -> int | None:
        if usage is None or not self._abilities.may_cut_prompts or sent.features.cuts_at:
            return None
        if self._profile.now.cuts_prompts and (window := self._limits.window):
            # That came to light while this request was on its way.
            return window if self._limits.prompt_bound(sent.conversation) > window else None
        return self._prober.doubted_window(sent.conversation, usage.prompt, self._limits.prompt_tokens)

    async def _was_read_whole(self, question: Question, reply: Reply) -> bool:
        """Returns False if the server cut the prompt, and it is worth sending again. Raises if it cannot fit."""
        sent, role = question.sent, question.spec.role
        await self.require_sight(sent.conversation, role)
        if not (question.doubted_window and reply.usage):
            return True
        if not await self._prober.cuts_prompts(sent, question.doubted_window, partial(self._probe, role)):
            self._prober.note_accepted(reply.usage.prompt, sent.max_output)
            return True
        if reply.usage.prompt == self._limits.window or sent.conversation.size > self._limits.prompt_bytes:
            message = f"{self._profile.now.name} read only {reply.usage.prompt:,} tokens of a longer prompt."
            raise Fault(FaultKind.OVERFLOW, message, usage=reply.usage)
        return False

    def _remember_form(self, question: Question, reply: Reply) -> None:
        """Later requests leave out what this one did better without."""
        if question.left_out:
            self._profile.refuse(question.left_out, self._wanted)
        if question.sent.features.stream and reply.usage is None:
            self._profile.refuse(["streaming"], self._wanted)

    async def _after_refusal(self, question: Question, fault: BadRequest) -> None:
        """Returns if the request is worth sending again."""
        sent, room = question.sent, self._limits.prompt_bytes
        if sent.conversation.pictures:
            self._sight.doubt()
            await self.require_sight(sent.conversation, question.spec.role)
        if question.is_blamed:
            # No probe has these marks, so the request itself is tried without them.
            if sent.features.turn_marks:
                question.left_out += ("turn marks",)
                return
            # Some servers take only a few pictures at once, and an item that overflows is asked about in parts.
            if len(question.spec.items) == 1 and len(sent.conversation.turns[0].pictures) > 1:
                raise Fault(FaultKind.OVERFLOW, str(fault), usage=Usage())
            raise fault
        try:
            await self._prober.explain(
                sent, fault, partial(self._probe, question.spec.role), self._limits.prompt_tokens
            )
        except TooDense:
            self._learn_density(question.conversation)
            raise
        except BadRequest:
            if not fault.may_be_chance:
                raise
            question.is_blamed = True  # The server may have come round meanwhile, and a refusal is free.
        if self._limits.prompt_bytes < min(room, question.conversation.size):
            raise Fault(FaultKind.OVERFLOW, str(fault), usage=Usage())

    def _after_cut_prompt(self, conversation: Conversation, fault: CutPrompt) -> None:
        counted = fault.usage.prompt if fault.usage else 0
        if self._abilities.may_cut_prompts and counted in ROUND_WINDOWS:
            self._prober.learn_cutting(counted)
        self._learn_density(conversation, counted)

    def _learn_density(self, conversation: Conversation, counted: int = 0) -> None:
        turns = sum(turn.counted_tokens for turn in conversation.turns)
        self._limits.learn_density(conversation, max(counted, estimate_tokens(conversation.base.size) + turns))

    async def _ask_aside(self, role: Role, conversation: Conversation) -> Reply:
        """Asks a small question about no item. If one with a picture is refused, the cause is not looked for."""
        question = Question(conversation, RequestSpec(role, SMALL_CAP, is_short=True))

        async def attempt() -> Reply:
            question.call = self._probe_call(role, self._sent_for(question))
            try:
                return await self._meter.send(question.call)
            except EmptyReply as empty:
                return Reply(Turn("assistant"), "end", empty.usage)

        for _ in range(0 if conversation.pictures else MOST_REFUSALS):
            try:
                return await self._pacer.call(attempt, partial(self._is_up, question))
            except BadRequest as fault:
                await self._after_refusal(question, fault)
        return await self._pacer.call(attempt, partial(self._is_up, question))

    def _probe_call(self, role: Role, sent: Sent) -> Call:
        return Call(sent, RequestSpec(role, 0), Keep.BRIEFLY, self._pricing)

    async def _is_up(self, question: Question) -> None:
        """Raises a `Fault` unless the model gives a reply."""
        await self._meter.send(self._probe_call(question.spec.role, bare(self._sent_for(question))))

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
