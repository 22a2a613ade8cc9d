"""The Chat Completions protocol, as servers other than OpenAI's speak it."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from orchestrator.core.picture import Picture
from orchestrator.models.conversation import Checkpoint, Conversation, Json, Native, ToolCall, Turn
from orchestrator.models.json_text import read_arguments
from orchestrator.models.protocols.common import (
    FILTERED,
    Codec,
    Prefix,
    StopReason,
    Unusable,
    content_of,
    joined,
    native_blocks,
    string,
    usage_within,
)
from orchestrator.models.provider import Usage
from orchestrator.models.schemas.answer_format import unchanged
from orchestrator.models.schemas.subset import SIMPLE

PROTOCOL = "chat"
REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details")
ENDINGS: dict[str, StopReason] = {
    "length": "cut_off",
    "max_tokens": "cut_off",
    "model_length": "cut_off",
    "content_filter": "refusal",
}


class ChatCodec(Codec):
    def request(self, conversation: Conversation, max_output: int) -> Json:
        prefix = self.prefix(conversation.base)
        messages = self._extended(prefix.messages, conversation.turns)
        return {**prefix.settings, self.features.cap_name: max_output, "messages": messages}

    def _effort(self, effort: str) -> Json:
        return {"reasoning_effort": effort}

    def _prefix(self, checkpoint: Checkpoint) -> Prefix:
        settings: Json = {"model": self.model_id}
        if self.features.effort:
            settings |= self._effort(self.features.effort)
        if self.features.temperature is not None:
            settings["temperature"] = self.features.temperature
        if checkpoint.tools and self.features.tools:
            settings["tools"] = [
                {
                    "type": "function",
                    "function": {"name": tool.name, "description": tool.description, "parameters": tool.parameters},
                }
                for tool in checkpoint.tools
            ]
        is_whole = self.features.schema == "whole"
        answers = unchanged(checkpoint.schema) if is_whole else self._answers(checkpoint, SIMPLE)
        if answers.wire is not None:
            # Not strict: servers that compile a grammar enforce it anyway, and a strict one refuses optional keys.
            wanted = {"name": "answer", "strict": False, "schema": answers.wire}
            settings["response_format"] = {"type": "json_schema", "json_schema": wanted}
        system = answers.system(checkpoint.system)
        opening = [{"role": "system", "content": system}] if system else []
        return Prefix(settings, self._extended(opening, checkpoint.turns), answers)

    def _extended(self, messages: list[Json], turns: Iterable[Turn]) -> list[Json]:
        messages = list(messages)
        for turn in turns:
            if turn.role == "assistant":
                messages += native_blocks(turn, PROTOCOL) or [_assistant(turn.text, turn.calls)]
                continue
            messages += [{"role": "tool", "tool_call_id": it.call_id, "content": it.text} for it in turn.results]
            if not (parts := content_of(turn, _text_part, _image_part)):
                continue
            # Many chat templates insist that roles alternate.
            if messages and messages[-1]["role"] == "user":
                parts = self._after(_parts(messages.pop()["content"]), parts)
            is_plain = len(parts) == 1 and "text" in parts[0]
            messages.append({"role": "user", "content": parts[0]["text"] if is_plain else parts})
        return messages

    def _after(self, before: list[Json], parts: list[Json]) -> list[Json]:
        # Ollama makes a message of each part, and could drop the task and keep the items.
        if self.features.cuts_at and "text" in before[-1] and "text" in parts[0]:
            return [*before[:-1], _text_part(f"{before[-1]['text']}\n\n{parts[0]['text']}"), *parts[1:]]
        return before + parts

    def _turn(self, body: Json) -> tuple[Turn, StopReason]:
        choice = body["choices"][0]
        message, reason = choice["message"], choice.get("finish_reason")
        if reason in ("error", "abort"):
            raise Unusable("The reply stopped before its end.")
        if message.get("refusal"):
            return Turn("assistant", string(message["refusal"])), "refusal"
        text = FILTERED if reason == "content_filter" else _text(message.get("content"))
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
        return usage_within(counts, "prompt_tokens", "completion_tokens")


class OpenRouterCodec(ChatCodec):
    def _effort(self, effort: str) -> Json:
        return {"reasoning": {"effort": effort}}

    def _usage(self, counts: Json) -> Usage | None:
        """The price depends on which server it has chosen, and it says what it has charged."""
        usage, usd = super()._usage(counts), counts.get("cost")
        return replace(usage, usd=usd) if usage and isinstance(usd, int | float) and 0 < usd < 1000 else usage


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


def _parts(content: str | list[Json]) -> list[Json]:
    return [_text_part(content)] if isinstance(content, str) else content


def _text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def _image_part(picture: Picture) -> Json:
    return {"type": "image_url", "image_url": {"url": picture.data_url()}}


def texts_of(message: Json) -> list[str]:
    """Returns the texts in a request's message, without its pictures."""
    return [part["text"] for part in _parts(message["content"]) if "text" in part]
