"""Draws only those sections of an item's diff in which a pattern occurs."""

from collections.abc import Iterable, Iterator, Sequence

from rich.text import Text

from orchestrator.cli.changes import draw_line, title_of
from orchestrator.core.changes import Outcome, pair_renames
from orchestrator.core.wording import count
from orchestrator.diff.patterns import Location
from orchestrator.views.diff_lines import Line, file_lines


def occurrence_lines(outcome: Outcome, locations: Sequence[Location]) -> Iterator[Text]:
    """Every one of the locations must have a hunk."""
    left_out = 0
    for change in pair_renames(outcome.changes):
        hunks = [each.hunk for each in locations if each.hunk and each.path == change.path]
        wanted = {("-", number + 1) for hunk in hunks for number in range(hunk.start, hunk.end)}
        wanted |= {("+", number + 1) for hunk in hunks for number in range(hunk.new_start, hunk.new_end)}
        sections = _sections(file_lines(change))
        shown = [each for each in sections if any((line.sign, line.number) in wanted for line in each)]
        left_out += max(1, len(sections)) - len(shown)
        if shown and title_of(change) != outcome.item.name:
            yield Text(title_of(change), "bold")
        yield from (draw_line(line) for section in shown for line in section)
    if left_out:
        yield Text(f"Not shown: {count(left_out, 'other change')}. w shows the items whole.", "dim")


def _sections(lines: Iterable[Line]) -> list[list[Line]]:
    sections: list[list[Line]] = []
    for line in lines:
        if line.sign == "@" or not sections:
            sections.append([])
        sections[-1].append(line)
    return sections
