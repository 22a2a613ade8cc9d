"""Groups changes by their shape, so that a thousand like changes read as one and the odd one stands out."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from orchestrator.diff import hunks, line_by_line
from orchestrator.errors import ItemError
from orchestrator.items.text import decode, split_lines
from orchestrator.ledger.records import Content, FileChange
from orchestrator.workspace.patch import pair_renames

TOKEN = re.compile(r"\w+|\s+|.")
WORD = re.compile(r"\w+")
STRING = re.compile(r'"""(?s:.*?)"""|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\'')
PROSE = (".md", ".rst", ".txt", ".html", ".adoc", ".csv")
MOST_TOKENS = 400
LONGEST_LABEL = 100
SNIPPET = 600
RECURS = 5
# The label that adds the name which a change hangs from. Many such names are no news.
OWNER_LEVEL = 3


@dataclass(frozen=True, slots=True)
class Spot:
    """One place in one item."""

    labels: tuple[str, ...]
    """Its shape, from the coarsest description to the finest."""
    before: str = ""
    after: str = ""
    line: int = 0


@dataclass
class Shape:
    label: str
    example: Spot
    name: str
    """The item that the example is from."""
    times: int = 0
    items: set[int] = field(default_factory=set)


class Shapes:
    def __init__(self) -> None:
        self._finest: dict[tuple[str, ...], Shape] = {}

    def add(self, item: int, name: str, spots: Iterable[Spot]) -> None:
        for spot in spots:
            shape = self._finest.setdefault(spot.labels, Shape(spot.labels[-1], spot, name))
            shape.times += 1
            shape.items.add(item)

    def rare_first(self, *, thorough: bool = False) -> list[Shape]:
        """`thorough` also tells apart many shapes that each recur, so that an odd one cannot hide among them."""
        return sorted(_group(list(self._finest.values()), 0, thorough), key=lambda shape: (shape.times, shape.label))


def _group(shapes: Sequence[Shape], level: int, thorough: bool) -> Iterator[Shape]:
    """Finer labels are used where a few of them cover most cases. Where all differ, they are noise."""
    for label, members in _by_label(shapes, level).items():
        finer = Counter[str]()
        for name, group in _by_label(members, level + 1).items():
            finer[name] = sum(shape.times for shape in group)
        deeper = any(len(shape.example.labels) > level + 1 for shape in members)
        few = sum(times for _, times in finer.most_common(3)) >= 0.8 * finer.total()
        recurring = sum(times for times in finer.values() if times >= RECURS) >= 0.6 * finer.total()
        if deeper and (few or (thorough and recurring and level < OWNER_LEVEL - 1)):
            yield from _group(members, level + 1, thorough)
            continue
        items = set[int]().union(*(shape.items for shape in members))
        yield Shape(label, members[0].example, members[0].name, finer.total(), items)


def _by_label(shapes: Sequence[Shape], level: int) -> dict[str, list[Shape]]:
    groups = defaultdict(list)
    for shape in shapes:
        labels = shape.example.labels
        groups[labels[min(level, len(labels) - 1)]].append(shape)
    return groups


def spots_in(changes: Sequence[FileChange]) -> Iterator[Spot]:
    for change in pair_renames(changes):
        suffix = change.path.rpartition(".")[2] if "." in change.path else "other"
        if change.renamed_from:
            yield Spot(("renamed", f"renamed to a .{suffix} file"), change.renamed_from, change.path)
        if change.before is None:
            yield Spot((f"created a .{suffix} file",), "", text_of(change.after)[:SNIPPET])
        elif change.after is None:
            yield Spot((f"deleted a .{suffix} file",), text_of(change.before)[:SNIPPET])
        else:
            yield from _edits(text_of(change.before), text_of(change.after), change.path.endswith(PROSE))


def text_of(content: Content | None) -> str:
    try:
        return decode(content.data).text if content else ""
    except ItemError:
        return "(binary)\n"


def matches_in(text: str, pattern: re.Pattern[str], what: str) -> Iterator[Spot]:
    """The places where the recipe's `matching` is found, by what surrounds them."""
    for found in pattern.finditer(text):
        start = text.rfind("\n", 0, found.start()) + 1
        end = text.find("\n", max(found.start(), found.end() - 1))
        line = text[start : len(text) if end < 0 else end + 1][:SNIPPET]
        setting, matched = _setting(text, start, text[start : found.start()]), _general(found[0])[:LONGEST_LABEL]
        # A bracket left open at the end of the line is what line-based scripts get wrong most.
        setting += " over several lines" if line.count("(") > line.count(")") else ""
        owner = _owner(text[start : found.start()])
        labels = (f"{what}{setting}", f"{what}{setting}: {matched}", f"{what}{setting}: {owner}{matched}")
        yield Spot(labels, line, line, text.count("\n", 0, start) + 1)


