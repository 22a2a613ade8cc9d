"""A model as the planner or the sub-agent uses it. `ask` is the one way to send it a request.

A request goes down through three layers. `negotiation.py` finds a form that the server takes, `cached_sender.py` keeps
the checkpoint in the provider's cache, and `meter.py` holds the request to the budget and records it.
"""

from contextlib import suppress

from orchestrator.billing.budget import Allowance, Budget, worst_case
from orchestrator.billing.meter import Meter, RequestSpec
from orchestrator.billing.negotiation import Negotiator, Question
from orchestrator.billing.picture_loader import PictureLoader
from orchestrator.core.events import Notify
from orchestrator.core.frozen import frozen
from orchestrator.ledger.requests import RequestStore, Role
from orchestrator.models.catalog import Settings
from orchestrator.models.conversation import Conversation
from orchestrator.models.limits import MOST_THINKING, TokenLimits
from orchestrator.models.prices import Pricing, window_of
from orchestrator.models.profile import ProfileKeeper, without
from orchestrator.models.provider import Abilities, Fault, Features, Provider, Reply
from orchestrator.models.retries import Pacer
from orchestrator.models.sight import Sight

# A reply is in vain if thinking took all its room. A smaller batch may need less, so one item's reply counts more.
MOST_VAIN_REPLIES, WEIGHT_OF_ONE_ITEM = 6, 3


@frozen
class Served:
    """A model's server. The planner and the sub-agent share it if they use the same model."""

    provider: Provider
    abilities: Abilities
    pacer: Pacer
    profile: ProfileKeeper


class MeteredModel:
    def __init__(
        self,
        served: Served,
        settings: Settings,
        pricing: Pricing | None,
        budget: Budget,
        requests: RequestStore,
        context_tokens: int | None = None,
        notice: Notify = lambda _: None,
    ) -> None:
        self.name, self.abilities, self.pacer = served.provider.name, served.abilities, served.pacer
        self.label = settings.label(self.name)
        """The name with the settings that can change an answer. Answers are cached under it."""
        self.pricing, self.profile, self.requests = pricing, served.profile, requests
        given = settings.given.model_copy(update={"window": settings.given.window or window_of(self.name)})
        self.limits = TokenLimits(self.abilities, given, self.profile, context_tokens)
        self.wanted = Features(
            tools=self.abilities.tools,
            cache_marks=self.abilities.cache is not None,
            effort=settings.effort,
            temperature=given.temperature if self.abilities.temperature else None,
        )
        self.sight, self._pictures = Sight(self.abilities, self.profile, notice), PictureLoader(requests.pictures)
        meter = Meter(served.provider, self.limits, self.profile, budget, requests)
        self._negotiator = Negotiator(
            self.abilities, self.profile, self.pacer, meter, self.limits, self.sight, self.wanted, pricing, notice
        )
        self._takes_task, self._vain_replies = False, 0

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
        """Returns the most that this request can cost in a provider's batch API."""
        output = self.limits.output_cap(conversation, spec.answer_tokens)
        return Allowance(worst_case(self.batch_pricing, self.limits.prompt_bound(conversation), output), output)

    async def ask(self, conversation: Conversation, spec: RequestSpec) -> Reply:
        """Raises a `Fault` if this request cannot be answered, and `Paused` if the run cannot go on."""
        if spec.replay_key and (reply := self.requests.replay(spec.replay_key)):
            return reply
        question = Question(await self.with_pictures(conversation, spec.role), spec)
        while True:
            reply = await self._negotiator.reply_to(question)
            await self.check_refusal(question.sent.conversation, spec, reply)
            if not self.needs_more_room(question.sent.conversation, spec, reply, question.sent.max_output):
                return reply

    async def with_pictures(self, conversation: Conversation, role: Role) -> Conversation:
        """Reads its pictures into memory. Raises `PictureFault` if one cannot be read, or the model is blind."""
        if not conversation.pictures:
            return conversation
        await self.require_sight(conversation, role)
        return await self._pictures.load(conversation)

    async def require_sight(self, conversation: Conversation, role: Role) -> None:
        await self._negotiator.require_sight(conversation, role)

    def learn(self, conversation: Conversation, role: Role, reply: Reply, cap: int) -> None:
        """Learns about the server from a reply that came through a batch API. `ask` does so by itself."""
        self._negotiator.learn(conversation, role, reply, cap)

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
        with suppress(Fault):
            if (await self._negotiator.ask_without_items(conversation, spec)).stop == "refusal":
                reason = reply.turn.text[:300].strip().rstrip(".") or "it gave no reason"
                raise self.pacer.pause(
                    f"{self.name} refuses the task even with no item: {reason}. "
                    "Reword it and use `resume --recipe FILE`, or name another model."
                )
        self._takes_task = True

    def _is_unproven(self, conversation: Conversation, role: Role) -> bool:
        """Until the model has answered for some item, no item is blamed for its failing to."""
        return role not in ("notes", *self.profile.now.answered) and conversation.base.schema is not None
