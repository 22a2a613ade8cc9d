"""CSV as the output file."""

import codecs
import csv
import json
import re
from dataclasses import dataclass
from typing import Any, BinaryIO

from orchestrator.sinks.formats.base import Format, OutputTable

_FORMULA = re.compile(r"[\t\r]|\s*[-+=@\uff0b\uff0d\uff1d\uff20]")
_HARMLESS = re.compile(r" *[-+]([.,]?\d[\d.,]*([eE][-+]?\d+)?%?)? *", re.ASCII)


@dataclass(frozen=True)
class Csv(Format):
    is_for_spreadsheets: bool = True

    def write(self, out: BinaryIO, table: OutputTable) -> None:
        if self.is_for_spreadsheets and not (table.is_ascii and all(map(str.isascii, table.header))):
            out.write(codecs.BOM_UTF8)  # Without it, Excel reads the file in the system's old encoding.
        writer = csv.writer(codecs.getwriter("utf-8")(out, "backslashreplace"))
        writer.writerow(map(self.cell, table.header))
        writer.writerows([self.cell(row.get(column)) for column in table.header] for row in table.rows())

    def cell(self, value: Any) -> str:
        if not isinstance(value, str):
            return "" if value is None else json.dumps(value, ensure_ascii=False)
        is_formula = self.is_for_spreadsheets and _FORMULA.match(value) and not _HARMLESS.fullmatch(value)
        return f"'{value}" if is_formula else value


def uncelled(text: str) -> str:
    """Without the `'` that keeps it from running as a formula."""
    return text[1:] if text.startswith("'") and Csv().cell(text[1:]) == text else text
