import io
import zlib

import pptx
import pytest
from docx import Document
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from orchestrator.core.errors import ItemError
from orchestrator.core.pages import PAGE_MARK
from orchestrator.core.picture import LARGEST_PICTURE, LONGEST_SIDE
from tests.support.documents import SCAN, docx, line, locked_pdf, paragraph, pdf, png, run, saved, zipped


def drawn(picture):
    image = Image.open(io.BytesIO(data := picture.read()))
    assert (image.get_format_mimetype(), *image.size) == (picture.media_type, picture.width, picture.height)
    assert len(data) <= LARGEST_PICTURE and max(image.size) <= LONGEST_SIDE
    return image.convert("RGB")


def is_near(pixel, colour):
    return all(abs(one - other) < 12 for one, other in zip(pixel, colour, strict=True))


def test_only_pages_whose_text_does_not_tell_are_pictures(read):
    prose = "".join(line("words that were recognised in a scan", y=600 - 12 * row) for row in range(10))
    outlines = "".join(f"{x} 300 m {x} 310 l S " for x in range(600))
    pages = [line("[page 7]"), "", SCAN, SCAN + line("RECEIVED"), SCAN + prose, "1 g 0 0 612 792 re f"]
    reading = read("a.pdf", pdf(*pages, outlines + line("7", y=30)))
    assert [int(number) for _, number in PAGE_MARK.findall(reading.text)] == [1, 2, 3, 4, 5, 6, 7]
    assert [picture.caption for picture in reading.pictures] == ["page 3", "page 4", "page 7"]
    assert "\\[page 7]" in reading.text and "a scan\n[picture not shown]" in reading.text
    assert reading.text[: reading.pictures[1].offset].endswith("[page 4]\nRECEIVED\n")
    assert is_near(drawn(reading.pictures[0]).getpixel((5, 5)), (64, 64, 64))
    assert len({picture.digest for picture in reading.pictures}) == 3


def test_a_font_that_does_not_name_its_characters_makes_a_picture(read):
    names = "/Encoding << /Differences [97 /g1 /g2 /g3] >>"
    font = f"/Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Odd {names} >> >>"
    assert read("a.pdf", pdf(line("abcabc"), font=font)).text == "[page 1]\n[shown as a picture: page 1]\n"


def test_a_pdf_keeps_its_columns_hyphens_form_fields_and_comments(read):
    cells = [("Item", 72, 700), ("Debit", 300, 700), ("Credit", 400, 700), ("Pay", 72, 680), ("12.00", 400, 680)]
    prose = ["a payment is a pay-", "ment, and well-", "known"]
    page = "".join(line(*cell) for cell in cells) + "".join(line(t, y=600 - 12 * n) for n, t in enumerate(prose))
    objects = [
        "<< /Subtype /Widget /FT /Tx /T (name) /V (Ada) /Rect [0 0 99 20] >>",
        "<< /Subtype /Text /Contents (Check this) /Rect [0 0 9 9] >>",
    ]
    keys = {"page_keys": "/Annots [3 0 R 4 0 R]", "catalog_keys": "/AcroForm << /Fields [3 0 R] >>"}
    _, heading, row, rest = read("a.pdf", pdf(page, objects=objects, **keys)).text.split("\n", 3)
    assert heading.index("Credit") == row.index("12.00")
    assert rest == "a payment is a payment, and well-\nknown\n[form field name: Ada]\n[comment: Check this]\n"


def test_a_footnote_mark_does_not_join_a_number(read):
    assert read("a.pdf", pdf(line("Total 750) Tj /F 6 Tf 4 Ts (1"))).text == "[page 1]\nTotal 750<sup>1</sup>\n"


