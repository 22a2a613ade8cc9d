"""Reads a sheet of an xlsx workbook, with each cell as text, as in a CSV."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from xml.parsers import expat

from orchestrator.core.errors import InputError
from orchestrator.recipe.problems import choices
from orchestrator.sources.columns import find_column
from orchestrator.sources.rows_file import LARGEST_ROW, Row, RowsFile
from orchestrator.sources.table import Record, table_rows, without_gaps

# A quoted text, an escaped character, padding, a colour or condition or currency, or any one character.
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|.', re.DOTALL)
_DIGITS = re.compile(r"[#?,]*(?:(0[0,]*)?(?<!,)(?:\.(0*)[#?]*)?)")
_PLACEHOLDERS = frozenset("0#?,.")
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")
_NOTES_SHEET = re.compile(r"read ?me|instructions|about|info|legend|cover", re.IGNORECASE)


def refuse_large_rows(source: RowsFile) -> None:
    with zipfile.ZipFile(source.path) as archive:
        parts = [part for part in archive.infolist() if part.filename.endswith(".xml")]
        # Most text is not in the sheets but in one list of shared strings, to which cells point by number.
        large: set[str] = set()
        for part in parts:
            if part.filename.lower().endswith("sharedstrings.xml") and part.file_size > LARGEST_ROW:
                large = _Scan(source, ()).read(archive, part)
        for part in parts:
            if "worksheets/" in part.filename and (large or part.file_size > LARGEST_ROW):
                _Scan(source, large).read(archive, part)
    if large:
        raise source.error(None, f"it holds a text of over {LARGEST_ROW:,} characters that no cell uses. Save it anew.")


class _Scan:
    """Counts the characters of each row or shared string as they pass."""

    def __init__(self, source: RowsFile, large_strings: Container[str]) -> None:
        self._source = source
        self._large_strings = large_strings
        self._found: set[str] = set()
        self._line = self._strings = self._size = 0
        self._is_shared = False

    def read(self, archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> set[str]:
        """Raises at a row that is too large. Gives the numbers of the shared strings that are."""
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.CharacterDataHandler = self._start, self._text
        # Whether damage matters is for openpyxl to say: it may be in a sheet that is never read.
        with archive.open(part) as stream, suppress(expat.ExpatError):
            parser.ParseFile(stream)
        return self._found

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        name = name.rpartition(":")[2]
        if name == "row":
            written = attributes.get("r", "")
            self._line, self._size = int(written) if written.isdecimal() else self._line + 1, 0
        elif name == "si":
            self._strings, self._size = self._strings + 1, 0
        elif name == "c":
            self._is_shared = attributes.get("t") == "s"

    def _text(self, text: str) -> None:
        self._size += len(text)
        if self._size > LARGEST_ROW and self._strings:
            self._found.add(str(self._strings - 1))
        elif self._size > LARGEST_ROW or (self._is_shared and text in self._large_strings):
            raise self._source.too_large(self._line)


@dataclass(frozen=True, slots=True)
class _Shown:
    whole_digits: int = 0
    decimals: int = 0
    factor: int = 1
    sign: str = ""


def number_text(value: float, number_format: str) -> str:
    sections = _sections(number_format)
    # They are for positive numbers, negative numbers and zero. The first stands in for any that is missing.
    place = 1 if value < 0 else 2 if value == 0 else 0
    shown = sections[place if place < len(sections) else 0]
    value *= shown.factor
    # A spreadsheet holds 15 digits; more would show the noise of binary fractions.
    text = str(value) if isinstance(value, int) else f"{value:.15g}"
    if "e" not in text:
        whole, _, fraction = text.partition(".")
        fraction = fraction.ljust(shown.decimals, "0")
        text = whole.zfill(shown.whole_digits + whole.startswith("-")) + (f".{fraction}" if fraction else "")
    return text + shown.sign


def is_for_numbers(number_format: str) -> bool:
    """Whether it has a place for a digit. The zeros that follow seconds are their decimals."""
    tokens = _TOKEN.findall(re.sub(r"(?i)(s\]?)[.,]0+", r"\1", number_format))
    return not {"0", "#", "?"}.isdisjoint(tokens[: tokens.index(";")] if ";" in tokens else tokens)


@lru_cache(maxsize=256)
def _sections(number_format: str) -> list[_Shown]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if token.startswith(("[<", "[>", "[=")):
            return [_Shown()]
        if token == ";":
            sections.append([])
        # Padding, colours and locales show nothing. A currency, as in [$€-407], does.
        elif token[0] not in "_*[" or re.match(r"\[\$[^-]", token):
            sections[-1].append(token)
    return [_section(tokens) for tokens in sections]


def _section(tokens: list[str]) -> _Shown:
    """What is not understood, such as a fraction or a comma that divides by a thousand, shows the stored number."""
    places = [place for place, token in enumerate(tokens) if token in _PLACEHOLDERS]
    if not places or not (digits := _DIGITS.fullmatch("".join(tokens[places[0] : places[-1] + 1]))):
        return _Shown()
    around = tokens[: places[0]] + tokens[places[-1] + 1 :]
    words = re.sub(r'[-+()\s"\\]', "", "".join(around))
    whole_digits, decimals = (digits[1] or "").count("0"), len(digits[2] or "")
    # Only a bare % multiplies. One that is quoted or escaped is a label.
    if around.count("%") == 1 == words.count("%"):
        return _Shown(whole_digits, decimals, 100, "%")
    return _Shown(whole_digits, decimals, 1, words) if words in ("", "%") else _Shown()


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

    from orchestrator.sources.workbook_loader import load_workbook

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
