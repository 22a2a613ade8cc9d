"""Takes a changed line apart into the edits that have nothing to do with each other."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from orchestrator.core.hunks import Hunk, between_equal_ends, hunks
from orchestrator.diff.labels import Edit
from orchestrator.diff.names import code_edit, space_edit, string_edits, text_edit
from orchestrator.diff.rewrites import REWRITES
from orchestrator.diff.tokens import (
    CLOSING,
    COMPARISONS,
    FIELD,
    OPENING,
    PERCENT_FIELD,
    PUNCTUATION,
    String,
    Syntax,
    is_comment,
    lost_and_gained,
    string_in,
    tokens_of,
)

IN_A_STRING, IN_A_COMMENT = " in a string", " in a comment"
# Lines with more unlike edits than this have been rewritten, and their pieces would tell nothing.
MOST_EDITS = 5
MOST_TOKENS, MOST_HUNKS = 1000, 100
NEGATIONS = ("not", "!")
GO_TOGETHER = (({*NEGATIONS}, {*COMPARISONS, "is", "in"}), ({"function"}, {"=>"}))
Tokens = tuple[str, ...]


def edits_between(old: str, new: str, syntax: Syntax) -> Sequence[Edit]:
    """At least one."""
    removed, added = tokens_of(old, syntax), tokens_of(new, syntax)
    start, end, _, new_end = between_equal_ends(removed, added)
    if end + new_end - 2 * start > MOST_TOKENS:
        return [_rewrite(syntax)]
    # The name that an edit hangs from, or the call that it is in, may become part of its label.
    if start and (removed[start - 1] in (".", "(") or "." in removed[start : start + 1]):
        start, end, new_end = max(0, start - 2), end + 1, new_end + 1
    # The cache would keep a long text alive.
    find = _edits if len(old) + len(new) < 1000 else _edits.__wrapped__
    return find(tuple(removed[start:end]), tuple(added[start:new_end]), syntax) or [space_edit(old, new)]


@lru_cache(maxsize=2000)
def _edits(old: Tokens, new: Tokens, syntax: Syntax) -> Sequence[Edit]:
    find = _text_edits if syntax == "prose" else _code_edits
    found = list(dict.fromkeys(find(old, new, syntax)))
    return found if len({edit.labels[:2] for edit in found}) <= MOST_EDITS else [_rewrite(syntax)]


def _rewrite(syntax: Syntax) -> Edit:
    return Edit(("rewords text" if syntax == "prose" else REWRITES,))


def _text_edits(old: Tokens, new: Tokens, syntax: Syntax) -> Iterator[Edit]:
    left, right = [token.strip() for token in old], [token.strip() for token in new]
    found: list[Hunk] = []
    for hunk in hunks(left, right):
        # Words that only a hyphen or a dot parts are read as one.
        if found and hunk.start - found[-1].end == 1 and old[found[-1].end] in ("-", ".", "/"):
            hunk = hunk._replace(start=found[-1].start, new_start=found.pop().new_start)
        found.append(hunk)
    edits = [text_edit(old[hunk.start : hunk.end], new[hunk.new_start : hunk.new_end]) for hunk in found]
    is_reworded = len(set(edits)) > MOST_EDITS or _rewrite(syntax) in edits
    return iter([_rewrite(syntax)] if is_reworded else edits)


def _code_edits(old: Tokens, new: Tokens, syntax: Syntax) -> Iterator[Edit]:
    left, right = [token.strip() for token in old], [token.strip() for token in new]
    found = hunks([*map(_content, left)], [*map(_content, right)])
    position = new_position = 0
    for hunk in (*found, Hunk(len(left), 0, len(right), 0)):
        for one, two in zip(left[position : hunk.start], right[new_position : hunk.new_start], strict=True):
            if one != two:
                yield from _within(one, two, syntax) or ()
        position, new_position = hunk.end, hunk.new_end
    for group in _related([part for hunk in found for part in _apart(hunk, left, right)], left, right):
        start, end, new_start, new_end = group[0]
        is_one_token = len(group) == end - start == new_end - new_start == 1
        if is_one_token and (inner := _within(left[start], right[new_start], syntax)):
            yield from inner
        else:
            yield code_edit(old, new, group, syntax)


def _apart(hunk: Hunk, old: list[str], new: list[str]) -> list[Hunk]:
    """A comparison or a `not` is an edit of its own, also if it stands right beside another."""
    start, end, new_start, new_end = hunk
    if start == end or new_start == new_end or max(end - start, new_end - new_start) == 1:
        return [hunk]
    if COMPARISONS.issuperset((old[start], new[new_start])) and "not" not in (*old[start:end], *new[new_start:new_end]):
        return [Hunk(start, start + 1, new_start, new_start + 1), Hunk(start + 1, end, new_start + 1, new_end)]
    if end - start > 1 and old[start] in NEGATIONS and old[start + 1] != "in":
        return [Hunk(start, start + 1, new_start, new_start), Hunk(start + 1, end, new_start, new_end)]
    if end - start > 1 and old[end - 1] in NEGATIONS and old[end - 2] != "is":
        return [Hunk(start, end - 1, new_start, new_end), Hunk(end - 1, end, new_end, new_end)]
    return [hunk]


def _content(token: str) -> str:
    """A string is the same string with other quotes or another prefix."""
    return f'"{string.body}' if (string := string_in(token)) else token


def _within(old: str, new: str, syntax: Syntax) -> list[Edit] | None:
    """The edits inside a string or a comment. None unless both tokens are the one or the other."""
    if is_comment(old, syntax) and is_comment(new, syntax):
        return [edit.placed(IN_A_COMMENT) for edit in edits_between(old, new, "prose")]
    if (one := string_in(old)) is None or (two := string_in(new)) is None:
        return None
    if one.body == two.body:
        inner: Sequence[Edit] = []
    elif _is_reformatted(one, two):
        inner = [Edit(("changes the style of the placeholders",))]
    else:
        inner = edits_between(one.body, two.body, "prose")
    return [*string_edits(one, two), *(edit.placed(IN_A_STRING) for edit in inner)]


def _is_reformatted(old: String, new: String) -> bool:
    """Whether the same text has placeholders of another style."""
    if old.prefix == new.prefix and old.body.count("%") == new.body.count("%"):
        return False
    one = re.sub(r"[{}%]", "", re.sub(PERCENT_FIELD if "%" in old.body else FIELD, "", old.body))
    two = re.sub(r"[{}%]", "", re.sub(rf"(\{{\{{|\}}\}})|{FIELD}", "", new.body))
    return one == two and "{" in new.body


def _related(found: list[Hunk], old: list[str], new: list[str]) -> list[list[Hunk]]:
    """Hunks are one edit if a bracket, a word that has moved, a dot or their sense ties them together."""
    if len(found) == 1:
        return [found]
    if len(found) > MOST_HUNKS:
        return [found]
    sides = [(old[hunk.start : hunk.end], new[hunk.new_start : hunk.new_end]) for hunk in found]
    links = [*_by_brackets([one for one, _ in sides]), *_by_brackets([two for _, two in sides]), *_by_moves(sides)]
    links += _by_sense([{*one} ^ {*two} for one, two in sides])
    links += [(n - 1, n) for n in range(1, len(found)) if old[found[n - 1].end : found[n].start] == ["."]]
    group_of = list(range(len(found)))
    for first, second in links:
        gone, stays = group_of[second], group_of[first]
        group_of = [stays if group == gone else group for group in group_of]
    groups: dict[int, list[Hunk]] = {}
    for group, hunk in zip(group_of, found, strict=True):
        groups.setdefault(group, []).append(hunk)
    return list(groups.values())


def _by_brackets(runs: list[list[str]]) -> Iterator[tuple[int, int]]:
    opened: list[int] = []
    for index, tokens in enumerate(runs):
        if opened and tokens and PUNCTUATION.issuperset(tokens):
            yield opened[-1], index
        for token in tokens:
            if token in OPENING:
                opened.append(index)
            elif token in CLOSING and opened:
                yield opened.pop(), index


def _by_sense(changed: list[set[str]]) -> Iterator[tuple[int, int]]:
    """`not a == b` becomes `a != b` in one step. Taken apart, it would hide a `not` that has been dropped."""
    for index, tokens in enumerate(changed):
        for first, second in GO_TOGETHER:
            if tokens & first:
                later = [other for other in range(index + 1, len(changed)) if changed[other] & second]
                yield from ((index, other) for other in later[:1])


def _by_moves(sides: list[tuple[list[str], list[str]]]) -> Iterator[tuple[int, int]]:
    words = [lost_and_gained(" ".join(old), " ".join(new), {"self", "this"}) for old, new in sides]
    for index, (lost, _) in enumerate(words):
        yield from ((index, other) for other, (_, gained) in enumerate(words) if not lost.isdisjoint(gained))
        yield from ((index, other) for other, (_, new) in enumerate(sides) if new and new == sides[index][0])
