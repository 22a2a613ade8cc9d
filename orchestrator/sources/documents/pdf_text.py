"""The text of a PDF's page, which the file has only as letters at positions."""

import re
import unicodedata

import pypdfium2 as pdfium
from pypdfium2 import raw

# In points: about the width of a letter in a table.
COLUMN = 5
WIDEST_LINE = 200
# PDFium puts this for a hyphen at a line's end, and joins the lines.
_BROKEN_WORD = re.compile(r"(\b\w+|)[\x02\ufffe](\w*)")


def text_of(letters: pdfium.PdfTextPage) -> str:
    """A line with wide gaps keeps its columns. Otherwise an amount beside an empty cell could be in either."""
    text: str = letters.get_text_range(errors="replace")
    if len(text) != letters.count_chars():
        return text  # Its characters cannot be matched with their positions.
    return re.sub(r"[^\r\n]+", lambda line: _in_columns(letters, line), text)


def _in_columns(letters: pdfium.PdfTextPage, line: re.Match[str]) -> str:
    box, right, starts = raw.FS_RECTF(), None, {}
    for word in re.finditer(r"\S+", line[0]):
        raw.FPDFText_GetLooseCharBox(letters.raw, line.start() + word.start(), box)
        if right is None or box.left - right > max(COLUMN, box.top - box.bottom):
            starts[word.start()] = int(min(WIDEST_LINE, max(0, box.left / COLUMN)))
        raw.FPDFText_GetLooseCharBox(letters.raw, line.start() + word.end() - 1, box)
        right = box.right
    if len(starts) < 2:
        return line[0]
    text = ""
    for start, end in zip(starts, [*list(starts)[1:], None], strict=True):
        text = f"{text.ljust(starts[start])}{line[0][start:end].rstrip()}  "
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
