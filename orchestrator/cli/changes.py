"""Draws what was done to an item as coloured lines, for `diff`, the plan's samples and the review."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle

from rich.text import Text

from orchestrator.cli.text import Prose, one_line
from orchestrator.core.changes import FileChange, pair_renames
from orchestrator.core.item import Item
from orchestrator.views.diff_lines import (
    Line,
    file_lines,
    given_fields,
    mode_text,
    path_text,
    result_lines,
)
from orchestrator.views.wording import visible

STYLES = {" ": "", "-": "red", "+": "green", "@": "cyan", "\\": "dim"}
SIGNS = {"@": "", "\\": "\\ "}


def draw_line(line: Line) -> Text:
    pieces = zip(map(visible, line.pieces), cycle(("", "reverse")))
    return Text.assemble(SIGNS.get(line.sign, line.sign), *pieces, style=STYLES[line.sign])


def title_of(change: FileChange) -> str:
    what = " (new)" if not change.before else " (deleted)" if not change.after else ""
    return one_line(path_text(change) + what)


def change_lines(
    item: Item, changes: Sequence[FileChange], result: dict[str, object] | None, *, name_item: bool = True
) -> Iterator[Text]:
    """Draws a result field by field, and each file as a diff. Without `name_item`, the item's name is left out."""
    name = one_line(item.name)
    if result is not None:
        if name_item:
            yield Text(f"@@ {name} @@", "cyan")
        # An aggregate's row holds only its key, which its name already shows.
        if item.rows is None and (rest := {key: value for key, value in (item.row or {}).items() if key not in result}):
            yield row_line(rest)
        for key, value in result.items():
            yield from _field_lines(item, key, value)
    for change in pair_renames(changes):
        if name_item or title_of(change) != name:
            yield Text(title_of(change), "bold")
        if mode := mode_text(change):
            yield Text(mode, "cyan")
        yield from map(draw_line, file_lines(change))


def row_line(row: Mapping[str, object]) -> Text:
    return Prose(" " + one_line(json.dumps(row, ensure_ascii=False)))


def _field_lines(item: Item, key: str, value: object) -> Iterator[Text]:
    """Draws one field of a result. A list of records gets a line for each record."""
    if isinstance(value, list) and any(isinstance(each, dict) for each in value) and key not in given_fields(item):
        yield Text(f"+{one_line(key)}:", STYLES["+"])
        yield from (Text(f"+  {one_line(json.dumps(each, ensure_ascii=False))}", STYLES["+"]) for each in value)
    else:
        yield from map(draw_line, result_lines(item, {key: value}))
