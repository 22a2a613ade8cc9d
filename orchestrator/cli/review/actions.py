"""Carries out a review's verdicts. The workspace is locked only while one of them changes it."""

from collections.abc import Collection, Mapping

from orchestrator.cli.review.keys import Choice
from orchestrator.cli.review.screen import Screen
from orchestrator.cli.review.spreading import Spreading
from orchestrator.cli.review.values import ask_for_result
from orchestrator.cli.terminal import Terminal
from orchestrator.cli.undo import taken_lines
from orchestrator.core.changes import Outcome, Place
from orchestrator.core.errors import Conflict, InputError, Misfit, Paused
from orchestrator.core.wording import STAYS_UNDONE, count
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.scope import step_of
from orchestrator.operations.corrections import is_output_edited, set_result
from orchestrator.operations.options import Options
from orchestrator.operations.redo import redo_items
from orchestrator.operations.undo import undo_places, writable
from orchestrator.sinks.review import require_comment
from orchestrator.views.spread import SentBack


class Actions:
    def __init__(self, ledger: Ledger, options: Options, terminal: Terminal, screen: Screen) -> None:
        self.ledger, self.screen = ledger, screen
        self._options, self._terminal = options, terminal
        self.spreading = Spreading(ledger, options, terminal, screen, self._redo)
        self.had_trouble = False
        """Whether something that was asked for could not be done."""

    def keep(self, places: Collection[Place]) -> None:
        with self.ledger.transaction():
            for batch, item in places:
                self.ledger.reviews.keep(batch, [item])

    async def undo(self, places: Collection[Place]) -> bool:
        try:
            taken = await undo_places(self.ledger.name, places, self._options, self._terminal)
        except (Conflict, InputError, Paused) as error:
            self._complain(str(error))
            return False
        self.screen.say("\n".join([f"Took back {count(taken.items, 'item')}.", *taken_lines(taken)]), "yellow")
        if taken.problem:
            self._complain(taken.problem)
        return True

    async def redo(self, places: Collection[Place], choice: Choice) -> range | None:
        """Returns the new batches, with those of an accepted offer to spread. Returns None if nothing was changed."""
        self.spreading.withdraw()
        try:
            require_comment(choice.comment)
        except InputError as error:
            self._complain(str(error))
            return None
        new = await self._redo(dict.fromkeys(places, choice.comment), pin=choice.comment if choice.pin else "")
        step = step_of(choice.outcomes[0].item.number)
        if new and (more := await self.spreading.after_redo(SentBack(step, choice.outcomes, choice.comment))):
            return range(new.start, more.stop)
        return new

    async def _redo(self, comments: Mapping[Place, str], *, pin: str = "") -> range | None:
        ledger, failed_before = self.ledger, self.ledger.items.tally().failed
        try:
            with self._terminal.display.drawing("Taking the items back"):
                redone = await redo_items(ledger.name, comments, self._options, self._terminal, pin=pin)
        except (Conflict, InputError, Paused) as error:
            self._complain(str(error))
            return None
        for problem in redone.problems:
            self._complain(problem)
        if failed := ledger.items.tally().failed - failed_before:
            self._complain(
                f"{count(failed, 'item')} failed. `orchestrator resume --retry` tries again, with your comment."
            )
        if redone.batches:
            first, last = redone.batches[0], redone.batches[-1]
            self.screen.say(
                f"Redone as batch {first}." if first == last else f"Redone as batches {first} to {last}.", "yellow"
            )
        return redone.batches

    async def read_corrections(self) -> None:
        """Opening a run for writing reads the user's edits to the output file, so that the review shows them."""
        if is_output_edited(self.ledger):
            try:
                async with writable(self.ledger.name, self._options, self._terminal):
                    pass
            except (InputError, Paused) as error:
                self.screen.say(f"Your edits to the output are not read yet. {error}", "yellow")

    async def set_value(self, outcome: Outcome) -> bool:
        """Asks for the item's result and stores it. Returns False if it stays as it was."""
        step = self.ledger.steps[step_of(outcome.item.number)]
        try:
            result = await ask_for_result(self.screen, step.recipe, outcome.result or {})
            if result in (None, outcome.result):
                self.screen.say("Nothing was changed.")
                return False
            async with writable(self.ledger.name, self._options, self._terminal) as job:
                problem = set_result(job, outcome.item.number, result or {})
        except Misfit as misfit:
            self._complain(f"Nothing was changed, because the schema refuses it: {misfit}")
            return False
        except (Conflict, InputError, Paused) as error:
            self._complain(str(error))
            return False
        later = any(each.is_listed for each in self.ledger.steps[step.index + 1 :])
        then = " `orchestrator resume` has the later steps follow." if later else ""
        self.screen.say(f"Set, as batch {self.ledger.batches.latest()}.{then}", "yellow")
        if problem:
            self._complain(problem)
        return True

    def _complain(self, text: str) -> None:
        self.had_trouble = True
        self.screen.say(text, "red")

    def sum_up(self) -> None:
        review, items = self.ledger.reviews.tally(), self.ledger.items.tally()
        counts = {"undone": items.undone, "failed": items.failed, "pending": items.pending, "to review": review.waiting}
        rest = "".join(f", {number:,} {name}" for name, number in counts.items() if number)
        self.screen.say(f"{count(review.kept, 'item')} kept{rest}.", "bold")
        if review.waiting:
            self.screen.say("`orchestrator review` goes on from here.", "dim")
        if self.spreading.keys:
            self.screen.say("`orchestrator review --spread` makes the offer again.", "dim")
        if items.undone:
            self.screen.say(STAYS_UNDONE, "dim")
