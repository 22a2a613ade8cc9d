"""Breaks a long line into rows that fit the terminal."""

from collections.abc import Iterator

from rich.cells import chop_cells
from rich.text import Text

from orchestrator.cli.text import Prose

# A line that would fill more rows than this is shown only around its changes.
MOST_ROWS = 4
LONGEST_PROSE = 5_000
AROUND_A_CHANGE = 40
# Laying a line out takes many times its memory, so a very long one is taken in parts.
LAID_OUT_AT_ONCE = 50_000


def wrapped(line: Text, width: int) -> Iterator[Text]:
    """Rows after the first are indented, so that none can pass for a line of its own."""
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
    """Leaves out the long stretches in which nothing changed. A line of context keeps only its start."""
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
