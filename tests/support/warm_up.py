"""Imported by the process that commands are forked from. It does once what each of them would do on first use."""

import asyncio
import os
from unittest import mock

from orchestrator.models.catalog import make_provider
from orchestrator.models.conversation import Checkpoint, Turn
from orchestrator.models.prices import price_of
from orchestrator.models.provider import Features
from orchestrator.process.sandbox import available_sandbox
from tests.support.server import ModelServer


async def greet(name):
    """The SDKs build each reply's types when they first meet it."""
    provider, greeting = make_provider(name, notice=print), Checkpoint("Be brief.").fork().add(Turn("user", "Hi"))
    for stream in (True, False):
        await provider.send(greeting, 100, features=Features(stream=stream))
    await provider.close()


with ModelServer(lambda _: "Hello") as server, mock.patch.dict(os.environ, server.env):
    for model in ("anthropic/claude-haiku-5-5", "openai/gpt-6-luna", "compatible/test"):
        asyncio.run(greet(model))
        price_of(model, {})
available_sandbox()
