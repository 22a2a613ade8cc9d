import asyncio
from contextlib import ExitStack

import pytest

from orchestrator.models.catalog import make_provider
from orchestrator.models.provider import Features
from tests.support.server import ModelServer


class Client:
    """One provider and its server, driven from synchronous tests."""

    def __init__(self, name, server, runner):
        self.server, self.run, self.notices = server, runner.run, []
        self.provider = make_provider(name, notice=self.notices.append)
        self.abilities = self.run(self.provider.open())

    def send(self, conversation, **features):
        features = Features(**{"tools": self.abilities.tools, **features})
        return self.run(self.provider.send(conversation, 1000, features=features))


@pytest.fixture
def connect(monkeypatch):
    """`connect(name, *answers)` gives the answers in turn, and the last for ever. An answer may be a function."""
    with ExitStack() as stack:

        def start(name, *answers, props=None, env=None):
            waiting = list(answers)

            def respond(seen):
                answer = waiting.pop(0) if len(waiting) > 1 else waiting[0]
                return answer(seen) if callable(answer) else answer

            server = stack.enter_context(ModelServer(respond, props))
            for variable, value in (server.env | (env or {})).items():
                monkeypatch.setenv(variable, value)
            client = Client(name, server, stack.enter_context(asyncio.Runner()))
            stack.callback(lambda: client.run(client.provider.close()))
            return client

        yield start
