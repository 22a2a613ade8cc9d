"""What a run shows while it goes: a line for each event and, on a terminal, live progress below them."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from rich.live import Live
from rich.text import Text

from orchestrator.cli.preview import preview_lines
from orchestrator.cli.progress import Progress
from orchestrator.cli.text import console, indented, styled
from orchestrator.core.events import Activity, BatchLanded, Event, ItemFailed, Notice
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.status import Spending, read_spending
from orchestrator.operations.options import Commands, Opened, StepStarted, Working
from orchestrator.planning.preview import Preview
from orchestrator.views.preview import preview_parts
from orchestrator.views.progress import opened_text, step_title
from orchestrator.views.wording import dollars

# The first batches and failures get a line each. Later batches get one line a second, and later failures none.
EVERY_LINE_UP_TO = 100


class Display:
    def __init__(self, *, plan_is_result: bool, reviewing: bool) -> None:
        """With `plan_is_result`, the plan goes to standard output. While `reviewing`, only `drawing` shows progress."""
        self.console = console(stderr=True)
        self.preview: Preview | None = None
        self.step: str | None = None
        """The name of the step at work."""
        self._spent_before_step: Spending | None = None
        self._plan_is_result = plan_is_result
        self._names_the_run = not (plan_is_result or reviewing)
        self._progress = Progress()
        self._live = self._new_live()
        self._is_live = self.console.is_terminal and not self.console.is_dumb_terminal
        self._is_hidden = reviewing
        self._held: list[Text] | None = None
        self._batches = self._failures = 0
        self._last_line = 0.0

    def draw(self) -> None:
        if self._is_live and not self._is_hidden:
            self._live.start()
            self._live.update(self._progress.render(), refresh=True)

    def show(self, event: Event) -> None:
        match event:
            case Notice(text):
                self._say([styled(text, "yellow")])
            case Activity(text):
                self._progress.doing(text)
                if not self._is_live:
                    self._say([styled(f"{text}...")])
            case Opened(folder):
                self.close_ledger()
                self._progress.ledger = Ledger(folder)
                if self._names_the_run:
                    self._say([styled(opened_text(event), "dim")])
            case StepStarted():
                self._show_step(event)
            case Commands():
                self._say(_command_lines(event))
            case Preview():
                self._show_plan(event)
            case Working(items):
                self._progress.begin(items)
            case BatchLanded():
                self._show_batch(event)
            case ItemFailed():
                self._show_failure(event)

    def _show_failure(self, failure: ItemFailed) -> None:
        self._failures += 1
        if self._failures <= EVERY_LINE_UP_TO:
            self._say([styled(f"Failed: {failure.item}: {' '.join(failure.reason.split())[:200]}", "red")])

    def _show_step(self, step: StepStarted) -> None:
        self.step = step.name
        self._progress.start_step(step)
        if self._progress.ledger and step.number > 1:
            self._spent_before_step = read_spending(self._progress.ledger)[1]
        self._say([styled(step_title(step), "bold")])

    def _show_plan(self, preview: Preview) -> None:
        assert self._progress.ledger
        self.preview = preview
        self.stop_drawing()
        out = console() if self._plan_is_result else self.console
        spent = read_spending(self._progress.ledger)[1]
        for line in preview_lines(preview_parts(preview, spent, self._spent_before_step)):
            out.print(line)

    def _show_batch(self, batch: BatchLanded) -> None:
        assert self._progress.ledger
        self._progress.doing(None)
        self._batches += 1
        if self._is_live or (self._batches > EVERY_LINE_UP_TO and time.monotonic() - self._last_line < 1):
            return
        self._last_line = time.monotonic()
        usage = read_spending(self._progress.ledger)[1]
        counts = f"{batch.done} done, {batch.unchanged} unchanged" if batch.unchanged else f"{batch.done} done"
        spent = f", {dollars(usage.usd)}" if usage.usd else ""
        self._say([styled(f"Batch {batch.number} ({batch.worker}): {counts}. {self._progress.pace()}{spent}")])

    def _say(self, lines: Iterable[Text]) -> None:
        if self._held is not None:
            self._held += lines
            return
        # A closed terminal is no reason to abandon a batch.
        with suppress(OSError):
            for line in lines:
                self.console.print(line)

    def stop_drawing(self) -> None:
        if self._live.is_started:
            self._live.stop()
            # Started again, the old one would first erase as many lines as it last drew.
            self._live = self._new_live()

    def close_ledger(self) -> None:
        if ledger := self._progress.ledger:
            self._progress.ledger = None
            ledger.database.close()

    def _new_live(self) -> Live:
        return Live(console=self.console, auto_refresh=False, transient=True, redirect_stdout=False)

    @contextmanager
    def drawing(self, activity: str) -> Iterator[None]:
        self._progress, self._is_hidden = Progress(), False
        self._progress.doing(activity)
        try:
            yield
        finally:
            self._is_hidden = True
            self.stop_drawing()
            self.close_ledger()

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        """Holds the run's lines back while the user is asked something. The run itself goes on."""
        self.stop_drawing()
        self._is_hidden, self._held = True, []
        try:
            yield
        finally:
            held, self._held, self._is_hidden = self._held, None, False
            self._say(held)


def _command_lines(event: Commands) -> Iterable[Text]:
    yield styled("This recipe runs shell commands:", "bold")
    for key, command in event.commands.items():
        yield styled(f"  {key}:\n{indented(command)}" if "\n" in command.strip() else f"  {key}: {command.strip()}")
    for name, value in event.params.items():
        if any(f"${{{name}}}" in command for command in event.commands.values()):
            yield styled(f"  where ${{{name}}} is {value!r}", "dim")
