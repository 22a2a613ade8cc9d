"""The provider behind `local`, `local/OWNER/REPO` and `local/FILE.gguf`."""

import asyncio
from importlib.metadata import version
from pathlib import Path

from orchestrator.core.errors import InputError, OrchestratorError
from orchestrator.core.events import Notify
from orchestrator.core.frozen import frozen
from orchestrator.models.compatible import CompatibleProvider
from orchestrator.models.conversation import Conversation
from orchestrator.models.endpoint import Endpoint
from orchestrator.models.llama_cpp.slots import Slots
from orchestrator.models.llama_cpp.states import StateStore
from orchestrator.models.local.header import Damaged
from orchestrator.models.local.server import LlamaServer, NotStarted
from orchestrator.models.local.store import HubModel, model_file, parse_source, require
from orchestrator.models.provider import USUAL_FEATURES, Abilities, Fault, FaultKind, Features, Keep, Reply

# Two cores can take many minutes over a full window, and a request may wait its turn behind others.
TIMEOUT = 3600.0
RESTARTS_IN_A_ROW = 2
# A dying process drops its connections a moment before it can be seen to have ended.
SECONDS_TO_DIE = 1.0
MEMORY_FIX = "free some memory or lower budget.context_tokens"


class EmbeddedClient(CompatibleProvider):
    """Talks to the embedded server, about which more is known than about another."""

    def __init__(self, name: str, server: LlamaServer, states: StateStore | None, notice: Notify) -> None:
        endpoint = Endpoint(name, f"{server.url}/v1", server.key, "COMPATIBLE_BASE_URL", "COMPATIBLE_API_KEY")
        super().__init__(endpoint, "local", timeout=TIMEOUT, notice=notice)
        self._states, self._model = states, server.model

    def _open_slots(self, count: int) -> Slots | None:
        return Slots(self._llama_cpp, count, self._states, _identity(self._model)) if self._states else None

    @property
    def _makes_grammar(self) -> bool:
        return True


def _identity(model: Path) -> object:
    """Hashing gigabytes of weights would take longer than a saved state saves."""
    try:
        status = model.stat()
    except OSError:
        return None
    return [str(model.resolve()), status.st_size, status.st_mtime_ns, version("xllamacpp")]


@frozen
class RunningModel:
    server: LlamaServer
    client: EmbeddedClient

    async def close(self) -> None:
        await self.server.stop()
        await self.client.close()


class LocalProvider:
    def __init__(self, name: str, notice: Notify, context_tokens: int | None = None) -> None:
        self.name = name
        self._source = parse_source(name)
        self._notice = notice
        self._context_tokens = context_tokens
        self._running: RunningModel | None = None
        self._starting = asyncio.Lock()
        self._crashes = 0

    async def open(self) -> Abilities:
        return (await self._connect()).server.abilities

    async def send(
        self,
        conversation: Conversation,
        max_output: int,
        keep: Keep = Keep.BRIEFLY,
        features: Features = USUAL_FEATURES,
    ) -> Reply:
        try:
            running = await self._connect()
        except OrchestratorError as error:
            raise Fault(FaultKind.FATAL, str(error)) from error
        try:
            reply = await running.client.send(conversation, max_output, keep, features)
        except Fault as fault:
            if fault.kind == FaultKind.PASSING and (ending := await running.server.process.ending(SECONDS_TO_DIE)):
                raise await self._after_crash(running, ending) from fault
            raise
        self._crashes = 0
        return reply

    async def close(self) -> None:
        running, self._running = self._running, None
        if running:
            await running.close()

    async def _connect(self) -> RunningModel:
        async with self._starting:
            if self._running is None:
                states = StateStore.open("embedded", holds_files=True)
                server = await self._start(states)
                client = EmbeddedClient(self.name, server, states, self._notice)
                self._running = RunningModel(server, client)
                await client.open()
            return self._running

    async def _start(self, states: StateStore | None) -> LlamaServer:
        require("xllamacpp")
        path = await model_file(self._source, self._notice)
        cached = isinstance(self._source, HubModel)
        fix = f"delete {path.parent} to have it fetched again" if cached else "download it again or name another model"
        try:
            return await LlamaServer.start(path, self._context_tokens, states.folder if states else None)
        except Damaged as error:
            raise InputError(f"{path} cannot be loaded: {error}. To go on, {fix}.") from error
        except NotStarted as error:
            if machine_fix := error.machine_fix():
                raise InputError(f"llama.cpp does not run on this machine. {machine_fix}. {error}") from error
            advice = f"If the file is damaged or of an unknown architecture, {fix}; if memory ran out, {MEMORY_FIX}"
            raise InputError(f"llama.cpp cannot load {path}. {advice}. {error}") from error

    async def _after_crash(self, running: RunningModel, ending: str) -> Fault:
        """Clears the way for the next request to start a new server. Requests that failed together count once."""
        if running is self._running:
            self._crashes += 1
            if self._crashes <= RESTARTS_IN_A_ROW:
                self._notice("The embedded model's server stopped, and will be started again.")
            await self.close()
        if self._crashes > RESTARTS_IN_A_ROW:
            advice = f"Memory is the usual cause: {MEMORY_FIX}, then resume"
            return Fault(FaultKind.FATAL, f"The embedded model's server keeps stopping. {advice}. {ending}")
        return Fault(FaultKind.PASSING, f"The embedded model's server stopped. {ending}")
