"""`review --by-pattern`: like changes once, with a verdict for all of them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from rich.text import Text

from orchestrator.cli.diff import draw
from orchestrator.cli.review.actions import Actions
from orchestrator.cli.review.sheet import action_of, choose, sheet_lines, show_help
from orchestrator.cli.text import one_line
from orchestrator.core.changes import USER
from orchestrator.ledger.ledger import Ledger
from orchestrator.operations.undo import Place, in_place
from orchestrator.views.diff_lines import replaced
from orchestrator.views.patterns import A_RESULT, PatternFinder, RunPattern
from orchestrator.views.wording import count

EXAMPLE_LINES = 2
LEAD = 24
LIST_KEYS = {
    "N": "open pattern N, to see its items and judge them one by one",
    "y N": "keep these patterns: 3, or 1 4, or 2-6",
    "n N": "undo the items that have these patterns",
    "a": "keep all that have no verdict",
    "p": "show the list again",
    "q": "quit; the verdicts so far are stored",
}
ITEM_KEYS = {
    "y": "keep this pattern",
    "y ITEM": "keep these items whole, by id or path",
    "n": "undo all its items",
    "n ITEM": "undo these items only",
    "r": "have the sub-agent redo its items, with your comment",
    "r ITEM": "redo these items only",
    "s ITEM": "set this item's value yourself",
    "k": "go back to the list",
    "p": "show it again",
    "q": "quit; the verdicts so far are stored",
}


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
        places, still_there = _places_of(self.patterns), self._ledger.reviews.in_place()
        title = f"{count(len(self.patterns), 'pattern')} in {_counted(places, self.patterns)}"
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


def _places_of(patterns: Iterable[RunPattern]) -> set[Place]:
    return {place for pattern in patterns for place in pattern.places}


def _counted(places: set[Place], patterns: Iterable[RunPattern]) -> str:
    return count(len(places), "file" if {pattern.noun for pattern in patterns} == {"file"} else "item")


class PatternReview:
    def __init__(self, actions: Actions) -> None:
        self._actions, self._ledger, self._screen = actions, actions.ledger, actions.screen
        self._list = PatternList(self._ledger)

    async def run(self) -> None:
        self._show()
        while self._list.patterns and (reply := await self._screen.choose("Which? [N,y N,n N,a,p,q,?]")) is not None:
            word, _, rest = reply.partition(" ")
            action, chosen = action_of(word), self._numbered(rest)
            if action == "all" and not rest:
                self._keep(self._list.patterns)
            elif action == "keep" and chosen:
                self._keep(chosen)
            elif action == "undo" and chosen:
                await self._undo(chosen)
            elif action == "print":
                self._show()
                continue
            elif len(opened := self._numbered(reply)) == 1:
                if not await self._open(opened[0]):
                    return
                self._show()
            elif action != "quit":
                show_help(self._screen, LIST_KEYS, reply)
                continue
            if action == "quit" or not any(self._list.undecided()):
                return

    def _show(self) -> None:
        self._screen.show(chain([Text()], self._list.lines(self._screen.width)))

    def _numbered(self, text: str) -> list[RunPattern]:
        """Empty unless all of the text names patterns."""
        patterns, chosen = self._list.patterns, []
        for word in text.replace(",", " ").split():
            found = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", word)
            if not found or not 1 <= (first := int(found[1])) <= (last := int(found[2] or first)) <= len(patterns):
                return []
            chosen += patterns[first - 1 : last]
        return chosen

    def _keep(self, patterns: Sequence[RunPattern]) -> None:
        with self._ledger.transaction():
            for pattern in patterns:
                self._ledger.reviews.keep_pattern(pattern.label, pattern.places)
            undecided = self._list.undecided()
            # An item is kept once all its patterns are.
            self._actions.keep(_places_of(patterns).difference(*undecided))
        self._screen.say(f"Kept. {count(sum(map(bool, undecided)), 'pattern')} to go.", "green")

    async def _undo(self, patterns: Sequence[RunPattern]) -> bool:
        places = _places_of(patterns) & self._ledger.reviews.in_place()
        others = (each for each in self._list.patterns if each.kind != "warning" and each not in patterns)
        mixed = set() if all(each.kind == "warning" for each in patterns) else places & _places_of(others)
        if mixed:
            self._screen.say(f"Undo takes whole items back, with the other changes in {_counted(mixed, patterns)}.")
        return (not mixed or await self._screen.agrees("Go ahead?")) and await self._actions.undo(places)

    async def _open(self, pattern: RunPattern) -> bool:
        """False if the user quits."""
        show = True
        while batches := in_place(self._ledger, pattern.places):
            outcomes = [outcome for group in batches.values() for outcome in group]
            batch_of = {each.item.number: batch for batch, group in batches.items() for each in group}
            if show:
                self._screen.show(sheet_lines(pattern.amount, pattern.label, outcomes))
            choice = await choose(self._screen, "Keep this pattern?", outcomes, ITEM_KEYS)
            places = [(batch_of[each.item.number], each.item.number) for each in choice.outcomes]
            show, whole = choice.action == "print", not choice.by_name
            if choice.action in ("quit", "back"):
                return choice.action == "back"
            if choice.action == "keep" and whole:
                self._keep([pattern])
                break
            if choice.action == "keep":
                self._actions.keep(places)
            elif choice.action == "undo":
                await (self._undo([pattern]) if whole else self._actions.undo(places))
            elif choice.action == "set":
                await self._actions.set_value(choice.outcomes[0])
            elif choice.action == "redo" and await self._actions.redo(places, choice) is not None:
                self._list = PatternList(self._ledger)
                break
        return True
