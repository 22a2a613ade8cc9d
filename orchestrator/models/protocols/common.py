"""What the three protocols share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from orchestrator.models.conversation import Checkpoint, Conversation, Json, Turn
from orchestrator.models.json_text import encode, encode_reusing
from orchestrator.models.provider import Fault, FaultKind, Reply, Usage
from orchestrator.models.schemas import AnswerFormat

# A run has a planner's checkpoint and a worker's, and a few more while a plan is on trial.
PREFIXES_KEPT = 8
# A smaller checkpoint is encoded again faster than its bytes are spliced in.
BYTES_WORTH_REUSING = 8_000
# From the body down to the text of a message's block.
LEVELS_TO_TEXT = 5

StopReason = Literal["end", "cut_off", "refusal"]


@dataclass(frozen=True)
class Prefix:
    """A checkpoint in a protocol's terms. Requests share it, so nothing in it may be changed."""

    settings: Json
    messages: list[Json]
    answers: AnswerFormat

    @cached_property
    def encoded(self) -> dict[int, bytes]:
        """Holds the parts by `id`. A batch may be merged into the last message, so that one's content is here too."""
        last = self.messages[-1].get("content") if self.messages else None
        parts = [*self.settings.values(), *self.messages, *(last if isinstance(last, list) else [last])]
        return {id(part): encode(part) for part in parts}


class Codec(ABC):
    """Turns a conversation into a request's body, and a reply's body into a `Reply`."""

    def __init__(self, model_id: str, *, long_lived: bool = False) -> None:
        """`long_lived` asks for the cache's longer lifetime. It changes the mark, and nothing that a model reads."""
        self.model_id, self.long_lived = model_id, long_lived
        self._prefixes: dict[str, Prefix] = {}

    @abstractmethod
    def request(self, conversation: Conversation, max_output: int) -> Json: ...

    def encode(self, request: Json, checkpoint: Checkpoint) -> bytes:
        if checkpoint.size < BYTES_WORTH_REUSING:
            return encode(request)
        return encode_reusing(request, self.prefix(checkpoint).encoded, LEVELS_TO_TEXT)

    def reply(self, body: Json, checkpoint: Checkpoint) -> Reply:
        """Raises a passing `Fault`, with what was billed, if the body is not a usable reply."""
        usage = self.usage(body)
        try:
            turn, stop = self._turn(body)
        except Unusable as problem:
            raise Fault(FaultKind.PASSING, str(problem), usage=usage) from None
        except (LookupError, TypeError, AttributeError):
            raise Fault(FaultKind.PASSING, "The reply does not follow the protocol.", usage=usage) from None
        if stop != "end":
            # The calls of a reply that broke off may be incomplete, and none of them will be answered.
            return Reply(Turn("assistant", turn.text), stop, usage)
        if turn.calls:
            return Reply(turn, "tools", usage)
        if not turn.text.strip():
            raise Fault(FaultKind.PASSING, "The reply is empty.", usage=usage)
        return Reply(turn, "end", usage, self.prefix(checkpoint).answers.read(turn.text))

    def usage(self, body: Json) -> Usage | None:
        return self._usage(body["usage"]) if isinstance(body.get("usage"), dict) else None

    def prefix(self, checkpoint: Checkpoint) -> Prefix:
        if checkpoint.hash not in self._prefixes:
            if len(self._prefixes) >= PREFIXES_KEPT:
                del self._prefixes[next(iter(self._prefixes))]
            self._prefixes[checkpoint.hash] = self._prefix(checkpoint)
        return self._prefixes[checkpoint.hash]

    @abstractmethod
    def _prefix(self, checkpoint: Checkpoint) -> Prefix: ...

    @abstractmethod
    def _turn(self, body: Json) -> tuple[Turn, StopReason]: ...

    @abstractmethod
    def _usage(self, counts: Json) -> Usage | None: ...


class Unusable(Exception):
    """A well-formed reply that says it failed."""


def string(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError("not a string")
    return value


def count(counts: object, name: str) -> int:
    value = counts.get(name) if isinstance(counts, dict) else None
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**40 else 0


def usage_within(prompt: int, details: object, output: int) -> Usage | None:
    """Reads OpenAI's counts, in which the prompt includes the cached tokens. Zero means that nobody counted."""
    read = min(count(details, "cached_tokens"), prompt)
    written = min(count(details, "cache_write_tokens"), prompt - read)
    return Usage(prompt - read - written, read, written, output) if prompt else None


def native_blocks(turn: Turn, protocol: str) -> list[Json] | None:
    return list(turn.native.blocks) if turn.native and turn.native.protocol == protocol else None


def joined(texts: Iterable[Any]) -> str:
    return "".join(map(string, texts))
