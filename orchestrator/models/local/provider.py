"""The provider behind `local`, `local/OWNER/REPO` and `local/FILE.gguf`."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from orchestrator.core.errors import InputError, OrchestratorError
from orchestrator.models.conversation import Conversation
from orchestrator.models.local.client import EmbeddedClient
from orchestrator.models.local.header import Damaged
from orchestrator.models.local.server import NotStarted, Server
from orchestrator.models.local.source import HubModel, parse_source
from orchestrator.models.local.store import model_file, require
from orchestrator.models.provider import Abilities, Fault, FaultKind, Keep, Reply
from orchestrator.models.states import States

RESTARTS_IN_A_ROW = 2
# A dying process drops its connections a moment before it can be seen to have ended.
SECONDS_TO_DIE = 1.0
MEMORY_FIX = "free some memory or lower budget.context_tokens"


@dataclass(frozen=True, slots=True)
class Link:
    server: Server
    client: EmbeddedClient

    async def close(self) -> None:
        self.server.stop()
        await self.client.close()


class LocalProvider:
    def __init__(self, name: str, notice: Callable[[str], None], context_tokens: int | None = None) -> None:
        self.name = name
        self._source = parse_source(name)
        self._notice = notice
        self._context_tokens = context_tokens
        self._link: Link | None = None
        self._starting = asyncio.Lock()
        self._crashes = 0

    @property
    def server(self) -> Server | None:
        """The running server. A restart replaces it, with a new address and key."""
        return self._link.server if self._link else None

    async def open(self) -> Abilities:
        return (await self._connect()).server.abilities

    async def send(self, conversation: Conversation, max_output: int, keep: Keep = Keep.BRIEFLY) -> Reply:
        try:
            link = await self._connect()
        except OrchestratorError as error:
            raise Fault(FaultKind.FATAL, str(error)) from error
        try:
            reply = await link.client.send(conversation, max_output, keep)
        except Fault as fault:
            if fault.kind == FaultKind.PASSING and (ending := await link.server.process.ending(SECONDS_TO_DIE)):
                raise await self._after_crash(link, ending) from fault
            raise
        self._crashes = 0
        return reply

    async def close(self) -> None:
        link, self._link = self._link, None
        if link:
            await link.close()

    async def _connect(self) -> Link:
        async with self._starting:
            if self._link is None:
                states = States.open("embedded", holds_files=True)
                server = await self._start(states)
                client = EmbeddedClient(self.name, server, states, self._notice)
                self._link = Link(server, client)
                await client.open()
            return self._link

    async def _start(self, states: States | None) -> Server:
        require("xllamacpp")
        path = await model_file(self._source, self._notice)
        cached = isinstance(self._source, HubModel)
        fix = f"delete {path.parent} to have it fetched again" if cached else "download it again or name another model"
        try:
            return await Server.start(path, self._context_tokens, states.folder if states else None)
        except Damaged as error:
            raise InputError(f"{path} cannot be loaded: {error}. To go on, {fix}.") from error
        except NotStarted as error:
            if machine_fix := error.machine_fix():
                raise InputError(f"llama.cpp does not run on this machine. {machine_fix}. {error}") from error
            advice = f"If the file is damaged or of an unknown architecture, {fix}; if memory ran out, {MEMORY_FIX}"
            raise InputError(f"llama.cpp cannot load {path}. {advice}. {error}") from error

    async def _after_crash(self, link: Link, ending: str) -> Fault:
        """Clear the way for the next request to start a new server. Requests that failed together count once."""
        if link is self._link:
            self._crashes += 1
            if self._crashes <= RESTARTS_IN_A_ROW:
                self._notice("The embedded model's server stopped, and will be started again.")
            await self.close()
        if self._crashes > RESTARTS_IN_A_ROW:
            advice = f"Memory is the usual cause: {MEMORY_FIX}, then resume"
            return Fault(FaultKind.FATAL, f"The embedded model's server keeps stopping. {advice}. {ending}")
        return Fault(FaultKind.PASSING, f"The embedded model's server stopped. {ending}")
