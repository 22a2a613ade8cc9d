"""Long documents with records planted in them, and models that find the records in three ways."""

import ctypes
import io
import random
import re
import zlib
from dataclasses import dataclass

from orchestrator.core.pages import PAGE_MARK, page_mark
from tests.support.project import items_in

WORDS = "valve pump seal gasket rotor flange bearing shaft nozzle filter gauge housing spring washer".split()  # noqa: SIM905
RECORD = {
    "type": "object",
    "properties": {"code": {"type": "integer"}, "text": {"type": "string"}},
    "required": ["code", "text"],
}
RECORDS = {"type": "object", "properties": {"records": {"type": "array", "items": RECORD}}, "required": ["records"]}
WHOLE = re.compile(r"FAULT (\d+):([^:]*?)\sEND")
BEGUN = re.compile(r"FAULT (\d+):([^:]*?)(?:\sEND|\Z)")
WORDS_IN_A_LINE = 10


@dataclass(frozen=True)
class Planted:
    pages: list[list[str]]
    records: list[dict]

    @property
    def text(self):
        return "\n".join("\n".join([page_mark("page", n), *lines, ""]) for n, lines in enumerate(self.pages, 1))


def plant(seed, pages, lines_in_a_page=40, longest=6, filler=4):
    """A record lies across every page break. A quarter of the records are the one before them once more."""
    chance, lines, records = random.Random(seed), [], []

    def words():
        return " ".join(chance.choices(WORDS, k=WORDS_IN_A_LINE))

    body = []
    while len(lines) < (pages - 1) * lines_in_a_page + 1:
        if not records or chance.random() > 0.25:
            code, body = 1000 + len(records), [words() for _ in range(chance.randint(2, longest))]
        left = -len(lines) % lines_in_a_page or lines_in_a_page
        gap = chance.randint(0, filler)
        if left - gap - len(body) < 1:
            gap = max(0, left - chance.randint(1, len(body) - 1))
        lines += [words() for _ in range(gap)]
        lines += [f"FAULT {code}: {body[0]}", *body[1:-1], f"{body[-1]} END"]
        records.append({"code": code, "text": " ".join(body)})
    return Planted([lines[n : n + lines_in_a_page] for n in range(0, len(lines), lines_in_a_page)], records)


def as_pdf(pages):
    import pypdfium2 as pdfium
    from pypdfium2 import raw

    pdf = pdfium.PdfDocument.new()
    for lines in pages:
        page = pdf.new_page(612, 792)
        for number, line in enumerate(lines):
            text = raw.FPDFPageObj_NewTextObj(pdf, b"Helvetica", 10)
            wide = ctypes.create_string_buffer(f"{line}\0".encode("utf-16-le"))
            raw.FPDFText_SetText(text, ctypes.cast(wide, raw.FPDF_WIDESTRING))
            raw.FPDFPageObj_Transform(text, 1, 0, 0, 1, 50, 740 - 16 * number)
            raw.FPDFPage_InsertObject(page, text)
        page.gen_content()
    pdf.save(stream := io.BytesIO())
    return stream.getvalue()


def records_in(text, pattern=WHOLE):
    found = pattern.findall(PAGE_MARK.sub("", text))
    return [{"code": int(code), "text": " ".join(words.split())} for code, words in found]


def naive(seen):
    """Every whole record anywhere in the request."""
    return records_in(seen.last_user)


def careful(seen):
    """As it is told: each record that begins in the part, as far as it goes."""
    return records_in(items_in(seen)[0].text, BEGUN)


def rewording(seen):
    """Like `careful`, with words of its own that differ from one request to the next."""
    ending = ["", " (sic)", " and so on", " is at fault"][zlib.crc32(seen.last_user.encode()) % 4]
    return [{**record, "text": record["text"].capitalize() + ending} for record in careful(seen)]


def finding(reader):
    return lambda seen: {"items": [{"id": item.id, "result": {"records": reader(seen)}} for item in items_in(seen)]}
