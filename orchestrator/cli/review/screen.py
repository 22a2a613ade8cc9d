"""Puts a review on the screen a page at a time, and reads the replies."""

import select
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from rich.cells import chop_cells
from rich.console import Console
from rich.text import Text

from orchestrator.cli.pager import rendered
from orchestrator.cli.terminal import Terminal
from orchestrator.cli.text import Prose, styled

# A line that would fill more rows than this is shown only around its changes.
MOST_ROWS = 4
LONGEST_PROSE = 5_000
AROUND_A_CHANGE = 40
PROMPT_ROWS, ROOM_TO_TYPE = 3, 8
# Laying a line out takes many times its memory, so a very long one is taken in parts.
LAID_OUT_AT_ONCE = 50_000
MORE = "There is more: Enter shows it."


class Screen:
    def __init__(self, terminal: Terminal, out: Console) -> None:
        self._terminal, self._out = terminal, out
        self.is_typed = terminal.can_ask
        self._rest: Iterator[Text] = iter(())
        self._has_more = False

    @property
    def width(self) -> int:
        return self._out.width

    @property
    def awaits_a_person(self) -> bool:
        """False if the next reply comes from a pipe, or was typed ahead."""
        return self.is_typed and not select.select([sys.stdin], [], [], 0)[0]

    def say(self, text: str, style: str = "") -> None:
        self._terminal.display.stop_drawing()
        self._out.print(styled(text, style), soft_wrap=not self._out.is_terminal)

    def show_all(self, lines: Iterable[Text]) -> None:
        """A few lines at once. The pages that are left of what was shown before stay."""
        self._terminal.display.stop_drawing()
        for line in lines:
            self._out.print(line, soft_wrap=not self._out.is_terminal)

    def show(self, lines: Iterable[Text]) -> None:
        """The first page. Enter at a prompt gives the next."""
        self._rest = (
            (row for line in lines for row in folded(line, self.width)) if self._out.is_terminal else iter(lines)
        )
        self._turn_page()

    def _turn_page(self) -> None:
        self._terminal.display.stop_drawing()
        height = max(5, self._out.height - PROMPT_ROWS) if self.is_typed and self._out.file.isatty() else None
        for rows in rendered(self._out, islice(self._rest, height)):
            self._out.file.write(rows)
            if self._terminal.stop.asked:
                break
        self._out.file.flush()
        upcoming = list(islice(self._rest, 1))
        self._rest, self._has_more = chain(upcoming, self._rest), bool(upcoming)

    async def choose(self, question: str) -> str | None:
        """A reply that is not empty. None at the end of the input, or if the user has asked to stop."""
        while (reply := await self.ask(prompt := self._prompt(question))) == "":
            if self._has_more and not self._out.is_dumb_terminal:
                # The next page goes where the prompt was.
                self._out.file.write("\x1b[1A\x1b[2K" * len(prompt.splitlines()))
            self._turn_page()
        return reply

    def _prompt(self, question: str) -> str:
        if not self._has_more:
            return question
        return f"{MORE} {question}" if len(MORE + question) + ROOM_TO_TYPE <= self.width else f"{MORE}\n{question}"

    async def ask(self, question: str) -> str | None:
        self._terminal.display.stop_drawing()
        # A reply that is piped, or was typed ahead, is not echoed after its question.
        is_echoed = self.awaits_a_person
        self._out.print(styled(f"{question} ", "bold blue"), end="")
        reply = await self._terminal.read_line()
        if reply is None or not is_echoed:
            self._out.print(styled(reply or ""))
        return reply and reply.strip()

    async def agrees(self, question: str) -> bool:
        return (await self.ask(f"{question} [y/N]") or "").lower() in ("y", "yes")


def folded(line: Text, width: int) -> Iterator[Text]:
    """Rows that fit. Those after the first are indented, so that none can pass for a line of its own."""
    longest, line = LONGEST_PROSE if isinstance(line, Prose) else MOST_ROWS * width, line.copy()
    line.expand_tabs(4)
    if len(line) > longest:
        line = around_changes(line, AROUND_A_CHANGE, longest)
    if len(line) <= width and line.cell_len <= width:
        yield line
        return
    text = line.plain
    position = next(_row_ends(text[: width * 4], width))
    yield line[:position]
    while position < len(text):
        part = line[position : position + LAID_OUT_AT_ONCE]
        ends = list(_row_ends(part.plain, max(2, width - 2)))
        # The part's last row may be cut short, so it is laid out again with the next.
        if position + len(part) < len(text) and len(ends) > 1:
            ends.pop()
        for row in part[: ends[-1]].divide(ends[:-1]):
            yield Text.assemble(("↪ ", "dim"), row)
        position += ends[-1]


def _row_ends(text: str, width: int) -> Iterator[int]:
    """A row ends after a space, unless that would leave half of it empty."""
    end = 0
    while end < len(text):
        # Accents take no room, so a row may hold more characters than it has cells.
        row = chop_cells(text[end : end + width * 2], width)[0]
        after_space = row.rfind(" ") + 1
        end += after_space if end + len(row) < len(text) and after_space > len(row) // 2 else len(row)
        yield end


def around_changes(line: Text, margin: int, unmarked: int) -> Text:
    """Without the long stretches in which nothing changed. Of a line of context, only its start."""
    if not line.spans and line.plain.startswith(("+", "-")):
        return line
    kept = [(0, margin), *((span.start - margin, span.end + margin) for span in line.spans)]
    shown, position = Text(), 0
    for start, end in [*sorted(kept if line.spans else [(0, unmarked - margin)]), (len(line), len(line))]:
        if start - position > margin:
            shown.append(f"[… {start - position:,} characters …]", "dim")
            position = start
        if end > position:
            shown.append_text(line[position:end])
            position = min(end, len(line))
    return shown
