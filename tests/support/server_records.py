"""What a test's `respond` function is given, and what it may return besides a dict or a string."""

from dataclasses import dataclass, field
from typing import Any

from orchestrator.models.provider import Usage

Json = dict[str, Any]


@dataclass(frozen=True)
class SeenPicture:
    data: bytes = field(repr=False)
    media_type: str
    width: int
    height: int
    caption: str = ""
    """The text just before it."""

    @property
    def tokens(self) -> int:
        return min(4784, -(-self.width // 28) * -(-self.height // 28))


@dataclass
class Seen:
    protocol: str
    """`messages`, `responses` or `chat`."""
    model: str
    body: Json = field(repr=False)
    raw: bytes = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    system: str
    text: str
    """The text of all messages, the system text and tool results included."""
    last_user: str
    tool_results: list[str]
    tools: list[str]
    """Their names."""
    schema: Json | None
    max_output: int | None
    checkpoint: bytes = field(repr=False)
    long_lived: bool = False
    """Whether it asks for the cache's longer lifetime."""
    usage: Usage = field(default_factory=Usage)
    """What the server bills. The output is known once it has answered; an `Error` is free."""
    batched: bool = False
    """Whether it came inside a batch."""
    address: str = ""
    """The path and the query."""
    pictures: list[SeenPicture] = field(default_factory=list)

    @property
    def effort(self) -> str | None:
        nested = self.body.get("output_config") or self.body.get("reasoning") or {}
        return nested.get("effort") or self.body.get("reasoning_effort")


class Calls:
    """Tool calls, each a `(name, arguments)` pair. Arguments given as a string are sent as they are."""

    def __init__(self, *calls: tuple[str, Json | str], as_objects: bool = False) -> None:
        self.calls = calls
        self.as_objects = as_objects


@dataclass
class CutOff:
    """The answer, or the calls, with the token limit as the stop reason."""

    answer: Json | str | Calls = ""


@dataclass
class Refusal:
    text: str = "I cannot help with that."
    details: Json | None = None
    """Anthropic's `stop_details`."""


@dataclass
class Thinks:
    """The answer after so many tokens of thinking. Where the cap does not cover those, nothing but the bill."""

    answer: object
    tokens: int
    only_in_total: bool = False
    """The thinking is left out of `completion_tokens`."""
    past_the_cap: bool = False


@dataclass
class InReasoning:
    """The answer in `reasoning_content`, with `content` empty."""

    answer: Json


@dataclass
class Slow:
    """The answer after so many seconds. A stream pings meanwhile; a connection that is silent for `idle` is dropped."""

    answer: object
    seconds: float
    idle: float


@dataclass
class Miscounted:
    """The answer of a server that read only so many tokens."""

    answer: Json | str
    prompt_tokens: int


@dataclass
class Error:
    """`kind` is a key of `server_errors.ERRORS`."""

    kind: str
    retry_after: float | str | None = None
    message: str | None = None


@dataclass
class Garbage:
    """A body sent as it is; a dict is sent as JSON."""

    body: str | bytes | Json = "<html><body>Welcome to the gateway</body></html>"
    status: int = 200


@dataclass
class Drop:
    """Closes the connection with no reply, or `midway` through one."""

    midway: bool = False


@dataclass
class BreaksOff:
    """A stream that stops two events short of its end: cleanly, or with an `Error`."""

    answer: object
    error: Error | None = None


@dataclass
class Stream:
    """A reply as the server sends it when it is asked to stream."""

    events: list[Json]
    seconds: float = 0


class Refused(Exception):
    """The request breaks a rule of the provider."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Refused(reason)
