"""Runs a script over items, in a few long-lived, sandboxed processes."""

import asyncio
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from orchestrator.core.errors import InputError, Paused
from orchestrator.process.children import Children
from orchestrator.process.cores import usable_cores
from orchestrator.process.readable import Readable, survey
from orchestrator.process.sandbox import Launch, available_sandbox, launch, sandbox_problem
from orchestrator.process.script_process import (
    Death,
    ScriptInput,
    ScriptOutcome,
    ScriptProcess,
    encode_request,
    kernel_limits_memory,
)
from orchestrator.recipe.schema import Limits

__all__ = ["ScriptInput", "ScriptOutcome", "ScriptPool"]

# A long call is shared among the hosts in pieces of this many items.
_PIECE = 200
_MOST_HOSTS = 8  # each may use the whole memory limit
_START_SECONDS = 60
_RETRIES_WITH_FRESH_RULES = 5
_OPENING_REQUESTS = 2  # the setup and the script's source


class ScriptPool:
    """A sandboxed script can read `root`, except .git, run folders, files of secrets and `withheld`."""

    def __init__(
        self,
        children: Children,
        source: str,
        *,
        root: Path,
        limits: Limits,
        sandboxed: bool,
        withheld: Sequence[Path] = (),
    ) -> None:
        self._sandbox = available_sandbox() if sandboxed else None
        if sandboxed and self._sandbox is None:
            raise InputError(
                f"{sandbox_problem()} Install bubblewrap, or read the script and pass --no-sandbox "
                "to run it with your own rights."
            )
        self._children = children
        self._source = source
        self._root = root.resolve()
        self._limits = limits
        self._withheld = withheld
        self._slots = asyncio.Semaphore(min(usable_cores(), _MOST_HOSTS))
        self._hosts: set[ScriptProcess] = set()
        self._idle: list[ScriptProcess] = []
        self._launch: Launch | None = None
        self._surveying = asyncio.Lock()
        self._load_error: ScriptOutcome | None = None
        self._closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*map(self._retire, list(self._hosts)))

    async def run(self, inputs: Sequence[ScriptInput]) -> list[ScriptOutcome]:
        """Returns one outcome for each input, in order, whatever the script does."""
        starts = range(0, len(inputs), _PIECE)
        pieces = [asyncio.create_task(self._run_piece(inputs[start : start + _PIECE])) for start in starts]
        try:
            return [outcome for piece in await asyncio.gather(*pieces) for outcome in piece]
        finally:
            for task in pieces:
                task.cancel()

    async def _run_piece(self, inputs: Sequence[ScriptInput]) -> list[ScriptOutcome]:
        async with self._slots:
            requests = [encode_request(item) for item in inputs]
            outcomes: list[ScriptOutcome] = []
            retries = 0
            while len(outcomes) < len(requests):
                host = await self._take_host()
                if isinstance(host, ScriptOutcome):
                    return outcomes + [host] * (len(requests) - len(outcomes))
                answers, death = await self._ask(host, requests[len(outcomes) :], self._limits.seconds)
                outcomes += answers
                retries = 0 if answers else retries
                if death is None:
                    self._idle.append(host)
                elif _deserves_retry(death, host, retries):
                    retries += 1
                else:
                    outcomes.append(ScriptOutcome("error", reason=death.describe(self._source)))
                    retries = 0
            return outcomes

    async def _ask(
        self, host: ScriptProcess, requests: Sequence[bytes], seconds: float
    ) -> tuple[list[ScriptOutcome], Death | None]:
        try:
            answers, death = await host.ask(requests, seconds)
        except asyncio.CancelledError:
            await self._retire(host)
            raise
        if death:
            await self._retire(host)
            if death.rules_outdated:
                self._launch = None
        return answers, death

    async def _retire(self, host: ScriptProcess) -> None:
        self._hosts.discard(host)
        await host.stop()

    async def _take_host(self) -> ScriptProcess | ScriptOutcome:
        """Returns a host with the script loaded, or the error that loading gave."""
        while self._idle:
            host = self._idle.pop()
            if host.alive:
                return host
            await self._retire(host)
        retries = 0
        while self._load_error is None:
            host = await self._start_host()
            answers, death = await self._ask(host, [f"{json.dumps(self._source)}\n".encode()], self._limits.seconds)
            if death is None and answers[0].kind != "error":
                return host
            if death is None:
                self._load_error = answers[0]
                await self._retire(host)
            elif not _deserves_retry(death, host, retries):
                reason = f"The script failed while loading. {death.describe(self._source)}"
                self._load_error = ScriptOutcome("error", reason=reason)
            retries += 1
        return self._load_error

    async def _start_host(self) -> ScriptProcess:
        for _ in range(2):
            async with self._surveying:
                if self._launch is None:
                    self._launch = await asyncio.to_thread(self._new_launch)
                current = self._launch
            if self._closed:
                raise RuntimeError("The script pool was used after it was closed.")
            host = ScriptProcess(self._children, current, self._root, self._limits)
            self._hosts.add(host)
            death = (await self._ask(host, [current.setup], _START_SECONDS))[1]
            if death is None:
                return host
            self._launch = None  # bubblewrap does not start if a file that it is to hide has gone.
        raise Paused(
            f"The process for scripts did not start (sandbox: {self._sandbox}). {death and death.describe('')}"
        )

    def _new_launch(self) -> Launch:
        readable = survey(self._root, self._withheld) if self._sandbox else Readable((), ())
        return launch(self._sandbox, readable, self._limits.memory_mb if kernel_limits_memory() else None)


def _deserves_retry(death: Death, host: ScriptProcess, retries: int) -> bool:
    if death.out_of_memory:
        return host.answered > _OPENING_REQUESTS  # What earlier items left behind may have filled it.
    return death.rules_outdated and retries < _RETRIES_WITH_FRESH_RULES
