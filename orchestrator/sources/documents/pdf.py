"""A PDF's pages as text. A page whose text does not tell what is on it becomes a picture."""

import ctypes
import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

import pypdfium2 as pdfium
from pypdfium2 import raw

from orchestrator.core.errors import ItemError
from orchestrator.core.picture import LONGEST_SIDE
from orchestrator.sources.documents.conversion import (
    ENCRYPTED,
    Conversion,
    Figure,
    Writer,
    damaged,
    not_shown,
    require_few,
    require_short,
)
from orchestrator.sources.documents.image import JPEG, as_jpeg

# A stamp or a caption has fewer letters than the first, and a page's number fewer than the second.
FEW_LETTERS, HARDLY_ANY = 200, 20
# The share of a page's height, at its top and at its foot, that running heads and filing stamps take.
MARGIN = 0.1
# Letters that were turned into outlines take some twenty segments each.
MANY_SEGMENTS = 1_000
# PDFium puts this for a hyphen at a line's end, and joins the lines.
_BROKEN_WORD = re.compile(r"(\w*)[\x02\ufffe](\w*)")


@dataclass(frozen=True, slots=True)
class Page:
    text: str
    notes: list[str]
    """Its form fields and comments, and what is not shown."""
    figure: Figure | None


def convert(data: bytes) -> Conversion:
    with closing(_open(data)) as pdf:
        require_few(len(pdf), "pages")
        pages, length = [], 0
        for index in range(len(pdf)):
            with closing(pdf[index]) as page:
                pages.append(_read(page, index))
            require_short(length := length + len(pages[-1].text))
        attachments = [pdf.get_attachment(index).get_name() for index in range(pdf.count_attachments())]
    if not any(page.text.strip() or page.notes or page.figure for page in pages):
        raise ItemError("all its pages are blank; leave it out with items.exclude")
    writer = Writer()
    words = {word.lower() for page in pages for word in re.findall(r"\w+", page.text)}
    for number, each in enumerate(pages, 1):
        writer.start("page", number)
        writer.add(_BROKEN_WORD.sub(lambda found: _mended(found[1], found[2], words), each.text))
        if each.figure:
            writer.show(each.figure, f"page {number}")
        writer.add("\n".join(each.notes))
    writer.add("\n".join(not_shown("attached file", name) for name in attachments))
    return writer.finish()


def draw(data: bytes, place: str) -> bytes:
    with closing(_open(data)) as pdf:
        page = pdf[int(place)]
        return as_jpeg(page.render(scale=_scale(page)).to_pil().convert("RGB"))


def _open(data: bytes) -> pdfium.PdfDocument:
    if b"%PDF-" not in data[:1100]:
        raise damaged("it does not start as a PDF does" if data else "it is empty")
    # PDFium would make do with the pages that are left, or with an earlier version.
    if data.rfind(b"%%EOF") < data.rfind(b"endobj") > data.rfind(b"trailer"):
        raise damaged("its end is missing")
    try:
        pdf = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise ItemError(ENCRYPTED) from None
        raise damaged("it cannot be opened as a PDF") from None
    if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
        raise ItemError("it is an XFA form, whose pages only Adobe's programs fill in; print it to a PDF there")
    pdf.init_forms()
    return pdf


