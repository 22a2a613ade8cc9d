"""Shapes are what the first release called patterns, such as "`a` → `b`".

Recipes, plans and procedures hold them under `disputed`, and ledgers hold verdicts on them. So they are still worked
out, to be compared with those, and their spelling must never change.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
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
LONGEST_CACHED = 1200
# The release compared every line up to EXACT_UP_TO lines. Beyond MOST_LINES, its way takes too long.
EXACT_UP_TO, MOST_LINES = 2000, 3000
RECURS = 5
# The label that adds the name which a change hangs from. Many such names are no news.
OWNER_LEVEL = 3
Labels = tuple[str, ...]


class Shape(NamedTuple):
    labels: Labels
    """From the roughest description to the most exact."""
    path: str
    hunk: Hunk | None = None


def shapes_in(changes: Sequence[FileChange]) -> Iterator[Shape]:
    for change in pair_renames(changes):
        suffix = change.path.rpartition(".")[2] if "." in change.path else "other"
        if change.renamed_from:
            yield Shape(("renamed", f"renamed to a .{suffix} file"), change.path)
        if change.before is None or change.after is None:
            yield Shape((f"{'created' if change.before is None else 'deleted'} a .{suffix} file",), change.path)
        else:
            yield from _edits(text_of(change.before), text_of(change.after), change.path)


def is_shape(label: str) -> bool:
    return "→" in label or label.startswith(("renamed", "created", "deleted"))


def listed_as(times: Mapping[Labels, int]) -> dict[Labels, str]:
    """The label under which the release's review lists each shape, given how often each occurs in the run."""
    return dict(_listed(times, times, 0))


def _listed(shapes: Collection[Labels], times: Mapping[Labels, int], level: int) -> Iterator[tuple[Labels, str]]:
    for label, members in _by_label(shapes, level).items():
        groups = _by_label(members, level + 1)
        finer = Counter({name: sum(times[each] for each in group) for name, group in groups.items()})
        deeper = any(len(labels) > level + 1 for labels in members)
        few = sum(number for _, number in finer.most_common(3)) >= 0.8 * finer.total()
        recurring = sum(number for number in finer.values() if number >= RECURS) >= 0.6 * finer.total()
        if deeper and (few or (recurring and level < OWNER_LEVEL - 1)):
            yield from _listed(members, times, level + 1)
        else:
            yield from ((labels, label) for labels in members)


def _by_label(shapes: Iterable[Labels], level: int) -> dict[str, list[Labels]]:
    groups = defaultdict(list)
    for labels in shapes:
        groups[labels[min(level, len(labels) - 1)]].append(labels)
    return groups


def _edits(before: str, after: str, path: str) -> Iterator[Shape]:
    old, new = split_lines(before), split_lines(after)
    quotes = counted = 0
    for hunk in line_by_line(_changed_lines(old, new)):
        removed, added = "".join(old[hunk.start : hunk.end]), "".join(new[hunk.new_start : hunk.new_end])
        labels, lead = _describe(removed, added)
        if not path.endswith(PROSE):
            quotes, counted = quotes + "".join(old[counted : hunk.start]).count('"""'), hunk.start
            if setting := setting_of(quotes, lead):
                labels = tuple(label + setting for label in labels)
        yield Shape(labels, path, hunk)


def _changed_lines(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    """Aligned as the release did, since other hunks have other shapes."""
    start, end, _, new_end = between_equal_ends(old, new)
    if max(end, new_end) - start > MOST_LINES:
        return hunks(old, new)
    matcher = SequenceMatcher(None, old[start:end], new[start:new_end], autojunk=new_end - start > EXACT_UP_TO)
    return [Hunk(*bounds).shifted(start, start) for tag, *bounds in matcher.get_opcodes() if tag != "equal"]


def _describe(removed: str, added: str) -> tuple[tuple[str, ...], str]:
    """The labels of a change, and the text on its line ahead of it."""
    size = f"{_about(removed)} → {_about(added)}"
    old, new = _tokens(removed), _tokens(added)
    if len(old) + len(new) > MOST_TOKENS or not (found := _changed_tokens(old, new)):
        return (size,), ""
    pairs = tuple(("".join(old[h.start : h.end]), "".join(new[h.new_start : h.new_end])) for h in found)
    leads = ["".join(old[: hunk.start]) for hunk in found]
    # The cache would keep a long text alive.
    labels = _labels if len(removed) + len(added) <= LONGEST_CACHED else _labels.__wrapped__
    return (size, *labels(pairs, tuple(map(owner_of, leads)))), leads[0].rpartition("\n")[2]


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
    """Another alignment would spell the labels otherwise, so this stays with difflib. MOST_TOKENS bounds its cost."""
    opcodes = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [Hunk(*bounds) for tag, *bounds in opcodes if tag != "equal"]


@lru_cache(maxsize=1000)
def _labels(pairs: tuple[tuple[str, str], ...], owners: tuple[str, ...]) -> tuple[str, ...]:
    # A name that only moved says nothing about the kind of change.
    moved = set(WORD.findall(" ".join(one for one, _ in pairs))) & set(WORD.findall(" ".join(two for _, two in pairs)))
    plain = [(general(one, moved), general(two, moved)) for one, two in pairs]
    if len(exact := _joined(plain)) > LONGEST_LABEL:
        return ()
    unnamed = [(WORD.sub("name", one), WORD.sub("name", two)) for one, two in plain]
    placed = [(owner + one, owner + two) for owner, (one, two) in zip(owners, plain, strict=True)]
    return _joined(unnamed), exact, _joined(placed)


def _joined(pairs: Sequence[tuple[str, str]]) -> str:
    return ", ".join(dict.fromkeys(f"`{one}` → `{two}`" for one, two in pairs))


def general(text: str, moved: Iterable[str] = ()) -> str:
    """The text with its strings, numbers, white space and `moved` names made alike."""
    text = STRING.sub('"…"', WORD.sub(lambda word: "_" if word[0] in moved else word[0], text))
    return re.sub(r"[ \t]+", " ", re.sub(r"(?<!\s)\s*\n\s*", "⏎", re.sub(r"\d+", "0", text)))


def owner_of(lead: str) -> str:
    """The name that the changed text hangs from, such as `log.`."""
    found = re.search(r"\w*\.?$", lead[-40:].rpartition("\n")[2])
    return re.sub(r"\d+", "0", found[0]) if found else ""


def setting_of(quotes: int, lead: str) -> str:
    """Guesses whether a place is in a string or a comment.

    `quotes` counts the triple quotes on earlier lines, and `lead` is the text ahead of the place on its own line.
    """
    if (quotes + lead.count('"""')) % 2:
        return " in a string"
    mark = re.search(r"""["']|#|(?<!:)//|/\*""", STRING.sub("", lead))
    if mark is None:
        return ""
    return " in a string" if mark[0] in "\"'" else " in a comment"


def _about(text: str) -> str:
    lines = text.count("\n", 0, -1) + 1 if text else 0
    if lines < 2:
        return "1 line" if lines else "no lines"
    return "a few lines" if lines <= 10 else "many lines"
