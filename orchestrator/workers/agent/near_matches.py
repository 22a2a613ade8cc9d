"""Places an edit whose `old` looks like the file's text, but differs in spaces, quotes or the form of an accent."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, takewhile

from orchestrator.core.frozen import frozen

SPACES = " \u00a0\u2007\u2009\u202f"
ALIKE = (SPACES, "'\u2018\u2019", '"\u201c\u201d\u201e')
BLANK = rf"[\t{SPACES}]"
# Combining accents, the kana's voicing marks, and the vowels and finals of decomposed Hangul.
MARK = "[\u0300-\u036f\u3099\u309a\u1160-\u11ff]"
# A line's end with the blanks before it, or a character with its accents.
UNIT = re.compile(rf"(?<!{BLANK}){BLANK}*\n|.{MARK}*", re.DOTALL)
WORD = re.compile(rf"(?:\w|{MARK}|(?<=\w)'(?=\w))+|{UNIT.pattern}", re.DOTALL)
LINE = re.compile(r".*\n|.+")
SHORTEST_CLUE, SHOWN_CLUE = 3, 30


@frozen
class NearMatch:
    start: int
    end: int
    actual: dict[tuple[int, int], str]
    """What the file has, for each span of `old` that differs from it."""

    def replacement(self, old: str, new: str) -> str:
        """`new`, with the file's own characters wherever it only repeats `old`."""
        pieces, done = [], 0
        for old_start, new_start, length in _repeated(old, new, (LINE, WORD)):
            for (start, end), text in self.actual.items():
                if old_start <= start and end <= old_start + length:
                    pieces += [new[done : new_start + start - old_start], text]
                    done = new_start + end - old_start
        return "".join(pieces) + new[done:]


def near_matches(text: str, old: str) -> list[NearMatch]:
    """At most two, which is enough to tell whether there is exactly one."""
    if not old.strip():
        return []
    units = list(UNIT.finditer(old))
    last = len(old.rstrip(f"\t{SPACES}"))
    # Blanks at the end of `old` may stand for a line's end that has none.
    parts = [f"(?:{_pattern(unit[0])}{'|$' if unit.start() >= last else ''})" for unit in units]
    pattern = re.compile(f"{''.join(parts)}(?!{MARK})", re.MULTILINE)
    matches: list[NearMatch] = []
    while len(matches) < 2 and (found := pattern.search(text, matches[0].start + 1 if matches else 0)):
        # A group for each character would make the search take quadratic time.
        actual, position = {}, found.start()
        for unit, part in zip(units, parts, strict=True):
            piece = re.compile(part, re.MULTILINE).match(text, position)
            assert piece
            if piece[0] != unit[0]:
                actual[unit.span()] = piece[0]
            position = piece.end()
        matches.append(NearMatch(*found.span(), actual))
    return matches


def _pattern(unit: str) -> str:
    if unit.endswith("\n"):
        return rf"(?<!{BLANK}){BLANK}*\n"
    if alike := next((group for group in ALIKE if unit in group), None):
        return f"[{alike}]"
    forms = dict.fromkeys([unit, unicodedata.normalize("NFC", unit), unicodedata.normalize("NFD", unit)])
    return "|".join(map(re.escape, forms))


def _repeated(old: str, new: str, levels: Sequence[re.Pattern[str]]) -> Iterator[tuple[int, int, int]]:
    """The start in each text, and the length, of what both have: whole lines, then words, then the ends of words."""
    if not levels:
        ours, theirs = UNIT.findall(old), UNIT.findall(new)
        head = _common_start(ours, theirs)
        tail = _common_start(ours[len(head) :][::-1], theirs[len(head) :][::-1])
        length = len("".join(tail))
        yield from [(0, 0, len("".join(head))), (len(old) - length, len(new) - length, length)]
        return
    ours, theirs = levels[0].findall(old), levels[0].findall(new)
    old_at, new_at = (list(accumulate(map(len, tokens), initial=0)) for tokens in (ours, theirs))
    # difflib takes the longest run first, so a pair of quotes stays with its words. The shortest diff may part them.
    for tag, first, last, new_first, new_last in SequenceMatcher(None, ours, theirs).get_opcodes():
        start, end, new_start, new_end = old_at[first], old_at[last], new_at[new_first], new_at[new_last]
        if tag == "equal":
            yield start, new_start, end - start
        elif tag == "replace":
            for inner, new_inner, length in _repeated(old[start:end], new[new_start:new_end], levels[1:]):
                yield start + inner, new_start + new_inner, length


def _common_start(ours: list[str], theirs: list[str]) -> list[str]:
    return [unit for unit, _ in takewhile(lambda pair: pair[0] == pair[1], zip(ours, theirs, strict=False))]


def difference(text: str, old: str) -> str | None:
    """Names the character at which `old` parts from the text that is most like it."""
    if matches := near_matches(text, old):
        (start, end), actual = next(iter(matches[0].actual.items()), ((0, 0), ""))
        return _said(actual, old[start:end], f"after {old[:start][-SHOWN_CLUE:]!r}" if start else "at its start")
    # The longest start of `old` that the text has, and the longest end.
    head = bisect_left(range(1, len(old) + 1), True, key=lambda length: old[:length] not in text)
    tail = bisect_left(range(1, len(old) + 1), True, key=lambda length: old[-length:] not in text)
    if not SHORTEST_CLUE <= max(head, tail) < len(old):
        return None
    if head >= tail:
        at = text.find(old[:head]) + head
        return _said(text[at : at + 1], old[head], f"after {old[:head][-SHOWN_CLUE:]!r}")
    at = text.find(old[-tail:])
    return _said(text[at - 1 : at] if at else "", old[-tail - 1], f"before {old[-tail:][:SHOWN_CLUE]!r}")


def _said(actual: str, written: str, where: str) -> str:
    return f'{where} the file has {_named(actual)} where "old" has {_named(written)}'


def _named(text: str) -> str:
    if text.isascii():
        return repr(text) if text else "nothing"
    return " + ".join(f"U+{ord(each):04X} {unicodedata.name(each, '')}".strip() for each in text[:4])
