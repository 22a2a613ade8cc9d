"""`review --sample`: random finished items, one at a time, each judged right or wrong."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from rich.text import Text

from orchestrator.cli.review.actions import Actions
from orchestrator.cli.review.items import review_lines
from orchestrator.cli.review.keys import choose
from orchestrator.cli.text import Prose, one_line
from orchestrator.core.changes import Outcome
from orchestrator.core.errors import InputError, ItemError
from orchestrator.core.keys import redact
from orchestrator.core.wording import by_worker, count
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.scope import step_of
from orchestrator.ledger.status import read_status
from orchestrator.ledger.verdicts import Drawn, Verdict, VerdictStore
from orchestrator.sources.documents.reader import reference_text
from orchestrator.sources.files import file_encoding
from orchestrator.sources.rows import shown_part
from orchestrator.views.accuracy import accuracy_text, remarks_on
from orchestrator.views.wording import in_step
from orchestrator.workspace.workspace import Workspace

KEYS = {
    "y": "it is right",
    "n": "it is wrong; nothing is undone",
    "s": "it is wrong, and you set its value",
    "j": "skip it; that widens the interval, and it comes up again next time",
    "k": "go back to the item before",
    "p": "show it again",
    "q": "quit; the verdicts so far are stored",
}
VERDICTS: dict[str, Verdict] = {"keep": "right", "undo": "wrong", "skip": "skipped"}


class SampleReview:
    def __init__(self, actions: Actions, size: int) -> None:
        self._actions, self._ledger, self._screen = actions, actions.ledger, actions.screen
        self._store, self._size = VerdictStore(actions.ledger), size

    async def run(self, *, fresh: bool) -> None:
        waiting = [each for each in self._draw(fresh) if each.verdict in (None, "skipped")]
        if not waiting:
            self._screen.say(f"All {self._size:,} have a verdict. A larger --sample goes on, and --fresh starts anew.")
        behind: list[Drawn] = []
        waiting.reverse()
        while waiting:
            if (drawn := waiting.pop()).is_corrected:
                self._store.judge(drawn, "wrong")
                name = self._ledger.items.get(drawn.item).name
                self._screen.say(
                    f"Item {drawn.position:,} is {one_line(name)}. You corrected it, so it counts as wrong."
                )
            elif (action := await self._review(drawn)) == "quit":
                break
            elif action == "back":
                waiting += [drawn, *([behind.pop()] if behind else [])]
            elif action != "set":
                behind.append(drawn)
        self._sum_up()

    def _draw(self, fresh: bool) -> list[Drawn]:
        given, tally = self._store.count_given(), self._ledger.items.tally()
        if tally.done + tally.unchanged == given:
            raise InputError(
                f"Run {self._ledger.name} has finished no item that could be judged. `orchestrator resume` goes on."
            )
        before = self._store.accuracy()
        population = sum(self._store.draw(self._size, fresh=fresh).populations)
        if before and (before.uncovered or before.outdated) and not fresh:
            self._screen.say(
                "Items have changed since the last draw. New ones take their places in the random order, and your "
                "verdicts count as far as it is judged. A wrong verdict stays, even if its item was redone or undone. "
                "--fresh starts anew."
            )
        if given:
            self._screen.say(f"Left out, since only you have given them a result: {count(given, 'item')}.")
        if population < self._size:
            self._screen.say(f"The run has finished only {count(population, 'item')}, so the sample is all of them.")
            self._size = population
        return [each for each in self._store.drawn() if each.position <= self._size]

    async def _review(self, drawn: Drawn) -> str:
        """Asks about one item. Returns the action that the user chose."""
        step, batch = self._ledger.steps[step_of(drawn.item)], self._ledger.batches.get(drawn.batch)
        # Whether the user has kept it is not shown, since that could sway them.
        found = next(each for each in step.batches.outcomes(drawn.batch) if each.item.number == drawn.item)
        outcome = replace(found, approved=False, undone_after=None)
        shown = _without_hidden_columns(step, outcome)
        title = in_step(f"Item {drawn.position:,} of {self._size:,}", step.step_name)
        action = "print"
        while True:
            if action == "print":
                lines = review_lines(title, f"{by_worker(batch.worker)}, in batch {batch.number}", [shown])
                self._screen.show(chain(lines, _file_lines(step, outcome)))
            action = (await choose(self._screen, "Is it right?", step, [outcome], KEYS)).action
            if action in VERDICTS:
                self._store.judge(drawn, VERDICTS[action])
            elif action == "set" and await self._actions.set_value(outcome):
                self._store.judge(drawn, "wrong")
            elif action in ("set", "print"):
                continue
            return action

    def _sum_up(self) -> None:
        status = read_status(self._ledger, failures=0)
        if status.accuracy:
            self._screen.say(f"Accuracy: {accuracy_text(status.accuracy)}.", "bold")
        for remark in remarks_on(status):
            self._screen.say(remark)
        if len(self._store.sample()) < self._size:
            self._screen.say(f"`orchestrator review --sample {self._size}` goes on from here.", "dim")


def _without_hidden_columns(step: StepLedger, outcome: Outcome) -> Outcome:
    """The user judges by what the worker saw. A hidden column may hold the very answer."""
    item = outcome.item
    if item.row is None or item.rows is not None:
        return outcome
    return replace(outcome, item=replace(item, row=shown_part(item, step.recipe.items)))


def _file_lines(step: StepLedger, outcome: Outcome) -> Iterator[Text]:
    """A file that has a result, or needed no change, has no diff to judge it by."""
    if outcome.item.path and not outcome.changes:
        with suppress(ItemError):
            text = reference_text(Workspace(Path(step.setup.root), file_encoding(step.recipe)), outcome.item.path)
            yield Text("The file is gone." if text is None else "The file as it is now:", "dim")
            yield from (Prose(f" {one_line(line)}") for line in redact(text or "").splitlines())
