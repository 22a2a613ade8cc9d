"""Writes a model's reply in each protocol. Hosted models think first, as the current ones always do."""

import json
from dataclasses import dataclass, field, replace

from orchestrator.models.provider import Usage
from tests.support.server_records import BreaksOff, Calls, CutOff, InReasoning, Json, Miscounted, Refusal, Slow, Thinks
from tests.support.server_requests import ISSUED, Request
from tests.support.server_schemas import adapt


@dataclass
class Said:
    text: str = ""
    calls: list[tuple[str, str, Json | str]] = field(default_factory=list)
    """Id, name and arguments."""
    stop: str = "end"
    details: Json | None = None
    reasoning: str = ""
    thought: int = 0
    uncounted: int = 0
    """The tokens of output that only the total shows."""

    @property
    def tokens(self) -> int:
        return self.thought + max(
            1,
            len((self.text + self.reasoning + (json.dumps(self.calls) if self.calls else "")).encode(errors="replace"))
            // 4,
        )


def what_is_said(answer: object, request: Request, protocol: str) -> Said:
    if isinstance(answer, CutOff | Miscounted):
        said = what_is_said(answer.answer, request, protocol)
        return Said(said.text, said.calls, "cut_off") if isinstance(answer, CutOff) else said
    if isinstance(answer, Slow | BreaksOff):
        return what_is_said(answer.answer, request, protocol)
    if isinstance(answer, Thinks):
        said = replace(what_is_said(answer.answer, request, protocol), thought=answer.tokens)
        if said.tokens > request.max_output and not answer.past_the_cap:
            said = Said(stop="cut_off", thought=request.max_output - 1)
        return replace(said, uncounted=said.thought * answer.only_in_total)
    if isinstance(answer, InReasoning):
        return Said(reasoning=json.dumps(answer.answer))
    if isinstance(answer, Refusal):
        return Said(answer.text, stop="refusal", details=answer.details)
    if isinstance(answer, Calls):
        as_objects = answer.as_objects or protocol == "messages"
        calls = [
            (f"{ISSUED}{len(request.parts)}_{index}", name, sent if as_objects else _as_text(sent))
            for index, (name, sent) in enumerate(answer.calls)
        ]
        return Said(calls=calls, stop="tools")
    assert isinstance(answer, dict | str), f"respond returned {answer!r}"
    return Said(answer if isinstance(answer, str) else json.dumps(adapt(answer, request.schema)))


def write_messages(request: Request, said: Said, usage: Usage) -> Json:
    content: list[Json] = [{"type": "thinking", "thinking": "", "signature": request.signature(len(request.parts), "")}]
    content += [{"type": "text", "text": said.text}] if said.text else []
    content += [{"type": "tool_use", "id": id_, "name": name, "input": sent} for id_, name, sent in said.calls]
    reasons = {"end": "end_turn", "tools": "tool_use", "cut_off": "max_tokens", "refusal": "refusal"}
    counts = {
        "input_tokens": usage.input,
        "cache_read_input_tokens": usage.cache_read or None,
        "cache_creation_input_tokens": usage.cache_write or None,
        "output_tokens": usage.output,
    }
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": request.model}
    return head | {"content": content, "stop_reason": reasons[said.stop], "stop_details": said.details, "usage": counts}


def write_responses(request: Request, said: Said, usage: Usage) -> Json:
    sealed = request.signature(len(request.parts), "")
    output: list[Json] = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": sealed}]
    if said.text:
        text = {"type": "output_text", "text": said.text, "annotations": []}
        part = {"type": "refusal", "refusal": said.text} if said.stop == "refusal" else text
        output.append(
            {"type": "message", "id": "msg_1", "role": "assistant", "phase": "final_answer", "content": [part]}
        )
    output += [{"type": "function_call", "call_id": id_, "name": name, "arguments": it} for id_, name, it in said.calls]
    cut_off = said.stop == "cut_off"
    details = {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
    return {
        "id": "resp_1",
        "object": "response",
        "model": request.model,
        "status": "incomplete" if cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if cut_off else None,
        "error": None,
        "output": output,
        "usage": {"input_tokens": usage.prompt, "input_tokens_details": details, "output_tokens": usage.output},
    }


def write_chat(request: Request, said: Said, usage: Usage) -> Json:
    message: Json = {"role": "assistant", "content": None}
    message["refusal" if said.stop == "refusal" else "content"] = said.text or None
    if said.reasoning:
        message["reasoning_content"] = said.reasoning
    if said.calls:
        message["tool_calls"] = [
            {"id": id_, "type": "function", "function": {"name": name, "arguments": sent}}
            for id_, name, sent in said.calls
        ]
    reason = {"tools": "tool_calls", "cut_off": "length"}.get(said.stop, "stop")
    counts = {"prompt_tokens": usage.prompt, "prompt_tokens_details": {"cached_tokens": usage.cache_read}}
    return {
        "id": "chat_1",
        "object": "chat.completion",
        "model": request.model,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": counts | {"completion_tokens": usage.output - said.uncounted, "total_tokens": usage.total},
    }


def _as_text(arguments: Json | str) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments)
