"""A PDF's pages as text. A page whose text does not tell what is on it becomes a picture."""

import math
import re
import zlib
from contextlib import closing

import pypdfium2 as pdfium
from pypdfium2 import raw

from orchestrator.core.errors import ItemError
from orchestrator.core.frozen import frozen
from orchestrator.core.picture import LONGEST_SIDE
from orchestrator.sources.documents.conversion import (
    ENCRYPTED,
    LARGEST_PAGE,
    LARGEST_UNPACKED,
    SPLIT_IT,
    Conversion,
    Figure,
    Writer,
    damaged,
    not_shown,
    require_few,
    require_short,
)
from orchestrator.sources.documents.image import JPEG, as_jpeg
from orchestrator.sources.documents.pdf_annotations import annotations
from orchestrator.sources.documents.pdf_text import is_garbled, text_of, with_whole_words

# A stamp or a caption has fewer letters than the first, and a page's number fewer than the second.
FEW_LETTERS, HARDLY_ANY = 200, 20
# The share of a page's height, at its top and at its foot, that running heads and filing stamps take.
MARGIN = 0.1
# Letters that were turned into outlines take some twenty segments each.
MANY_SEGMENTS = 1_000
_COMPRESSED = re.compile(rb"/Filter\s*\[?\s*/FlateDecode(?:(?!endobj|stream).){0,500}>>\s*stream\r?\n", re.DOTALL)
_BULKY = re.compile(rb"/(Image|EmbeddedFile|Params|3D)\b")


@frozen
class Page:
    text: str
    notes: list[str]
    """Its form fields and comments, and what is not shown."""
    figure: Figure | None


def convert(data: bytes) -> Conversion:
    with closing(_open(data)) as pdf:
        require_few(len(pdf), "pages")
        if raw.FPDF_GetSecurityHandlerRevision(pdf) == -1:  # The streams of others are enciphered.
            _require_sound_streams(data)
        pages, length = [], 0
        for index in range(len(pdf)):
            with closing(pdf[index]) as page:
                pages.append(_read(page, index))
            require_short(length := length + len(pages[-1].text))
        attachments = [pdf.get_attachment(index).get_name() for index in range(pdf.count_attachments())]
    if not any(page.text.strip() or page.notes or page.figure for page in pages):
        raise ItemError("all its pages are blank; leave it out with items.exclude")
    writer = Writer()
    for number, (each, text) in enumerate(zip(pages, with_whole_words([page.text for page in pages]), strict=True), 1):
        writer.start("page", number)
        writer.add(text)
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


def _require_sound_streams(data: bytes) -> None:
    """PDFium gives what it can of a damaged page, which may be nothing, and reports no error."""
    if any(data.count(word) < 2 * data.count(b"end" + word) for word in (b"obj", b"stream")):
        raise damaged("a part of it is missing")
    for found in _COMPRESSED.finditer(data):
        start = found.end()
        is_bulky = _BULKY.search(data, data.rfind(b"obj", 0, found.start()), start)
        stream = data[start : data.find(b"endstream", start)].rstrip()
        try:
            _unpack(stream, LARGEST_UNPACKED if is_bulky else LARGEST_PAGE)
        except zlib.error:
            raise damaged(f"the compressed data at byte {start:,} does not unpack") from None


def _unpack(stream: bytes, most: int) -> None:
    """Keeps nothing. PDFium would take minutes to give up on a stream that unpacks to more."""
    inflater, size = zlib.decompressobj(), 0
    for start in range(0, len(stream), 2**14):
        if not inflater.eof and (size := size + len(inflater.decompress(stream[start : start + 2**14]))) > most:
            raise ItemError(f"a part of it unpacks to more than {most // 2**20} MiB; {SPLIT_IT}")


def _read(page: pdfium.PdfPage, index: int) -> Page:
    letters = page.get_textpage()
    text, notes = text_of(letters), list(annotations(page))
    images = list(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    if is_garbled(letters, text):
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
