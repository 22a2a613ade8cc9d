"""Makes the offer to spread a correction, keeps it open, and carries it out."""

from collections.abc import Awaitable, Callable, Mapping

from orchestrator.cli.review.keys import action_of
from orchestrator.cli.review.screen import Screen
from orchestrator.cli.review.spread_offer import SpreadOffer
from orchestrator.cli.terminal import Terminal
from orchestrator.core.changes import Place
from orchestrator.core.errors import Conflict, InputError, Paused
from orchestrator.core.stop import interruptible
from orchestrator.core.wording import some
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.spreads import Spread
from orchestrator.operations.options import Options
from orchestrator.operations.undo import stuck, writable
from orchestrator.views.spread import SentBack, find_spread, with_later

RedoItems = Callable[[Mapping[Place, str]], Awaitable[range | None]]
"""Redoes these items, each with its comment, and gives the new batches."""


class Spreading:
    def __init__(self, ledger: Ledger, options: Options, terminal: Terminal, screen: Screen, redo: RedoItems) -> None:
        self._ledger, self._options, self._terminal, self._screen, self._redo = ledger, options, terminal, screen, redo
        self._offer: SpreadOffer | None = None
        """The offer that was shown last, as long as it is open."""
        self._sent_back: list[SentBack] = []

    @property
    def keys(self) -> dict[str, str]:
        """The keys that take the open offer, if there is one."""
        return self._offer.keys if self._offer else {}

    def withdraw(self) -> None:
        self._offer = None

    async def after_redo(self, sent_back: SentBack) -> range | None:
        """Gives the new batches if the user agrees at once. Keys that were piped or typed ahead are never an answer."""
        self._sent_back = with_later(self._sent_back, sent_back)
        if not await self.show(self._sent_back[0]):
            return None
        new = await self._answered(await self._ask()) if self._screen.awaits_a_person else None
        if self._offer and not new:
            self._screen.say("Type o to redo them, now or after a look at the new batch.", "bold")
        return new

    async def show(self, sent_back: SentBack) -> bool:
        """Works out the offer that follows from a redo, stores it and shows it. Returns False if there is none."""
        ledger = self._ledger
        with self._terminal.display.drawing("Looking for the same pattern in other items"):
            with interruptible(self._terminal.stop), ledger.database.snapshot():
                spread = find_spread(ledger.steps[sent_back.step], sent_back)
            stored = [each for each in self._still_open() if not each.items <= sent_back.items]
            ledger.run_state.spreads = [spread, *stored] if spread else stored
        try:
            return spread is not None and await self._show(spread)
        except (Conflict, InputError, Paused) as error:
            again = "`orchestrator review --spread` tries again."
            self._screen.say(f"Others have the same pattern, but the cost cannot be told. {error} {again}", "yellow")
            return False

    async def ask_about_stored(self) -> list[int] | None:
        """Makes the stored offers again, the latest first. Returns the new batches, or None to end the review.

        It ends if nothing was asked, since an answer that waits in a pipe would be read as a verdict on a batch.
        """
        batches, has_asked = list[int](), False
        if not (stored := self._still_open()):
            self._screen.say("No offer is open. One is made when a redo corrects a pattern that other items have too.")
        for each in stored:
            if (spread := each.among(self._ledger.reviews.in_place())) and await self._show(spread):
                if action_of(reply := await self._ask()) == "quit":
                    return None
                has_asked = True
                batches += await self._answered(reply) or ()
                if reply in ("n", "no"):
                    self._ledger.run_state.spreads = [it for it in self._still_open() if it.redone != each.redone]
        self.withdraw()
        return batches if has_asked else None

    async def take(self, numbers: str) -> range | None:
        """Accepts the open offer for the patterns with these numbers, or for all. Returns the new batches."""
        assert self._offer
        spread, in_place = self._offer.spread, self._ledger.reviews.in_place()
        if (planned := self._offer.chosen(numbers)) is None:
            self._screen.say(f"The offer has no pattern {numbers}. Nothing was changed.", "red")
            return None
        if not (spread.among(in_place) and (places := in_place.intersection(planned.occurrences))):
            self._screen.say("Nothing was changed: your redo, or each of the others, has been taken back since.")
            return None
        if (new := await self._redo({place: planned.comments[place] for place in places})) is not None:
            self._sent_back = []  # The others are no longer like the first answers.
            if not spread.among(self._ledger.reviews.in_place()):
                self.withdraw()
        return new

    def _still_open(self) -> list[Spread]:
        in_place = self._ledger.reviews.in_place()
        return list(filter(None, (each.among(in_place) for each in self._ledger.run_state.spreads)))

    async def _show(self, spread: Spread) -> bool:
        ledger, step = self._ledger, self._ledger.steps[spread.step]
        with self._terminal.display.drawing("Working out the cost"):
            async with writable(ledger.name, self._options, self._terminal) as job:
                # One file that cannot be taken back would stop the redo of all.
                left_out = stuck(job, spread.places)
                rest = spread.among(ledger.reviews.in_place() - left_out)
                self._offer = await SpreadOffer.priced(job, step, rest, self._options) if rest else None
        if self._offer:
            self._screen.show_all(self._offer.lines())
        if names := [step.items.get(item).name for _, item in sorted(left_out & spread.places)]:
            self._screen.say(f"Not offered, since later edits are in the way of a redo: {some(names)}", "yellow")
        return self._offer is not None

    async def _ask(self) -> str:
        assert self._offer
        reply = await self._screen.ask(self._offer.question)
        return "q" if reply is None else reply.lower()

    async def _answered(self, reply: str) -> range | None:
        word, _, numbers = reply.partition(" ")
        if word in ("y", "yes", "o"):
            return await self.take(numbers)
        return await self.take(reply) if reply[:1].isdigit() else None
