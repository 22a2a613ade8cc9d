"""JSON Lines as the output file."""

import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

from orchestrator.sinks.output.formats.base import Cells, Format, OutputTable, Table, Unreadable


class JsonLines(Format):
    has_header = False

    def write(self, out: BinaryIO, table: OutputTable) -> None:
        out.writelines(json_line(row).encode(errors="backslashreplace") for row in table.rows())

    def header(self, written: Path) -> list[str]:
        return []

    def rows(self, written: Path) -> Iterator[Cells]:
        with written.open("rb") as stream:
            yield from map(json.loads, stream)

    def load(self, file: Path, inputs: Collection[str] | None = None) -> Table:
        try:
            rows = [json.loads(line) for line in file.read_bytes().splitlines() if line.strip()]
        except (ValueError, RecursionError):
            raise Unreadable from None
        if not all(isinstance(row, dict) for row in rows):
            raise Unreadable
        return Table(rows, [])

    def is_retyped(self, written: str, found: str) -> bool:
        return written.isascii()  # No spreadsheet saves JSON Lines, but an editor may garble its characters.


def json_line(row: Cells) -> str:
    text = json.dumps(row, ensure_ascii=False)
    # Many readers end a line at these characters too.
    return re.sub("[\x85\u2028\u2029]", lambda found: json.dumps(found[0])[1:-1], text) + "\n"
