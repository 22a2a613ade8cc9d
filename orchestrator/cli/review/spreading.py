"""Makes the offer to spread a correction, keeps it open, and carries it out."""

from collections.abc import Awaitable, Callable, Collection

from orchestrator.cli.review.screen import Screen
from orchestrator.cli.review.spread_offer import SpreadOffer
from orchestrator.cli.terminal import Terminal
from orchestrator.core.errors import Conflict, InputError, Paused
from orchestrator.core.stop import interruptible
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.spreads import Spread
from orchestrator.operations.options import Options
from orchestrator.operations.undo import Place
from orchestrator.views.spread import SentBack, find_spread

Redo = Callable[[Collection[Place], str], Awaitable[range | None]]
"""Redoes these items with this comment, and gives the new batches."""


class Spreading:
    def __init__(self, ledger: Ledger, options: Options, terminal: Terminal, screen: Screen, redo: Redo) -> None:
        self._ledger, self._options, self._terminal, self._screen, self._redo = ledger, options, terminal, screen, redo
        self._offer: SpreadOffer | None = None
        """The one that was shown last, while it is open."""
        self._sent_back: SentBack | None = None

    @property
    def keys(self) -> dict[str, str]:
        """Empty unless an offer is open."""
        return self._offer.keys if self._offer else {}

    def withdraw(self) -> None:
        self._offer = None

    async def after_redo(self, sent_back: SentBack) -> range | None:
        """Gives the new batches if the user agrees at once. Keys that were piped or typed ahead are never an answer."""
        earlier = self._sent_back
        self._sent_back = earlier.continued_by(sent_back) if earlier and earlier.is_about(sent_back) else sent_back
        if not await self.show(self._sent_back):
            return None
        new = await self._answered(await self._ask()) if self._screen.awaits_a_person else None
        if self._offer and not new:
            self._screen.say("Type o to redo them, now or after a look at the new batch.", "bold")
        return new

    async def show(self, sent_back: SentBack) -> bool:
        """Also stores the offer. False if there is none."""
        ledger = self._ledger
        with self._terminal.display.drawing("Looking for the same pattern in other items"):
            with interruptible(self._terminal.stop), ledger.database.snapshot():
                spread = find_spread(ledger.steps[sent_back.step], sent_back)
            stored = [each for each in self._still_open() if each.redone != sent_back.items]
            ledger.run_state.spreads = [spread, *stored] if spread else stored
        return spread is not None and await self._show(spread)

    async def ask_about_stored(self) -> list[int]:
        """The latest first. Gives the new batches."""
        batches = list[int]()
        if not (stored := self._still_open()):
            self._screen.say("No offer is open. One is made when a redo corrects a pattern that other items have too.")
        for each in stored:
            if (spread := each.among(self._ledger.reviews.in_place())) and await self._show(spread):
                batches += await self._answered(reply := await self._ask()) or ()
                if reply in ("n", "no"):
                    self._ledger.run_state.spreads = [it for it in self._still_open() if it.redone != each.redone]
        self.withdraw()
        return batches

    async def take(self, numbers: str) -> range | None:
        """The open offer, for the patterns with these numbers, or for all. Gives the new batches."""
        assert self._offer
        spread, in_place = self._offer.spread, self._ledger.reviews.in_place()
        if (planned := self._offer.chosen(numbers)) is None:
            self._screen.say(f"The offer has no pattern {numbers}. Nothing was changed.", "red")
            return None
        if not (spread.among(in_place) and (places := in_place.intersection(planned.occurrences))):
            self._screen.say("Nothing was changed: your redo, or each of the others, has been taken back since.")
            return None
        if (new := await self._redo(places, planned.comment)) is not None:
            self._sent_back = None  # The others are no longer like the first answer.
            if not spread.among(self._ledger.reviews.in_place()):
                self.withdraw()
        return new

    def _still_open(self) -> list[Spread]:
        in_place = self._ledger.reviews.in_place()
        return list(filter(None, (each.among(in_place) for each in self._ledger.run_state.spreads)))

    async def _show(self, spread: Spread) -> bool:
        try:
            with self._terminal.display.drawing("Working out the cost"):
                self._offer = await SpreadOffer.priced(self._ledger, spread, self._options, self._terminal)
        except (Conflict, InputError, Paused) as error:
            again = "`orchestrator review --spread` tries again."
            self._screen.say(f"Others have the same pattern, but the cost cannot be told. {error} {again}", "yellow")
            return False
        self._screen.show_all(self._offer.lines())
        return True

    async def _ask(self) -> str:
        assert self._offer
        return (await self._screen.ask(self._offer.question) or "").lower()

    async def _answered(self, reply: str) -> range | None:
        if reply in ("y", "yes"):
            return await self.take("")
        return await self.take(reply) if reply[:1].isdigit() else None