def test_a_word_file_keeps_what_stands_around_its_text(read):
    levels = [(0, "decimal", "%1."), (1, "lowerLetter", "%1(%2)")]
    numbering = "".join(
        f'<w:lvl w:ilvl="{n}"><w:start w:val="1"/><w:numFmt w:val="{form}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for n, form, text in levels
    )
    listed = '<w:numPr><w:ilvl w:val="{}"/><w:numId w:val="5"/></w:numPr>'.format
    box = f"<w:txbxContent>{paragraph('Boxed')}</w:txbxContent>"
    cell = "<w:tc><w:tcPr><w:gridSpan w:val='{}'/></w:tcPr>{}</w:tc>".format
    body = [
        paragraph("Terms", '<w:pStyle w:val="Kop1"/>'),
        paragraph("First", listed(1)),
        paragraph(f"<w:del><w:r><w:delText>30</w:delText></w:r></w:del><w:ins>{run('60')}</w:ins>"),
        paragraph(run("Second") + '<w:r><w:footnoteReference w:id="9"/></w:r>', listed(1)),
        paragraph(
            f"<mc:AlternateContent><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></mc:AlternateContent>"
        ),
        paragraph(
            f"<w:fldSimple>{run('10')}</w:fldSimple>"
            + '<w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>2</w:t></w:r>'
        ),
        paragraph("<m:oMath><m:f><m:num><m:t>a</m:t></m:num><m:den><m:t>b</m:t></m:den></m:f></m:oMath>"),
        f"<w:tbl><w:tr>{cell(2, paragraph('a|b'))}<w:sdt>{cell(1, paragraph('c'))}</w:sdt></w:tr></w:tbl>",
    ]
    data = docx(
        "".join(body),
        styles=f'<w:style w:styleId="Kop1"><w:name w:val="heading 1"/><w:pPr>{listed(0)}</w:pPr></w:style>',
        numbering=f'<w:abstractNum w:abstractNumId="0">{numbering}</w:abstractNum>'
        '<w:num w:numId="5"><w:abstractNumId w:val="0"/></w:num>',
        footnotes=f'<w:footnote w:id="9">{paragraph("Net")}</w:footnote>',
        footer=paragraph("Draft"),
    )
    assert [each for each in read("a.docx", data).text.splitlines() if each] == [
        "# 1. Terms",
        "  1(a) First",
        "[deleted: 30][inserted: 60]",
        "  1(b) Second[footnote 1]",
        "[text box] Boxed",
        "10<sup>2</sup>",
        "(a)/(b)",
        "| a\\|b |  | c |",
        "[footnote 1] Net",
        "[footer] Draft",
    ]


def test_a_word_file_is_shown_if_it_is_only_a_picture(read):
    document = Document()
    document.add_picture(io.BytesIO(png("blue")))
    assert drawn(read("a.docx", saved(document)).pictures[0]).getpixel((0, 0)) == (0, 0, 255)
    document.add_paragraph("Words")
    reading = read("a.docx", saved(document))
    assert (reading.text, reading.pictures) == ("[picture not shown]\n\nWords\n", ())


def test_slides_keep_their_groups_charts_and_notes(read):
    deck, figures = pptx.Presentation(), CategoryChartData()
    first, second = (deck.slides.add_slide(deck.slide_layouts[layout]) for layout in (5, 6))
    first.shapes.title.text = "Sales"
    first.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    figures.categories = ["May", "June", "July"]
    figures.add_series("Tea", (1, None, 3))
    first.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 9, 9, figures)
    first.notes_slide.notes_text_frame.text = "Pause here"
    second.shapes.add_picture(io.BytesIO(png()), 0, 0)
    reading = read("no-ending", saved(deck))
    assert [each for each in reading.text.splitlines() if each][:10] == [
        "[slide 1]",
        "# Sales",
        "Grouped",
        "[chart]",
        "|  | May | June | July |",
        "| Tea | 1 |  | 3 |",
        "[speaker notes]",
        "Pause here",
        "[slide 2]",
        "[shown as a picture: slide 2, picture 1]",
    ]
    assert drawn(reading.pictures[0]).getpixel((0, 0)) == (255, 0, 0)


def test_a_web_page_keeps_what_its_tags_say(read):
    page = (
        """<title>T</title><meta name=Author content=Ada><meta name=viewport content=wide>
        <script>code</script><h2>Café</h2><nav>one</nav><footer>two</footer>
        <table><tr><td rowspan=2>a<td>b<tr><td>c</table><p><img src="data:image/png;base64,AAAA" alt="a cat">
        <p><input type=checkbox checked>Yes <input value=Ada><p>[page 2]</html><p>"""
        + "<span>" * 2500
        + "after"
    )
    assert [each.strip() for each in read("a.html", page).text.splitlines() if each][1:] == [
        "[title: T]",
        "[author: Ada]",
        "## Café",
        "one",
        "two",
        "| a | b |",
        "| --- | --- |",
        "|  | c |",
        "[picture not shown: a cat]",
        "[x] Yes  [Ada]",
        "\\[page 2]",
        "after",
    ]


