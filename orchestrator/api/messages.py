"""A caller's messages, read from the forms of Messages, Chat Completions and Responses, and written in the first."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from orchestrator.api.images import IMAGE_BLOCKS, read_image
from orchestrator.core.errors import InputError
from orchestrator.core.picture import Picture
from orchestrator.models.conversation import Json
from orchestrator.models.json_text import decode_body

TEXT_BLOCKS = ("text", "input_text", "output_text")
# Thinking is valid only with the system text and tools that it was made under.
THINKING_BLOCKS = ("thinking", "redacted_thinking", "reasoning")
CALL_BLOCKS = ("tool_use", "mcp_tool_use", "function_call", "custom_tool_call")
RESULT_BLOCKS = ("tool_result", "mcp_tool_result", "function_call_output", "custom_tool_call_output")
FILE_BLOCKS = ("document", "file", "input_file")


@dataclass(frozen=True, slots=True)
class PastCall:
    id: str
    name: str
    arguments: str
    """A JSON object."""


@dataclass(frozen=True, slots=True)
class PastResult:
    call_id: str
    content: tuple["Block", ...]
    is_error: bool = False


Block = str | Picture | PastCall | PastResult
MessageFields = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["user", "assistant"]
    blocks: tuple[Block, ...]

    @property
    def is_text(self) -> bool:
        return all(isinstance(block, str) for block in self.blocks)

    def to_data(self) -> Json:
        return {"role": self.role, "content": _content_data(self.blocks)}


def read_messages(given: Iterable[object], system: object) -> tuple[str, tuple[Message, ...]]:
    """Gives all the system text, and the other messages."""
    systems, messages = [_system_text(_content(system, "system"), "system")], list[Message]()
    for number, each in enumerate(given):
        name = f"messages[{number}]"
        if not (fields := _fields(each)):
            raise InputError(f'{name} is not a dict. Write it as {{"role": "user", "content": "..."}}.')
        if _is_only_thinking(fields):
            continue
        role, blocks = _role_and_blocks(fields, name)
        if all(isinstance(block, str) and not block.strip() for block in blocks):
            raise InputError(f"{name} has no text, which providers refuse. Leave it out.")
        if role == "assistant" and any(_holds_picture(block) for block in blocks):
            raise InputError(f"{name} is the assistant's and has an image, which providers refuse. Make it the user's.")
        if role in ("user", "assistant"):
            _append(messages, Message("user" if role == "user" else "assistant", blocks))
        elif messages:
            raise InputError(f"{name} is a {role} message after the start. Move it there, or give it the role user.")
        else:
            systems.append(_system_text(blocks, name))
    return "\n\n".join(filter(None, systems)), tuple(messages)


def _fields(value: object) -> MessageFields:
    """The SDKs' replies hold objects where requests hold dicts."""
    return value if isinstance(value, Mapping) else getattr(value, "__dict__", {})


def _is_only_thinking(message: MessageFields) -> bool:
    content = message.get("content") if "role" in message else [message]
    if message.get("tool_calls") or not (content and isinstance(content, list | tuple)):
        return False
    return all(_fields(block).get("type") in THINKING_BLOCKS for block in content)


def _role_and_blocks(message: MessageFields, name: str) -> tuple[str, tuple[Block, ...]]:
    role, kind, content = message.get("role"), message.get("type"), message.get("content")
    # In Responses, a call and a result stand between the messages.
    if role is None and kind not in (None, "message"):
        return "assistant" if kind in CALL_BLOCKS else "user", (_block(message, name),)
    if role in ("tool", "function"):
        return "user", (_result(message.get("tool_call_id") or message.get("name"), content, name),)
    if role not in ("system", "developer", "user", "assistant"):
        raise InputError(f"{name} has the role {role!r}. Give user, assistant, tool or system.")
    more: list[Block] = [*_chat_calls(message, name)]
    if isinstance(refusal := message.get("refusal"), str) and refusal:
        more.append(refusal)
    return role, _joined([*(() if more and not content else _content(content, name)), *more])


def _chat_calls(message: MessageFields, name: str) -> Iterator[PastCall]:
    calls = message.get("tool_calls") or ()
    if not isinstance(calls, list | tuple):
        raise InputError(f"{name} has tool_calls that are not a list. Give them as the provider sent them.")
    for call in map(_fields, calls):
        yield _call(call.get("id"), _fields(call.get("function") or call.get("custom")), name)
    if function := _fields(message.get("function_call")):
        yield _call(function.get("name"), function, name)


