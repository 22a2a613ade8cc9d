"""Works out what a compatible server can do, from what it says and from what it counts."""

import json
import re
from dataclasses import dataclass, replace

from orchestrator.models.conversation import Json
from orchestrator.models.protocols.chat import Features
from orchestrator.models.protocols.common import count
from orchestrator.models.provider import Abilities

TOOLS = re.compile(r"\btools?\b|tool.choice|tool.call|function.call")
SCHEMA = re.compile(r"response.format|json.schema|json mode|structured.output|grammar|guided|mime type|invalid schema")
UNSUPPORTED = re.compile(
    r"support|not (allowed|available|enabled|permitted|implemented)|unavailable|requires? |cannot|can't|incompatible"
    r"|unknown|unrecogni[sz]ed|unexpected (field|param|key)|extra inputs|schema conversion failed"
)
# A server also names tools when the model's call, or the history of calls, is at fault.
NOT_ABOUT_SUPPORT = re.compile(r"tool_call_id|(to|not) (parse|call)|parsing")
WORD = re.compile(r"[^\W\d_]+|\d+")
# Servers that do not tokenize commonly report a quarter of the bytes, which must pass.
MOST_BYTES_PER_TOKEN = 5
FEWEST_TOKENS_PER_WORD = 0.9
# A smaller count is a placeholder, and a smaller shortfall proves nothing.
SMALLEST_COUNT = 200
SMALLEST_SHORTFALL = 200


@dataclass(frozen=True, slots=True)
class Retreat:
    features: Features
    reason: str


def read_props(props: object) -> Abilities | None:
    """Returns what llama.cpp's `/props` says, or None if this is something else."""
    if not isinstance(props, dict) or "default_generation_settings" not in props:
        return None
    template = str(props.get("chat_template") or "")
    capabilities = props.get("chat_template_caps")
    if isinstance(capabilities, dict) and "supports_tools" in capabilities:
        tools = bool(capabilities["supports_tools"])
    else:
        tools = not template or "tools" in template or "chat_template_tool_use" in props
    return Abilities(
        tools=tools,
        window=count(props["default_generation_settings"], "n_ctx") or None,
        slots=count(props, "total_slots") or None,
        thinks=not template or re.search("think|reasoning", template) is not None,
    )


def without_refused(features: Features, request: Json, error: str, blames_request: bool) -> Retreat | None:
    """Returns the next plainer form of request, if the error refuses something that can be done without."""
    error = error.lower()
    unsupported = UNSUPPORTED.search(error) is not None
    if not blames_request and not unsupported:
        return None
    if "max_tokens" in request and "max_completion_tokens" in error and unsupported:
        return Retreat(replace(features, output_cap="max_completion_tokens"), "wants max_completion_tokens")
    tools = "tools" in request and TOOLS.search(error) and not NOT_ABOUT_SUPPORT.search(error)
    schema = "response_format" in request and SCHEMA.search(error)
    if tools and schema:
        reason = "refuses a schema together with tools, so the schema goes in the prompt"
        return Retreat(replace(features, schema_with_tools=False), reason)
    if tools and unsupported:
        return Retreat(replace(features, tools=False), "refuses tools, so the model works without them")
    if schema and features.schema == "whole":
        return Retreat(replace(features, schema="simple"), "refuses the answer's schema, so it gets a simpler one")
    if schema:
        return Retreat(replace(features, schema="none"), "refuses response_format, so the schema goes in the prompt")
    return None


def truncated(request: Json, counted: int) -> bool:
    """Says whether the server counted fewer tokens than any tokenizer would find in the messages."""
    return counted >= SMALLEST_COUNT and _too_few(counted + SMALLEST_SHORTFALL, _message_text(request))


def dropped_tools(request: Json, counted: int) -> bool:
    """Says whether the count leaves no room for the tools. It can tell only when they are much of the prompt."""
    if "tools" not in request or counted < SMALLEST_COUNT:
        return False
    return _too_few(counted, _message_text(request) + json.dumps(request["tools"], ensure_ascii=False))


def _too_few(counted: int, text: str) -> bool:
    # The cheap test comes first, and is all that an honest server's reply costs.
    if counted * MOST_BYTES_PER_TOKEN >= len(text):
        return False
    return counted < len(WORD.findall(text)) * FEWEST_TOKENS_PER_WORD


def _message_text(request: Json) -> str:
    """Assistant turns are left out, since templates may drop their reasoning."""
    contents = (message["content"] for message in request["messages"] if message["role"] != "assistant")
    return "\n".join(it if isinstance(it, str) else "\n".join(part["text"] for part in it) for it in contents)
