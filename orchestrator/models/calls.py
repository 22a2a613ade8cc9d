"""One request of each protocol through its SDK's method, whole or streamed. Each gives the whole reply's body."""

from collections.abc import AsyncIterable
from typing import TYPE_CHECKING, Any

import httpx2

from orchestrator.models.conversation import Json
from orchestrator.models.json_text import decode_body
from orchestrator.models.protocols.chat import REASONING_KEYS

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic
    from openai import AsyncOpenAI
    from openai.types.chat import ChatCompletionChunk
    from openai.types.responses import ResponseStreamEvent


class BrokenStream(Exception):
    """The stream ended before the reply did, so what was billed is not known."""


async def create_message(client: "AsyncAnthropic", request: Json, stream: bool, timeout: httpx2.Timeout) -> object:
    if not stream:
        return _body(await client.messages.create(**request, timeout=timeout))
    async with client.messages.stream(**request, timeout=timeout) as events:
        if not _is_stream(events.response):
            return await _whole(events.response)
        if not [event async for event in events if event.type == "message_stop"]:
            raise BrokenStream
        return _body(await events.get_final_message())


# The `openai` methods walk every message and tool against their types, which for a long conversation takes ten times
# as long as all the rest. What is in `extra_body` is sent as it is.


async def create_response(client: "AsyncOpenAI", request: Json, stream: bool, timeout: httpx2.Timeout) -> object:
    model = request["model"]
    if not stream:
        return _body(await client.responses.create(model=model, extra_body=request, timeout=timeout))
    async with await client.responses.create(model=model, stream=True, extra_body=request, timeout=timeout) as events:
        return await (_last_response(events) if _is_stream(events.response) else _whole(events.response))


async def create_completion(client: "AsyncOpenAI", request: Json, stream: bool, timeout: httpx2.Timeout) -> object:
    create, model = client.chat.completions.create, request["model"]
    if not stream:
        return _body(await create(model=model, messages=[], extra_body=request, timeout=timeout))
    async with await create(
        model=model,
        messages=[],
        stream=True,
        stream_options={"include_usage": True},
        extra_body=request,
        timeout=timeout,
    ) as chunks:
        return await (_joined_chunks(chunks) if _is_stream(chunks.response) else _whole(chunks.response))


def _body(reply: Any) -> Any:
    """The SDKs hand on whatever a server has sent, such as a page of HTML."""
    return reply.to_dict(warnings=False) if hasattr(reply, "to_dict") else reply


def _is_stream(response: httpx2.Response) -> bool:
    """Some gateways answer whole whatever they are asked, and that reply is paid for."""
    return not response.headers.get("content-type", "").startswith(("application/json", "text/html"))


async def _whole(response: httpx2.Response) -> object:
    return decode_body(await response.aread()) or response.text


async def _last_response(events: AsyncIterable["ResponseStreamEvent"]) -> Json:
    items: list[Json] = []
    last: Json | None = None
    async for event in events:
        if event.type == "response.output_item.done":
            items.append(_body(event.item))
        elif event.type == "error":
            return {"error": _body(event)}
        elif event.type in ("response.completed", "response.incomplete", "response.failed"):
            last = _body(event)["response"]
    if last is None:
        raise BrokenStream
    # Only an item's own last event is sure to hold its encrypted reasoning.
    return last | {"output": items} if len(items) >= len(last.get("output") or ()) else last


async def _joined_chunks(chunks: AsyncIterable["ChatCompletionChunk"]) -> Json:
    """The SDK's own helper holds to OpenAI's chunks. Other servers repeat the role, or give each call the index 0."""
    message: Json = {}
    calls: list[Json] = []
    reason = usage = None
    is_whole = False
    async for chunk in chunks:
        usage = _body(chunk.usage) or usage
        for choice in chunk.choices or ():
            reason, delta = choice.finish_reason or reason, _body(choice.delta) or {}
            for key in filter(delta.get, ("content", "refusal", *REASONING_KEYS)):
                message[key] = message[key] + delta[key] if key in message else delta[key]
            for piece in delta.get("tool_calls") or ():
                _add_to_call(calls, piece)
        # Some servers give no reason for the end, and some give their counts with every chunk.
        is_whole = bool(reason or (chunk.usage and not chunk.choices))
    if not is_whole:
        raise BrokenStream
    return {"choices": [{"message": message | {"tool_calls": calls}, "finish_reason": reason}], "usage": usage}


def _add_to_call(calls: list[Json], piece: Json) -> None:
    call = next((each for each in reversed(calls) if each.get("index") == piece.get("index")), None)
    function = piece.get("function") or {}
    if call is None or (piece.get("id") and piece["id"] != call.get("id")):
        calls.append(piece | {"function": dict(function)})
    elif function.get("arguments"):
        call["function"]["arguments"] = (call["function"].get("arguments") or "") + function["arguments"]
