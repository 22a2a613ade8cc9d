"""The text of a PDF's page, which the file has only as letters at positions."""

import re
import unicodedata
from itertools import pairwise

import pypdfium2 as pdfium
from pypdfium2 import raw

# In points: about the width of a letter in a table.
COLUMN = 5
WIDEST_LINE = 200
_NUMBER = re.compile(r"\d[-\u2212\d,.]*\d")
# PDFium puts this for a hyphen at a line's end, and joins the lines.
_BROKEN_WORD = re.compile(r"(\b\w+|)[\x02\ufffe](\w*)")


def text_of(letters: pdfium.PdfTextPage) -> str:
    text: str = letters.get_text_range(errors="replace")
    if len(text) != letters.count_chars():
        return text  # Its characters cannot be matched with their positions.
    characters = list(text)
    for number in _NUMBER.finditer(text):
        # Without a mark, 750 with footnote 1 would read as 7501.
        if _is_raised(letters, number.end() - 1, number.start()):
            first = next(at for at in range(*number.span()) if _is_raised(letters, at, number.start()))
            characters[first] = f"<sup>{characters[first]}"
            characters[number.end() - 1] += "</sup>"
    return re.sub(r"[^\r\n]+", lambda line: _in_columns(letters, line, characters[line.start() : line.end()]), text)


def _box(letters: pdfium.PdfTextPage, index: int) -> raw.FS_RECTF:
    raw.FPDFText_GetLooseCharBox(letters.raw, index, box := raw.FS_RECTF())
    return box


def _is_raised(letters: pdfium.PdfTextPage, index: int, base: int) -> bool:
    box, line = _box(letters, index), _box(letters, base)
    height = line.top - line.bottom
    is_smaller = box.top - box.bottom < 0.9 * height
    return bool(is_smaller and box.left > line.left + 1 and box.bottom > line.bottom + 0.2 * height)


def _in_columns(letters: pdfium.PdfTextPage, line: re.Match[str], characters: list[str]) -> str:
    """A line with wide gaps keeps its columns. Otherwise an amount beside an empty cell could be in either."""
    right, columns = None, {}
    for word in re.finditer(r"\S+", line[0]):
        box = _box(letters, line.start() + word.start())
        if right is None or box.left - right > max(COLUMN, box.top - box.bottom):
            columns[word.start()] = int(min(WIDEST_LINE, max(0, box.left / COLUMN)))
        right = _box(letters, line.start() + word.end() - 1).right
    if len(columns) < 2:
        return "".join(characters)
    text = ""
    for start, end in pairwise([*columns, len(characters)]):
        text = f"{text.ljust(columns[start])}{''.join(characters[start:end]).rstrip()}  "
    return text


def is_garbled(letters: pdfium.PdfTextPage, text: str) -> bool:
    """A font need not say which characters its shapes stand for."""
    count, printed = letters.count_chars(), "".join(text.split())
    sample = range(0, count, 1 + count // 200)
    unmapped = sum(raw.FPDFText_HasUnicodeMapError(letters, index) == 1 for index in sample)
    odd = sum(unicodedata.category(each) in ("Cc", "Co") or each == "\ufffd" for each in printed)
    return unmapped > len(sample) / 4 or odd > len(printed) / 4


def with_whole_words(pages: list[str]) -> list[str]:
    """A hyphen at a line's end may be part of the word, so it goes only if the word is found without it elsewhere."""
    words = {word.lower() for page in pages for word in re.findall(r"[^\W\d]+", page)}

    def mended(found: re.Match[str]) -> str:
        start, end = found.groups()
        return start + end if start and end and (start + end).lower() in words else f"{start}-\n{end}"

    return [_BROKEN_WORD.sub(mended, page) for page in pages]