def _edits(before: str, after: str, prose: bool) -> Iterator[Spot]:
    old, new = split_lines(before), split_lines(after)
    offset, counted = 0, 0
    for hunk in line_by_line(hunks(old, new)):
        removed, added = "".join(old[hunk.start : hunk.end]), "".join(new[hunk.new_start : hunk.new_end])
        offset, counted = offset + sum(map(len, old[counted : hunk.start])), hunk.start
        labels, lead = _describe(removed, added)
        setting = "" if prose else _setting(before, offset, lead)
        yield Spot(tuple(label + setting for label in labels), *_snippets(removed, added), hunk.start + 1)


def _snippets(removed: str, added: str) -> tuple[str, str]:
    """In a very long line they start near the change, which they would otherwise miss."""
    pairs = enumerate(zip(removed, added, strict=False)) if len(removed) > SNIPPET else ()
    same = next((n for n, (one, two) in pairs if one != two), 0)
    if same < SNIPPET // 2:
        return removed[:SNIPPET], added[:SNIPPET]
    return f"…{removed[same - 40 :]}"[:SNIPPET], f"…{added[same - 40 :]}"[:SNIPPET]


def _describe(removed: str, added: str) -> tuple[tuple[str, ...], str]:
    """The labels of a change, and the text on its line ahead of it."""
    size = f"{_about(removed)} → {_about(added)}"
    old, new = TOKEN.findall(removed), TOKEN.findall(added)
    if len(old) + len(new) > MOST_TOKENS or not (found := hunks(old, new)):
        return (size,), ""
    pairs = [("".join(old[h.start : h.end]), "".join(new[h.new_start : h.new_end])) for h in found]
    # A name that only moved says nothing about the kind of change.
    moved = set(WORD.findall(" ".join(one for one, _ in pairs))) & set(WORD.findall(" ".join(two for _, two in pairs)))
    general = [(_general(one, moved), _general(two, moved)) for one, two in pairs]
    lead = "".join(old[: found[0].start]).rpartition("\n")[2]
    if len(exact := _joined(general)) > LONGEST_LABEL:
        return (size,), lead
    owners = [_owner("".join(old[: hunk.start])) for hunk in found]
    placed = [(owner + one, owner + two) for owner, (one, two) in zip(owners, general, strict=True)]
    return (
        size,
        _joined([(WORD.sub("name", one), WORD.sub("name", two)) for one, two in general]),
        exact,
        _joined(placed),
    ), lead


def _joined(pairs: Sequence[tuple[str, str]]) -> str:
    return ", ".join(dict.fromkeys(f"`{one}` → `{two}`" for one, two in pairs))


def _general(text: str, moved: Iterable[str] = ()) -> str:
    text = STRING.sub('"…"', WORD.sub(lambda word: "_" if word[0] in moved else word[0], text))
    return re.sub(r"[ \t]+", " ", re.sub(r"\s*\n\s*", "⏎", re.sub(r"\d+", "0", text)))


def _owner(lead: str) -> str:
    """The name that the changed text hangs from, such as `log.`."""
    found = re.search(r"\w*\.?$", lead[-40:].rpartition("\n")[2])
    return re.sub(r"\d+", "0", found[0]) if found else ""


def _setting(text: str, line_start: int, lead: str) -> str:
    """A guess from quotes and comment marks that serves most languages."""
    if (text.count('"""', 0, line_start) + lead.count('"""')) % 2:
        return " in a string"
    mark = re.search(r"""["']|#|(?<!:)//|/\*""", STRING.sub("", lead))
    return "" if mark is None else " in a string" if mark[0] in "\"'" else " in a comment"


def _about(text: str) -> str:
    lines = len(split_lines(text))
    return ("no lines", "1 line")[lines] if lines < 2 else "a few lines" if lines <= 10 else "many lines"
