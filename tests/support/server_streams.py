"""Turns a whole reply into the events in which each protocol streams it."""

import base64
import json
import struct
import zlib

PIECE = 200


def _pieces(text):
    """At least two, so that a client which keeps only one is found out."""
    step = max(1, min(PIECE, len(text) // 2))
    return [text[start : start + step] for start in range(0, len(text), step)]


def messages_events(body):
    usage = body["usage"]
    opening = body | {"content": [], "stop_reason": None, "stop_details": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(body["content"]):
        if block["type"] == "thinking":
            empty, deltas = {"signature": ""}, [{"type": "signature_delta", "signature": block["signature"]}]
        elif block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": it} for it in _pieces(block["text"])]
        else:
            pieces = _pieces(json.dumps(block["input"]))
            empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": it} for it in pieces]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": body["stop_reason"], "stop_details": body.get("stop_details")}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": usage["output_tokens"]}}
    yield {"type": "message_stop"}


def responses_events(body):
    yield {"type": "response.created", "response": body | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(body["output"]):
        for part in item.get("content", ()):
            yield from ({"type": "response.output_text.delta", "delta": it} for it in _pieces(part.get("text", "")))
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    # The encrypted reasoning is in the item's own event alone.
    output = [{key: value for key, value in item.items() if key != "encrypted_content"} for item in body["output"]]
    yield {"type": f"response.{body['status']}", "response": body | {"output": output}}


def chat_events(body):
    """As Ollama does, it repeats the role in every chunk."""
    (choice,) = body["choices"]
    message, head = choice["message"], {"id": body["id"], "object": "chat.completion.chunk", "model": body["model"]}
    deltas = [
        {key: it} for key in ("reasoning_content", "content", "refusal") for it in _pieces(message.get(key) or "")
    ]
    for index, call in enumerate(message.get("tool_calls", ())):
        arguments = call["function"]["arguments"]
        first, *rest = _pieces(arguments) or [""] if isinstance(arguments, str) else [arguments]
        deltas.append({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": first}}]})
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": it}}]} for it in rest]
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield head | {"choices": [], "usage": body["usage"]}


EVENTS = {"messages": messages_events, "responses": responses_events, "chat": chat_events}


def as_server_sent(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def as_aws_frame(event):
    """Bedrock streams in AWS's own binary framing."""
    names = {":message-type": "event", ":event-type": "chunk", ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in names.items()
    )
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))
