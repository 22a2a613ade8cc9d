"""A web page as Markdown."""

import re
from collections.abc import Iterator
from typing import Any

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

from orchestrator.core.errors import ItemError
from orchestrator.sources.documents.conversion import Conversion, Writer, not_shown

OPENING = "[converted from HTML to text; the file itself has the markup]"
_EMBEDDED = {"img": "picture", "svg": "drawing", "iframe": "frame", "frame": "frame", "embed": "object"}
_EMBEDDED |= {"video": "video", "audio": "sound"}
_TELLING = re.compile(r"author|date|description|keywords|(article|dc|dcterms|og)[:.][\w.]+|citation_\w+")
# Browsers read a page that declares Latin-1 as Windows-1252, which has quotes and dashes for these codes.
_WINDOWS = {code: bytes([code]).decode("cp1252", errors="replace") for code in range(0x80, 0xA0)}
# Markdownify would run their text into that of their neighbours.
_BLOCKS = ["address", "aside", "details", "fieldset", "footer", "form", "header", "legend", "main", "nav", "summary"]


def convert(data: bytes) -> Conversion:
    page = BeautifulSoup(data.decode().translate(_WINDOWS), "lxml", huge_tree=True)
    heading = "\n".join(f"[{name}: {' '.join(text.split())}]" for name, text in _about(page))
    for tag in page.select("head > title"):
        tag.extract()
    for tag in page.find_all(["script", "style", "template"]):
        tag.extract()
    _spell_out(page)
    options: dict[str, Any] = {"escape_asterisks": False, "escape_underscores": False, "table_infer_header": True}
    text = MarkdownConverter(heading_style="ATX", bullets="-", sup_symbol="<sup>", sub_symbol="<sub>", **options)
    if not (body := text.convert_soup(page).strip()):
        raise ItemError("it has no text outside its markup and scripts; to work on those, set items.html to source")
    writer = Writer()
    writer.add(f"{OPENING}\n{heading}\n\n{body}")
    return writer.finish()


def _about(page: BeautifulSoup) -> Iterator[tuple[str, str]]:
    """What the page says of itself. An article's author and date are often nowhere else."""
    if title := page.select_one("head > title"):
        yield "title", title.get_text()
    for tag in page.find_all("meta", content=re.compile(r"\S")):
        if _TELLING.fullmatch(name := str(tag.get("name") or tag.get("property")).lower()):
            yield name, str(tag["content"])


def _spell_out(page: BeautifulSoup) -> None:
    """Puts into the text what only tags and attributes say."""
    for tag in page.find_all(list(_EMBEDDED)):
        description = tag.get("alt") or tag.get("title") or tag.get("aria-label")
        address = "" if tag.name == "img" else re.sub("(?s)^data:.*", "", str(tag.get("src", "")))
        if tag.name == "svg":
            description = description or tag.get_text(" ")
            tag.clear()
        tag.insert_before(not_shown(_EMBEDDED[tag.name], str(description or address)))
        tag.name = "span"
    for tag in page.find_all("input"):
        if tag.get("type") in ("checkbox", "radio"):
            tag.insert_before("[x] " if tag.has_attr("checked") else "[ ] ")
        elif tag.get("value") and tag.get("type") not in ("hidden", "password"):
            tag.insert_before(f" [{tag['value']}] ")
    for tag in page.find_all(["option", "button", "label", "textarea"]):
        tag.append(" (selected) " if tag.has_attr("selected") else " ")
    for tag in page.find_all("a", href=re.compile("^(data|javascript):")):
        del tag["href"]
    for tag in page.find_all("strike"):
        tag.name = "del"
    for tag in page.find_all(_BLOCKS):
        tag.name = "div"
    for table in page.find_all("table"):
        _fill_row_spans(page, table)


def _fill_row_spans(page: BeautifulSoup, table: Tag) -> None:
    """Markdown has no cell that spans rows, and without a stand-in the cells beside it would slip a column."""
    rows = [row for row in table.find_all("tr") if row.find_parent("table") is table]
    spans: dict[int, tuple[int, int]] = {}  # By first column: the last row, and the width.
    for index, row in enumerate(rows):
        column = 0
        for cell in row.find_all(["td", "th"], recursive=False):
            while column in spans and spans[column][0] >= index:
                cell.insert_before(page.new_tag("td", colspan=str(spans[column][1])))
                column += spans[column][1]
            spans[column] = index + _span(cell, "rowspan") - 1, _span(cell, "colspan")
            column += _span(cell, "colspan")


def _span(cell: Tag, name: str) -> int:
    return max(1, int(value)) if (value := str(cell.get(name, "")).strip()).isdecimal() else 1
