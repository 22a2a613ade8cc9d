"""Shows an edit as code, with gaps for what it only carries over, such as `set([…])` and `{…}`."""

import re
from collections.abc import Callable, Container, Sequence

from orchestrator.core.hunks import Hunk
from orchestrator.diff.labels import GAP, LONGEST_CODE, replacement
from orchestrator.diff.tokens import Syntax, is_balanced, is_value, is_word, string_in

MOST_GAPS = 2
GAPS = re.compile(rf"{GAP}(?:\s*[.,]?\s*{GAP}|\({GAP}?\)|\[{GAP}?\])+")


def outlines(old: Sequence[str], new: Sequence[str], group: Sequence[Hunk], syntax: Syntax) -> list[str]:
    """The edit's form, and then the edit less what it only carries over. Empty if that would be hard to read."""
    group = _with_call(old, group)
    removed = _with_gaps(old, [(hunk.start, hunk.end) for hunk in group])
    added = _with_gaps(new, [(hunk.new_start, hunk.new_end) for hunk in group])
    in_old, in_new = {token.strip() for token in removed}, {token.strip() for token in added}
    wholes = old[group[0].start : group[-1].end], new[group[0].new_start : group[-1].new_end]
    if any(":\n" in re.sub(r"\s*#.*", "", "".join(whole)) for whole in wholes):
        return []
    if any(map(string_in, in_old - in_new)) and any(map(string_in, in_new - in_old)):
        return []
    call = removed[0].strip() if removed[1:2] == added[1:2] == ["("] else ""
    exact = _outline(removed, in_new - {call}, syntax), _outline(added, in_old - {call}, syntax)
    if exact[0] == exact[1] or not all(map(_is_readable, exact)):
        return []
    form = form_of(removed, syntax), form_of(added, syntax)
    # A side that is all gap would stand for anything.
    if any(side and not side.strip(f"{GAP} ,.") for side in form) or form[0] == form[1]:
        return [replacement(*exact)]
    return list(dict.fromkeys([replacement(*form), replacement(*exact)]))


def _with_call(old: Sequence[str], group: Sequence[Hunk]) -> Sequence[Hunk]:
    """An edit that empties or fills a call's brackets is named with that call."""
    start, end, new_start, new_end = group[0]
    is_enclosed = start >= 2 and old[start - 1] == "(" and ")" in old[end : end + 1] and is_word(old[start - 2].strip())
    # Each definition has a name of its own, which says nothing about the edit.
    is_defined = start >= 3 and old[start - 3].strip() in ("class", "def", "function")
    if len(group) == 1 and is_enclosed and not is_defined and new_start >= 2 and (start == end or new_start == new_end):
        return [Hunk(start - 2, end + 1, new_start - 2, new_end + 1)]
    return group


def _is_readable(outline: str) -> bool:
    is_whole = is_balanced(outline) and not re.search(rf"\w{GAP}|{GAP}\w", outline)
    return is_whole and len(outline) <= LONGEST_CODE and outline.count(GAP) <= MOST_GAPS and outline != GAP


def _with_gaps(tokens: Sequence[str], spans: Sequence[tuple[int, int]]) -> list[str]:
    found, position = list[str](), spans[0][0]
    for start, end in spans:
        if between := tokens[position:start]:
            found.append("." if list(between) == ["."] else " " * between[0][0].isspace() + GAP)
        found += tokens[start:end]
        position = end
    return found


def _outline(tokens: Sequence[str], other: Container[str], syntax: Syntax) -> str:
    """A gap stands for each name or string that the `other` side has too."""
    return _closed_up(tokens, lambda token: GAP if token in other and is_value(token, syntax) else token)


def form_of(tokens: Sequence[str], syntax: Syntax) -> str:
    """A gap stands for each name and string, except a function or an own method that is called at the start."""
    start = 2 if [token.strip() for token in tokens[:2]] in (["self", "."], ["this", "."]) else 0
    call = tokens[start].strip() if list(tokens[start + 1 : start + 2]) == ["("] else ""

    def shown(token: str) -> str:
        if string_in(token):
            return f'"{GAP}"'
        return GAP if token != call and is_value(token, syntax) else token

    return _closed_up(tokens, shown)


def _closed_up(tokens: Sequence[str], shown: Callable[[str], str]) -> str:
    text = "".join(" " * token[0].isspace() + shown(token.strip()) for token in tokens)
    while (shorter := GAPS.sub(GAP, text)) != text:
        text = shorter
    return re.sub(r"(?<=[(\[{]) |,? (?=[)\]}])", "", text).strip()
