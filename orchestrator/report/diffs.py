"""The diffs of one outcome, as the page shows them."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from orchestrator.core.changes import FileChange, Outcome, pair_renames
from orchestrator.core.text import text_of
from orchestrator.core.wording import count
from orchestrator.report.text import clipped, shown
from orchestrator.views import diff_lines
from orchestrator.views.diff_lines import Line, remark_line
from orchestrator.views.secrets import WITHHELD

MOST_LINES = 20_000
GAP = remark_line("⋯")


class Diff(NamedTuple):
    """For one file, or for a field of a result that rewrites a given field."""

    path: str
    """Empty for a field."""
    title: str
    tags: list[str]
    added: int
    removed: int
    lines: list[Line]
    renamed_from: str = ""


def file_diffs(outcome: Outcome, stored: Outcome, batch: int) -> Iterator[Diff]:
    """`outcome` is the stored one without its secrets."""
    for change, original in zip(pair_renames(outcome.changes), pair_renames(stored.changes), strict=True):
        diff = _diff(change.path, diff_lines.path_text(change), _kind(change), _file_lines(change, original), batch)
        # Lines that are withheld count too.
        added, removed = (diff.added, diff.removed) if change == original else diff_lines.line_counts(original)
        yield diff._replace(added=added, removed=removed, renamed_from=shown(change.renamed_from or ""))


def field_diff(column: str, old: str, new: str, batch: int) -> Diff:
    return _diff("", column, [], diff_lines.replaced(old, new), batch)


def _diff(path: str, title: str, tags: list[str], source: Iterator[Line], batch: int) -> Diff:
    first = list(islice(source, MOST_LINES))
    signs = Counter(line.sign for line in chain(first, source))
    if signs.total() > len(first):
        first = _to_end_of_change(first)
        first.append(
            remark_line(f"{count(signs.total() - len(first), 'more line')}: orchestrator diff --batch {batch}")
        )
    lines = [Line(sign, number, [clipped(each) for each in pieces]) for sign, number, pieces in first]
    return Diff(shown(path), shown(title), tags, signs["+"], signs["-"], lines)


def _to_end_of_change(lines: list[Line]) -> list[Line]:
    """So that no old line is shown without the line that it became, unless one change is longer than half the room."""
    ends = (n for n in range(len(lines), len(lines) // 2, -1) if lines[n - 1].sign != "-")
    return lines[: next(ends, len(lines))]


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
                yield GAP
    elif text_of(change.before) == WITHHELD:
        yield remark_line(WITHHELD.strip("()\n"))
    elif stored.before and stored.after and stored.before.data != stored.after.data:
        yield remark_line(diff_lines.NOT_AS_TEXT)
