"""OpenAI's Responses protocol, with nothing stored on the server."""

import json
from collections.abc import Iterable, Sequence

from orchestrator.core.picture import Picture
from orchestrator.models.conversation import Checkpoint, Conversation, Json, Native, ToolCall, Turn
from orchestrator.models.json_text import read_arguments
from orchestrator.models.lifetimes import takes_cache_marks
from orchestrator.models.protocols.common import (
    FILTERED,
    TURNS_MARKED,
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
from orchestrator.models.schemas.subset import OPENAI

PROTOCOL = "responses"
# An assistant's text cannot carry a cache mark, so a checkpoint that ends with one gets this after it.
AFTER_CHECKPOINT = "The next request follows."


class ResponsesCodec(Codec):
    def request(self, conversation: Conversation, max_output: int) -> Json:
        prefix = self.prefix(conversation.base)
        items = prefix.messages + self._items(conversation.turns, marked=self.features.turn_marks)
        return {**prefix.settings, "max_output_tokens": max_output, "input": items}

    def _prefix(self, checkpoint: Checkpoint) -> Prefix:
        answers = self._answers(checkpoint, OPENAI)
        settings: Json = {"model": self.model_id, "store": False}
        if self.features.cache_marks:
            settings["prompt_cache_key"] = checkpoint.hash[:32]
        if self.features.effort:
            settings["reasoning"] = {"effort": self.features.effort}
        if self.features.temperature is not None:
            settings["temperature"] = self.features.temperature
        if checkpoint.tools and self.features.tools:
            # Unless told otherwise, the server tries strict mode, which makes optional parameters mandatory.
            settings["tools"] = [
                {"type": "function", "strict": False}
                | {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
                for tool in checkpoint.tools
            ]
        if answers.wire is not None:
            wanted = {"type": "json_schema", "name": "answer", "strict": True, "schema": answers.wire}
            settings["text"] = {"format": wanted}
        # Not `instructions`, which cannot carry a cache mark.
        system = answers.system(checkpoint.system)
        items = ([_message("developer", system)] if system else []) + _items(checkpoint.turns)
        if items and self._takes_marks:
            # The implicit mark would pay to cache each batch's items, which are never sent again.
            settings["prompt_cache_options"] = {"mode": "explicit"} | ({"ttl": "12h"} if self.long_lived else {})
            _mark_end(items)
        return Prefix(settings, items, answers)

    @property
    def _takes_marks(self) -> bool:
        return self.features.cache_marks and takes_cache_marks(self.model_id)

    def _items(self, turns: Sequence[Turn], *, marked: bool) -> list[Json]:
        asking = [n for n, turn in enumerate(turns) if turn.role == "user"] if marked and self._takes_marks else []
        items: list[Json] = []
        for number, turn in enumerate(turns):
            items += (own := _items([turn]))
            if own and number in asking[-TURNS_MARKED:]:
                _mark(own[-1])
        return items

    def _turn(self, body: Json) -> tuple[Turn, StopReason]:
        items = body["output"]
        messages = [item for item in items if item["type"] == "message"]
        final = [message for message in messages if message.get("phase") != "commentary"] or messages
        parts = [part for message in final for part in message["content"]]
        if refusal := [part["refusal"] for part in parts if part["type"] == "refusal"]:
            return Turn("assistant", joined(refusal)), "refusal"
        text = joined(part["text"] for part in parts if part["type"] == "output_text")
        calls = tuple(
            ToolCall(string(item["call_id"]), string(item["name"]), read_arguments(item.get("arguments")))
            for item in items
            if item["type"] == "function_call"
        )
        if (ending := _ending(body)) == "refusal":
            text = FILTERED
        return Turn("assistant", text, calls, native=Native(PROTOCOL, tuple(items))), ending

    def _usage(self, counts: Json) -> Usage | None:
        return usage_within(counts, "input_tokens", "output_tokens")


def _ending(body: Json) -> StopReason:
    status = body.get("status") or "completed"
    if status == "completed":
        return "end"
    if status != "incomplete":
        raise Unusable("The reply stopped before its end.")
    return "refusal" if (body.get("incomplete_details") or {}).get("reason") == "content_filter" else "cut_off"


def _items(turns: Iterable[Turn]) -> list[Json]:
    items: list[Json] = []
    for turn in turns:
        if (native := native_blocks(turn, PROTOCOL)) is not None:
            # Without its content, the server would look a reasoning item up by id, and nothing is stored.
            items += [_resendable(it) for it in native if it["type"] != "reasoning" or it.get("encrypted_content")]
            continue
        items += [{"type": "function_call_output", "call_id": it.call_id, "output": it.text} for it in turn.results]
        if turn.role == "assistant" and turn.text:
            items.append({"type": "message", "role": "assistant", "content": turn.text})
        elif content := content_of(turn, _text, _image):
            items.append({"role": "user", "content": content})
        for call in turn.calls:
            arguments = json.dumps(call.arguments or {})
            items.append({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments})
    return items


def _resendable(item: Json) -> Json:
    """A server that sends a call's arguments as an object still wants them back as text."""
    if item["type"] != "function_call" or isinstance(item.get("arguments"), str):
        return item
    return item | {"arguments": json.dumps(item.get("arguments") or {})}


def _message(role: str, text: str) -> Json:
    return {"role": role, "content": [_text(text)]}


def _text(text: str) -> Json:
    return {"type": "input_text", "text": text}


def _image(picture: Picture) -> Json:
    return {"type": "input_image", "image_url": picture.data_url(), "detail": "auto"}


def _mark_end(items: list[Json]) -> None:
    if items[-1].get("role") not in ("user", "developer"):
        items.append(_message("user", AFTER_CHECKPOINT))
    _mark(items[-1])


def _mark(item: Json) -> None:
    """A mark goes on a part, so a tool's output becomes one."""
    if "output" in item:
        item["output"] = [_text(item["output"])]
    (item.get("output") or item["content"])[-1]["prompt_cache_breakpoint"] = {"mode": "explicit"}
