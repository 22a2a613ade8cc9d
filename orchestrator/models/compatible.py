"""Any server that speaks Chat Completions, such as llama.cpp, vLLM or Ollama, and finding out what it can do."""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from orchestrator.models.conversation import Conversation, Json
from orchestrator.models.faults import BadRequest, Endpoint
from orchestrator.models.hosted import openai_connection
from orchestrator.models.llama_api import LlamaApi
from orchestrator.models.protocols.chat import ChatCodec, Features
from orchestrator.models.protocols.common import count
from orchestrator.models.provider import Abilities, Fault, FaultKind, Keep, Reply, Usage
from orchestrator.models.slots import Slots
from orchestrator.models.states import States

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
PROPS_SECONDS = 5.0
# The SDK insists on a key, and takes OpenAI's from the environment if it is given none.
NO_KEY = "none"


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


class CompatibleProvider:
    """Starts by asking for everything, and does without what the server turns out to refuse."""

    def __init__(
        self,
        name: str,
        model_id: str,
        base_url: str,
        api_key: str | None,
        *,
        timeout: float = 600.0,
        notice: Callable[[str], None] = lambda _: None,
        variables: str = "COMPATIBLE",
        check_counts: bool = True,
    ) -> None:
        """`variables` is the prefix of the settings that error messages name."""
        self.name = name
        endpoint = Endpoint(name, base_url, api_key or NO_KEY, f"{variables}_BASE_URL", f"{variables}_API_KEY")
        self._connection = openai_connection(endpoint)
        self._codec = ChatCodec(model_id, Features())
        self._timeout = timeout
        self._notice = notice
        self._check_counts = check_counts
        self._tools_in_doubt = False
        self._api = LlamaApi(self._connection, base_url.rstrip("/").removesuffix("/v1"), timeout)
        self._slots: Slots | None = None

    async def open(self) -> Abilities:
        abilities = read_props(await self._connection.get(f"{self._api.root}/props", PROPS_SECONDS))
        if abilities is None:
            return Abilities()
        # llama.cpp refuses a prompt that is too long, and has just said whether it takes tools.
        self._check_counts = False
        self._codec = ChatCodec(self._codec.model_id, replace(self._codec.features, tools=abilities.tools))
        if abilities.slots and await self._api.saves_slots():
            self._slots = self._open_slots(abilities.slots)
        return abilities

    async def send(self, conversation: Conversation, max_output: int, keep: Keep = Keep.BRIEFLY) -> Reply:
        codec = self._codec
        if self._slots and keep is not Keep.BRIEFLY:
            return await self._slots.send(conversation, codec, partial(self._post, codec, conversation, max_output))
        if self._slots:
            self._slots.disturbed()
        return await self._post(codec, conversation, max_output, {})

    async def close(self) -> None:
        await self._connection.close()

    def _open_slots(self, count: int) -> Slots | None:
        states = States.open(hashlib.sha256(self._api.root.encode()).hexdigest()[:16], holds_files=False)
        return Slots(self._api, count, states) if states else None

    async def _post(self, codec: ChatCodec, conversation: Conversation, max_output: int, more: Json) -> Reply:
        request = codec.request(conversation, max_output) | more
        try:
            reply = await self._connection.exchange(
                "/chat/completions", request, codec, conversation.base, self._timeout
            )
        except Fault as fault:
            if self._adapt(codec, request, fault):
                raise Fault(FaultKind.PASSING, str(fault), usage=Usage(), retry_after=0) from None
            raise
        if self._check_counts and reply.usage:
            self._check_prompt(request, reply, reply.usage)
        return reply

    def _adapt(self, codec: ChatCodec, request: Json, fault: Fault) -> bool:
        """Says whether the request is worth sending again in a plainer form."""
        # llama.cpp has answered 500 to what it does not support.
        if not isinstance(fault, BadRequest) and fault.kind is not FaultKind.PASSING:
            return False
        change = without_refused(
            codec.features, request, str(fault).removeprefix(self.name), isinstance(fault, BadRequest)
        )
        if change is None:
            return False
        # Otherwise another request in flight has met the same refusal first.
        if codec is self._codec:
            self._codec = ChatCodec(codec.model_id, change.features)
            self._notice(f"{self.name} {change.reason}.")
        return True

    def _check_prompt(self, request: Json, reply: Reply, usage: Usage) -> None:
        if truncated(request, usage.prompt):
            message = (
                f"{self.name} read only {usage.prompt:,} tokens of a longer prompt. Give the server a larger context "
                "(OLLAMA_CONTEXT_LENGTH for Ollama) or lower budget.context_tokens. "
                "If it only miscounts, set COMPATIBLE_CHECK_COUNTS=0."
            )
            raise Fault(FaultKind.OVERFLOW, message, usage=usage)
        if not self._tools_in_doubt and not reply.turn.calls and dropped_tools(request, usage.prompt):
            self._tools_in_doubt = True
            self._notice(f"{self.name} seems to drop tools: by its token count, the model was not shown them.")
