"""Text for a terminal. What users and models wrote stays text: no markup is read, and no escape gets through."""

import json
import sys
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from orchestrator.core.keys import redact
from orchestrator.views.wording import visible


class Prose(Text):
    """Marks a line, such as a row, that the review shows whole. A long line of a diff is cut around its changes."""


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    return Console(file=stream, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(text: str, style: str = "") -> None:
    """Prints a result on standard output."""
    console().print(styled(text, style))


def say_lines(lines: Iterable[Text], *, stderr: bool = False) -> None:
    out = console(stderr=stderr)
    for line in lines:
        out.print(line)


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def remark(text: str, style: str = "") -> None:
    """Prints progress, advice or an error on standard error."""
    console(stderr=True).print(styled(text, style))


def warn(text: str) -> None:
    remark(text, "yellow")


def safe(text: str) -> str:
    return visible(redact(text))


def one_line(text: str) -> str:
    """A name with a line break in it must not pass for two lines."""
    return safe(text).replace("\n", "\\n")


def styled(text: str, style: str = "") -> Text:
    return Text(safe(text), style)


def indented(text: str, spaces: int = 4) -> str:
    return "\n".join(" " * spaces + line for line in text.rstrip("\n").split("\n"))


def size_text(in_bytes: int) -> str:
    if in_bytes < 999_500:
        return f"{in_bytes / 1e3:.0f} kB"
    return f"{in_bytes / 1e6:.1f} MB" if in_bytes < 1e9 else f"{in_bytes / 1e9:.1f} GB"
