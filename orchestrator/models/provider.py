"""What every provider offers, and how its replies and faults are described."""

from enum import StrEnum
from typing import Literal, Protocol

from orchestrator.core.frozen import frozen
from orchestrator.models.conversation import Conversation, Json, Turn
from orchestrator.models.lifetimes import CacheRules


@frozen
class Usage:
    """Four classes that do not overlap: `input` excludes what was read from or written to the cache."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    markup: float = 1.0
    """What the request costs relative to the list price. Inference in one country may cost more."""
    usd: float = 0.0
    """What the server says that it has charged, if it says."""

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def total(self) -> int:
        return self.prompt + self.output


@frozen
class Reply:
    turn: Turn
    stop: Literal["end", "tools", "cut_off", "refusal"]
    usage: Usage | None
    """It is None if the server did not say."""
    answer: Json | None = None
    """The JSON object of a reply that ended normally, in the terms of the checkpoint's own schema. Not validated."""


class FaultKind(StrEnum):
    PASSING = "passing"
    """The request is worth sending again, as after a server error, a dropped connection or a garbled reply."""
    RATE_LIMIT = "rate_limit"
    OVERFLOW = "overflow"
    """The request was too long, or the server cut it short."""
    REJECTED = "rejected"
    """This request will never be accepted, though others may."""
    FATAL = "fatal"
    """No request will be accepted: a bad key, an unknown model, an empty quota."""


class Fault(Exception):
    """A request that gave no usable reply. The message names the cause and, for a fatal fault, the fix."""

    def __init__(
        self,
        kind: FaultKind,
        message: str,
        *,
        usage: Usage | None = None,
        retry_after: float | None = None,
        status: int = 0,
    ) -> None:
        super().__init__(message)
        self.kind, self.status = kind, status
        self.usage = usage
        """What was billed: `Usage()` if surely nothing, None if that cannot be known."""
        self.retry_after = retry_after

    def __reduce__(self) -> tuple[object, ...]:
        """This lets it come back from a Ray node."""
        return type(self), (self.kind, str(self)), self.__dict__


@frozen
class Abilities:
    """What is known about a model and its server before the first request."""

    tools: bool = True
    window: int | None = None
    """Tokens of prompt and answer together, if known."""
    slots: int | None = None
    """How many requests the server works on at once, if it says."""
    thinks: bool = True
    """Whether the output cap must leave room for hidden reasoning."""
    cache: CacheRules | None = None
    """The rules of its prompt cache. They are known for the hosted providers only."""
    temperature: bool = True
    """Whether it takes a temperature."""
    cuts_prompts: bool = False
    """Whether the server is known to shorten a prompt that passes the window, where it should refuse it."""
    may_cut_prompts: bool = False
    """Whether the server is unknown, and so might shorten a prompt."""
    sees: bool | None = None
    """Whether the model takes pictures, if that is known."""


@frozen
class Features:
    """All about a request that is optional, or that servers differ on."""

    tools: bool = True
    schema: Literal["whole", "simple", "none"] = "whole"
    """The form in which the server enforces the answer's schema. With `none`, the schema goes in the prompt."""
    cache_marks: bool = True
    turn_marks: bool = False
    """Whether the turns after the checkpoint are cached too, for the next request of the same conversation."""
    effort: str | None = None
    temperature: float | None = None
    stream: bool = False
    # The older name comes first: Ollama ignores the newer one without a word.
    cap_name: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    cuts_at: int | None = None
    """The window of a server that would shorten a longer prompt."""


USUAL_FEATURES = Features()


class Keep(StrEnum):
    """How long a request's checkpoint is worth keeping."""

    BRIEFLY = "briefly"
    """It is kept for this conversation only, and so not on disk."""
    USUAL = "usual"
    LONG = "long"
    """It is kept for the provider's longer lifetime, which costs more to write."""


class Provider(Protocol):
    name: str
    """This is the name as the user wrote it, such as `anthropic/claude-haiku-5-5`."""

    async def open(self) -> Abilities:
        """Gets ready, at no cost. Raises `Paused` or `InputError`."""

    async def send(
        self,
        conversation: Conversation,
        max_output: int,
        keep: Keep = Keep.BRIEFLY,
        features: Features = USUAL_FEATURES,
    ) -> Reply:
        """Makes exactly one request. Raises `Fault`, and nothing else for whatever a server may do."""

    async def close(self) -> None: ...
