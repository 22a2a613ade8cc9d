"""The batch APIs as a run uses them: opened when first needed, with the usual retries."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from orchestrator.core.errors import Paused
from orchestrator.core.events import Notify
from orchestrator.models.batches.api import BatchApi, Gone
from orchestrator.models.catalog import make_batch_api
from orchestrator.models.provider import Fault
from orchestrator.models.retries import Pacer, patience

T = TypeVar("T")
# The waits are shares of `patience()`. By default, polls start a second apart and slow down to one a minute.
FIRST_WAIT, LONGEST_WAIT, SLOWING = 1 / 120, 1 / 2, 1.5


class BatchClients:
    def __init__(self, notice: Notify) -> None:
        self._apis: dict[str, BatchApi] = {}
        self._pacer, self._stopped = Pacer(1, notice), asyncio.Event()
        self._wait = FIRST_WAIT

    def api(self, model: str) -> BatchApi:
        if model not in self._apis:
            self._apis[model] = make_batch_api(model)
        return self._apis[model]

    async def call(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Tries again after a fault, so use it only for what can be repeated at no cost."""
        try:
            return await self._pacer.call(attempt)
        except Fault as fault:
            raise Paused(f"{fault} Resume later.") from fault

    async def discard(self, model: str, upload: str | None) -> None:
        if upload:
            with suppress(Fault, Gone):  # The provider deletes it after 30 days in any case.
                await self.api(model).discard(upload)

    async def wait(self, at_least: float = 0) -> None:
        """Waits longer each time, until `hurry` is called."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopped.wait(), min(patience(), max(at_least, self._wait * patience())))
        self._wait = min(LONGEST_WAIT, self._wait * SLOWING)

    def hurry(self) -> None:
        self._wait = FIRST_WAIT

    def stop(self) -> None:
        self._stopped.set()
        self._pacer.stop()

    async def aclose(self) -> None:
        for api in self._apis.values():
            await api.close()
