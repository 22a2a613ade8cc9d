"""The live display of a run, and the plain line that stands for it where there is no terminal."""

import time

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from orchestrator.cli.text import styled
from orchestrator.ledger.items import Tally
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.status import read_spending
from orchestrator.operations.options import StepStarted
from orchestrator.views.progress import step_title
from orchestrator.views.status import context_text, spending_text, tally_text
from orchestrator.views.wording import duration

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class Progress:
    def __init__(self) -> None:
        self.ledger: Ledger | None = None
        self._activity: str | None = "Starting"
        self._activity_since = self._started = time.monotonic()
        self._goal = self._pending_at_start = 0
        self._in_rounds = False
        self._step: StepStarted | None = None

    def doing(self, activity: str | None) -> None:
        self._activity, self._activity_since = activity, time.monotonic()

    def start_step(self, step: StepStarted) -> None:
        self._step, self._goal = step, 0

    def _tally(self) -> Tally:
        assert self.ledger
        return (self.ledger.steps[self._step.number - 1] if self._step else self.ledger).items.tally()

    def begin(self, items: int) -> None:
        assert self.ledger
        self._goal, self._pending_at_start = items, self._tally().pending
        self._activity, self._started = None, time.monotonic()
        # A batch API answers when it likes, so the rate so far says nothing of the time left.
        self._in_rounds = self.ledger.setup.engine == "batch"

    def _finished(self) -> int:
        return self._pending_at_start - self._tally().pending if self.ledger and self._goal else 0

    def pace(self) -> str:
        finished, seconds = self._finished(), max(1e-3, time.monotonic() - self._started)
        text = f"{finished:,}/{self._goal:,}"
        if not finished or finished == self._goal or self._in_rounds:
            return text
        rate = finished / seconds
        speed = f"{rate:,.1f} items/s" if rate >= 1 else f"{rate * 60:.1f} items/min"
        return f"{text}, {speed}, {duration((self._goal - finished) / rate)} left"

    def render(self) -> RenderableType:
        now = time.monotonic()
        spinner = SPINNER[int(now * 8) % len(SPINNER)]
        rows: list[RenderableType] = []
        if self._step:
            rows.append(_line(step_title(self._step), "dim"))
        if self._activity:
            rows.append(_line(f"{spinner} {self._activity} ({now - self._activity_since:.0f} s)"))
        if self.ledger is None:
            return Group(*rows)
        if self._goal:
            bar = Table.grid(padding=(0, 1))
            bar.add_row(spinner, ProgressBar(self._goal, self._finished(), width=24), _line(self.pace()))
            items = self._tally()
            rows += [bar, _line(f"  {tally_text(items)}", "red" if items.failed else "")]
        context, usage = read_spending(self.ledger)
        if usage.prompt_tokens:
            rows += [_line(f"  {spending_text(usage)}", "dim"), _line(f"  {context_text(context)}", "dim")]
        return Group(*rows)


def _line(text: str, style: str = "") -> Text:
    line = styled(text, style)
    line.no_wrap, line.overflow = True, "ellipsis"
    return line
