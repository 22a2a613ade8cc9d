"""The text in the XML that Word and PowerPoint have in common: paragraphs, tables, pictures, charts and equations.

An element without a rule gives the text of its children, so that nothing unforeseen is dropped. Elements go by their
local names, which both programs and both flavours of the standard share.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from lxml import etree
from lxml.etree import _Element as Element
from pptx.opc.package import Part

from orchestrator.core.errors import ItemError
from orchestrator.sources.documents import image
from orchestrator.sources.documents.charts import chart_rows
from orchestrator.sources.documents.conversion import Writer, damaged, not_shown

NOTHING_TO_READ = "it has no text, and no picture that can be shown; unless it is blank, save it as PDF"
_PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
_PICTURE_NOTE = re.compile(r"\[picture not shown(?:: ([^]]*))?\]")
# How the parts of an equation are written in one line.
_MATH = {
    "num": "({})",
    "den": "/({})",
    "sup": "^({})",
    "sub": "_({})",
    "deg": "[{}]",
    "rad": "√({})",
    "lim": "_({})",
    "mr": "[{}]",
    "oMath": " {} ",
}


def parse(part: Part) -> Element:
    return etree.fromstring(part.blob, _PARSER)


def related(relationships: Mapping[str, Any], kind: str) -> list[Part]:
    found = (each for each in relationships.values() if not each.is_external and each.reltype.endswith(f"/{kind}"))
    return [each.target_part for each in found]


def name_of(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def attribute(element: Element | None, name: str) -> str | None:
    """One with a namespace is preferred, since a slide has both `id` and `r:id`."""
    if element is None:
        return None
    return next((str(value) for key, value in element.items() if str(key).endswith(f"}}{name}")), element.get(name))


def find(element: Element | None, path: str) -> Element | None:
    return None if element is None else element.find("/".join(f"{{*}}{name}" for name in path.split("/")))


def value(element: Element | None, path: str) -> str | None:
    return attribute(find(element, path), "val")


def table(rows: Iterable[Iterable[str]]) -> str:
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows)
    return "\n" + "".join(f"| {' | '.join(row)} |\n" for row in cells if row) + "\n"


def has_words(text: str) -> bool:
    """Whether it has more than pictures and empty tables."""
    return bool(_PICTURE_NOTE.sub("", text).replace("|", "").strip())


def show_pictures(writer: Writer, text: str, pictures: list[Part], caption: str) -> bool:
    """For a text that has nothing but pictures. Says whether any of them could be drawn."""
    descriptions, shown = _PICTURE_NOTE.findall(text), 0
    for number, part in enumerate(pictures, 1):
        with suppress(ItemError, OSError):  # Such as a vector drawing. It is counted below.
            image.show(writer, part.blob, f"{caption}picture {number}", within=part.partname.membername)
            shown += 1
    if left := len(descriptions) - shown:
        writer.add(not_shown("picture" if left == 1 else f"{left} pictures"))
    writer.add("\n".join(f"[a picture's description: {each}]" for each in descriptions if each))
    return shown > 0


class XmlReader:
    def __init__(self, part: Part) -> None:
        self.part = part
        self.pictures: list[Part] = []
        """The pictures that the text so far has marked as not shown."""
        self.rules: dict[str, Callable[[Element], str]] = {
            "t": lambda element: element.text or "",
            "br": lambda _: "\n",
            "p": self.paragraph,
            "r": self.run,
            "tbl": self._table,
            "AlternateContent": self._first_alternative,
            "blip": self._picture,
            "imagedata": self._picture,
            "chart": self._chart,
            "relIds": self._diagram,
            "oleObj": self._embedded,
            "OLEObject": self._embedded,
            "contentPart": lambda _: not_shown("handwriting"),
            "d": self._brackets,
            "nary": lambda element: (value(element, "naryPr/chr") or "∫") + self.inside(element),
            **dict.fromkeys(_MATH, self._math),
            # A bullet or a fill may be a picture too.
            **dict.fromkeys(("pPr", "rPr", "lstStyle"), lambda _: ""),
        }

    def text(self, element: Element) -> str:
        return self.rules.get(name_of(element), self.inside)(element)

    def inside(self, element: Element) -> str:
        return "".join(map(self.text, element))

    def paragraph(self, element: Element) -> str:
        return f"{text}\n" if (text := self.inside(element)).strip() else ""

    def run(self, element: Element) -> str:
        text, form = self.inside(element), find(element, "rPr")
        if not text.strip() or form is None:
            return text
        # Without a mark, 10² would read as 102.
        if value(form, "vertAlign") == "superscript" or form.get("baseline", "0")[0] not in "-0":
            text = text if text.startswith("[") else f"<sup>{text}</sup>"
        if form.get("strike", "noStrike") != "noStrike" or is_on(form, "strike") or is_on(form, "dstrike"):
            text = f"~~{text}~~"
        return self.linked(text, find(form, "hlinkClick"))

    def linked(self, text: str, link: Element | None) -> str:
        found = self.part.rels.get(attribute(link, "id") or "")
        return f"[{text}]({found.target_ref})" if found and found.is_external and found.target_ref != text else text

    def target(self, element: Element, name: str = "id") -> Part | None:
        found = self.part.rels.get(attribute(element, name) or "")
        return found.target_part if found and not found.is_external else None

    def required(self, element: Element, thing: str) -> Part:
        if (part := self.target(element)) is None:
            raise damaged(f"{thing} is missing from it")
        return part

    def _table(self, element: Element) -> str:
        rows = []
        for row in _own(element, "tr", "tbl"):
            cells = [""] * min(63, int(value(row, "trPr/gridBefore") or 0))
            for cell in _own(row, "tc", "tr"):
                cells += [self.inside(cell), *[""] * min(63, int(value(cell, "tcPr/gridSpan") or 1) - 1)]
            rows.append(cells)
        return table(rows)

    def _first_alternative(self, element: Element) -> str:
        """They say the same thing to newer and to older programs."""
        return next(filter(str.strip, map(self.inside, element)), "")

    def _picture(self, element: Element) -> str:
        if not any(attribute(element, name) for name in ("embed", "link", "id")):
            return ""
        if part := self.target(element, "embed") or self.target(element):
            self.pictures.append(part)
        frames = element.iterancestors("{*}pic", "{*}inline", "{*}anchor")
        labels = (label for frame in frames for label in frame.iter("{*}docPr", "{*}cNvPr"))
        return f" {not_shown('picture', next(filter(None, (label.get('descr') for label in labels)), None))} "

    def _embedded(self, element: Element) -> str:
        return f" {not_shown('embedded object', element.get('progId') or element.get('ProgID'))} "

    def _chart(self, element: Element) -> str:
        if (part := self.target(element)) is None or not (rows := chart_rows(chart := parse(part))):
            return f"\n{not_shown('chart')}\n"
        titles = (" ".join(XmlReader(part).inside(title).split()) for title in chart.iter("{*}rich"))
        return f"\n[{': '.join(filter(None, ['chart', '; '.join(filter(None, titles))]))}]{table(rows)}"

    def _diagram(self, element: Element) -> str:
        if (part := self.target(element, "dm")) is None:
            return f"\n{not_shown('diagram')}\n"
        return "\n[diagram]\n" + "".join(map(XmlReader(part).paragraph, parse(part).iter("{*}p")))

    def _math(self, element: Element) -> str:
        return _MATH[name_of(element)].format(text) if (text := self.inside(element)) else ""

    def _brackets(self, element: Element) -> str:
        start, between, end = (value(element, f"dPr/{name}Chr") for name in ("beg", "sep", "end"))
        inner = (between or "|").join(map(self.inside, element.iterchildren("{*}e")))
        return f"{'(' if start is None else start}{inner}{')' if end is None else end}"


def is_on(form: Element | None, name: str) -> bool:
    return find(form, name) is not None and value(form, name) not in ("0", "false", "off")


def _own(element: Element, name: str, holder: str) -> list[Element]:
    """Its rows or cells, however they are wrapped, but not those of a table inside it."""
    return [each for each in element.iter(f"{{*}}{name}") if next(each.iterancestors(f"{{*}}{holder}")) is element]
