"""Tells which kind of document a file is, from its first bytes and its ending."""

import re
from importlib.util import find_spec

from orchestrator.core.frozen import frozen
from orchestrator.recipe.paths import suffix
from orchestrator.recipe.schema import Recipe
from orchestrator.sources.documents.conversion import DocumentKind

HEAD = 4096
PACKAGES = ("bs4", "lxml", "markdownify", "PIL", "pptx", "pypdfium2")
INSTALL = "run this in your clone of orchestrator: pip install '.[documents]'"


@frozen
class FileType:
    name: str
    kind: DocumentKind | None
    """None if it cannot be read."""
    advice: str = ""


PDF = FileType("a PDF document", "pdf")
OFFICE = FileType("an Office document", "office")
IMAGE = FileType("an image", "image")
HTML = FileType("an HTML page", "html")
_SAVE_AS = "save it as .docx, .pptx or PDF, such as with `soffice --headless --convert-to pdf FILE`"
_OLD_OFFICE = FileType("an Office document in the old format", None, _SAVE_AS)
# Office wraps an encrypted document in the container of its old formats.
_LOCKED_OFFICE = FileType(
    "an encrypted Office document, or an old one under a new ending", None, "save a copy without a password"
)
_WORKBOOK = FileType("a workbook", None, "name it under items.rows, as .xlsx or .csv")
_OTHER_IMAGE = FileType("an image in a format that is not read", None, "save it as JPEG or PNG")

_OFFICE_ENDINGS = (".docx", ".docm", ".dotx", ".dotm", ".pptx", ".pptm", ".ppsx", ".ppsm", ".potx", ".potm")
_WORKBOOK_ENDINGS = (".xls", ".xlsx", ".xlsm", ".xlsb", ".ods")
_BY_ENDING = {
    ".pdf": PDF,
    **dict.fromkeys(_OFFICE_ENDINGS, OFFICE),
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".webp", ".gif", ".tif", ".tiff", ".bmp"), IMAGE),
}
BINARY_ENDINGS = (*_BY_ENDING, *_WORKBOOK_ENDINGS, ".doc", ".ppt", ".odt", ".odp", ".epub", ".heic", ".avif")
_SIGNATURES = (
    (rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II[*+]\0|MM\0[*+]|BM.{12}[\x0c(48@l|]\0\0\0", IMAGE),
    (rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1|avi[fs])|\0\0\0\x0c(jP  |JXL )|8BPS", _OTHER_IMAGE),
    (rb"PK\x03\x04.{26}mimetype.{0,64}application/vnd\.oasis", FileType("an OpenDocument file", None, _SAVE_AS)),
    (rb"PK\x03\x04.{26}mimetype.{0,64}application/epub", FileType("an EPUB book", None, "convert it to PDF or HTML")),
    (rb"PK\x03\x04.{26}(\[Content_Types\]\.xml|_rels/|docProps/|word/|ppt/)", OFFICE),
    (rb"\xd0\xcf\x11\xe0", _OLD_OFFICE),
)
_PLAIN_TARGETS = (".md", ".markdown", ".txt", ".json", ".jsonl", ".csv", ".tsv")


def type_of(path: str, head: bytes) -> FileType | None:
    """None for plain text, for HTML, and for a binary file that is no document."""
    ending = suffix(path)
    # Readers of PDF allow other bytes ahead of its header, but a text may speak of that header too.
    if re.match(rb"(\xef\xbb\xbf)?\s*%PDF-\d", head) or re.match(
        rb"(?s)(?!PK).{0,1024}%PDF-\d\.\d\s+%[\x80-\xff]", head
    ):
        return PDF
    if b"\0" in head:
        if ending in _WORKBOOK_ENDINGS:
            return _WORKBOOK
        for signature, found in _SIGNATURES:
            if re.match(signature, head, re.DOTALL):
                return _LOCKED_OFFICE if found is _OLD_OFFICE and ending in _OFFICE_ENDINGS else found
    # An error page that was saved as report.pdf must not pass for the report.
    return _BY_ENDING.get(ending)


def is_html(path: str) -> bool:
    return suffix(path) in (".html", ".htm", ".xhtml")


def has_packages() -> bool:
    return all(find_spec(name) for name in PACKAGES)


def prefers_html_as_text(recipe: Recipe) -> bool:
    """Whether nothing in a recipe without `items.html` points to work on the markup."""
    items = recipe.items
    if recipe.script or recipe.command or recipe.procedure or recipe.examples or items.matching or items.findings:
        return False
    return bool(recipe.output) or suffix(items.target or "") in _PLAIN_TARGETS


def may_convert_html_unasked(recipe: Recipe) -> bool:
    """Whether the recipe could list an HTML file, and would read it as text without saying so in `items.html`."""
    items = recipe.items
    may_list = items.command or any(is_html(glob) or not re.search(r"\.\w+$", glob) for glob in items.files or ())
    return bool(may_list) and items.html is None and prefers_html_as_text(recipe) and has_packages()
