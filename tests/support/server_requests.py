"""Reads a request of each protocol into one form, refusing what the provider refuses."""

import hashlib
import json
import re
from dataclasses import dataclass, field

from tests.support.server_pictures import check_pictures, read_data_url, read_picture
from tests.support.server_records import Json, SeenPicture, require
from tests.support.server_schemas import check_schema

MARKS = {"cache_control", "prompt_cache_breakpoint"}
MESSAGES_KEYS = {"model", "max_tokens", "messages", "system", "tools", "tool_choice", "output_config", "stream"}
RESPONSES_KEYS = {"model", "input", "instructions", "max_output_tokens", "store", "tools", "text", "reasoning"}
RESPONSES_KEYS |= {"include", "tool_choice", "prompt_cache_key", "prompt_cache_options", "stream", "temperature"}
CLAUDE_EFFORTS = ("low", "medium", "high", "xhigh", "max")
# The ids of this server's own calls, which always follow a thinking block or a reasoning item.
ISSUED = "issued_"


@dataclass
class Part:
    role: str
    kind: str
    """`text`, `picture`, `call`, `result` or `thinking`."""
    data: Json
    text: str = ""
    call_id: str = ""
    picture: SeenPicture | None = None

    @property
    def marked(self) -> bool:
        return any(mark in self.data for mark in MARKS)

    @property
    def as_read(self) -> object:
        """A picture stands as four bytes for each of its tokens, since that is how all is counted."""
        if self.picture:
            return hashlib.sha256(self.picture.data).hexdigest().ljust(4 * self.picture.tokens, ".")
        return {key: value for key, value in self.data.items() if key not in MARKS}


@dataclass
class Request:
    model: str
    tools: list[Json]
    schema: Json | None
    max_output: int | None
    parts: list[Part] = field(default_factory=list)
    long_lived: bool = False

    def prefix(self, length: int) -> bytes:
        """All that a model reads up to the end of so many parts. Marks are not part of it."""
        parts = [[it.role, it.as_read] for it in self.parts[:length]]
        return json.dumps([self.model, self.tools, self.schema, parts], ensure_ascii=False).encode()

    def signature(self, length: int, thought: str) -> str:
        return hashlib.sha256(self.prefix(length) + thought.encode()).hexdigest()


def read_messages(body: Json) -> Request:
    require(set(body) <= MESSAGES_KEYS, f"unexpected parameters: {sorted(set(body) - MESSAGES_KEYS)}")
    require(body["max_tokens"] > 0, "max_tokens must be positive")
    require(body.get("tool_choice", {}).get("type") not in ("any", "tool"), "tool_choice cannot be forced")
    require(body["messages"] and body["messages"][-1]["role"] == "user", "the last message must be the user's")
    require(all(tool["input_schema"]["type"] == "object" for tool in body.get("tools", ())), "bad input_schema")
    require(body.get("output_config", {}).get("effort", "low") in CLAUDE_EFFORTS, "there is no such effort")
    schema = body.get("output_config", {}).get("format", {}).get("schema")
    request = Request(body["model"], body.get("tools", []), schema, body["max_tokens"])
    for message in [{"role": "system", "content": body.get("system", [])}, *body["messages"]]:
        require(message["content"] or message["role"] == "system", "a message must have content")
        for block in _blocks(message["content"]):
            request.parts.append(_messages_part(request, message["role"], block))
    require(request.tools or all(part.kind != "call" for part in request.parts), "tool_use needs tools")
    lifetimes = {part.data["cache_control"].get("ttl", "5m") for part in request.parts if part.marked}
    require(lifetimes <= {"5m", "1h"}, "ttl must be 5m or 1h")
    request.long_lived = "1h" in lifetimes
    return _checked(request, "messages")


def _messages_part(request: Request, role: str, block: Json) -> Part:
    if block["type"] == "thinking":
        require("cache_control" not in block, "cache_control cannot be set on a thinking block")
        signed = block["signature"] == request.signature(len(request.parts), block["thinking"])
        require(signed, "the thinking block is bound to a different conversation")
        return Part(role, "thinking", block)
    if block["type"] == "tool_use":
        require(isinstance(block["input"], dict), "tool_use.input must be an object")
        return Part(role, "call", block, call_id=block["id"])
    if block["type"] == "tool_result":
        return Part(role, "result", block, _text(block["content"]), block["tool_use_id"])
    if block["type"] == "image":
        require(block["source"]["type"] == "base64", "the image's source must be base64")
        return Part(
            role, "picture", block, picture=read_picture(block["source"]["media_type"], block["source"]["data"])
        )
    require(block["text"].strip(), "text blocks must not be empty")
    return Part(role, "text", block, block["text"])


