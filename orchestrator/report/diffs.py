"""What a batch did for one item, as the page shows it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from orchestrator.core.changes import FileChange, Outcome, pair_renames
from orchestrator.core.item import Item
from orchestrator.core.text import text_of
from orchestrator.report.text import WITHHELD, shown
from orchestrator.views import diff_lines
from orchestrator.views.diff_lines import Line, remark
from orchestrator.views.wording import count, visible

MOST_LINES = 1000
LONGEST_PIECE = 2000


class Diff(NamedTuple):
    """For one file or one result."""

    item: int
    title: str
    tags: list[str]
    added: int
    removed: int
    lines: list[Line]


def diffs_of(outcome: Outcome, stored: Outcome, batch: int, labels: Sequence[str] = ()) -> Iterator[Diff]:
    """`outcome` is the stored one without its secrets."""
    item = outcome.item
    tags = [*labels] if outcome.undone_after is None else [*labels, "undone"]
    if outcome.tries > 1:
        tags.append(f"{outcome.tries} tries")
    if outcome.result is not None:
        yield _diff(item, item.name, tags, _result_lines(item, outcome.result), batch)
    for change, original in zip(pair_renames(outcome.changes), pair_renames(stored.changes), strict=True):
        yield _diff(item, diff_lines.path_text(change), [*_kind(change), *tags], _file_lines(change, original), batch)
    if outcome.state == "unchanged":
        yield Diff(item.number, shown(item.name), ["unchanged", *tags], 0, 0, [])


def _diff(item: Item, title: str, tags: list[str], source: Iterator[Line], batch: int) -> Diff:
    lines = for_page(islice(source, MOST_LINES))
    signs = Counter(line.sign for line in chain(lines, source))
    if more := signs.total() - len(lines):
        lines.append(remark(f"{count(more, 'more line')}: orchestrator diff --batch {batch}"))
    return Diff(item.number, shown(title), tags, signs["+"], signs["-"], lines)


def _kind(change: FileChange) -> list[str]:
    if not (change.before and change.after):
        return ["new" if change.after else "deleted"]
    return [tag for tag in (change.renamed_from and "renamed", diff_lines.mode_text(change)) if tag]


def _file_lines(change: FileChange, stored: FileChange) -> Iterator[Line]:
    before, after = (side.data if side else b"" for side in (change.before, change.after))
    if before != after:
        # The page numbers its lines, so it needs only a mark between the sections.
        for index, line in enumerate(diff_lines.file_lines(change, paired=True)):
            if line.sign != "@":
                yield line
            elif index:
                yield remark("⋯")
    elif text_of(change.before) == WITHHELD:
        yield remark(WITHHELD.strip("()\n"))
    elif stored.before and stored.after and stored.before.data != stored.after.data:
        yield remark(diff_lines.NOT_AS_TEXT)


def _result_lines(item: Item, result: dict[str, object]) -> Iterator[Line]:
    for key, value in diff_lines.given_fields(item).items():
        if key not in result:
            yield from diff_lines.unchanged(diff_lines.field_text(key, value))
    yield from diff_lines.result_lines(item, result)


def for_page(lines: Iterable[Line]) -> list[Line]:
    return [Line(sign, number, [_piece(each) for each in pieces]) for sign, number, pieces in lines]


def _piece(text: str) -> str:
    if len(text) > LONGEST_PIECE:
        end = LONGEST_PIECE // 4
        text = f"{text[:end]} … {len(text) - 2 * end:,} more characters … {text[-end:]}"
    return visible(text)
