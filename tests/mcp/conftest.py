import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client

from orchestrator.mcp.rules import ServerRules
from orchestrator.mcp.server import Server


class Agent:
    """The SDK's own client, for tests that are not async."""

    def __init__(self, portal, server):
        self.portal, self._connection = portal, portal.wrap_async_context_manager(Client(server))
        self.client = self._connection.__enter__()

    def __call__(self, tool, **arguments):
        return self._call(tool, arguments, is_error=False)

    def refused(self, tool, **arguments):
        return self._call(tool, arguments, is_error=True)

    def _call(self, tool, arguments, is_error):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        (content,) = result.content
        assert result.is_error == is_error, content.text
        assert len(content.text) <= 8_100
        return content.text

    def leave(self):
        if connection := self._connection:
            self._connection = None
            connection.__exit__(None, None, None)


@pytest.fixture
def connect(project, monkeypatch):
    """To a server in this process with these rules, or to the one that is given."""
    agents = []

    def start(server=None, **rules):
        for name, value in project.env.items():
            monkeypatch.setenv(name, value)
        rules = {"root": project.root.resolve(), "runs_dir": project.root / "runs", **rules}
        agents.append(Agent(portal, server or Server(ServerRules(**rules))))
        return agents[-1]

    with start_blocking_portal() as portal:
        yield start
        for agent in agents:
            agent.leave()
