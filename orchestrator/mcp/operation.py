"""One plan, run or undo, carried out in the background."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from orchestrator.api.background import Background
from orchestrator.api.trouble import plain_errors
from orchestrator.api.watching import Unattended
from orchestrator.core.errors import Interrupted, OrchestratorError
from orchestrator.core.events import Activity, BatchLanded, Event, Notice
from orchestrator.ledger.ledger import Ledger
from orchestrator.mcp.ceiling import Caps, Ceiling
from orchestrator.operations.execute import RunResult
from orchestrator.operations.options import Opened, Watcher
from orchestrator.operations.undo import TakenBack
from orchestrator.planning.preview import Preview

Work = Callable[[Watcher], Awaitable[RunResult | TakenBack]]
NOTICES_KEPT = 3
POLL_SECONDS = 0.03


class Operation(Unattended):
    """It has a thread to itself: the engine waits on the disk and on locks, and the server must go on answering."""

    def __init__(self, tool: str, work: Work, ceiling: Ceiling, wanted: Caps) -> None:
        super().__init__()
        self.tool = tool
        self.is_reported = False
        """Whether the client has been told how it ended."""
        self.folder: Path | None = None
        self.activity: str | None = None
        self.notices: deque[str] = deque(maxlen=NOTICES_KEPT)
        self.preview: Preview | None = None
        self._ceiling, self._wanted = ceiling, wanted
        self._ledger: Ledger | None = None
        self._background = Background(self._carry(work))

    async def _carry(self, work: Work) -> RunResult | TakenBack:
        try:
            with plain_errors():
                return await work(self)
        except asyncio.CancelledError:
            raise Interrupted("Stopped.") from None
        finally:
            # A run that spent nothing may have left no folder.
            if self.folder:
                with suppress(OrchestratorError), plain_errors(), Ledger(self.folder) as ledger:
                    self._ceiling.count(ledger)

    def emit(self, event: Event) -> None:
        match event:
            case Opened():
                self._open(event.ledger)
            case Activity():
                self.activity = event.text
            case BatchLanded():
                self.activity = None
            case Notice():
                self.notices.append(event.text)
            case Preview():
                self.preview, self.activity = event, None
        if self._ledger and not self._ledger.database.is_closed:
            self._ceiling.count(self._ledger)

    def _open(self, ledger: Ledger) -> None:
        # Only now is it known which run goes on and what that has spent, and no request has been made yet.
        self._ceiling.take_up(ledger)
        self._ledger = ledger
        caps, setup = self._ceiling.for_run(self._wanted, ledger.requests.totals().at_most), ledger.setup
        ledger.amend_setup(
            budget_usd=setup.budget_usd if caps.usd is None else caps.usd,
            budget_tokens=setup.budget_tokens if caps.tokens is None else caps.tokens,
        )
        self.folder, self.activity = ledger.folder, None

    @property
    def is_over(self) -> bool:
        return self._background.outcome.done()

    def report(self) -> RunResult | TakenBack | None:
        """None while it goes on. Raises what refused it."""
        self.is_reported = self.is_over
        return self._background.outcome.result() if self.is_reported else None

    async def wait(self, seconds: float) -> None:
        """The operation goes on if the call that waits is cancelled."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self.is_over:
                    await asyncio.sleep(POLL_SECONDS)

    def ask_to_stop(self) -> None:
        """Batches in flight land first."""

        def ask() -> None:
            self.stop.asked = True
            (self.stop.on_asked or self._background.cancel)()

        self._background.call(ask)

    def end(self) -> None:
        """At once, and returns when the workspace is whole."""
        self.stop.asked = True
        self._background.cancel()
        self._background.wait()
