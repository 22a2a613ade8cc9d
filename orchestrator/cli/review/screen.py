"""Puts a review on the screen a page at a time, and reads the replies."""

import select
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from rich.console import Console
from rich.text import Text

from orchestrator.cli.pager import rendered
from orchestrator.cli.review.wrapping import wrapped
from orchestrator.cli.terminal import Terminal
from orchestrator.cli.text import styled

PROMPT_ROWS, ROOM_TO_TYPE = 3, 8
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
        """Prints a few lines without paging. Enter still gives the next page of what `show` was given."""
        self._terminal.display.stop_drawing()
        for line in lines:
            self._out.print(line, soft_wrap=not self._out.is_terminal)

    def show(self, lines: Iterable[Text]) -> None:
        """Prints the first page. Enter at a prompt gives the next."""
        self._rest = (
            (row for line in lines for row in wrapped(line, self.width)) if self._out.is_terminal else iter(lines)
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
        """Asks until the reply is not empty. Returns None at the end of the input, or after a stop."""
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
