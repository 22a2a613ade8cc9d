"""Reads a sheet of an xlsx workbook, with each cell as text, as in a CSV."""

import datetime
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from orchestrator.core.errors import InputError
from orchestrator.recipe.problems import choices
from orchestrator.sources.columns import find_column
from orchestrator.sources.tables.grid import Record, table_rows, without_gaps
from orchestrator.sources.tables.number_formats import is_for_numbers, number_text
from orchestrator.sources.tables.rows_file import LARGEST_ROW, Row, RowsFile
from orchestrator.sources.tables.workbook_sizes import refuse_large_rows

_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")
_NOTES_SHEET = re.compile(r"read ?me|instructions|about|info|legend|cover", re.IGNORECASE)


def workbook_rows(source: RowsFile) -> Iterator[Row]:
    with _reading(source):
        refuse_large_rows(source)
    with ExitStack() as stack:
        sheet = _choose_sheet(stack.enter_context(_opened(source, values=True)), source)
        formulas = stack.enter_context(_opened(source, values=False))[sheet.title]
        width, has_formula = _survey(formulas, source)
        if has_formula:
            for written, row in zip(_cells(formulas, source), _cells(sheet, source), strict=False):
                _check_calculated(written, row, source)
        yield from table_rows(lambda: _records(sheet, width, source), source)


def stored_rows(source: RowsFile) -> Iterator[list[Any]]:
    """Every row of the sheet, with the values that it stores and not those that it shows."""
    with _reading(source):
        refuse_large_rows(source)
    with _opened(source, values=True) as book, _opened(source, values=False) as formulas:
        sheet = _choose_sheet(book, source)
        # Reading is slow, so the saved values are read only as far as there are formulas.
        saved = enumerate(_cells(sheet, source))
        for place, written in enumerate(_cells(formulas[sheet.title], source)):
            row = written
            if any(cell.data_type == "f" for cell in written):
                row = next(cells for at, cells in saved if at == place)
                _check_calculated(written, row, source)
            yield [_unescaped(cell.value) if isinstance(cell.value, str) else cell.value for cell in row]


def sheet_names(source: RowsFile) -> list[str]:
    with _opened(source, values=True) as book:
        return list(book.sheetnames)


def has_formulas(source: RowsFile) -> bool:
    with _opened(source, values=False) as book:
        cells = (cell for sheet in book.worksheets for row in _cells(sheet, source) for cell in row)
        # LibreOffice saves each boolean as a formula.
        return any(cell.data_type == "f" and cell.value not in ("=TRUE()", "=FALSE()") for cell in cells)


@contextmanager
def _opened(source: RowsFile, values: bool) -> Iterator[Any]:
    # openpyxl is slow to import, and most jobs have no workbook.
    from openpyxl.cell.read_only import ReadOnlyCell

    from orchestrator.sources.tables.workbook_loader import load_workbook

    with source.path.open("rb") as file:
        with _reading(source):
            book = load_workbook(file, values=values)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs state a size that is too small
        # openpyxl takes the m of `0.0 km` for a month, and has no public way to keep such a number a number.
        for style in list(book._date_formats if book.worksheets else ()):
            if is_for_numbers(ReadOnlyCell(book.worksheets[0], 1, 1, None, style_id=style).number_format):
                book._date_formats.remove(style)
        yield book


@contextmanager
def _reading(source: RowsFile) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
            yield
    except (InputError, PermissionError):
        raise
    except Exception as error:  # a damaged workbook fails in the zip, the XML or the model, each in its own way
        fix = "Open it in a spreadsheet and save it as .xlsx with no password, or as .csv."
        raise source.error(None, f"not a readable xlsx workbook ({error}). {fix}") from None


def _cells(sheet: Any, source: RowsFile) -> Iterator[Any]:
    rows = sheet.iter_rows()
    while True:
        with _reading(source):
            row = next(rows, None)
        if row is None:
            return
        yield row


def _choose_sheet(book: Any, source: RowsFile) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if wanted := source.options.sheet:
        if (name := find_column(wanted, sheets)) is None:
            raise source.error(None, f"it has no sheet '{wanted}' for items.sheet. {choices(wanted, sheets)}")
        return sheets[name]
    filled = [
        name
        for name, sheet in sheets.items()
        if sheet.sheet_state == "visible"
        and any(cell.value is not None for row in _cells(sheet, source) for cell in row)
    ]
    if len(tables := [name for name in filled if not _NOTES_SHEET.fullmatch(name)]) == 1 < len(filled):
        source.notice(f"{source.name}: the rows are taken from '{tables[0]}'. Name another sheet with items.sheet.")
        return sheets[tables[0]]
    if len(filled) > 1:
        raise source.error(None, f"it has several sheets with data: {', '.join(filled)}. Name one with items.sheet.")
    if not sheets:
        raise source.error(None, "it has no sheet of cells. Name another file.")
    return sheets[filled[0]] if filled else book.worksheets[0]


def _survey(formulas: Any, source: RowsFile) -> tuple[int, bool]:
    """The sheet's width, and whether it has a formula."""
    width, has_formula = 0, False
    for row in _cells(formulas, source):
        width = max([width, *(cell.column for cell in row if cell.value is not None)])
        has_formula = has_formula or any(cell.data_type == "f" for cell in row)
    return width, has_formula


def _check_calculated(written: Any, row: Any, source: RowsFile) -> None:
    """A formula written by a program has no value until a spreadsheet saves it, and would read as empty."""
    for own, cell in zip(written, row, strict=False):
        if own.data_type == "f" and cell.data_type == "n" and cell.value is None:
            fix = "Open the workbook in a spreadsheet and save it."
            raise source.error(cell.row, f"the formula in {cell.coordinate} has no saved value. {fix}")


def _records(sheet: Any, width: int, source: RowsFile) -> Iterator[Record]:
    def shown(cell: Any) -> str:
        return "" if cell.value is None else _unescaped(cell_text(cell.value, cell.number_format or ""))

    def padded(line: int, row: Any) -> list[str]:
        texts = [shown(cell) for cell in row[:width]]
        if sum(map(len, texts)) > LARGEST_ROW:
            raise source.too_large(line)
        return texts + [""] * (width - len(texts))

    return without_gaps(Record(line, padded(line, row)) for line, row in enumerate(_cells(sheet, source), 1))


def cell_text(value: object, number_format: str) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return number_text(value, number_format)
    if isinstance(value, datetime.datetime):
        dated = value.time() == datetime.time() and "h" not in number_format.lower()
        return value.date().isoformat() if dated else value.isoformat(" ")
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def _unescaped(text: str) -> str:
    """A workbook stores a control character as _x000D_, and the underscore of such a text as _x005F_."""
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
