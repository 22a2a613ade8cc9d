"""Any server that speaks Chat Completions, such as llama.cpp, vLLM or Ollama, and finding out what it can do."""

import hashlib
import json
import re
from functools import partial

from orchestrator.core.events import Notify
from orchestrator.models import ollama
from orchestrator.models.connection import Connection, longest_silence
from orchestrator.models.conversation import Conversation, Json, count_tokens
from orchestrator.models.endpoint import Endpoint
from orchestrator.models.faults import CutPrompt
from orchestrator.models.limits import PROMPT_SHARE_OF_WINDOW
from orchestrator.models.llama_cpp.api import LlamaApi
from orchestrator.models.llama_cpp.slots import Slots
from orchestrator.models.llama_cpp.states import StateStore
from orchestrator.models.protocols.chat import ChatCodec, OpenRouterCodec, texts_of
from orchestrator.models.protocols.common import Codec, Codecs
from orchestrator.models.provider import USUAL_FEATURES, Abilities, FaultKind, Features, Keep, Reply, Usage
from orchestrator.models.schemas.answer_format import narrowed

WORD = re.compile(r"[^\W\d_]+|\d+")
# Servers that do not tokenize commonly report a quarter of the bytes, which must pass.
MOST_BYTES_PER_TOKEN = 5
FEWEST_TOKENS_PER_WORD = 0.9
# A smaller count is a placeholder, and a smaller shortfall proves nothing.
SMALLEST_COUNT = 200
SMALLEST_SHORTFALL = 200
# What a chat template adds to the text, at most.
TEMPLATE_TOKENS = 400
MORE_CONTEXT = "Give the server a larger context (OLLAMA_CONTEXT_LENGTH for Ollama) or lower budget.context_tokens."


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
    return "\n".join(text for each in request["messages"] if each["role"] != "assistant" for text in texts_of(each))


class CompatibleProvider:
    def __init__(
        self,
        endpoint: Endpoint,
        model_id: str,
        *,
        timeout: float | None = None,
        notice: Notify = lambda _: None,
        check_counts: bool = True,
    ) -> None:
        self.name, self._vendor, self._timeout = endpoint.name, endpoint.vendor, timeout or longest_silence()
        self._connection = Connection(endpoint, "chat")
        self._codecs = Codecs(OpenRouterCodec if self._vendor == "openrouter" else ChatCodec, model_id)
        self._notice, self._check_counts, self._tools_in_doubt = notice, check_counts, False
        root = endpoint.base_url.partition("?")[0].rstrip("/").removesuffix("/v1")
        self._llama_cpp = LlamaApi(self._connection, root, self._timeout)
        self._ollama = ollama.OllamaApi(self._connection, root, model_id, self._timeout)
        self._slots: Slots | None = None
        self._is_ollama = False

    @property
    def _makes_grammar(self) -> bool:
        """Whether the server is known to make a grammar of the schema, and to keep it out of the prompt."""
        return self._is_ollama

    async def open(self) -> Abilities:
        if self._vendor in ("openrouter", "gemini"):
            return Abilities()
        if abilities := await self._llama_cpp.abilities():
            # llama.cpp refuses a prompt that is too long, and has just said whether it takes tools.
            self._check_counts = False
            if abilities.slots and await self._llama_cpp.saves_slots():
                self._slots = self._open_slots(abilities.slots)
            return abilities
        abilities = await self._ollama.abilities() or (ollama.UNKNOWN if self._vendor == "ollama" else None)
        # A model in Ollama's cloud behaves as any other server's does.
        self._is_ollama = abilities is not None and abilities.cuts_prompts
        return abilities or Abilities(may_cut_prompts=self._check_counts)

    async def send(
        self,
        conversation: Conversation,
        max_output: int,
        keep: Keep = Keep.BRIEFLY,
        features: Features = USUAL_FEATURES,
    ) -> Reply:
        codec = self._codecs.of(features)
        post = partial(self._post, codec, conversation, max_output, features.stream)
        if self._slots and keep is not Keep.BRIEFLY:
            return await self._slots.send(conversation, codec, post)
        if self._slots:
            self._slots.disturbed()
        return await post({})

    async def close(self) -> None:
        await self._connection.close()

    def _open_slots(self, count: int) -> Slots | None:
        states = StateStore.open(hashlib.sha256(self._llama_cpp.root.encode()).hexdigest()[:16], holds_files=False)
        return Slots(self._llama_cpp, count, states) if states else None

    async def _post(self, codec: Codec, conversation: Conversation, max_output: int, stream: bool, more: Json) -> Reply:
        # Where the schema has had to go in the prompt, narrowing it would change the prefix with every batch.
        if self._makes_grammar and codec.features.schema == "whole":
            conversation = narrowed(conversation)
        request, window = codec.request(conversation, max_output) | more, codec.features.cuts_at
        if window and not await self._fits(request, conversation, window):
            message = f"The prompt is longer than the {window:,} tokens that {self.name} reads. {MORE_CONTEXT}"
            raise CutPrompt(FaultKind.OVERFLOW, message, usage=Usage())
        reply = await self._connection.exchange(request, codec, conversation.base, stream=stream, timeout=self._timeout)
        # When an answer runs past the window, the start of the prompt is dropped to make room.
        if window and reply.usage and reply.usage.total > window:
            message = f"The prompt and the answer passed the {window:,} tokens that {self.name} reads. {MORE_CONTEXT}"
            raise CutPrompt(FaultKind.OVERFLOW, message, usage=reply.usage)
        if self._check_counts and reply.usage:
            self._check_prompt(request, reply, reply.usage)
        return reply

    async def _fits(self, request: Json, conversation: Conversation, window: int) -> bool:
        if conversation.size + TEMPLATE_TOKENS < window:
            return True
        texts = [*(text for each in request["messages"] for text in texts_of(each)), json.dumps(request.get("tools"))]
        if (tokens := sum(map(count_tokens, texts)) + sum(each.tokens for each in conversation.pictures)) >= window:
            return False
        # One message that is cut shows in the reply's count. The loss of a whole one among several does not.
        if sum(message["role"] != "system" for message in request["messages"]) == 1 and not conversation.pictures:
            return True
        if self._is_ollama:
            return not await self._ollama.would_drop_messages(request)
        return tokens < window * PROMPT_SHARE_OF_WINDOW

    def _check_prompt(self, request: Json, reply: Reply, usage: Usage) -> None:
        if truncated(request, usage.prompt):
            message = (
                f"{self.name} read only {usage.prompt:,} tokens of a longer prompt. {MORE_CONTEXT} "
                "If it only miscounts, set COMPATIBLE_CHECK_COUNTS=0."
            )
            raise CutPrompt(FaultKind.OVERFLOW, message, usage=usage)
        if not self._tools_in_doubt and not reply.turn.calls and dropped_tools(request, usage.prompt):
            self._tools_in_doubt = True
            self._notice(f"{self.name} seems to drop tools: by its token count, the model was not shown them.")
