"""The Chat Completions protocol, as servers other than OpenAI's speak it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from orchestrator.models import schemas
from orchestrator.models.conversation import Checkpoint, Conversation, Json, Native, ToolCall, Turn
from orchestrator.models.json_text import read_arguments
from orchestrator.models.protocols.common import (
    Codec,
    Prefix,
    StopReason,
    Unusable,
    count,
    joined,
    native_blocks,
    string,
    usage_within,
)
from orchestrator.models.provider import Usage

PROTOCOL = "chat"
REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details")
ENDINGS: dict[str, StopReason] = {
    "length": "cut_off",
    "max_tokens": "cut_off",
    "model_length": "cut_off",
    "content_filter": "refusal",
}


@dataclass(frozen=True, slots=True)
class Features:
    """What a server takes."""

    tools: bool = True
    schema: Literal["whole", "simple", "none"] = "whole"
    schema_with_tools: bool = True
    # The older name comes first: Ollama ignores the newer one without a word.
    output_cap: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"


class ChatCodec(Codec):
    def __init__(self, model_id: str, features: Features) -> None:
        super().__init__(model_id)
        self.features = features

    def request(self, conversation: Conversation, max_output: int) -> Json:
        prefix = self.prefix(conversation.base)
        messages = _extended(prefix.messages, conversation.turns)
        return {**prefix.settings, self.features.output_cap: max_output, "messages": messages}

    def _prefix(self, checkpoint: Checkpoint) -> Prefix:
        settings: Json = {"model": self.model_id}
        if checkpoint.tools and self.features.tools:
            settings["tools"] = [
                {
                    "type": "function",
                    "function": {"name": tool.name, "description": tool.description, "parameters": tool.parameters},
                }
                for tool in checkpoint.tools
            ]
        if self.features.schema == "none" or ("tools" in settings and not self.features.schema_with_tools):
            answers = schemas.prompted(checkpoint.schema)
        elif self.features.schema == "simple":
            answers = schemas.converted(checkpoint.schema, schemas.SIMPLE)
        else:
            answers = schemas.unchanged(checkpoint.schema)
        if answers.wire is not None:
            # Not strict: servers that compile a grammar enforce it anyway, and a strict one refuses optional keys.
            wanted = {"name": "answer", "strict": False, "schema": answers.wire}
            settings["response_format"] = {"type": "json_schema", "json_schema": wanted}
        system = answers.system(checkpoint.system)
        opening = [{"role": "system", "content": system}] if system else []
        return Prefix(settings, _extended(opening, checkpoint.turns), answers)

    def _turn(self, body: Json) -> tuple[Turn, StopReason]:
        choice = body["choices"][0]
        message, reason = choice["message"], choice.get("finish_reason")
        if reason in ("error", "abort"):
            raise Unusable("The reply stopped before its end.")
        if message.get("refusal"):
            return Turn("assistant", string(message["refusal"])), "refusal"
        text = _text(message.get("content"))
        sent = message.get("tool_calls") or []
        calls = tuple(_call(call, index) for index, call in enumerate(sent))
        native = None
        reasoning = {key: message[key] for key in REASONING_KEYS if message.get(key)}
        # Some servers put the signature of the model's reasoning on the call itself.
        if reasoning or any("extra_content" in call for call in sent):
            whole = _assistant(text, calls) | reasoning
            for resent, call in zip(whole.get("tool_calls", ()), sent, strict=True):
                if "extra_content" in call:
                    resent["extra_content"] = call["extra_content"]
            native = Native(PROTOCOL, (whole,))
        return Turn("assistant", text, calls, native=native), ENDINGS.get(reason, "end")

    def _usage(self, counts: Json) -> Usage | None:
        details = counts.get("prompt_tokens_details")
        return usage_within(count(counts, "prompt_tokens"), details, count(counts, "completion_tokens"))


def _text(content: Any) -> str:
    if isinstance(content, list):
        return joined(part["text"] for part in content if part["type"] == "text")
    return "" if content is None else string(content)


def _call(sent: Json, index: int) -> ToolCall:
    function = sent["function"]
    call_id = str(sent.get("id") or f"call_{index}")
    return ToolCall(call_id, string(function["name"]), read_arguments(function.get("arguments")))


def _assistant(text: str, calls: tuple[ToolCall, ...]) -> Json:
    message: Json = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {
                "id": it.id,
                "type": "function",
                "function": {"name": it.name, "arguments": json.dumps(it.arguments or {})},
            }
            for it in calls
        ]
    return message


def _extended(messages: list[Json], turns: Iterable[Turn]) -> list[Json]:
    messages = list(messages)
    for turn in turns:
        if turn.role == "assistant":
            messages += native_blocks(turn, PROTOCOL) or [_assistant(turn.text, turn.calls)]
            continue
        messages += [{"role": "tool", "tool_call_id": it.call_id, "content": it.text} for it in turn.results]
        if not turn.text:
            continue
        content: str | list[Json] = turn.text
        # Many chat templates insist that roles alternate.
        if messages and messages[-1]["role"] == "user":
            content = _parts(messages.pop()["content"]) + _parts(turn.text)
        messages.append({"role": "user", "content": content})
    return messages


def _parts(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