def read_responses(body: Json) -> Request:
    require(set(body) <= RESPONSES_KEYS, f"unexpected parameters: {sorted(set(body) - RESPONSES_KEYS)}")
    require(body.get("store") is False, "store must be false: this account retains nothing")
    require(body["max_output_tokens"] >= 16, "max_output_tokens must be at least 16")
    require(all("strict" in tool for tool in body.get("tools", ())), "a tool must say whether it is strict")
    is_plain = body.get("reasoning", {}).get("effort") == "none"
    require("temperature" not in body or is_plain, "temperature is taken only at effort none")
    wanted = body.get("text", {}).get("format", {})
    require(not wanted or (wanted["strict"] and wanted["name"]), "the format must be named and strict")
    request = Request(body["model"], body.get("tools", []), wanted.get("schema"), body["max_output_tokens"])
    for item in body["input"]:
        request.parts += _responses_parts(request, item)
    if re.match(r"gpt-(4|5(\.[0-5])?(-|$))", request.model):
        marked = "prompt_cache_options" in body or any(part.marked for part in request.parts)
        require(not marked, "this model takes no cache options")
    lifetime = body.get("prompt_cache_options", {}).get("ttl", "30m")
    require(lifetime in ("30m", "12h"), "ttl must be 30m or 12h")
    request.long_lived = lifetime == "12h"
    return _checked(request, "responses")


def _responses_parts(request: Request, item: Json) -> list[Part]:
    require("prompt_cache_breakpoint" not in item, "a breakpoint belongs on a content part")
    kind = item.get("type", "message")
    if kind == "reasoning":
        require("summary" in item, "a reasoning item needs its summary")
        require(item.get("encrypted_content") == request.signature(len(request.parts), ""), "reasoning not found")
        return [Part("assistant", "thinking", item)]
    if kind == "function_call":
        require(isinstance(item["arguments"], str), "arguments must be a string")
        return [Part("assistant", "call", item, call_id=item["call_id"])]
    if kind == "function_call_output":
        text, marks = (
            _text(item["output"]),
            {key: part[key] for part in _blocks(item["output"]) for key in MARKS & part.keys()},
        )
        return [Part("user", "result", item | {"output": text} | marks, text, item["call_id"])]
    role = "system" if item["role"] == "developer" else item["role"]
    parts = [_openai_part(role, block, "input_image") for block in _blocks(item["content"])]
    if role == "assistant":
        require(not any(part.marked for part in parts), "a breakpoint cannot be set on output_text")
        require("id" not in item or "phase" in item, "an assistant message must keep its phase")
    if isinstance(item["content"], list):
        expected = "output_text" if role == "assistant" else "input_text"
        require(all(part.picture or part.data["type"] == expected for part in parts), f"content must be {expected}")
    return parts


def _openai_part(role: str, block: Json, image_type: str) -> Part:
    if block["type"] != image_type:
        return Part(role, "text", block, block["text"])
    url = block["image_url"] if image_type == "input_image" else block["image_url"]["url"]
    return Part(role, "picture", block, picture=read_data_url(url))


def read_chat(body: Json) -> Request:
    require(body.get("stream") or "stream_options" not in body, "stream_options needs stream")
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
    tools = [tool["function"] for tool in body.get("tools", ())]
    request = Request(body["model"], tools, schema, body.get("max_tokens") or body.get("max_completion_tokens"))
    roles = [message["role"] for message in body["messages"]]
    require("user user" not in " ".join(roles), "roles must alternate")
    for message in body["messages"]:
        role = message["role"]
        if role == "tool":
            request.parts.append(Part("user", "result", message, _text(message["content"]), message["tool_call_id"]))
            continue
        request.parts += [_openai_part(role, block, "image_url") for block in _blocks(message["content"] or [])]
        for call in message.get("tool_calls", ()):
            require(isinstance(call["function"]["arguments"], str), "arguments must be a string")
            request.parts.append(Part(role, "call", call, call_id=call["id"]))
    require(not any(part.marked for part in request.parts), "unknown field in a content part")
    return _checked(request, "chat")


def _checked(request: Request, protocol: str) -> Request:
    if request.schema is not None and protocol != "chat":
        check_schema(request.schema, protocol)
    require(sum(part.marked for part in request.parts) <= 4, "more than 4 cache marks")
    require(all(part.role == "user" for part in request.parts if part.picture), "only the user may send an image")
    check_pictures([part.picture for part in request.parts if part.picture])
    waiting: set[str] = set()
    thought = protocol == "chat"
    for part in request.parts:
        if part.kind == "result":
            require(part.call_id in waiting, "a tool result has no call before it")
            waiting.remove(part.call_id)
        elif part.role == "user":
            require(not waiting, "a tool call was not answered")
        elif part.kind == "call":
            require(thought or not part.call_id.startswith(ISSUED), "a tool call was resent without its thinking")
            waiting.add(part.call_id)
        thought = protocol == "chat" or part.kind == "thinking" or (thought and part.role == "assistant")
    require(not waiting, "a tool call was not answered")
    return request


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(content: str | list[Json]) -> str:
    return "".join(block["text"] for block in _blocks(content))
