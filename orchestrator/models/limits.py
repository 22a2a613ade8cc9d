"""How many tokens a request may hold, and how many its answer gets. Replies correct the first guesses."""

import math

from orchestrator.core.markup import size_of
from orchestrator.models.conversation import BYTES_PER_TOKEN, Conversation, estimate_tokens
from orchestrator.models.json_text import answer_part
from orchestrator.models.profile import ProfileKeeper
from orchestrator.models.provider import Abilities, Reply, Usage
from orchestrator.recipe.schema import Model

# Models get worse with length well inside their window.
DEFAULT_CONTEXT_TOKENS = 48_000
PROMPT_SHARE_OF_WINDOW = 0.7
DENSITY_MARGIN = 0.9
FIRST_THINKING, MOST_THINKING = 8_000, 64_000
MOST_OUTPUT, LEAST_OUTPUT = 48_000, 64
# What providers add around the text: role marks, and their own words on tools and the answer's format.
OVERHEAD_TOKENS = 600
TURN_TOKENS = 16
# Some models take this many for a picture, however small it is.
FLAT_PICTURE_TOKENS = 1_700
# A smaller rise in thinking is not worth a write to the ledger.
WORTH_NOTING = 1.1
THINKING_MARGIN = 1.25


class TokenLimits:
    def __init__(self, abilities: Abilities, given: Model, profile: ProfileKeeper, context_tokens: int | None) -> None:
        self._abilities, self._given, self._profile = abilities, given, profile
        self._context_tokens = context_tokens or DEFAULT_CONTEXT_TOKENS
        self._bytes_per_token: float = BYTES_PER_TOKEN
        self._checkpoint_tokens: dict[str, int] = {}
        self._surcharge = self._picture_surcharge = 0
        self.fewest_bytes_per_token = 1
        """One byte is true of any text. A caller that sends only plain English may raise it."""

    @property
    def window(self) -> int | None:
        return min(filter(None, (self._abilities.window, self._given.window, self._profile.now.window)), default=None)

    @property
    def most_output(self) -> int:
        limits = (self._given.max_output, self._profile.now.max_output, self.window, self._given.tpm)
        return min((MOST_OUTPUT + MOST_THINKING, *filter(None, limits)))

    @property
    def prompt_tokens(self) -> int:
        limits = (int(limit * PROMPT_SHARE_OF_WINDOW) for limit in (self.window, self._given.tpm) if limit)
        return min((self._context_tokens, *limits))

    @property
    def advice_for_more_room(self) -> str:
        """What the user can do to make room for a longer prompt."""
        if self.prompt_tokens == self._context_tokens:
            return "raise budget.context_tokens"
        if self._given.tpm and self._given.tpm < (self.window or math.inf):
            return f"raise the model's tpm from {self._given.tpm:,}"
        where = " (OLLAMA_CONTEXT_LENGTH, where Ollama is started)" if self._abilities.cuts_prompts else ""
        return f"give the model a larger window than {self.window:,} tokens{where}"

    @property
    def prompt_bytes(self) -> int:
        return int(self.prompt_tokens * self._bytes_per_token)

    @property
    def thinking(self) -> int:
        return min(MOST_THINKING, max(FIRST_THINKING, 2 * self._profile.now.thought)) if self._abilities.thinks else 0

    @property
    def least_output(self) -> int:
        """With less room than this, a reply would be paid for and cut off."""
        return int(min(self._profile.now.thought, MOST_THINKING) * THINKING_MARGIN)

    def has_more_than(self, cap: int, conversation: Conversation, answer_tokens: int) -> bool:
        """Says whether a request would now get enough more room to be worth sending again."""
        return self.output_cap(conversation, answer_tokens) > cap * THINKING_MARGIN

    def output_cap(self, conversation: Conversation, answer_tokens: int) -> int:
        first = min(self.thinking, FIRST_THINKING)
        cap = min(self.most_output, min(MOST_OUTPUT, answer_tokens + first) + self.thinking - first)
        if (window := self.window) is None or (bound := self.prompt_bound(conversation)) + cap <= window:
            return cap
        return min(cap, max(LEAST_OUTPUT, window - min(bound, self._likely_tokens(conversation))))

    def prompt_bound(self, conversation: Conversation) -> int:
        """Returns the most tokens that the prompt can have, which is what the budget sets money aside for.

        No token is shorter than a byte, and a checkpoint is no longer than a whole request that held it.
        A picture counts as three times Anthropic's tokens, which covers the models with smaller patches.
        """
        turns = sum(turn.size // self.fewest_bytes_per_token + TURN_TOKENS for turn in conversation.turns)
        small = sum(max(0, FLAT_PICTURE_TOKENS - each.tokens * BYTES_PER_TOKEN) for each in conversation.pictures)
        return self._checkpoint_bound(conversation) + turns + small + self._surcharge_for(conversation)

    def _surcharge_for(self, conversation: Conversation) -> int:
        return self._surcharge + self._picture_surcharge * len(conversation.pictures)

    def _checkpoint_bound(self, conversation: Conversation) -> int:
        bound = conversation.base.size // self.fewest_bytes_per_token + OVERHEAD_TOKENS
        return min(bound, self._checkpoint_tokens.get(conversation.base.hash, bound))

    def _likely_tokens(self, conversation: Conversation) -> int:
        """This errs on the high side, since some servers refuse a cap that passes the window by one token."""
        turns = sum(max(estimate_tokens(turn.size), turn.counted_tokens) for turn in conversation.turns)
        checkpoint = estimate_tokens(conversation.base.size) + OVERHEAD_TOKENS // 2
        checkpoint = min(checkpoint, self._checkpoint_bound(conversation))
        return checkpoint + int(turns / DENSITY_MARGIN) + self._surcharge_for(conversation)

    def learn_count(self, conversation: Conversation, usage: Usage) -> None:
        """If the server has counted more than `prompt_bound`, later bounds are raised to match."""
        excess = max(0, usage.prompt - self.prompt_bound(conversation))
        if excess and (pictures := conversation.pictures):
            # All of the count is put down to them, so that it still holds for a request with more of them.
            self._picture_surcharge = math.ceil(usage.prompt / len(pictures))
        else:
            self._surcharge += excess
        self._checkpoint_tokens.setdefault(conversation.base.hash, usage.prompt)

    def learn_density(self, conversation: Conversation, tokens: int) -> None:
        """Digits and rare scripts take more tokens than was reckoned. Later requests allow for that."""
        if tokens > self.prompt_tokens:
            self._bytes_per_token = max(1, min(self._bytes_per_token, DENSITY_MARGIN * conversation.size / tokens))

    def learn_thinking(self, reply: Reply, cap: int) -> None:
        if (thought := self._thought(reply, cap)) > max(LEAST_OUTPUT, self._profile.now.thought * WORTH_NOTING):
            self._profile.update(thought=thought)

    def was_cut_off_thinking(self, reply: Reply, cap: int) -> bool:
        return reply.stop == "cut_off" and self._thought(reply, cap) > cap / 2

    def _thought(self, reply: Reply, cap: int) -> int:
        is_cut_off = reply.stop == "cut_off"
        written = reply.usage.output if reply.usage else cap if is_cut_off else 0
        shown = answer_part(reply.turn.text) if is_cut_off else reply.turn.visible
        return written - estimate_tokens(size_of(shown)) if self._abilities.thinks else 0
