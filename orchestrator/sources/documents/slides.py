"""A PowerPoint file as text, slide by slide, with speaker notes and comments."""

from lxml.etree import _Element as Element
from pptx.opc.package import Part

from orchestrator.core.errors import ItemError
from orchestrator.sources.documents.conversion import Conversion, Writer, not_shown, require_few
from orchestrator.sources.documents.numbering import numeral
from orchestrator.sources.documents.office_xml import (
    NOTHING_TO_READ,
    XmlReader,
    attribute,
    find,
    has_words,
    parse,
    related,
    show_pictures,
)

_RUNNING = ("sldNum", "dt", "ftr", "hdr")


def convert_slides(deck: Part) -> Conversion:
    writer, has_content = Writer(), False
    entries = parse(deck).findall("{*}sldIdLst/{*}sldId")
    require_few(len(entries), "slides")
    for number, entry in enumerate(entries, 1):
        writer.start("slide", number)
        has_content |= _write_slide(writer, XmlReader(deck).required(entry, f"slide {number}"), number)
    if not has_content:
        raise ItemError(NOTHING_TO_READ)
    return writer.finish()


def _write_slide(writer: Writer, part: Part, number: int) -> bool:
    """Says whether the slide gave anything."""
    slide, reader = parse(part), SlideReader(part)
    if slide.get("show") in ("0", "false"):
        writer.add("[hidden slide]")
    body = reader.inside(slide)
    if has_content := has_words(text := reader.title + body):
        writer.add(text)
    else:
        has_content = show_pictures(writer, text, reader.pictures, f"slide {number}, ")
    writer.add(reader.footer)
    for page in related(part.rels, "notesSlide"):
        if notes := SlideReader(page).inside(parse(page)).strip():
            writer.add(f"[speaker notes]\n{notes}")
            has_content = True
    for comments in related(part.rels, "comments"):
        for comment in parse(comments).iter("{*}text", "{*}txBody"):
            writer.add(f"[comment: {(XmlReader(comments).inside(comment) or comment.text or '').strip()}]")
    return has_content


class SlideReader(XmlReader):
    def __init__(self, part: Part) -> None:
        super().__init__(part)
        self.title = self.footer = ""
        self.rules |= {"sp": self._shape, "txBody": self._text_body}
        self.rules |= {"pic": lambda element: f"{self.inside(element).strip()}\n"}
        self.rules |= dict.fromkeys(("videoFile", "audioFile"), lambda _: not_shown("video or sound"))

    def _shape(self, element: Element) -> str:
        text, role = self.inside(element), attribute(find(element, "nvSpPr/nvPr/ph"), "type")
        if role in ("title", "ctrTitle") and text.strip():
            self.title += f"# {' '.join(text.split())}\n"
        elif role in _RUNNING:
            self.footer += "" if role == "sldNum" else text
        else:
            return f"{text}\n" if text.strip() else ""
        return ""

    def _text_body(self, element: Element) -> str:
        lines, counts = [], dict[int, int]()
        for paragraph in element.iterchildren("{*}p"):
            if text := self.paragraph(paragraph):
                level = min(8, int(attribute(find(paragraph, "pPr"), "lvl") or 0))
                numbering, label = find(paragraph, "pPr/buAutoNum"), "- " if level else ""
                counts = {each: count for each, count in counts.items() if each < level + (numbering is not None)}
                if numbering is not None:
                    counts[level] = counts.get(level, int(numbering.get("startAt", "1")) - 1) + 1
                    label = f"{_numeral(counts[level], numbering.get('type', ''))}. "
                lines.append(f"{'  ' * level}{label}{text}")
        return "".join(lines)


def _numeral(number: int, scheme: str) -> str:
    forms = {"alphaLc": "lowerLetter", "alphaUc": "upperLetter", "romanLc": "lowerRoman", "romanUc": "upperRoman"}
    return numeral(number, forms.get(scheme[:7], "decimal"))
