"""Anthropic's Messages protocol."""

from collections.abc import Iterable

from orchestrator.core.picture import Picture
from orchestrator.models.conversation import Checkpoint, Conversation, Json, Native, ToolCall, Turn
from orchestrator.models.json_text import read_arguments
from orchestrator.models.protocols.common import (
    TURNS_MARKED,
    Codec,
    Prefix,
    StopReason,
    Unusable,
    content_of,
    count,
    joined,
    native_blocks,
    string,
)
from orchestrator.models.provider import Usage
from orchestrator.models.schemas.subset import ANTHROPIC

PROTOCOL = "messages"
US_ONLY_MARKUP = 1.1
MARKABLE = ("text", "image", "tool_use", "tool_result")
ENDINGS: dict[str, StopReason] = {
    "end_turn": "end",
    "stop_sequence": "end",
    "tool_use": "end",
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "refusal": "refusal",
}


class MessagesCodec(Codec):
    """Sets no sampling, thinking or `tool_choice` parameter: each is refused by some current model."""

    def request(self, conversation: Conversation, max_output: int) -> Json:
        prefix = self.prefix(conversation.base)
        messages = _extended(prefix.messages, conversation.turns)
        if self.features.turn_marks:
            _mark_turns(messages, len(prefix.messages) - 1)
        return {**prefix.settings, "max_tokens": max_output, "messages": messages}

    def _prefix(self, checkpoint: Checkpoint) -> Prefix:
        answers = self._answers(checkpoint, ANTHROPIC)
        settings: Json = {"model": self.model_id}
        if checkpoint.tools and self.features.tools:
            settings["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in checkpoint.tools
            ]
        if (system := answers.system(checkpoint.system)).strip():
            settings["system"] = [{"type": "text", "text": system}]
        if answers.wire is not None:
            settings["output_config"] = {"format": {"type": "json_schema", "schema": answers.wire}}
        if self.features.effort:
            settings.setdefault("output_config", {})["effort"] = self.features.effort
        messages = _extended([], checkpoint.turns)
        mark = {"type": "ephemeral"} | ({"ttl": "1h"} if self.long_lived else {})
        if self.features.cache_marks:
            _mark_end([settings.get("system", []), *(message["content"] for message in messages)], mark)
        return Prefix(settings, messages, answers)

    def _turn(self, body: Json) -> tuple[Turn, StopReason]:
        blocks, reason = body["content"], body["stop_reason"]
        if reason == "schema_enforcement_failed":
            raise Unusable("The model did not keep to the answer's schema.")
        if reason not in ENDINGS:
            raise Unusable("The reply stopped before its end.")
        text = joined(block["text"] for block in blocks if block["type"] == "text")
        if reason == "refusal" and isinstance(details := body.get("stop_details"), dict):
            category = details.get("category") and f"The provider's category: {details['category']}."
            text = " ".join(str(part) for part in (category, details.get("explanation"), text) if part)
        calls = tuple(
            ToolCall(string(block["id"]), string(block["name"]), read_arguments(block.get("input")))
            for block in blocks
            if block["type"] == "tool_use"
        )
        return Turn("assistant", text, calls, native=Native(PROTOCOL, tuple(blocks))), ENDINGS[reason]

    def _usage(self, counts: Json) -> Usage | None:
        names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
        fresh, read, written, output = (count(counts, name) for name in names)
        usage = Usage(fresh, read, written, output, US_ONLY_MARKUP if counts.get("inference_geo") == "us" else 1.0)
        return usage if usage.total else None


def _extended(messages: list[Json], turns: Iterable[Turn]) -> list[Json]:
    messages = list(messages)
    for turn in turns:
        if not (blocks := _blocks(turn)):
            continue
        if messages and messages[-1]["role"] == turn.role:
            blocks = messages.pop()["content"] + blocks
        messages.append({"role": turn.role, "content": blocks})
    return messages


def _blocks(turn: Turn) -> list[Json]:
    if (native := native_blocks(turn, PROTOCOL)) is not None:
        # The API may send an empty text block, but refuses to take one back.
        return [block for block in native if block["type"] != "text" or block["text"].strip()]
    results = [
        {"type": "tool_result", "tool_use_id": result.call_id, "content": result.text, "is_error": result.is_error}
        for result in turn.results
    ]
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments or {}} for call in turn.calls
    ]
    return [*results, *content_of(turn, _text, image_block), *calls]


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def image_block(picture: Picture) -> Json:
    return {"type": "image", "source": {"type": "base64", "media_type": picture.media_type, "data": picture.base64()}}


def _mark_turns(messages: list[Json], first: int) -> None:
    """The checkpoint's own last message is among them if the items were merged into it."""
    for index in [n for n in range(max(0, first), len(messages)) if messages[n]["role"] == "user"][-TURNS_MARKED:]:
        *earlier, last = messages[index]["content"]
        messages[index] = {"role": "user", "content": [*earlier, {"cache_control": {"type": "ephemeral"}, **last}]}


def _mark_end(contents: list[list[Json]], mark: Json) -> None:
    """Marks the last block that can take a mark. Automatic caching would key each entry to one batch's items."""
    for blocks in reversed(contents):
        for index in reversed(range(len(blocks))):
            if blocks[index]["type"] in MARKABLE:
                blocks[index] = {**blocks[index], "cache_control": mark}
                return
