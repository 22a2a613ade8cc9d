"""Applies a model's edits to a text, and refuses a change that puts a placeholder in place of what it drops."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from orchestrator.core.errors import ItemError
from orchestrator.core.frozen import frozen
from orchestrator.core.stray_characters import refuse_stray_characters
from orchestrator.core.text import split_lines
from orchestrator.workers.agent.near_matches import difference, near_matches

COMMENT_OR_ASIDE = re.compile(r"\s*(#|//|/\*|\*|<!--|--|;|\{/\*|\[|\(|\.\.\.|…)")
ONLY_AN_ASIDE = re.compile(r"[*_]*(<!--.*-->|\[[^]]*\]|\([^)]*\)|(\.\.\.|…).*)[*_]*")
STANDS_FOR_TEXT = re.compile(
    r"\.\.\.|…|\b(rest|remaining|remainder|unchanged|omitted|truncated|as before|as above|the same|same as|"
    r"existing|and so on|etc)\b",
    re.IGNORECASE,
)
FEWEST_LOST_LINES = 5


class NoMatch(ItemError):
    """An edit does not fit. `path` is None for the item's own text."""

    def __init__(self, path: str | None, old: str, message: str) -> None:
        super().__init__(message)
        self.path, self.old = path, old


@frozen
class Edit:
    old: str
    new: str


@dataclass(frozen=True, slots=True, order=True)
class PlacedEdit:
    """An edit in its place."""

    start: int
    end: int
    new: str


Locate = Callable[[str, Edit], PlacedEdit | None]


def apply_edits(
    text: str, edits: Sequence[Edit], path: str | None, may_quote: bool, shown: Sequence[range] = ()
) -> str:
    """`may_quote` says whether a refusal may show what the file has instead. `shown` are the parts of an excerpt."""

    def in_excerpt(place: Locate, now: str, edit: Edit) -> PlacedEdit | None:
        """An `old` need only be unique in the excerpt, since the model cannot know what the rest holds."""
        if shown and now is not text:
            return None if text.count(edit.old) > 1 else place(now, edit)
        parts = [part for part in shown if edit.old in text[part.start : part.stop]]
        if len(parts) == 1 and (found := exact_place(text[parts[0].start : parts[0].stop], edit)):
            return PlacedEdit(found.start + parts[0].start, found.end + parts[0].start, found.new)
        return place(now, edit)

    for place in (exact_place, _near_place):
        result, misfit = _applied(text, edits, partial(in_excerpt, place))
        if misfit is None:
            refuse_placeholders(text, result)
            return result
    assert misfit
    times = "occurs more than once" if misfit.old in result else "is not"
    message = f'"old" must match exactly once, but {misfit.old[:300]!r} {times} in {path or "the item"}'
    if may_quote and misfit.old not in result:
        refuse_stray_characters(misfit.old, result)
        if found := difference(result, misfit.old):
            message += f": {found}"
    raise NoMatch(path, misfit.old, message)


def _applied(text: str, edits: Sequence[Edit], place: Locate) -> tuple[str, Edit | None]:
    """The text as far as the edits fit, and the first one that does not."""
    spans = sorted(filter(None, (place(text, edit) for edit in edits)))
    if len(spans) == len(edits) and all(one.end <= two.start for one, two in pairwise(spans)):
        for span in reversed(spans):
            text = text[: span.start] + span.new + text[span.end :]
        return text, None
    # Some models write each edit against the text that the one before it left.
    for edit in edits:
        if (found := place(text, edit)) is None:
            return text, edit
        text = text[: found.start] + found.new + text[found.end :]
    return text, None


def exact_place(text: str, edit: Edit) -> PlacedEdit | None:
    start = text.find(edit.old)
    return PlacedEdit(start, start + len(edit.old), edit.new) if 0 <= start == text.rfind(edit.old) else None


def _near_place(text: str, edit: Edit) -> PlacedEdit | None:
    # An edit that seems to change nothing may be meant for the very characters that differ.
    if edit.old in text or edit.old == edit.new:
        return exact_place(text, edit)
    matches = near_matches(text, edit.old)
    if len(matches) != 1:
        return None
    return PlacedEdit(matches[0].start, matches[0].end, matches[0].replacement(edit.old, edit.new))


def refuse_placeholders(before: str, after: str, *, is_converted: bool = False) -> None:
    """Refuses a text that has lost lines and gained one such as `# the rest is unchanged`.

    The test is narrower for a converted document. That has fewer lines anyway, and its headings look like comments.
    """
    old, new = split_lines(before), split_lines(after)
    lost = len(old) - len(new)
    if lost < FEWEST_LOST_LINES:
        return
    for line in Counter(map(str.strip, new)) - Counter(map(str.strip, old)):
        is_aside = ONLY_AN_ASIDE.fullmatch(line) if is_converted else COMMENT_OR_ASIDE.match(line)
        if is_aside and STANDS_FOR_TEXT.search(line) and not (is_converted and line.strip("*_") in before):
            raise ItemError(f"the answer drops {lost} lines and has {line[:120]!r} in their place; give the full text")
