"""Groups changes into patterns, so that a thousand like changes read as one and the odd one stands out."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from orchestrator.core.changes import FileChange, pair_renames
from orchestrator.core.hunks import Hunk, between_equal_ends, hunks, line_by_line, numbered
from orchestrator.core.text import split_lines, text_of

TOKEN = re.compile(r"\w+|\s+|.")
WORD = re.compile(r"\w+")
STRING = re.compile(r'"""(?s:.*?)"""|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\'')
PROSE = (".md", ".rst", ".txt", ".html", ".adoc", ".csv")
MOST_TOKENS = 400
LONGEST_LABEL = 100
SNIPPET = 600
# Further into a line than this, no guess is made at whether a match is in a string or a comment.
LONGEST_LEAD = 2000
RECURS = 5
CONTEXT_LINES, LONGEST_CONTEXT = 2, 200
# The label that adds the name which a change hangs from. Many such names are no news.
OWNER_LEVEL = 3


@dataclass(frozen=True, slots=True)
class Occurrence:
    """One place in one item."""

    labels: tuple[str, ...]
    """Its pattern, from the coarsest description to the finest."""
    before: str = ""
    after: str = ""
    line: int = 0
    above: str = ""
    below: str = ""
    """The lines around it."""
    path: str = ""
    """The file's name after the change."""
    hunk: Hunk | None = None
    """None if it is about the file as a whole."""


class Location(NamedTuple):
    """Where an occurrence is, without its text."""

    item: int
    path: str = ""
    """Empty for the item as a whole."""
    hunk: Hunk | None = None


@dataclass
class Pattern:
    label: str
    example: Occurrence
    name: str
    """The item that the example is from."""
    times: int = 0
    items: set[int] = field(default_factory=set)
    locations: list[Location] = field(default_factory=list)


class Patterns:
    def __init__(self) -> None:
        self._finest: dict[tuple[str, ...], Pattern] = {}

    def add(self, item: int, name: str, occurrences: Iterable[Occurrence]) -> None:
        for occurrence in occurrences:
            if (pattern := self._finest.get(occurrence.labels)) is None:
                pattern = self._finest[occurrence.labels] = Pattern(occurrence.labels[-1], occurrence, name)
            pattern.times += 1
            pattern.items.add(item)
            pattern.locations.append(Location(item, occurrence.path, occurrence.hunk))

    def rare_first(self, *, thorough: bool = False) -> list[Pattern]:
        """`thorough` also tells apart many patterns that each recur, so that an odd one cannot hide among them."""
        return sorted(
            _group(list(self._finest.values()), 0, thorough), key=lambda pattern: (pattern.times, pattern.label)
        )


def _group(patterns: Sequence[Pattern], level: int, thorough: bool) -> Iterator[Pattern]:
    """Finer labels are used where a few of them cover most cases. Where all differ, they are noise."""
    for label, members in _by_label(patterns, level).items():
        finer = Counter[str]()
        for name, group in _by_label(members, level + 1).items():
            finer[name] = sum(pattern.times for pattern in group)
        deeper = any(len(pattern.example.labels) > level + 1 for pattern in members)
        few = sum(times for _, times in finer.most_common(3)) >= 0.8 * finer.total()
        recurring = sum(times for times in finer.values() if times >= RECURS) >= 0.6 * finer.total()
        if deeper and (few or (thorough and recurring and level < OWNER_LEVEL - 1)):
            yield from _group(members, level + 1, thorough)
            continue
        items = set[int]().union(*(pattern.items for pattern in members))
        locations = [location for pattern in members for location in pattern.locations]
        yield Pattern(label, members[0].example, members[0].name, finer.total(), items, locations)


def _by_label(patterns: Sequence[Pattern], level: int) -> dict[str, list[Pattern]]:
    groups = defaultdict(list)
    for pattern in patterns:
        labels = pattern.example.labels
        groups[labels[min(level, len(labels) - 1)]].append(pattern)
    return groups


