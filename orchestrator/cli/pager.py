"""Standard output for long results: through the user's pager on a terminal, and quiet if the reader leaves."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from rich.console import Console
from rich.segment import Segment, Segments
from rich.text import Text

from orchestrator.cli.text import console, warn

LINES_AT_ONCE = 50


def write_out(chunks: Iterable[bytes]) -> None:
    try:
        for chunk in chunks:
            sys.stdout.buffer.write(chunk)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more on its way out, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_lines(lines: Iterable[Text], *, paged: bool = False) -> None:
    out = console()
    chunks = (text.encode(out.encoding, errors="backslashreplace") for text in rendered(out, lines))
    if paged and sys.stdout.isatty() and (pager := _pager()):
        _page(pager, chunks)
    else:
        write_out(chunks)


def rendered(out: Console, lines: Iterable[Text]) -> Iterator[str]:
    """Renders the lines unwrapped, a few at a time. Printing each by itself takes five times as long."""
    rest = iter(lines)
    while some := list(islice(rest, LINES_AT_ONCE)):
        with out.capture() as captured:
            out.print(Segments(segment for line in some for segment in _segments(out, line)), crop=False)
        yield captured.get()


def _segments(out: Console, line: Text) -> Iterator[Segment]:
    if "\t" in line.plain:
        line = line.copy()
        line.expand_tabs(out.tab_size)
    yield from Segment.apply_style(line.render(out), out.get_style(line.style))
    yield Segment.line()


def _pager() -> str | None:
    pager = os.environ.get("PAGER", "less").strip()
    if not pager or pager == "cat" or os.environ.get("TERM") == "dumb":
        return None
    program = pager.split()[0]
    # Anything with quotes or a variable in it is for the shell to judge.
    if shutil.which(program) or any(mark in program for mark in "\"'=$~"):
        return pager
    if "PAGER" in os.environ:
        warn(f"PAGER names {program}, which was not found. Going on without.")
    return None


def _page(pager: str, chunks: Iterable[bytes]) -> None:
    # As git sets it: keep the colours, and do not page what fits on one screen.
    process = subprocess.Popen(pager, shell=True, stdin=subprocess.PIPE, env={"LESS": "FRX", **os.environ})
    assert process.stdin
    # The pager handles Ctrl-C. If we exited first, it would compete with the shell for the terminal.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        with suppress(BrokenPipeError), process.stdin as pipe:
            pipe.writelines(chunks)
    finally:
        process.wait()
        signal.signal(signal.SIGINT, handler)
