"""The terminal as the watcher of a run: it runs the engine, asks the questions and takes Ctrl-C."""

import asyncio
import os
import signal
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from orchestrator.cli.display import Display
from orchestrator.cli.text import styled
from orchestrator.core.errors import Interrupted
from orchestrator.core.events import Event, Notice
from orchestrator.core.stop import Stop, interruptible, is_cancellable, is_interruptible

T = TypeVar("T")

FRAME_SECONDS = 0.125
LONGEST_LINE = 65_536


class Terminal:
    def __init__(self, *, plan_is_result: bool = False, reviewing: bool = False) -> None:
        self.display = Display(plan_is_result=plan_is_result, reviewing=reviewing)
        self.stop = Stop()
        self.can_ask = sys.stdin is not None and sys.stdin.isatty()
        self._is_winding_up = self._is_cancelled = False

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs a coroutine of the engine to its end, while drawing progress and handling signals."""
        return asyncio.run(self._watch(work))

    async def _watch(self, work: Coroutine[Any, Any, T]) -> T:
        loop, task = asyncio.get_running_loop(), asyncio.create_task(work)
        # The loop's own handlers would not run while code that never awaits is busy.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGINT:
                signal.signal(number, lambda number, _: self._on_signal(number, loop, task))
        try:
            while not (await asyncio.wait([task], timeout=FRAME_SECONDS))[0]:
                self.display.draw()
        finally:
            self.display.stop_drawing()
            self.display.close_ledger()
        if task.cancelled():
            raise Interrupted("Stopped.")
        return task.result()

    def _on_signal(self, number: int, loop: asyncio.AbstractEventLoop, task: asyncio.Task[Any]) -> None:
        """The first Ctrl-C lets the batches land. The next signal cancels the work, and one more ends the process."""
        self.stop.asked = True
        if is_interruptible():
            raise Interrupted("Stopped.")
        if self._is_cancelled or loop.is_closed():
            self.display.console.show_cursor()
            os._exit(Interrupted.exit_code)  # The next command recovers, as after a kill.
        if number == signal.SIGINT and self.stop.on_asked and not self._is_winding_up:
            self._is_winding_up = True
            loop.call_soon_threadsafe(self.stop.on_asked)
            loop.call_soon_threadsafe(
                self.emit, Notice("Stopping after the batches in flight. Ctrl-C again stops at once.")
            )
        else:
            self._is_cancelled = True
            if is_cancellable():
                raise Interrupted("Stopped.")
            loop.call_soon_threadsafe(task.cancel)

    def emit(self, event: Event) -> None:
        self.display.show(event)

    async def read_line(self) -> str | None:
        """Returns None at the end of the input, or after a stop. Other tasks run while the user types."""
        if sys.stdin is None or self.stop.asked:
            return None
        if self.can_ask:
            line = await self._typed_line()
        else:
            with interruptible(self.stop):
                line = sys.stdin.buffer.readline()
        return line.decode(sys.stdin.encoding, errors="replace").rstrip("\r\n") if line else None

    async def _typed_line(self) -> bytes:
        loop, ready, descriptor = asyncio.get_running_loop(), asyncio.Event(), sys.stdin.fileno()
        loop.add_reader(descriptor, ready.set)
        try:
            while not (ready.is_set() or self.stop.asked):
                with suppress(TimeoutError):
                    await asyncio.wait_for(ready.wait(), FRAME_SECONDS)
            # A terminal gives one line to a read, so keys typed ahead stay for the next question.
            return b"" if self.stop.asked else os.read(descriptor, LONGEST_LINE)
        except OSError:  # The terminal is gone.
            return b""
        finally:
            loop.remove_reader(descriptor)

    def confirm(self, question: str) -> bool:
        self.display.stop_drawing()
        self.display.console.print(styled(f"{question} [y/N] ", "bold"), end="")
        with interruptible(self.stop):
            return sys.stdin.readline().strip().lower() in ("y", "yes")