def occurrences_in(changes: Sequence[FileChange]) -> Iterator[Occurrence]:
    for change in pair_renames(changes):
        suffix = change.path.rpartition(".")[2] if "." in change.path else "other"
        if change.renamed_from:
            yield Occurrence(
                ("renamed", f"renamed to a .{suffix} file"), change.renamed_from, change.path, path=change.path
            )
        if change.before is None:
            yield Occurrence((f"created a .{suffix} file",), "", text_of(change.after)[:SNIPPET], path=change.path)
        elif change.after is None:
            yield Occurrence((f"deleted a .{suffix} file",), text_of(change.before)[:SNIPPET], path=change.path)
        else:
            yield from _edits(text_of(change.before), text_of(change.after), change.path)


def matches_in(text: str, regex: re.Pattern[str], what: str) -> Iterator[Occurrence]:
    """The places where the recipe's `matching` is found, by what surrounds them."""
    start = searched = quotes = 0
    number = 1
    for found in regex.finditer(text):
        if line_start := text.rfind("\n", searched, found.start()) + 1:
            number += text.count("\n", start, line_start)
            quotes += text.count('"""', start, line_start)
            start = line_start
        searched = found.start()
        end = text.find("\n", max(found.start(), found.end() - 1), start + SNIPPET)
        line = text[start : start + SNIPPET if end < 0 else end + 1]
        lead = text[max(start, found.start() - LONGEST_LEAD) : found.start()]
        setting = _setting(quotes, lead if len(lead) < LONGEST_LEAD else "")
        matched = _general(found[0])[:LONGEST_LABEL]
        # A bracket left open at the end of the line is what line-based scripts get wrong most.
        setting += " over several lines" if line.count("(") > line.count(")") else ""
        owner = _owner(lead)
        labels = (f"{what}{setting}", f"{what}{setting}: {matched}", f"{what}{setting}: {owner}{matched}")
        stop = start + len(line)
        above, below = split_lines(text[max(0, start - SNIPPET) : start]), split_lines(text[stop : stop + SNIPPET])
        yield Occurrence(labels, line, line, number, _context(above[-CONTEXT_LINES:]), _context(below[:CONTEXT_LINES]))


def _edits(before: str, after: str, path: str) -> Iterator[Occurrence]:
    old, new = split_lines(before), split_lines(after)
    quotes = counted = 0
    for hunk in line_by_line(hunks(old, new)):
        removed, added = "".join(old[hunk.start : hunk.end]), "".join(new[hunk.new_start : hunk.new_end])
        labels, lead = _describe(removed, added)
        if not path.endswith(PROSE):
            quotes, counted = quotes + "".join(old[counted : hunk.start]).count('"""'), hunk.start
            if setting := _setting(quotes, lead):
                labels = tuple(label + setting for label in labels)
        above, below = old[max(0, hunk.start - CONTEXT_LINES) : hunk.start], old[hunk.end : hunk.end + CONTEXT_LINES]
        yield Occurrence(
            labels, *_snippets(removed, added), hunk.start + 1, _context(above), _context(below), path, hunk
        )


def _context(lines: Sequence[str]) -> str:
    return "".join(line if len(line) <= LONGEST_CONTEXT else f"{line[:LONGEST_CONTEXT]}…\n" for line in lines)


def _snippets(removed: str, added: str) -> tuple[str, str]:
    """In a very long line they start near the change, which they would otherwise miss."""
    same = between_equal_ends(removed, added).start if len(removed) > SNIPPET else 0
    if same < SNIPPET // 2 or same == min(len(removed), len(added)):
        return removed[:SNIPPET], added[:SNIPPET]
    near = slice(same - 40, same - 41 + SNIPPET)
    return f"…{removed[near]}", f"…{added[near]}"


