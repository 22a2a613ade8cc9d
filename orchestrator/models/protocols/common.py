"""What the three protocols share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Literal

from orchestrator.core.frozen import frozen
from orchestrator.core.picture import Picture
from orchestrator.models.conversation import Checkpoint, Conversation, Json, Turn
from orchestrator.models.faults import EmptyReply
from orchestrator.models.provider import USUAL_FEATURES, Fault, FaultKind, Features, Reply, Usage
from orchestrator.models.schemas.answer_format import AnswerFormat, converted, prompted
from orchestrator.models.schemas.subset import Dialect

# A run has a planner's checkpoint and a worker's, and a few more while a plan is on trial.
PREFIXES_KEPT = 8
# The last turn's mark writes the cache, and the mark of the turn before finds what the last request wrote.
TURNS_MARKED = 2
FILTERED = "The provider's content filter stopped the reply."

StopReason = Literal["end", "cut_off", "refusal"]


@frozen
class Prefix:
    """A checkpoint in a protocol's terms. Requests share it, so nothing in it may be changed."""

    settings: Json
    messages: list[Json]
    answers: AnswerFormat


class Codec(ABC):
    """Turns a conversation into a request's body, and a reply's body into a `Reply`."""

    def __init__(self, model_id: str, features: Features = USUAL_FEATURES, *, long_lived: bool = False) -> None:
        """`long_lived` asks for the cache's longer lifetime. It changes the mark, and nothing that a model reads."""
        self.model_id, self.features, self.long_lived = model_id, features, long_lived
        self._prefixes: dict[str, Prefix] = {}

    @abstractmethod
    def request(self, conversation: Conversation, max_output: int) -> Json: ...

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
            empty = EmptyReply(FaultKind.PASSING, "The reply is empty.", usage=usage)
            empty.has_reasoning = bool(turn.native and turn.native.blocks)
            raise empty
        return Reply(turn, "end", usage, self.prefix(checkpoint).answers.read(turn.text))

    def usage(self, body: Json) -> Usage | None:
        return self._usage(body["usage"]) if isinstance(body.get("usage"), dict) else None

    def prefix(self, checkpoint: Checkpoint) -> Prefix:
        if checkpoint.hash not in self._prefixes:
            if len(self._prefixes) >= PREFIXES_KEPT:
                del self._prefixes[next(iter(self._prefixes))]
            self._prefixes[checkpoint.hash] = self._prefix(checkpoint)
        return self._prefixes[checkpoint.hash]

    def _answers(self, checkpoint: Checkpoint, dialect: Dialect) -> AnswerFormat:
        return prompted(checkpoint.schema) if self.features.schema == "none" else converted(checkpoint.schema, dialect)

    @abstractmethod
    def _prefix(self, checkpoint: Checkpoint) -> Prefix: ...

    @abstractmethod
    def _turn(self, body: Json) -> tuple[Turn, StopReason]: ...

    @abstractmethod
    def _usage(self, counts: Json) -> Usage | None: ...


class Codecs:
    """A model's codec for each form of request. They are kept, since each holds its checkpoints ready."""

    def __init__(self, codec_class: type[Codec], model_id: str) -> None:
        self._class, self._model_id = codec_class, model_id
        self._made: dict[tuple[Features, bool], Codec] = {}

    def of(self, features: Features, *, long_lived: bool = False) -> Codec:
        key = (replace(features, stream=False) if features.stream else features, long_lived)
        if key not in self._made:
            self._made[key] = self._class(self._model_id, key[0], long_lived=long_lived)
        return self._made[key]


class Unusable(Exception):
    """A well-formed reply that says it failed."""


def string(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError("not a string")
    return value


def count(counts: object, name: str) -> int:
    value = counts.get(name) if isinstance(counts, dict) else None
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**40 else 0


def usage_within(counts: Json, prompt_name: str, output_name: str) -> Usage | None:
    """Reads OpenAI's counts, in which the prompt includes the cached tokens. Zero means that nobody counted."""
    prompt, details = count(counts, prompt_name), counts.get(f"{prompt_name}_details")
    # Some servers count thinking in the total alone, and bill it as output.
    output = max(count(counts, output_name), count(counts, "total_tokens") - prompt)
    read = min(count(details, "cached_tokens"), prompt)
    written = min(count(details, "cache_write_tokens"), prompt - read)
    return Usage(prompt - read - written, read, written, output) if prompt else None


def native_blocks(turn: Turn, protocol: str) -> list[Json] | None:
    return list(turn.native.blocks) if turn.native and turn.native.protocol == protocol else None


def content_of(turn: Turn, text: Callable[[str], Json], image: Callable[[Picture], Json]) -> list[Json]:
    """Each picture after its caption, and then the turn's text. Providers refuse text that is blank."""
    pieces = [*(piece for picture in turn.pictures for piece in (picture.caption, picture)), turn.text]
    shown = (piece for piece in pieces if isinstance(piece, Picture) or piece.strip())
    return [image(piece) if isinstance(piece, Picture) else text(piece) for piece in shown]


def joined(texts: Iterable[Any]) -> str:
    return "".join(map(string, texts))
