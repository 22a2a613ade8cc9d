"""One plan, run or undo, carried out in the background."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from orchestrator.api.background import Background
from orchestrator.api.watcher import Unattended
from orchestrator.core.errors import Interrupted, OrchestratorError
from orchestrator.core.events import Activity, BatchLanded, Event, Notice
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.requests import Charge
from orchestrator.ledger.status import read_spending
from orchestrator.mcp.budget import ServerBudget
from orchestrator.mcp.replies import plan_lines
from orchestrator.operations.execute import RunResult
from orchestrator.operations.options import Caps, Opened, Options, StepStarted, Watcher, Working
from orchestrator.operations.undo import TakenBack
from orchestrator.planning.preview import Preview
from orchestrator.views.errors import plain_errors
from orchestrator.views.progress import step_title

Work = Callable[[Options, Watcher], Awaitable[RunResult | TakenBack]]
NOTICES_KEPT = 3
POLL_SECONDS = 0.03


class Operation(Unattended):
    """It has a thread to itself: the engine waits on the disk and on locks, and the server must go on answering."""

    def __init__(self, tool: str, work: Work, options: Options, budget: ServerBudget) -> None:
        super().__init__()
        self.tool = tool
        self.is_reported = False
        """Whether the client has been told how it ended."""
        self.folder: Path | None = None
        self.activity: str | None = None
        self.notices: deque[str] = deque(maxlen=NOTICES_KEPT)
        self.plan_lines: list[str] = []
        self._step_title: str | None = None
        self._budget, self._wanted = budget, Caps(options.budget_usd, options.budget_tokens)
        self._ledger: Ledger | None = None
        # These are the caps of a new run. `_cap_budget` replaces them once it is known which run goes on.
        caps = budget.for_run(self._wanted, Charge())
        options = replace(options, budget_usd=caps.usd, budget_tokens=caps.tokens, cap_budget=self._cap_budget)
        self._background = Background(self._run(work, options))

    async def _run(self, work: Work, options: Options) -> RunResult | TakenBack:
        try:
            with plain_errors():
                return await work(options, self)
        except asyncio.CancelledError:
            raise Interrupted("Stopped.") from None
        finally:
            if self._ledger:
                with suppress(OrchestratorError), plain_errors(), self._ledger:
                    self._budget.count(self._ledger)

    def emit(self, event: Event) -> None:
        match event:
            case Opened():
                self.folder, self.activity = event.folder, None
            case StepStarted():
                self.activity = self._step_title = step_title(event)
            case Activity():
                self.activity = event.text
            case BatchLanded() | Working():
                self.activity = None
            case Notice():
                self.notices.append(event.text)
            case Preview() if self.tool == "plan":
                assert self._ledger
                self.plan_lines = [self._step_title] if self._step_title else []
                self.plan_lines += plan_lines(event, read_spending(self._ledger)[1])
        if self._ledger:
            self._budget.count(self._ledger)

    def _cap_budget(self, folder: Path) -> Caps:
        self._ledger = Ledger(folder)
        self._budget.adopt(self._ledger)
        return self._budget.for_run(self._wanted, self._ledger.requests.totals().at_most)

    @property
    def is_over(self) -> bool:
        return self._background.outcome.done()

    def report(self) -> RunResult | TakenBack | None:
        """Returns the result, or None while the work goes on. Raises the error that ended it, if any."""
        self.is_reported = self.is_over
        return self._background.outcome.result() if self.is_reported else None

    async def wait(self, seconds: float) -> None:
        """The operation goes on if the call that waits is cancelled."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self.is_over:
                    await asyncio.sleep(POLL_SECONDS)

    def ask_to_stop(self) -> None:
        """Stops the work once the batches in flight have landed."""

        def ask() -> None:
            self.stop.asked = True
            (self.stop.on_asked or self._background.cancel)()

        self._background.call(ask)

    def end(self) -> None:
        """Stops the work at once, and returns when any half-written batch has been rolled back."""
        self.stop.asked = True
        self._background.cancel()
        self._background.wait()
