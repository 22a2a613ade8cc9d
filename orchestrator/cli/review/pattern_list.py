"""The numbered list of patterns, each with an example, and which of them have a verdict."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from orchestrator.cli.changes import draw_line
from orchestrator.cli.text import one_line
from orchestrator.core.changes import Place
from orchestrator.core.wording import count
from orchestrator.diff.answers import A_RESULT
from orchestrator.ledger.ledger import Ledger
from orchestrator.views.diff_lines import replaced
from orchestrator.views.patterns import RunPattern, find_patterns
from orchestrator.views.verdicts import Verdicts

EXAMPLE_LINES = 2
LEAD = 24
LONGEST_HEADING = 160
# With more labels than this, each gets one line, and only the rare ones an example.
MOST_WITH_EXAMPLES = 12


class PatternList:
    """Patterns keep their numbers while verdicts are given."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.patterns = find_patterns(ledger)
        self._verdicts = Verdicts(ledger, self.patterns)
        self._is_long = sum(pattern.kind == "answer" for pattern in self.patterns) > MOST_WITH_EXAMPLES

    def keep(self, pattern: RunPattern) -> None:
        self._verdicts.keep(pattern)

    def undecided(self) -> list[set[Place]]:
        """Returns, for each pattern, its places that have no verdict yet."""
        return self._verdicts.undecided()

    def lines(self, width: int | None) -> Iterator[Text]:
        items = {(pattern.step, name) for pattern in self.patterns for name in pattern.ids}
        still_there = self._ledger.reviews.in_place()
        title = f"{count(len(self.patterns), 'pattern')} in {counted(len(items), self.patterns)}"
        yield Text.assemble((f" {title} ", "bold reverse"), (" the unusual first", "dim"))
        for number, (pattern, undecided) in enumerate(zip(self.patterns, self.undecided(), strict=True), 1):
            verdict = "" if undecided else "kept" if pattern.places & still_there else "undone"
            for index, line in enumerate(self._pattern_lines(number, pattern, verdict, width)):
                if width:
                    # Patterns often differ only in the last words of their names, so a name may take more rows.
                    line.truncate(width if index else max(width, LONGEST_HEADING), overflow="ellipsis")
                yield line

    def _pattern_lines(self, number: int, pattern: RunPattern, verdict: str, width: int | None) -> Iterator[Text]:
        line = Text.assemble((f"{number:>{max(2, len(str(len(self.patterns))))}}. ", "bold magenta"))
        if verdict:
            line.append(f"{verdict}: ", "green")
        if pattern.is_rare:
            line.append("rare: ", "yellow")
        line.append(f"{pattern.amount}: ", "bold")
        yield line.append(one_line(pattern.label), "yellow" if pattern.kind == "warning" else "")
        if not verdict and (pattern.is_rare or pattern.kind != "answer" or not self._is_long):
            yield from _example_lines(pattern, width)


def _example_lines(pattern: RunPattern, width: int | None) -> Iterator[Text]:
    example, where = pattern.example, one_line(pattern.example.path or pattern.where)
    where += f":{example.new_line}" if example.line else ""
    if example.path and width and len(where) > (room := width - 4):
        where = f"…{where[1 - room :]}"  # The end of a path says most.
    yield Text(f"    {where}", "dim")
    if example.labels == (A_RESULT,):
        for text, style in ((example.before, ""), (example.after, "green")):
            if text:
                yield Text(f"    {one_line(text)}", style)
        return
    lines = [draw_line(line) for line in replaced(example.before, example.after)]
    # The indentation and a long unchanged start are cut, so that the change itself is on the screen.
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


def counted(items: int, patterns: Iterable[RunPattern]) -> str:
    return count(items, "file" if {pattern.noun for pattern in patterns} == {"file"} else "item")
