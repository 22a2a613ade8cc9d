"""Small documents of each kind, made on the spot."""

import io
import zipfile

from PIL import Image

FONT = "/Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >>"
SCAN = "q 612 0 0 792 0 0 cm BI /W 2 /H 1 /BPC 8 /CS /G /F /AHx ID 40C0> EI Q "


def line(text, x=72, y=400):
    return f"BT /F 10 Tf {x} {y} Td ({text}) Tj ET "


def pdf(*pages, page_keys="", catalog_keys="", trailer_keys="", objects=(), font=FONT):
    """Each page is a content stream, or bytes that are deflated already. `objects` are numbered from 3."""
    first = 3 + len(objects)
    kids = " ".join(f"{first + 2 * index} 0 R" for index in range(len(pages)))
    bodies = [
        f"<< /Type /Catalog /Pages 2 0 R {catalog_keys} >>",
        f"<< /Type /Pages /Count {len(pages)} /Kids [{kids}] >>",
    ]
    bodies += objects
    for content in pages:
        resources = f"/MediaBox [0 0 612 792] /Resources << {font} >> {page_keys}"
        bodies.append(f"<< /Type /Page /Parent 2 0 R {resources} /Contents {len(bodies) + 2} 0 R >>")
        keys, stream = (
            ("/Filter /FlateDecode", content.decode("latin-1")) if isinstance(content, bytes) else ("", content)
        )
        bodies.append(f"<< /Length {len(stream)} {keys} >>\nstream\n{stream}\nendstream")
    text, table = "%PDF-1.4\n", ""
    for number, body in enumerate(bodies, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    size = len(bodies) + 1
    trailer = f"trailer\n<< /Size {size} /Root 1 0 R {trailer_keys} >>\nstartxref\n{len(text)}\n%%EOF\n"
    return f"{text}xref\n0 {size}\n0000000000 65535 f \n{table}{trailer}".encode("latin-1")


def locked_pdf():
    keys = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'11' * 32}> /U <{'22' * 32}> >> /ID [<01> <01>]"
    return pdf(line("secret"), trailer_keys=keys)


def saved(thing, *arguments, **options):
    thing.save(stream := io.BytesIO(), *arguments, **options)
    return stream.getvalue()


def png(colour="red", size=(40, 30)):
    return saved(Image.new("RGB", size, colour), "PNG")


def zipped(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return stream.getvalue()


def docx(body, **parts):
    """`body` and the other parts, such as `footnotes`, are the XML inside their root elements."""
    office = "http://schemas.openxmlformats.org/officeDocument/2006"
    names = (
        f'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" xmlns:m="{office}/math" '
        'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
    )

    def relationships(targets):
        each = (f'<Relationship Id="{k}" Type="{office}/relationships/{k}" Target="{v}"/>' for k, v in targets.items())
        space = "http://schemas.openxmlformats.org/package/2006/relationships"
        return f'<Relationships xmlns="{space}">{"".join(each)}</Relationships>'

    main = "application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"
    return zipped(
        {
            "[Content_Types].xml": '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">'
            f'<Default Extension="xml" ContentType="{main}"/></Types>',
            "_rels/.rels": relationships({"officeDocument": "word/document.xml"}),
            "word/_rels/document.xml.rels": relationships({name: f"{name}.xml" for name in parts}),
            "word/document.xml": f"<w:document {names}><w:body>{body}</w:body></w:document>",
            **{f"word/{name}.xml": f"<w:{name} {names}>{xml}</w:{name}>" for name, xml in parts.items()},
        }
    )


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(text, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{text if text.startswith('<') else run(text)}</w:p>"