def _content(content: object, name: str) -> tuple[Block, ...]:
    if isinstance(content, str):
        return (content,)
    if not isinstance(content, list | tuple):
        raise InputError(f"{name} has neither text nor a list of blocks as its content. Give one of them.")
    return _joined(_block(each, name) for each in map(_fields, content) if each.get("type") not in THINKING_BLOCKS)


def _block(block: MessageFields, name: str) -> Block:
    kind = block.get("type")
    if kind in (*TEXT_BLOCKS, "refusal") and isinstance(text := block.get("text", block.get("refusal")), str):
        return text
    if kind in IMAGE_BLOCKS:
        return read_image(_fields(block.get("source")), block.get("image_url"), name)
    if kind in CALL_BLOCKS:
        return _call(block.get("call_id") or block.get("id"), block, name)
    if kind in RESULT_BLOCKS:
        call_id, content = block.get("tool_use_id") or block.get("call_id"), block.get("content", block.get("output"))
        return _result(call_id, content, name, bool(block.get("is_error")))
    if kind in FILE_BLOCKS:
        raise InputError(
            f"{name} has a block of type {kind!r}, and a checkpoint holds no files. Give its text, or its pages as "
            "images. To work on the file itself, make it an item of a recipe."
        )
    raise InputError(
        f"{name} has a block of type {kind!r}. A checkpoint holds text, images, and the calls and results of your own "
        "tools: write what matters of it as text."
    )


def _call(call_id: object, function: MessageFields, name: str) -> PastCall:
    if not isinstance(tool := function.get("name"), str):
        raise InputError(f"{name} has a tool call with no name. Give it as the provider sent it.")
    given = function.get("arguments", function.get("input")) or {}
    # A custom tool takes free text, and a model may write JSON that cannot be read.
    arguments = decode_body(given.encode(errors="replace")) if isinstance(given, str) else given
    try:
        text = json.dumps(arguments if isinstance(arguments, dict) else {"input": given}, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} calls {tool} with something that is not JSON: {error}. Give plain data.") from None
    return PastCall(str(call_id or ""), tool, text)


def _result(call_id: object, content: object, name: str, is_error: bool = False) -> PastResult:
    return PastResult(str(call_id or ""), _content(content, name) if content else (), is_error)


def _system_text(blocks: Sequence[Block], name: str) -> str:
    texts = [block for block in blocks if isinstance(block, str)]
    if len(texts) < len(blocks):
        raise InputError(f"{name} is system text, which holds only text. Move the rest to a user message.")
    return "".join(texts)


def _holds_picture(block: Block) -> bool:
    return any(map(_holds_picture, block.content)) if isinstance(block, PastResult) else isinstance(block, Picture)


def _joined(blocks: Iterable[Block]) -> tuple[Block, ...]:
    joined: list[Block] = []
    for block in blocks:
        if isinstance(block, str) and joined and isinstance(last := joined[-1], str):
            joined[-1] = f"{last}\n\n{block}"
        else:
            joined.append(block)
    return tuple(block for block in joined if len(joined) == 1 or not isinstance(block, str) or block.strip())


def _append(messages: list[Message], message: Message) -> None:
    """OpenAI's forms give a call or a result a message of its own, where Messages has one for the whole turn."""
    last = messages[-1] if messages and messages[-1].role == message.role else None
    if last and (isinstance(message.blocks[0], PastCall) or isinstance(last.blocks[-1], PastResult)):
        messages[-1] = Message(last.role, last.blocks + message.blocks)
    else:
        messages.append(message)


def _content_data(blocks: Sequence[Block]) -> str | list[Json]:
    return blocks[0] if len(blocks) == 1 and isinstance(blocks[0], str) else [*map(_block_data, blocks)]


def _block_data(block: Block) -> Json:
    match block:
        case str():
            return {"type": "text", "text": block}
        case Picture():
            from orchestrator.models.protocols.messages import image_block  # It is slow to import.

            return image_block(block)
        case PastCall():
            return {"type": "tool_use", "id": block.id, "name": block.name, "input": json.loads(block.arguments)}
        case PastResult():
            result = {"type": "tool_result", "tool_use_id": block.call_id, "content": _content_data(block.content)}
            return {**result, "is_error": True} if block.is_error else result
