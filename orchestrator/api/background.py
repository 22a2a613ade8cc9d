"""Runs a coroutine in a thread with a loop of its own."""

import asyncio
import functools
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Background(Generic[T]):
    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        self.outcome: Future[T] = Future()
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(work)
        threading.Thread(target=self._run, name="orchestrator", daemon=True).start()

    def _run(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                result = runner.get_loop().run_until_complete(self._task)
        except BaseException as error:
            self.outcome.set_exception(error)
        else:
            self.outcome.set_result(result)

    def call(self, function: Callable[[], object]) -> None:
        """Calls the function in the work's own thread, unless the work has ended."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(function)

    def cancel(self) -> None:
        self.call(self._task.cancel)

    def wait(self) -> None:
        self.outcome.exception()


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """Makes the sync function `NAME` from `NAME_async`.

    It uses a new thread: the caller's may have a loop running, and in the main one asyncio would take over Ctrl-C.
    """

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        work = Background(function(*arguments, **keywords))
        try:
            work.wait()
        except BaseException:
            # After Ctrl-C, the run must have let go of the workspace before the caller goes on.
            work.cancel()
            work.wait()
            raise
        return work.outcome.result()

    call.__name__, call.__qualname__ = (name.removesuffix("_async") for name in (call.__name__, call.__qualname__))
    return call
