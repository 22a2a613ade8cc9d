"""A Word file as text with `#` headings, and with all that stands around its body."""

import email
import email.policy
import re
from collections.abc import Iterator
from itertools import islice

from lxml.etree import _Element as Element
from pptx.opc.package import Part

from orchestrator.core.errors import ItemError
from orchestrator.sources.documents import html
from orchestrator.sources.documents.conversion import Conversion, Writer, not_shown
from orchestrator.sources.documents.numbering import ListNumbering
from orchestrator.sources.documents.office_xml import (
    NOTHING_TO_READ,
    XmlReader,
    attribute,
    find,
    has_words,
    is_on,
    parse,
    related,
    show_pictures,
    value,
)

_NOTES = ("footnote", "endnote", "comment")
_WINGDINGS = {"F0FC": "✓", "F0FB": "✗", "F0FE": "☑", "F0FD": "☒", "F0A8": "☐", "F06F": "☐", "F0E0": "→"}


def convert_word(document: Part) -> Conversion:
    layout, writer = Layout(document), Writer()
    reader = WordReader(document, layout)
    body, around = reader.inside(parse(document)), list(_around(document, layout))
    if has_words(body):
        writer.add(body)
    elif not show_pictures(writer, body, reader.pictures, "") and (body.strip() or not around):
        raise ItemError(NOTHING_TO_READ)
    writer.add("\n".join(around))
    return writer.finish()


def _around(document: Part, layout: "Layout") -> Iterator[str]:
    for kind in _NOTES:
        for part in related(document.rels, f"{kind}s"):
            reader = WordReader(part, layout)
            for note in parse(part):
                if attribute(note, "type") in (None, "normal") and (text := reader.inside(note).strip()):
                    author = f" {name}:" if (name := attribute(note, "author")) else ""
                    yield f"{layout.note_mark(kind, note)}{author} {text}"
    for kind in ("header", "footer"):
        texts = (WordReader(part, layout).inside(parse(part)).strip() for part in related(document.rels, kind))
        yield from (f"[{kind}] {text}" for text in dict.fromkeys(texts) if text)


class Layout:
    """What the parts of one document share."""

    def __init__(self, document: Part) -> None:
        styles = (style for part in related(document.rels, "styles") for style in parse(part).iter("{*}style"))
        self._styles = {attribute(style, "styleId"): style for style in styles}
        self.numbering = ListNumbering(next(map(parse, related(document.rels, "numbering")), None))
        self._notes: dict[str, dict[str | None, int]] = {kind: {} for kind in _NOTES}

    def styles_of(self, paragraph: Element) -> Iterator[Element]:
        """Its own style, and then those on which that is based."""
        name = value(paragraph, "pPr/pStyle")
        while name and (style := self._styles.get(name)) is not None:
            yield style
            name = value(style, "basedOn")

    def note_mark(self, kind: str, element: Element) -> str:
        """Notes are numbered in the order in which the text refers to them."""
        numbers = self._notes[kind]
        return f"[{kind} {numbers.setdefault(attribute(element, 'id'), len(numbers) + 1)}]"


class WordReader(XmlReader):
    def __init__(self, part: Part, layout: Layout) -> None:
        super().__init__(part)
        self._layout = layout
        self.rules |= {
            "delText": lambda element: element.text or "",
            "tab": lambda _: "\t",
            "ptab": lambda _: "\t",
            "cr": lambda _: "\n",
            "noBreakHyphen": lambda _: "-",
            "sym": _symbol,
            "rt": lambda element: f"({self.inside(element)})",
            "hyperlink": lambda element: self.linked(self.inside(element), element),
            "txbxContent": lambda element: f"\n[text box] {self.inside(element).strip()}\n",
            "textpath": lambda element: element.get("string", ""),
            "ins": lambda element: self._tracked("inserted", element),
            "del": lambda element: self._tracked("deleted", element),
            "moveFrom": lambda _: "",
            "checkBox": _check_box,
            "ddList": _chosen_entry,
            "altChunk": self._chunk,
            "footnoteReference": lambda element: layout.note_mark("footnote", element),
            "endnoteReference": lambda element: layout.note_mark("endnote", element),
            "commentReference": lambda element: layout.note_mark("comment", element),
        }

    def paragraph(self, element: Element) -> str:
        # Styles may be based on each other in a ring.
        sources = [element, *islice(self._layout.styles_of(element), 20)]
        name, depth = _first(sources, "pPr/numPr/numId"), min(8, int(_first(sources, "pPr/numPr/ilvl") or 0))
        is_gone = any(find(element, f"pPr/rPr/{change}") is not None for change in ("del", "moveFrom"))
        label = self._layout.numbering.next_label(name, depth) if name and not is_gone else ""
        if not (text := self.inside(element).strip()):
            return ""
        if level := _heading_level(sources):
            return f"\n{'#' * min(6, level)} {' '.join(f'{label} {text}'.split())}\n\n"
        return f"{'  ' * depth}{label} {text}\n" if label else f"\n{text}\n\n"

    def run(self, element: Element) -> str:
        text = super().run(element)
        return f"[hidden: {text}]" if text.strip() and is_on(find(element, "rPr"), "vanish") else text

    def _tracked(self, change: str, element: Element) -> str:
        return f"[{change}: {text}]" if (text := self.inside(element)).strip() else text

    def _chunk(self, element: Element) -> str:
        """Programs that export to Word often wrap a web page in it, which Word converts on opening."""
        part = self.required(element, "a part of its text")
        page = part.blob.decode("utf-8-sig", errors="replace") if "html" in part.content_type else None
        if part.content_type in ("message/rfc822", "multipart/related"):
            body = email.message_from_bytes(part.blob, policy=email.policy.default).get_body(("html",))
            page = body.get_content() if body else None
        if page is None:
            raise ItemError("a part of its text is another file inside it; open it in Word and save it again")
        return html.convert(page.encode()).text.removeprefix(html.OPENING)


def _first(sources: list[Element], path: str) -> str | None:
    return next((found for source in sources if (found := value(source, path)) is not None), None)


def _heading_level(sources: list[Element]) -> int:
    if (outline := _first(sources, "pPr/outlineLvl")) is not None:
        return (int(outline) + 1) % 10  # Level 9 stands for body text.
    found = re.fullmatch(r"heading (\d)|title", (_first(sources, "name") or "").lower())
    return int(found[1] or 1) if found else 0


def _symbol(element: Element) -> str:
    code, font = (attribute(element, "char") or "FFFD").upper(), attribute(element, "font")
    if font == "Wingdings" and code in _WINGDINGS:
        return _WINGDINGS[code]
    return not_shown("symbol", f"{font} {code}") if code.startswith("F0") else chr(int(code, 16))


def _check_box(element: Element) -> str:
    return "☒" if is_on(element, "default" if find(element, "checked") is None else "checked") else "☐"


def _chosen_entry(element: Element) -> str:
    entries, chosen = element.findall("{*}listEntry"), int(value(element, "result") or value(element, "default") or 0)
    return (attribute(entries[chosen], "val") or "") if chosen < len(entries) else ""
