"""Draws the lines of a diff on a terminal."""

import json
from collections.abc import Iterator, Sequence
from itertools import cycle

from rich.text import Text

from orchestrator.cli.text import one_line
from orchestrator.core.changes import FileChange
from orchestrator.core.item import Item
from orchestrator.diff.patch import pair_renames
from orchestrator.views.diff_lines import Line, file_lines, mode_text, path_text, result_lines
from orchestrator.views.wording import visible

STYLES = {" ": "", "-": "red", "+": "green", "@": "cyan", "\\": "dim"}
SIGNS = {"@": "", "\\": "\\ "}


def draw(line: Line) -> Text:
    pieces = zip(map(visible, line.pieces), cycle(("", "reverse")))
    return Text.assemble(SIGNS.get(line.sign, line.sign), *pieces, style=STYLES[line.sign])


def title_of(change: FileChange) -> str:
    what = " (new)" if not change.before else " (deleted)" if not change.after else ""
    return one_line(path_text(change) + what)


def change_lines(
    item: Item, changes: Sequence[FileChange], result: dict[str, object] | None, *, name_item: bool = True
) -> Iterator[Text]:
    """Without `name_item`, titles that only repeat the item's name are left out."""
    name = one_line(item.name)
    if result is not None:
        if name_item:
            yield Text(f"@@ {name} @@", "cyan")
        if rest := {key: value for key, value in (item.row or {}).items() if key not in result}:
            yield Text(" " + one_line(json.dumps(rest, ensure_ascii=False)))
        yield from map(draw, result_lines(item, result))
    for change in pair_renames(changes):
        if name_item or title_of(change) != name:
            yield Text(title_of(change), "bold")
        if mode := mode_text(change):
            yield Text(mode, "cyan")
        yield from map(draw, file_lines(change))
