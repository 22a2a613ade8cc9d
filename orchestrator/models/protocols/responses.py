"""OpenAI's Responses protocol, with nothing stored on the server."""

import json
from collections.abc import Iterable

from orchestrator.models.conversation import Checkpoint, Conversation, Json, Native, ToolCall, Turn
from orchestrator.models.json_text import read_arguments
from orchestrator.models.lifetimes import takes_cache_marks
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
from orchestrator.models.schemas import OPENAI, converted

PROTOCOL = "responses"
# An assistant's text cannot carry a cache mark, so a checkpoint that ends with one gets this after it.
AFTER_CHECKPOINT = "The next request follows."


class ResponsesCodec(Codec):
    def request(self, conversation: Conversation, max_output: int) -> Json:
        prefix = self.prefix(conversation.base)
        items = prefix.messages + _items(conversation.turns)
        return {**prefix.settings, "max_output_tokens": max_output, "input": items}

    def _prefix(self, checkpoint: Checkpoint) -> Prefix:
        answers = converted(checkpoint.schema, OPENAI)
        settings: Json = {"model": self.model_id, "store": False, "prompt_cache_key": checkpoint.hash[:32]}
        if checkpoint.tools:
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
        if items and takes_cache_marks(self.model_id):
            # The implicit mark would pay to cache each batch's items, which are never sent again.
            settings["prompt_cache_options"] = {"mode": "explicit"} | ({"ttl": "12h"} if self.long_lived else {})
            _mark_end(items)
        return Prefix(settings, items, answers)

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
        return Turn("assistant", text, calls, native=Native(PROTOCOL, tuple(items))), _ending(body)

    def _usage(self, counts: Json) -> Usage | None:
        details = counts.get("input_tokens_details")
        return usage_within(count(counts, "input_tokens"), details, count(counts, "output_tokens"))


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
        if turn.text:
            items.append(
                _message("user", turn.text)
                if turn.role == "user"
                else {"type": "message", "role": turn.role, "content": turn.text}
            )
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
    return {"role": role, "content": [{"type": "input_text", "text": text}]}


def _mark_end(items: list[Json]) -> None:
    if items[-1].get("role") not in ("user", "developer"):
        items.append(_message("user", AFTER_CHECKPOINT))
    items[-1]["content"][-1]["prompt_cache_breakpoint"] = {"mode": "explicit"}
