"""`review`: one batch after another."""

from collections import deque
from collections.abc import Sequence

from orchestrator.cli.review.actions import Actions
from orchestrator.cli.review.items import review_lines
from orchestrator.cli.review.keys import Choice, choose
from orchestrator.core.changes import Outcome
from orchestrator.views.changes import batch_text, cost_text
from orchestrator.views.wording import in_step

KEYS = {
    "y": "keep this batch",
    "y ITEM": "keep these items only",
    "n": "undo this batch",
    "n ITEM": "undo these items only",
    "r": "have the sub-agent redo this batch, with your comment",
    "r ITEM": "redo these items only",
    "s ITEM": "set this item's value yourself",
    "a": "keep this batch and all that have no verdict",
    "j": "leave it for later, and go to the next",
    "k": "go back to the batch before",
    "p": "show it again",
    "q": "quit; the verdicts so far are stored",
}


class BatchReview:
    def __init__(self, actions: Actions) -> None:
        self._actions, self._ledger, self._screen = actions, actions.ledger, actions.screen
        self._behind: list[int] = []
        self._ahead: deque[int] = deque()
        """Batches that come before the next one in order: redone ones, and those that `back` has left."""
        self._seen: set[int] = set()
        self._furthest = 0

    async def run(self, start: int | None, first: Sequence[int] = ()) -> None:
        """Begins at batch `start`, if given. The batches in `first` are shown before the unreviewed ones."""
        self._ahead += first
        self._furthest = start or 0
        number = start or self._next()
        if not number:
            self._screen.say("No batch waits for review. `--batch N` opens one again.")
        while number:
            self._seen.add(number)
            number = await self._review(number)

    async def _review(self, number: int) -> int:
        """Asks about one batch. Returns the batch to show next, or 0 to end the review."""
        outcomes, step = self._show(number), self._ledger.steps[self._ledger.batches.get(number).step]
        while True:
            keys = KEYS | self._actions.spreading.keys
            choice = await choose(self._screen, f"Keep batch {number}?", step, outcomes, keys)
            if choice.action == "all":
                self._actions.keep(self._ledger.reviews.waiting())
            if choice.action in ("all", "quit"):
                return 0
            if choice.action == "print":
                return number
            if choice.action == "back":
                if before := self._behind.pop() if self._behind else number - 1:
                    self._ahead.appendleft(number)
                    return before
                self._screen.say("This is the first batch.")
            elif choice.action == "skip" or await self._settles(number, choice):
                self._behind.append(number)
                return self._next()
            outcomes = self._ledger.batches.outcomes(number)

    async def _settles(self, number: int, choice: Choice) -> bool:
        """Carries the choice out, and tells whether that leaves nothing to decide in this batch."""
        places = [(number, outcome.item.number) for outcome in choice.outcomes]
        if choice.action == "keep":
            self._actions.keep(places)
        elif choice.action == "undo":
            if not await self._actions.undo(places):
                return False
        elif choice.action == "set":
            if not await self._actions.set_value(choice.outcomes[0]):
                return False
        else:
            is_offer = choice.action == "others"
            new = await (
                self._actions.spreading.take(choice.patterns) if is_offer else self._actions.redo(places, choice)
            )
            if new is None:
                return False
            self._ahead.extendleft(reversed(new))
            if new and self._is_waiting(number):
                self._screen.say(f"The rest of batch {number} comes first. j goes on to batch {new[0]}.", "dim")
        return not self._is_waiting(number)

    def _is_waiting(self, number: int) -> bool:
        return self._ledger.reviews.next_waiting(number - 1) == number

    def _next(self) -> int:
        while self._ahead:
            # A later redo may have replaced all of a new batch before its turn.
            if (number := self._ahead.popleft()) in self._seen or self._is_waiting(number):
                return number
        while number := self._ledger.reviews.next_waiting(self._furthest):
            self._furthest = number
            if number not in self._seen:
                break
        return number

    def _show(self, number: int) -> list[Outcome]:
        ledger = self._ledger
        batch, outcomes = ledger.batches.get(number), ledger.batches.outcomes(number)
        cost = ledger.reviews.cost(number, [outcome.item.number for outcome in outcomes])
        title = in_step(f"Batch {number} of {ledger.batches.latest()}", ledger.steps[batch.step].step_name)
        details = f"{batch_text(batch.items, batch.worker)}, {cost_text(cost)}"
        retired = ledger.items.retired()
        outdated = [each for each in outcomes if each.result is not None and each.item.number in retired]
        details += f"; {len(outdated):,} no longer in the output, and not shown" if outdated else ""
        outcomes = [each for each in outcomes if each not in outdated]
        self._screen.show(review_lines(title, details, outcomes, batch.flag))
        return outcomes