def _describe(removed: str, added: str) -> tuple[tuple[str, ...], str]:
    """The labels of a change, and the text on its line ahead of it."""
    size = f"{_about(removed)} → {_about(added)}"
    old, new = _tokens(removed), _tokens(added)
    if len(old) + len(new) > MOST_TOKENS or not (found := _changed_tokens(old, new)):
        return (size,), ""
    pairs = tuple(("".join(old[h.start : h.end]), "".join(new[h.new_start : h.new_end])) for h in found)
    leads = ["".join(old[: hunk.start]) for hunk in found]
    # The cache would keep a long text alive.
    labels = _labels if len(removed) + len(added) <= 2 * SNIPPET else _labels.__wrapped__
    return (size, *labels(pairs, tuple(map(_owner, leads)))), leads[0].rpartition("\n")[2]


def _tokens(text: str) -> list[str]:
    """Of a long text, only enough to tell that it has too many."""
    if len(text) <= MOST_TOKENS:
        return TOKEN.findall(text)
    return [found[0] for found in islice(TOKEN.finditer(text), MOST_TOKENS + 1)]


def _changed_tokens(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    changed = between_equal_ends(old, new)
    removed, added = old[changed.start : changed.end], new[changed.new_start : changed.new_end]
    if set(removed).isdisjoint(added):
        return [changed] if removed or added else []
    left, right = numbered(removed, added)
    return [hunk.shifted(changed.start, changed.start) for hunk in _aligned(tuple(left), tuple(right))]


@lru_cache(maxsize=1000)
def _aligned(old: tuple[int, ...], new: tuple[int, ...]) -> list[Hunk]:
    """Recipes, plans and procedures store labels under `disputed`, and another alignment would spell them otherwise.

    So this stays with difflib, whose cost MOST_TOKENS bounds. Lines of one build are aligned once.
    """
    opcodes = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [Hunk(*bounds) for tag, *bounds in opcodes if tag != "equal"]


@lru_cache(maxsize=1000)
def _labels(pairs: tuple[tuple[str, str], ...], owners: tuple[str, ...]) -> tuple[str, ...]:
    # A name that only moved says nothing about the kind of change.
    moved = set(WORD.findall(" ".join(one for one, _ in pairs))) & set(WORD.findall(" ".join(two for _, two in pairs)))
    general = [(_general(one, moved), _general(two, moved)) for one, two in pairs]
    if len(exact := _joined(general)) > LONGEST_LABEL:
        return ()
    unnamed = [(WORD.sub("name", one), WORD.sub("name", two)) for one, two in general]
    placed = [(owner + one, owner + two) for owner, (one, two) in zip(owners, general, strict=True)]
    return _joined(unnamed), exact, _joined(placed)


def _joined(pairs: Sequence[tuple[str, str]]) -> str:
    return ", ".join(dict.fromkeys(f"`{one}` → `{two}`" for one, two in pairs))


def _general(text: str, moved: Iterable[str] = ()) -> str:
    text = STRING.sub('"…"', WORD.sub(lambda word: "_" if word[0] in moved else word[0], text))
    return re.sub(r"[ \t]+", " ", re.sub(r"(?<!\s)\s*\n\s*", "⏎", re.sub(r"\d+", "0", text)))


def _owner(lead: str) -> str:
    """The name that the changed text hangs from, such as `log.`."""
    found = re.search(r"\w*\.?$", lead[-40:].rpartition("\n")[2])
    return re.sub(r"\d+", "0", found[0]) if found else ""


def _setting(quotes: int, lead: str) -> str:
    """A guess that serves most languages, from the triple quotes on earlier lines and the marks earlier on this one."""
    if (quotes + lead.count('"""')) % 2:
        return " in a string"
    mark = re.search(r"""["']|#|(?<!:)//|/\*""", STRING.sub("", lead))
    return "" if mark is None else " in a string" if mark[0] in "\"'" else " in a comment"


def _about(text: str) -> str:
    lines = text.count("\n", 0, -1) + 1 if text else 0
    return ("no lines", "1 line")[lines] if lines < 2 else "a few lines" if lines <= 10 else "many lines"
