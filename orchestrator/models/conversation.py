"""One provider-neutral conversation type. Everything here is immutable, so a fork cannot disturb its origin."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, field, replace
from functools import cached_property
from typing import Any, Literal, Self

from orchestrator.core.frozen import frozen
from orchestrator.core.markup import size_of
from orchestrator.core.picture import Picture

Json = dict[str, Any]
FindPicture = Callable[[str], Picture]
"""Gives the picture that has this digest."""
BYTES_PER_TOKEN = 3
TOKEN = re.compile(r" ?[A-Z]?[a-z]{1,6}| ?[A-Z]{1,3}|\s{1,8}|.")


@frozen
class Tool:
    name: str
    description: str
    parameters: Json


@frozen
class ToolCall:
    id: str
    name: str
    arguments: Json | None
    """None if the model sent something other than a JSON object."""


@frozen
class ToolResult:
    call_id: str
    text: str
    is_error: bool = False


@frozen
class Native:
    """An assistant turn as its provider sent it. Thinking and reasoning blocks are valid only if resent whole."""

    protocol: str
    blocks: tuple[Json, ...]


@frozen
class Turn:
    role: Literal["user", "assistant"]
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    results: tuple[ToolResult, ...] = ()
    """In a user turn: the answers to the calls before it. They precede the text."""
    native: Native | None = None
    pictures: tuple[Picture, ...] = ()
    """In a user turn. Each follows its caption, and all precede the text."""
    item_ids: tuple[str, ...] = field(default=(), compare=False)
    """In a user turn: the items that it asks about. They are neither sent nor stored."""

    def to_data(self) -> Json:
        """Shares its parts with the turn: `asdict` would copy them all, for every request."""
        data = {
            "role": self.role,
            "text": self.text,
            "calls": tuple(map(asdict, self.calls)),
            "results": tuple(map(asdict, self.results)),
            "native": self.native and {"protocol": self.native.protocol, "blocks": self.native.blocks},
            "pictures": [{"digest": each.digest, "caption": each.caption} for each in self.pictures],
        }
        return {key: value for key, value in data.items() if value}

    @classmethod
    def from_data(cls, data: Json, find: FindPicture) -> Self:
        native = data.get("native")
        return cls(
            data["role"],
            data.get("text", ""),
            tuple(ToolCall(**call) for call in data.get("calls", ())),
            tuple(ToolResult(**result) for result in data.get("results", ())),
            Native(native["protocol"], tuple(native["blocks"])) if native else None,
            tuple(replace(find(each["digest"]), caption=each["caption"]) for each in data.get("pictures", ())),
        )

    @property
    def visible(self) -> str:
        """All that a model reads for this turn, apart from its own thinking and the pictures."""
        calls = (call.name + json.dumps(call.arguments, ensure_ascii=False) for call in self.calls)
        return "".join([*(result.text for result in self.results), self.text, *calls])

    @property
    def counted_tokens(self) -> int:
        return count_tokens(self.visible) + estimate_tokens(size_of_pictures(self.pictures))

    @property
    def size(self) -> int:
        """Bytes that a model reads for this turn."""
        if self.native:
            return size_of(json.dumps(self.native.blocks, ensure_ascii=False))
        return size_of(self.visible if self.calls or self.results else self.text) + size_of_pictures(self.pictures)


@frozen
class Checkpoint:
    """A conversation prefix, named by its hash. Providers cache up to its end."""

    system: str
    turns: tuple[Turn, ...] = ()
    tools: tuple[Tool, ...] = ()
    schema: Json | None = None
    """The JSON Schema of the answer. It is part of the prefix that providers cache."""

    def fork(self) -> "Conversation":
        return Conversation(self)

    def to_json(self) -> str:
        turns, tools = [turn.to_data() for turn in self.turns], [asdict(tool) for tool in self.tools]
        return json.dumps({"system": self.system, "turns": turns, "tools": tools, "schema": self.schema})

    @classmethod
    def from_json(cls, text: str, find: FindPicture) -> Self:
        data = json.loads(text)
        turns, tools = (Turn.from_data(turn, find) for turn in data["turns"]), (Tool(**tool) for tool in data["tools"])
        return cls(data["system"], tuple(turns), tuple(tools), data["schema"])

    @cached_property
    def pictures(self) -> tuple[Picture, ...]:
        return tuple(picture for turn in self.turns for picture in turn.pictures)

    @cached_property
    def hash(self) -> str:
        return hashlib.sha256(self.to_json().encode()).hexdigest()

    @cached_property
    def size(self) -> int:
        """Bytes that a model reads for this prefix, the tools and the schema included."""
        definitions = json.dumps([[asdict(tool) for tool in self.tools], self.schema], ensure_ascii=False)
        return size_of(self.system) + size_of(definitions) + sum(turn.size for turn in self.turns)


@frozen
class Conversation:
    """A checkpoint and the turns since."""

    base: Checkpoint
    turns: tuple[Turn, ...] = ()

    def add(self, *turns: Turn) -> Self:
        return type(self)(self.base, self.turns + turns)

    def rewind(self) -> Self:
        """The conversation as it was at its checkpoint."""
        return replace(self, turns=())

    @property
    def pictures(self) -> tuple[Picture, ...]:
        return self.base.pictures + tuple(picture for turn in self.turns for picture in turn.pictures)

    @property
    def size(self) -> int:
        return self.base.size + sum(turn.size for turn in self.turns)


def estimate_tokens(size: int) -> int:
    """Tokens in `size` bytes. On the high side for English and code."""
    return -(-size // BYTES_PER_TOKEN)


def size_of_pictures(pictures: Iterable[Picture]) -> int:
    """The bytes of text that would take as many tokens, so that one measure serves for both."""
    return sum(picture.tokens * BYTES_PER_TOKEN + size_of(picture.caption) for picture in pictures)


def count_tokens(text: str) -> int:
    """A closer estimate for a tight window. It is slower, but knows that a digit or a symbol takes a token."""
    return len(TOKEN.findall(text))


def dense_size(text: str) -> int:
    """Its bytes, or for a text that is dense in tokens, such as digits, the bytes of prose that would take as many."""
    return max(size_of(text), count_tokens(text) * BYTES_PER_TOKEN)


TEXT: Json = {"type": "string"}


def record(properties: Json, *required: str) -> Json:
    """Returns the schema of an object that has these properties and no others."""
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}
