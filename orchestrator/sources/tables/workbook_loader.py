"""Opens a workbook for reading. Importing this imports openpyxl."""

from typing import Any, BinaryIO

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse


class _Reader(ExcelReader):
    def read_strings(self) -> None:
        """openpyxl's own drops the escape from the text _x000D_, which then reads as a carriage return."""
        parts: Any = self.package
        if (part := parts.find(SHARED_STRINGS)) is None:
            return
        with self.archive.open(part.PartName[1:]) as stream:
            for _, node in iterparse(stream):
                if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                    text: Any = Text.from_tree(node)
                    self.shared_strings.append(text.content)
                    node.clear()


def load_workbook(file: BinaryIO, *, values: bool) -> Any:
    """With `values`, a formula gives its saved value."""
    reader = _Reader(file, read_only=True, data_only=values, keep_links=False)
    reader.read()
    return reader.wb
