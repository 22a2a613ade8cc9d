"""The numbers of a Word file's clauses and lists. The file has only the rules for them, and its text refers to them."""

import re
from collections import defaultdict

from lxml.etree import _Element as Element

from orchestrator.sources.documents.office_xml import attribute, find, is_on, value

_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


def numeral(number: int, form: str | None) -> str:
    if form in ("lowerLetter", "upperLetter") and 0 < number < 1000:
        text = chr(ord("a") + (number - 1) % 26) * ((number - 1) // 26 + 1)
    elif form in ("lowerRoman", "upperRoman") and 0 < number < 4000:
        text = ""
        for letters, worth in _ROMAN.items():
            times, number = divmod(number, worth)
            text += letters * times
    else:
        return {"none": "", "decimalZero": f"{number:02}"}.get(form or "", str(number))
    return text.upper() if form.startswith("upper") else text


class ListNumbering:
    def __init__(self, root: Element | None) -> None:
        self._lists = _by(root, "num", "numId")
        self._schemes = _by(root, "abstractNum", "abstractNumId")
        self._counts: dict[Element, dict[int, int]] = defaultdict(dict)
        """Lists with one scheme count on from each other, unless they say where to start."""
        self._begun: set[tuple[str, int]] = set()

    def next_label(self, name: str, depth: int) -> str:
        """Counts one more paragraph of this list."""
        if (scheme := self._scheme(name)) is None:
            return ""
        overrides, levels = _by(self._lists[name], "lvlOverride", "ilvl"), _by(scheme, "lvl", "ilvl")
        levels |= {key: level for key, each in overrides.items() if (level := find(each, "lvl")) is not None}
        counts, level = self._counts[scheme], levels.get(str(depth))
        restart = None if (name, depth) in self._begun else value(overrides.get(str(depth)), "startOverride")
        self._begun.add((name, depth))
        for above in range(depth + 1):
            if above not in counts:
                counts[above] = int(value(levels.get(str(above)), "start") or 0) - (above == depth)
        counts[depth] = int(restart) if restart else counts[depth] + 1
        for below in [each for each in counts if each > depth and value(levels.get(str(each)), "lvlRestart") != "0"]:
            del counts[below]
        if level is None or value(level, "numFmt") == "bullet":
            return "-"

        def fill(found: re.Match[str]) -> str:
            at = int(found[1]) - 1
            return numeral(counts.get(at, 1), None if is_on(level, "isLgl") else value(levels.get(str(at)), "numFmt"))

        return re.sub(r"%(\d)", fill, value(level, "lvlText") or "")

    def _scheme(self, name: str) -> Element | None:
        scheme = self._schemes.get(value(self._lists.get(name), "abstractNumId") or "")
        if style := value(scheme, "numStyleLink"):
            return next((each for each in self._schemes.values() if value(each, "styleLink") == style), scheme)
        return scheme


def _by(parent: Element | None, name: str, key: str) -> dict[str, Element]:
    return {} if parent is None else {attribute(each, key) or "": each for each in parent.iterchildren(f"{{*}}{name}")}
