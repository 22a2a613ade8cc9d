"""A Python caller as the watcher of a run."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from inspect import iscoroutinefunction

from orchestrator.api.records import Event
from orchestrator.core import events
from orchestrator.core.errors import InputError, Interrupted
from orchestrator.core.keys import redact
from orchestrator.core.stop import Stop
from orchestrator.operations.execute import RunResult
from orchestrator.operations.options import Opened, StepStarted
from orchestrator.planning.preview import Preview
from orchestrator.views.errors import plain_errors
from orchestrator.views.progress import opened_text, step_title

OnEvent = Callable[[Event], object]


class Unattended:
    """A watcher with no one to ask. Whether commands may run is settled before the run is opened."""

    def __init__(self) -> None:
        self.stop, self.can_ask = Stop(), False

    def emit(self, event: events.Event) -> None:
        pass

    def confirm(self, question: str) -> bool:
        return False


class CallbackWatcher(Unattended):
    def __init__(self, on_event: OnEvent | None) -> None:
        if iscoroutinefunction(on_event):
            raise InputError("on_event is never awaited. Give a plain function, such as an asyncio.Queue's put_nowait.")
        super().__init__()
        self._on_event = on_event
        self._run: str | None = None
        self._raised: BaseException | None = None

    def emit(self, event: events.Event) -> None:
        if isinstance(event, Opened):
            self._run = event.folder.name
        if self._on_event and not self._raised and (public := _public(event)):
            try:
                self._on_event(replace(public, run=self._run, text=redact(public.text)))
            except BaseException as error:
                # Not raised into the engine: batches in flight are paid for, and should land.
                self._raised = error
                self.stop.ask()

    async def follow(self, work: Awaitable[RunResult]) -> str:
        """Gives the run's name, or raises what stopped it."""
        try:
            with plain_errors():
                result = await work
        except Exception:
            if self._raised:
                raise self._raised from None
            raise
        if self._raised:
            raise self._raised
        if isinstance(result.error, Interrupted):
            raise asyncio.CancelledError  # The engine caught the cancellation, to stop in good order.
        if result.error:
            raise result.error
        return result.status.run


def _public(event: events.Event) -> Event | None:
    match event:
        case Opened():
            return Event(kind="started", text=opened_text(event))
        case StepStarted():
            return Event(kind="activity", text=step_title(event))
        case events.Activity():
            return Event(kind="activity", text=event.text)
        case Preview():
            return Event(kind="planned", text=f"Plan: {event.plan.strategy}. Items: {event.items:,}")
        case events.BatchLanded():
            text = f"Batch {event.number}: {event.done} done, {event.unchanged} unchanged"
            return Event(kind="batch", text=text, batch=event.number)
        case events.ItemFailed():
            return Event(kind="failed", text=event.reason, item=event.item)
        case events.Notice():
            return Event(kind="notice", text=event.text)
    return None
