"""Offers the tools through the official SDK. This is the only module that imports it."""

import asyncio
import functools
import inspect
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from orchestrator.core.errors import OrchestratorError
from orchestrator.mcp import descriptions
from orchestrator.mcp.replies import bounded
from orchestrator.mcp.rules import ServerRules
from orchestrator.mcp.tools import Tools
from orchestrator.views.errors import plain_errors

Handler = Callable[..., Awaitable[list[str]]]


class Server(MCPServer[None]):
    def __init__(self, rules: ServerRules) -> None:
        self.tools = tools = Tools(rules)
        self._parameters: dict[str, list[str]] = {}
        super().__init__(
            "orchestrator",
            instructions=descriptions.INSTRUCTIONS,
            version=version("chunk-orchestrator"),
            log_level="WARNING",
            lifespan=self._lifespan,
        )
        reads, writes = ToolAnnotations(read_only_hint=True), ToolAnnotations(destructive_hint=True)
        # A plan changes no file, but it is not read-only: it may spend money and run `check`.
        harmless = ToolAnnotations(destructive_hint=False)
        self._offer(tools.plan, descriptions.plan_description(rules), harmless)
        self._offer(tools.start, descriptions.START, writes)
        self._offer(tools.status, descriptions.STATUS, reads)
        self._offer(tools.diff, descriptions.DIFF, reads)
        self._offer(tools.undo, descriptions.UNDO, writes)
        self._offer(tools.resume, descriptions.RESUME, writes)
        self._offer(tools.stop, descriptions.STOP, harmless)

    def _offer(self, handler: Handler, description: str, hints: ToolAnnotations) -> None:
        @functools.wraps(handler)
        async def call(**arguments: Any) -> str:
            try:
                with plain_errors():
                    return bounded("\n".join(await handler(**arguments)))
            except OrchestratorError as error:
                raise ToolError(bounded(str(error))) from None

        self._parameters[handler.__name__] = list(inspect.signature(handler).parameters)
        self.add_tool(call, description=bounded(description), annotations=hints, structured_output=False)

    async def call_tool(self, name: str, arguments: dict[str, Any], *more: Any, **keywords: Any) -> Any:
        # The SDK drops what it does not know, so `start` with dry_run would change the files.
        known = self._parameters.get(name)
        if known and (unknown := [key for key in arguments if key not in known]):
            raise ToolError(bounded(f"`{name}` has no argument {unknown[0]!r:.60}. It takes: {', '.join(known)}."))
        return await super().call_tool(name, arguments, *more, **keywords)

    @asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[None]:
        try:
            yield
        finally:
            self.tools.close()


def serve(rules: ServerRules) -> None:
    """Serves until standard input closes or a signal comes. The SDK sends stray output to standard error."""
    asyncio.run(_serve(Server(rules)))


async def _serve(server: Server) -> None:
    def leave(number: int) -> None:
        server.tools.close()
        os._exit(128 + number)  # An orderly exit would wait for the thread that reads standard input.

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, leave, number)
    await server.run_stdio_async()
