"""Makes rows from a grid of text cells: finds the header, names the columns and evens out the rows."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from orchestrator.core.frozen import frozen
from orchestrator.recipe.schema import Items
from orchestrator.sources.columns import folded, unused_name
from orchestrator.sources.tables.rows_file import Row, RowsFile

SAMPLE = 60
MOST_TITLE_ROWS = 10
_FENCE = "```"
_TOTAL = re.compile(r"\s*((grand )?totals?|sum):?\s*", re.IGNORECASE)
_AMOUNT = re.compile(r"[-+]?[\d.,:/ -]+")


@frozen
class Record:
    line: int
    cells: list[str]
    after_gap: bool = False
    """Whether an empty row comes just before it."""

    @property
    def filled(self) -> list[int]:
        return [place for place, cell in enumerate(self.cells) if cell.strip()]


def without_gaps(records: Iterator[Record]) -> Iterator[Record]:
    gap = False
    for record in records:
        if any(map(str.strip, record.cells)):
            yield Record(record.line, record.cells, True) if gap else record
            gap = False
        else:
            gap = True


def header_place(sample: Sequence[Record], options: Items) -> int:
    """Which of the first records is the header. Those before it are a title."""
    named = {folded(name) for name in [*(options.columns or []), options.id] if name}
    for place, record in enumerate(sample):
        if named and named <= set(map(folded, record.cells)):
            return place
    for place in range(1, min(len(sample) - 1, MOST_TITLE_ROWS + 1)):
        if _follows_title(sample[:place], sample[place], sample[place + 1 :]):
            return place
    return _single_column_header(sample)


def _single_column_header(sample: Sequence[Record]) -> int:
    """With no wider row to go by, a title is a run of `# ` comments, or a phrase with an empty row below it."""
    for place, record in enumerate(sample[1:MOST_TITLE_ROWS], 1):
        above, name = [one.cells[one.filled[0]] for one in sample[:place]], record.cells[record.filled[0]].strip()
        if len(sample[place - 1].filled) > 1 or _AMOUNT.fullmatch(name) or record is sample[-1]:
            break
        comments = all(text.startswith(("# ", _FENCE)) for text in above) and not name.startswith("# ")
        set_apart = record.after_gap and not sample[place + 1].after_gap and " " in above[0].strip()
        if comments or (set_apart and " " not in name):
            return place
        if record.after_gap:
            break
    return 0


def _follows_title(above: Sequence[Record], header: Record, body: Sequence[Record]) -> bool:
    names = [header.cells[place] for place in header.filled]
    if len(names) < 2 or all(map(_AMOUNT.fullmatch, names)):
        return False
    if any(record.filled[-1] >= header.filled[-1] for record in above):
        return False
    even = sum(len(record.cells) == len(header.cells) for record in body) >= 0.8 * len(body)
    if header.after_gap:
        return all(len(record.filled) == 1 for record in above) or even
    if all(len(record.cells) == len(header.cells) for record in above):  # padded, as a spreadsheet saves a title
        return all(len(record.filled) <= max(1, len(names) // 2) for record in above)
    # One column of sentences with commas in them looks much the same, but is uneven or has spaces after them.
    spaced = any(name.startswith(" ") for name in names[1:])
    return even and not spaced and len(body) >= len(above) and all(len(record.filled) == 1 for record in above)


def table_rows(read: Callable[[], Iterator[Record]], source: RowsFile) -> Iterator[Row]:
    """`read` gives the records that are not empty, from the start each time it is called."""
    sample = list(islice(read(), SAMPLE))
    if not sample:
        return
    place = header_place(sample, source.options)
    header = sample[place]
    if place:
        source.notice(
            f"{source.name}: the header is taken from line {header.line}, and what is above it is left out. "
            "If that is wrong, name the columns with items.columns."
        )
    width = len(header.cells)
    unnamed = set(range(width)).difference(header.filled)
    used = {n for record in islice(read(), place + 1, None) for n in record.filled} if unnamed else set()
    columns = _column_names(header, unnamed - used, source)
    fenced = place > 0 and sample[place - 1].cells[0].startswith(_FENCE)  # pasted from a chat or a Markdown page
    record = header
    for record in islice(read(), place + 1, None):
        cells = record.cells
        if fenced and "".join(cells).strip() == _FENCE:
            continue
        if len(cells) > width and record.filled[-1] >= width:
            raise source.error(
                record.line,
                f"this row has {record.filled[-1] + 1} cells, but the header on line {header.line} has {width}. "
                "Put double quotes around a cell that holds the separator. If the separator or the header was "
                "misjudged, set items.delimiter or items.columns.",
            )
        yield Row(record.line, {name: cells[n] if n < len(cells) else "" for n, name in columns.items()})
    # Dropping it on a guess could lose real data, so it is only pointed out.
    if record is not header and _TOTAL.fullmatch(record.cells[record.filled[0]]):
        source.notice(f"{source.name}:{record.line}: the last row looks like a total. Delete it if it is not an item.")


def _column_names(header: Record, unused: set[int], source: RowsFile) -> dict[int, str]:
    written = [cell.strip() for cell in header.cells]
    taken, seen = set(written), set()
    columns = {}
    for place, name in enumerate(written):
        if place in unused:
            continue
        if not name or name in seen:
            fault = f"repeats the name '{name}'" if name else "has no name"
            name = unused_name(name or f"column_{place + 1}", taken)
            source.notice(f"{source.name}:{header.line}: column {place + 1} {fault}, so it is called '{name}'.")
        columns[place] = name
        taken.add(name)
        seen.add(name)
    return columns
