"""`run --review`: asks about each batch before it lands."""

import sys

from orchestrator.cli.review.actions import Actions
from orchestrator.cli.review.items import review_lines
from orchestrator.cli.review.keys import choose
from orchestrator.cli.review.screen import Screen
from orchestrator.cli.terminal import Terminal
from orchestrator.cli.text import console
from orchestrator.core.errors import InputError
from orchestrator.ledger.ledger import Ledger
from orchestrator.operations.options import Options
from orchestrator.sinks.review import Decision, Offer
from orchestrator.views.changes import batch_text, cost_text
from orchestrator.views.spread import SentBack, with_later
from orchestrator.views.wording import in_step

KEYS = {
    "y": "land this batch",
    "n": "drop it; its items are done again only if you run `resume --retry`",
    "n ITEM": "drop these items only",
    "r": "have the sub-agent redo it, with your comment",
    "r ITEM": "redo these items only",
    "a": "land it and all later batches without asking",
    "p": "show it again",
    "q": "stop the run; answers that are paid for are kept",
}


class LiveReview:
    def __init__(self, terminal: Terminal) -> None:
        if not (terminal.can_ask and sys.stderr.isatty()):
            raise InputError(
                "--review asks before each batch lands, and there is no terminal to ask on. "
                "Run without it, and use `orchestrator review` afterwards."
            )
        self._terminal, self._screen = terminal, Screen(terminal, console(stderr=True))
        self._sent_back: list[SentBack] = []

    async def __call__(self, offer: Offer) -> Decision:
        title = in_step("Ready to land", self._terminal.display.step)
        details = f"{batch_text(len(offer.outcomes), offer.worker)}, {cost_text(offer.cost)}"
        with self._terminal.display.undisturbed():
            if offer.refusal:
                self._screen.say(offer.refusal, "red")
            else:
                self._screen.show(review_lines(title, details, offer.outcomes))
            question = f"Land as batch {offer.number}?"
            while (choice := await choose(self._screen, question, offer.step, offer.outcomes, KEYS)).action == "print":
                self._screen.show(review_lines(title, details, offer.outcomes))
        items = frozenset(outcome.item.number for outcome in choice.outcomes)
        match choice.action:
            case "keep":
                return Decision("keep")
            case "all":
                return Decision("keep_all")
            case "undo":
                return Decision("drop", items)
            case "redo":
                sent_back = SentBack(offer.step.index, choice.outcomes, choice.comment)
                self._sent_back = with_later(self._sent_back, sent_back)
                return Decision("redo", items, choice.comment, choice.pin)
        return Decision("stop")

    def offer_to_spread(self, run: str, options: Options) -> None:
        """Only after the run is it known which items have what its redos corrected.

        Nothing is asked, since the user may have left a run that needed no more keys.
        """
        if not self._sent_back:
            return
        terminal = Terminal(reviewing=True)
        screen = Screen(terminal, console(stderr=True))
        with Ledger(options.runs_dir / run) as ledger:
            spreading = Actions(ledger, options, terminal, screen).spreading
            if sum(terminal.run(spreading.show(each)) for each in reversed(self._sent_back)):
                screen.say("`orchestrator review --spread` asks whether to redo them too.", "bold")
