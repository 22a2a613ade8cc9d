"""The numbered list of patterns, each with an example, and which of them have a verdict."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from orchestrator.cli.diff import draw
from orchestrator.cli.text import one_line
from orchestrator.core.changes import USER
from orchestrator.ledger.ledger import Ledger
from orchestrator.operations.undo import Place
from orchestrator.views.diff_lines import replaced
from orchestrator.views.patterns import A_RESULT, PatternFinder, RunPattern
from orchestrator.views.wording import count

EXAMPLE_LINES = 2
LEAD = 24


class PatternList:
    """Patterns keep their numbers while verdicts are given."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        finder = PatternFinder(ledger)
        with ledger.database.snapshot():
            for batch, outcomes in ledger.batches.kept():
                # A verdict on the run's work must not take the user's corrections with it.
                for outcome in outcomes if batch.worker != USER else ():
                    finder.add(batch, outcome)
        self.patterns = finder.unusual_first()

    def undecided(self) -> list[set[Place]]:
        """For each pattern."""
        verdicts = self._ledger.reviews
        waiting = verdicts.waiting()
        return [(each.places & waiting) - verdicts.kept_in_pattern(each.label) for each in self.patterns]

    def lines(self, width: int | None) -> Iterator[Text]:
        places, still_there = places_of(self.patterns), self._ledger.reviews.in_place()
        title = f"{count(len(self.patterns), 'pattern')} in {counted(places, self.patterns)}"
        yield Text.assemble((f" {title} ", "bold reverse"), (" the unusual first", "dim"))
        for number, (pattern, undecided) in enumerate(zip(self.patterns, self.undecided(), strict=True), 1):
            verdict = "" if undecided else "kept" if pattern.places & still_there else "undone"
            for line in self._pattern_lines(number, pattern, verdict):
                if width:
                    line.truncate(width, overflow="ellipsis")
                yield line

    def _pattern_lines(self, number: int, pattern: RunPattern, verdict: str) -> Iterator[Text]:
        line = Text.assemble((f"{number:>2}. ", "bold magenta"))
        if verdict:
            line.append(f"{verdict}: ", "green")
        if pattern.is_rare:
            line.append("rare: ", "yellow")
        line.append(f"{pattern.amount}: ", "bold")
        yield line.append(one_line(pattern.label), "yellow" if pattern.kind == "warning" else "")
        if not verdict:
            yield from _example_lines(pattern)


def _example_lines(pattern: RunPattern) -> Iterator[Text]:
    example, where = pattern.example, one_line(pattern.where)
    yield Text(f"    {where}:{example.line}" if example.line else f"    {where}", "dim")
    if example.labels == (A_RESULT,):
        for text, style in ((example.before, ""), (example.after, "green")):
            if text:
                yield Text(f"    {one_line(text)}", style)
        return
    lines = [draw(line) for line in replaced(example.before, example.after)]
    # Without the indentation, and without a long lead, so that the change itself is on the screen.
    indent = min((len(each) - len(each.plain[1:].lstrip()) for each in lines if each.plain[1:].strip()), default=1)
    change = min((span.start for each in lines for span in each.spans), default=0)
    start, cut = (change - LEAD, "…") if change - indent > 2 * LEAD else (indent, "")
    for mark in "-+":
        side = [each for each in lines if each.plain[0] == mark]
        for number, each in enumerate(side[:EXAMPLE_LINES], 1):
            shown = Text(f"    {mark} {cut}", each.style).append_text(each[start:])
            shown.expand_tabs(4)
            if number == EXAMPLE_LINES and len(side) > EXAMPLE_LINES:
                shown.append("  … and more lines", "dim")
            yield shown


def places_of(patterns: Iterable[RunPattern]) -> set[Place]:
    return {place for pattern in patterns for place in pattern.places}


def counted(places: set[Place], patterns: Iterable[RunPattern]) -> str:
    return count(len(places), "file" if {pattern.noun for pattern in patterns} == {"file"} else "item")
