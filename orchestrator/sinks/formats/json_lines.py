"""JSON Lines as the output file."""

import json
import re
from typing import BinaryIO

from orchestrator.sinks.formats.base import Cells, Format, OutputTable


class JsonLines(Format):
    def write(self, out: BinaryIO, table: OutputTable) -> None:
        out.writelines(json_line(row).encode(errors="backslashreplace") for row in table.rows())


def json_line(row: Cells) -> str:
    text = json.dumps(row, ensure_ascii=False)
    # Many readers end a line at these characters too.
    return re.sub("[\x85\u2028\u2029]", lambda found: json.dumps(found[0])[1:-1], text) + "\n"
