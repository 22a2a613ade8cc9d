"""`review --by-pattern`: shows each kind of change once, and takes one verdict for all its items."""

import re
from collections.abc import Sequence
from itertools import chain

from rich.text import Text

from orchestrator.cli.review.actions import Actions
from orchestrator.cli.review.items import review_lines
from orchestrator.cli.review.keys import action_of, choose, show_help
from orchestrator.cli.review.pattern_list import PatternList, counted, places_of
from orchestrator.core.wording import count
from orchestrator.ledger.scope import step_of
from orchestrator.operations.undo import in_place
from orchestrator.views.patterns import RunPattern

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
    "y ITEM": "keep these items whole",
    "n": "undo all its items",
    "n ITEM": "undo these items only",
    "r": "have the sub-agent redo its items, with your comment",
    "r ITEM": "redo these items only",
    "s ITEM": "set this item's value yourself",
    "k": "go back to the list",
    "p": "show it again",
    "q": "quit; the verdicts so far are stored",
}
WHOLE_KEY = {"w": "show the items whole, or only this pattern again"}


class PatternReview:
    def __init__(self, actions: Actions) -> None:
        self._actions, self._ledger, self._screen = actions, actions.ledger, actions.screen
        self._list = PatternList(self._ledger)

    async def run(self) -> None:
        self._show()
        while self._list.patterns and (reply := await self._screen.choose(self._question)) is not None:
            word, _, rest = reply.partition(" ")
            action, chosen = action_of(word), self._numbered(rest)
            if action == "all" and not rest:
                self._keep(self._list.patterns)
            elif action == "keep" and chosen:
                self._keep(chosen)
            elif action == "undo" and chosen:
                await self._undo(chosen)
            elif action == "others" and self._actions.spreading.keys:
                if await self._spread(rest):
                    self._show()
            elif action == "print":
                self._show()
                continue
            elif len(opened := self._numbered(reply)) == 1:
                if not await self._open(opened[0]):
                    return
                self._show()
            elif action != "quit":
                show_help(self._screen, LIST_KEYS | self._actions.spreading.keys, reply)
                continue
            if action == "quit" or not any(self._list.undecided()):
                return

    @property
    def _question(self) -> str:
        return f"Which? [N,y N,n N,a,p,q,{'o,' if self._actions.spreading.keys else ''}?]"

    async def _spread(self, numbers: str) -> bool:
        if await self._actions.spreading.take(numbers) is None:
            return False
        self._list = PatternList(self._ledger)
        return True

    def _show(self) -> None:
        self._screen.show(chain([Text()], self._list.lines(self._screen.width)))

    def _numbered(self, text: str) -> list[RunPattern]:
        """Reads numbers and ranges, such as `1 4-6`. Returns nothing if any word is not one of the patterns."""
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
                self._list.keep(pattern)
            undecided = self._list.undecided()
            # An item is kept once all its patterns are.
            self._actions.keep(places_of(patterns).difference(*undecided))
        self._screen.say(f"Kept. {count(sum(map(bool, undecided)), 'pattern')} to go.", "green")

    async def _undo(self, patterns: Sequence[RunPattern]) -> bool:
        places = places_of(patterns) & self._ledger.reviews.in_place()
        others = (each for each in self._list.patterns if each.kind != "warning" and each not in patterns)
        mixed = set() if all(each.kind == "warning" for each in patterns) else places & places_of(others)
        if mixed:
            self._screen.say(f"Undo takes whole items back, with the other changes in {counted(len(mixed), patterns)}.")
        return (not mixed or await self._screen.agrees("Go ahead?")) and await self._actions.undo(places)

    async def _open(self, pattern: RunPattern) -> bool:
        """Shows a pattern's items and asks about them. Returns False if the user quits."""
        show, is_narrowed = True, pattern.kind == "change"
        keys = ITEM_KEYS | (WHOLE_KEY if is_narrowed else {})
        while batches := in_place(self._ledger, pattern.places):
            outcomes = [outcome for group in batches.values() for outcome in group]
            batch_of = {each.item.number: batch for batch, group in batches.items() for each in group}
            if show:
                only = pattern.locations if is_narrowed else ()
                self._screen.show(review_lines(pattern.amount, pattern.label, outcomes, only=only))
            step = self._ledger.steps[step_of(outcomes[0].item.number)]
            choice = await choose(self._screen, "Keep this pattern?", step, outcomes, keys)
            places = [(batch_of[each.item.number], each.item.number) for each in choice.outcomes]
            show, whole = choice.action in ("print", "whole"), not choice.by_name
            is_narrowed ^= choice.action == "whole"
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