def _read(page: pdfium.PdfPage, index: int) -> Page:
    letters = page.get_textpage()
    text, notes = letters.get_text_range(errors="replace"), list(_annotations(page))
    images = list(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    if _is_garbled(letters, text):
        text, is_picture = "", True
    elif text.strip():
        is_picture = _is_mostly_picture(page, letters, images)
    else:
        is_picture = bool(images) or not _is_blank(page)
    if not is_picture:
        pictures = [not_shown("picture" if len(images) == 1 else f"{len(images)} pictures")] if images else []
        return Page(text, notes + pictures, None)
    width, height = (math.ceil(side * _scale(page)) for side in page.get_size())
    return Page(text, notes, Figure(str(index), JPEG, width, height))


def _scale(page: pdfium.PdfPage) -> float:
    """Sizes are rounded up when a page is drawn."""
    return float((LONGEST_SIDE - 0.5) / max(page.get_size()))


def _is_blank(page: pdfium.PdfPage) -> bool:
    darkest, _ = page.render(scale=_scale(page) / 2).to_pil().convert("L").getextrema()
    return bool(darkest == 255)


def _is_garbled(letters: pdfium.PdfTextPage, text: str) -> bool:
    """A font need not say which characters its shapes stand for."""
    count, printed = letters.count_chars(), "".join(text.split())
    sample = range(0, count, 1 + count // 200)
    unmapped = sum(raw.FPDFText_HasUnicodeMapError(letters, index) == 1 for index in sample)
    odd = sum(unicodedata.category(each) in ("Cc", "Co") or each == "\ufffd" for each in printed)
    return unmapped > len(sample) / 4 or odd > len(printed) / 4


def _is_mostly_picture(page: pdfium.PdfPage, letters: pdfium.PdfTextPage, images: list[pdfium.PdfObject]) -> bool:
    left, bottom, right, top = page.get_bbox()
    width, height = right - left, top - bottom
    across, down = (MARGIN * width, 0) if page.get_rotation() % 180 else (0, MARGIN * height)
    body = len("".join(letters.get_text_bounded(left + across, bottom + down, right - across, top - down).split()))
    if body >= FEW_LETTERS:
        return False
    covered = sum(map(_area, images)) / (width * height)
    if covered >= 0.5 or body >= HARDLY_ANY:
        return bool(covered >= 0.5)
    segments = sum(raw.FPDFPath_CountSegments(path) for path in page.get_objects([raw.FPDF_PAGEOBJ_PATH]))
    return bool(covered >= 0.1 or segments >= MANY_SEGMENTS)


def _area(image: pdfium.PdfObject) -> float:
    """An image is a unit square, which its own matrix and those of the forms around it stretch."""
    area = 1.0
    while image is not None:
        matrix = image.get_matrix()
        area, image = area * abs(matrix.a * matrix.d - matrix.b * matrix.c), image.container
    return area


def _annotations(page: pdfium.PdfPage) -> Iterator[str]:
    """What was typed into a form or onto the page is no part of the page's text."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        subtype = raw.FPDFAnnot_GetSubtype(annotation)
        if subtype == raw.FPDF_ANNOT_WIDGET:
            yield from _field(page.pdf.formenv, annotation)
        elif subtype not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            if comment := _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents").strip():
                yield f"[comment: {comment}]"
            elif subtype in (raw.FPDF_ANNOT_STAMP, raw.FPDF_ANNOT_INK):
                yield not_shown("stamp or handwriting")
            elif subtype == raw.FPDF_ANNOT_STRIKEOUT:
                yield "[some of this page's text is struck out]"
        raw.FPDFPage_CloseAnnot(annotation)


def _field(form: pdfium.PdfFormEnv | None, widget: object) -> Iterator[str]:
    name, label, value = (_string(raw.FPDFAnnot_GetStringValue, widget, key) for key in (b"T", b"TU", b"V"))
    # A widget may have these from its parent, but some programs drop the form that says so.
    if form and (kind := raw.FPDFAnnot_GetFormFieldType(form, widget)) > 0:
        name = _string(raw.FPDFAnnot_GetFormFieldName, form, widget)
        label = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget)
        value = _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
        if kind == raw.FPDF_FORMFIELD_RADIOBUTTON and not raw.FPDFAnnot_IsChecked(form, widget):
            return
        if kind in (raw.FPDF_FORMFIELD_LISTBOX, raw.FPDF_FORMFIELD_COMBOBOX):
            options = range(raw.FPDFAnnot_GetOptionCount(form, widget))
            chosen = (index for index in options if raw.FPDFAnnot_IsOptionSelected(form, widget, index))
            value = ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, widget, index) for index in chosen) or value
    if value.strip():
        yield f"[form field {label or name}: {value}]"


def _string(getter: Callable[..., int], *arguments: object) -> str:
    """PDFium is asked once for the size of a string, and once more for the string."""
    buffer = ctypes.create_string_buffer(size := getter(*arguments, None, 0))
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", errors="replace")


def _mended(start: str, end: str, words: set[str]) -> str:
    """The hyphen may be part of the word, so it goes only if the document has the word without it elsewhere."""
    return start + end if start.isalpha() and end.isalpha() and (start + end).lower() in words else f"{start}-\n{end}"