@pytest.mark.parametrize(
    ("mode", "value", "form", "colour"),
    [
        ("CMYK", (0, 255, 255, 0), "JPEG", (255, 0, 0)),
        ("RGBA", (0, 0, 0, 0), "PNG", (255, 255, 255)),
        ("I;16", 32_000, "PNG", (125, 125, 125)),
        ("I;16B", 32_000, "TIFF", (125, 125, 125)),
        ("RGB", (0, 0, 255), "BMP", (0, 0, 255)),
        ("RGB", (0, 0, 255), "WEBP", (0, 0, 255)),
    ],
)
def test_an_image_keeps_its_colours_whatever_its_name(read, mode, value, form, colour):
    image = Image.new(mode, (40, 40), value)
    image.putpixel((39, 39), 65_535 if mode.startswith("I") else (0, 0, 0, 255)[: len(value)])
    assert is_near(drawn(read("a.txt", saved(image, form)).pictures[0]).getpixel((0, 0)), colour)


def test_images_are_turned_scaled_and_cut(read):
    exif, photo = Image.Exif(), Image.new("RGB", (2000, 1000), "white")
    exif[0x0112] = 6
    photo.paste("black", (0, 0, 200, 200))
    for form in ("JPEG", "TIFF"):
        turned = drawn(read("a.jpg", saved(photo, form, exif=exif)).pictures[0])
        assert turned.size == (784, 1568) and is_near(turned.getpixel((780, 5)), (0, 0, 0))
    assert [drawn(each).size for each in read("b.png", png(size=(100, 2000))).pictures] == [(100, 1568), (100, 510)]
    frames = {"save_all": True, "append_images": [Image.new("L", (9, 9), 200)]}
    fax = read("c.tif", saved(Image.new("L", (9, 9)), "TIFF", **frames))
    assert [(each.caption, drawn(each).getpixel((0, 0))[0]) for each in fax.pictures] == [
        ("page 1", 0),
        ("page 2", 200),
    ]
    assert "1 more frames" in read("d.gif", saved(Image.new("L", (9, 9)), "GIF", **frames)).text


def with_size(image, side):
    header = b"IHDR" + side.to_bytes(4) * 2 + image[24:29]
    return image[:12] + header + zlib.crc32(header).to_bytes(4) + image[33:]


def unpacking_to_a_gibibyte():
    data = bytearray(docx(paragraph("a")))
    at = data.rindex(b"PK\1\2") + 24
    data[at : at + 4] = (2**30).to_bytes(4, "little")
    return bytes(data)


DEFLATED = zlib.compress(line("words " * 9).encode())
OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)
UNREADABLE = {
    "locked.pdf": (locked_pdf, "it is encrypted"),
    "cut.pdf": (lambda: pdf(line("a"), line("b"))[:400], "its end is missing"),
    "spoiled.pdf": (lambda: pdf(line("a"), DEFLATED[:9] + bytes(9) + DEFLATED[18:]), "does not unpack"),
    "holed.pdf": (lambda: pdf(line("a"), line("b")).replace(b"6 0 obj", bytes(7)), "a part of it is missing"),
    "bomb.pdf": (lambda: pdf(zlib.compress(bytes(65 * 2**20), 1)), "unpacks to more than 64 MiB"),
    "error-page.pdf": (lambda: b"<html>Not found</html>", "does not start as a PDF"),
    "blank.pdf": (lambda: pdf(""), "blank"),
    "long.pdf": (lambda: pdf(*[""] * 5001), "more than 5,000 pages"),
    "empty.docx": (lambda: b"", "it is empty"),
    "cut.docx": (lambda: docx(paragraph("a"))[:300], "it is damaged"),
    "bad-xml.docx": (lambda: docx("<w:p>"), "it is damaged"),
    "other.pptx": (lambda: zipped({"a": "b"}), "no Word or PowerPoint document"),
    "bomb.docx": (unpacking_to_a_gibibyte, "unpacks to more than"),
    "locked.docx": (lambda: OLD_OFFICE, "encrypted"),
    "old.doc": (lambda: OLD_OFFICE, "save it as .docx"),
    "photo.jpg": (lambda: b"\0\0\0\x18ftypheic" + bytes(20), "save it as JPEG"),
    "cut.png": (lambda: png()[:50], "it is damaged"),
    "bomb.png": (lambda: with_size(png(), 50_000), "million pixels"),
    "app.html": (lambda: b"<script>start()</script>", "items.html"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_file_that_cannot_be_read_says_why(read, name):
    make, cause = UNREADABLE[name]
    with pytest.raises(ItemError, match=cause):
        read(name, make())
