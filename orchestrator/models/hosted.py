"""Claude and GPT in their own protocols, from their makers or from a cloud."""

import re

from orchestrator.models.batches.api import BatchApi
from orchestrator.models.batches.messages import MessageBatches
from orchestrator.models.batches.responses import ResponseBatches
from orchestrator.models.connection import Connection, longest_silence
from orchestrator.models.conversation import Conversation
from orchestrator.models.endpoint import Endpoint
from orchestrator.models.lifetimes import anthropic_rules, openai_rules
from orchestrator.models.protocols.common import Codecs
from orchestrator.models.protocols.messages import MessagesCodec
from orchestrator.models.protocols.responses import ResponsesCodec
from orchestrator.models.provider import USUAL_FEATURES, Abilities, Features, Keep, Reply
from orchestrator.models.vendors import VENDORS

# Other makers serve their models in these protocols too.
SEEING_MODELS = re.compile(r"claude|gpt-(?!oss)")


class HostedProvider:
    def __init__(self, endpoint: Endpoint, model_id: str) -> None:
        protocol = VENDORS[endpoint.vendor].protocol
        self.name, self._is_claude, self._timeout = endpoint.name, protocol == "messages", longest_silence()
        self._connection = Connection(endpoint, protocol)
        self._codecs = Codecs(MessagesCodec if self._is_claude else ResponsesCodec, model_id)
        self._rules = (anthropic_rules if self._is_claude else openai_rules)(model_id)
        self._sees = True if SEEING_MODELS.search(model_id) else None

    async def open(self) -> Abilities:
        return Abilities(cache=self._rules, temperature=not self._is_claude, sees=self._sees)

    async def send(
        self,
        conversation: Conversation,
        max_output: int,
        keep: Keep = Keep.BRIEFLY,
        features: Features = USUAL_FEATURES,
    ) -> Reply:
        codec = self._codecs.of(features, long_lived=keep is Keep.LONG)
        request, timeout = codec.request(conversation, max_output), self._timeout
        return await self._connection.exchange(
            request, codec, conversation.base, stream=features.stream, timeout=timeout
        )

    async def close(self) -> None:
        await self._connection.close()

    def batch_api(self) -> BatchApi:
        return (MessageBatches if self._is_claude else ResponseBatches)(self._connection, self._codecs)
