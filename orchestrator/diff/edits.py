"""Takes a changed line apart into the edits that have nothing to do with each other."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from orchestrator.core.hunks import Hunk, between_equal_ends, hunks
from orchestrator.diff.labels import LabelledEdit
from orchestrator.diff.names import (
    ADDS_A_HINT,
    REPLACES_CODE,
    code_edit,
    space_edit,
    string_edits,
    text_edit,
    with_owner,
)
from orchestrator.diff.related import related
from orchestrator.diff.rewrites import REWRITES
from orchestrator.diff.slips import REORDERS, slips_in
from orchestrator.diff.tokens import (
    FIELD,
    IDEOGRAPHS,
    PERCENT_FIELD,
    String,
    Syntax,
    is_comment,
    string_in,
    tokens_of,
)

IN_A_STRING, IN_A_COMMENT = " in a string", " in a comment"
# Lines with more unlike edits than this have been rewritten, and their pieces would tell nothing.
MOST_EDITS = 5
MOST_TOKENS = 1000
LONGEST_CACHED = 1000
# Of longer texts, only what lies from around the first difference to around the last is split into tokens.
LONGEST_TEXT, AROUND = 20_000, 200
JOINER = re.compile(f"[-./{IDEOGRAPHS}]")
Tokens = tuple[str, ...]


def edits_between(old: str, new: str, syntax: Syntax) -> Sequence[LabelledEdit]:
    """The two texts must differ, and there is always at least one edit."""
    if len(old) + len(new) > LONGEST_TEXT:
        start, end, _, new_end = between_equal_ends(old, new)
        if end + new_end - 2 * start > LONGEST_TEXT:
            return [_rewrite(syntax)]
        start = max(0, start - AROUND)
        old, new = old[start : end + AROUND], new[start : new_end + AROUND]
    removed, added = tokens_of(old, syntax), tokens_of(new, syntax)
    start, end, _, new_end = between_equal_ends(removed, added)
    if end + new_end - 2 * start > MOST_TOKENS:
        return [_rewrite(syntax)]
    # The name that an edit hangs from, or the call that it is in, may become part of its label.
    if start and (removed[start - 1] in (".", "(") or "." in removed[start : start + 1]):
        lead = 3 if removed[start - 1] == "(" else 2  # The third tells a definition from a call.
        start, end, new_end = max(0, start - lead), end + 1, new_end + 1
    # The cache would keep a long text alive.
    find = _edits if len(old) + len(new) < LONGEST_CACHED else _edits.__wrapped__
    return find(tuple(removed[start:end]), tuple(added[start:new_end]), syntax) or [space_edit(old, new)]


@lru_cache(maxsize=2000)
def _edits(old: Tokens, new: Tokens, syntax: Syntax) -> Sequence[LabelledEdit]:
    find = _text_edits if syntax == "prose" else _code_edits
    found = list(dict.fromkeys(find(old, new, syntax)))
    kinds = {edit.labels[0] for edit in found}
    if len({edit.labels[:2] for edit in found if edit.labels[0] != ADDS_A_HINT}) > MOST_EDITS:
        return [_rewrite(syntax)]
    if REORDERS not in kinds and kinds & {REWRITES, REPLACES_CODE}:
        found += slips_in([token.strip() for token in old], [token.strip() for token in new], syntax)
    return found


def _rewrite(syntax: Syntax) -> LabelledEdit:
    return LabelledEdit(("rewords text" if syntax == "prose" else REWRITES,))


def _text_edits(old: Tokens, new: Tokens, syntax: Syntax) -> Iterator[LabelledEdit]:
    left, right = [token.strip() for token in old], [token.strip() for token in new]
    found: list[Hunk] = []
    for hunk in hunks(left, right):
        # Words with only a hyphen, a dot or one ideograph between them are read as one.
        if found and hunk.start - found[-1].end == 1 and JOINER.fullmatch(old[found[-1].end]):
            hunk = hunk._replace(start=found[-1].start, new_start=found.pop().new_start)
        found.append(hunk)
    edits = [text_edit(old[hunk.start : hunk.end], new[hunk.new_start : hunk.new_end]) for hunk in found]
    if len(set(edits)) > MOST_EDITS or _rewrite(syntax) in edits:
        yield _rewrite(syntax)
        return
    for edit, hunk in zip(edits, found, strict=True):
        # Prose quotes code too. A dot with a space after it only ends a sentence.
        is_code = syntax == "prose" and len("".join(old[max(0, hunk.start - 2) : hunk.start + 1]).split()) == 1
        yield with_owner(edit, old, hunk.start) if is_code else edit


def _code_edits(old: Tokens, new: Tokens, syntax: Syntax) -> Iterator[LabelledEdit]:
    left, right = [token.strip() for token in old], [token.strip() for token in new]
    found = hunks([*map(_content, left)], [*map(_content, right)])
    position = new_position = 0
    for hunk in (*found, Hunk(len(left), 0, len(right), 0)):
        for one, two in zip(left[position : hunk.start], right[new_position : hunk.new_start], strict=True):
            if one != two:
                yield from _within(one, two, syntax) or ()
        position, new_position = hunk.end, hunk.new_end
    for group in related(found, left, right):
        start, end, new_start, new_end = group[0]
        is_one_token = len(group) == end - start == new_end - new_start == 1
        if is_one_token and (inner := _within(left[start], right[new_start], syntax)):
            yield from inner
        else:
            # With only the tokens around it, an edit is the same in many lines, and is named once.
            skipped, new_skipped = start - min(3, start, new_start), new_start - min(3, start, new_start)
            near = old[skipped : group[-1].end + 1], new[new_skipped : group[-1].new_end + 1]
            yield _named(*near, tuple(hunk.shifted(-skipped, -new_skipped) for hunk in group), syntax)


_named = lru_cache(maxsize=500)(code_edit)


def _content(token: str) -> str:
    """A string is the same string with other quotes or another prefix."""
    return f'"{string.body}' if (string := string_in(token)) else token


def _within(old: str, new: str, syntax: Syntax) -> list[LabelledEdit] | None:
    """The edits inside a string or a comment. None unless both tokens are the one or the other."""
    if is_comment(old, syntax) and is_comment(new, syntax):
        return [edit.placed(IN_A_COMMENT) for edit in edits_between(old, new, "prose")]
    if (one := string_in(old)) is None or (two := string_in(new)) is None:
        return None
    if one.body == two.body:
        inner: Sequence[LabelledEdit] = []
    elif _is_reformatted(one, two):
        inner = [LabelledEdit(("changes the style of the placeholders",))]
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
