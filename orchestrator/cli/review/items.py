"""Draws the items that the user is asked to judge."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.text import Text

from orchestrator.cli.changes import change_lines, row_line
from orchestrator.cli.review.occurrences import occurrence_lines
from orchestrator.cli.text import Prose, one_line, safe, styled
from orchestrator.core.changes import Outcome
from orchestrator.core.wording import count
from orchestrator.diff.patterns import Location

# An item shows at most this many of its findings, and of its rows.
MOST_GIVEN = 20


def review_lines(
    title: str, details: str, outcomes: Sequence[Outcome], flag: str | None = None, *, only: Sequence[Location] = ()
) -> Iterator[Text]:
    """`only` narrows the diffs to these occurrences, where they are lines of a file."""
    yield Text()
    yield Text.assemble((f" {one_line(title)} ", "bold reverse"), (f" {one_line(details)}", "dim"))
    if flag:
        yield styled(f"Flagged: {' '.join(flag.split())}", "yellow")
    locations = defaultdict[int, list[Location]](list)
    for location in only:
        locations[location.item].append(location)
    for outcome in outcomes:
        yield from _item_lines(outcome, locations[outcome.item.number])


def _item_lines(outcome: Outcome, only: Sequence[Location]) -> Iterator[Text]:
    name = one_line(outcome.item.name)
    title = Text.assemble((f"[{one_line(outcome.item.id)}] ", "bold magenta"), (name, "bold"))
    if outcome.state == "unchanged":
        title.append("  no change", "dim")
    if outcome.tries > 1:
        title.append(f"  {outcome.tries} tries", "yellow")
    if outcome.undone_after is not None:
        yield title.append("  taken back", "red")
        return
    yield title.append("  kept", "green") if outcome.approved else title
    # The indented lines of a comment that has spread only explain it to the model.
    said = "\n".join(line for line in outcome.comment.split("\n") if not line.startswith(" "))
    yield from _aside("redone for", said, "yellow")
    yield from _given_lines(outcome)
    if only and all(location.hunk for location in only):
        yield from occurrence_lines(outcome, only)
    else:
        yield from change_lines(outcome.item, outcome.changes, outcome.result, name_item=False)
    yield from _aside("check", outcome.check_output, "dim")


def _given_lines(outcome: Outcome) -> Iterator[Text]:
    """Draws the input that a diff does not show: the item's findings, rows or text."""
    item, rows = outcome.item, outcome.item.rows or []
    yield from (Prose(f"finding: {one_line(str(each))}", "cyan") for each in item.findings[:MOST_GIVEN])
    yield from map(row_line, rows[:MOST_GIVEN])
    if (total := len(item.findings) + len(rows)) > MOST_GIVEN:
        yield Text(f" and {total - MOST_GIVEN:,} more, of {total:,}", "dim")
    if item.missing:
        yield Text(f"It lacks {count(item.missing, 'row')} that an earlier step did not finish.", "yellow")
    if item.text and item.text not in item.name:
        yield from (Prose(f" {line}") for line in safe(item.text).split("\n"))
    if item.row and item.rows is None and outcome.result is None:
        yield row_line(item.row)


def _aside(label: str, text: str, style: str) -> Iterator[Text]:
    for line in safe(text).split("\n") if text else ():
        yield Prose(f"{label}: {line}", style)
