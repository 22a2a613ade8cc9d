"""Long computations, kept off the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


async def off_loop(compute: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but the program does not wait for it on exit. So `compute` must write nothing."""
    future = Future[T]()

    def run() -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(compute())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="orchestrator-compute", daemon=True).start()
    return await asyncio.wrap_future(future)
