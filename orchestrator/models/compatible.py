"""Any server that speaks Chat Completions: llama.cpp, vLLM, Ollama, a gateway."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from orchestrator.models.conversation import Conversation, Json
from orchestrator.models.faults import BadRequest, Endpoint
from orchestrator.models.hosted import openai_connection
from orchestrator.models.llama_api import LlamaApi
from orchestrator.models.protocols.chat import ChatCodec, Features
from orchestrator.models.provider import Abilities, Fault, FaultKind, Keep, Reply, Usage
from orchestrator.models.quirks import dropped_tools, read_props, truncated, without_refused
from orchestrator.models.slots import Slots
from orchestrator.models.states import States

PROPS_SECONDS = 5.0
# The SDK insists on a key, and takes OpenAI's from the environment if it is given none.
NO_KEY = "none"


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
