"""Collects the patterns in a trial's proposals. One batch is taken apart while the script works on the next."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain

from orchestrator.core.keys import any_holds_a_key, keys_read_once
from orchestrator.core.proposal import Proposal
from orchestrator.core.text import text_of
from orchestrator.core.threads import off_loop
from orchestrator.diff.occurrences import occurrences_in_each
from orchestrator.diff.patterns import SNIPPET, Occurrence, Pattern, Patterns
from orchestrator.process.helper import Helper, HelperEnded
from orchestrator.recipe.schema import Recipe
from orchestrator.workers.occurrences import answers_for, occurrences_of

Found = list[list[Occurrence]]


class TrialPatterns:
    def __init__(self, recipe: Recipe, helper: Helper) -> None:
        self._recipe, self._helper = recipe, helper
        self._patterns, self._answers = Patterns(), answers_for(recipe)
        self._latest: Sequence[Proposal] = ()
        """The batch that has not been counted yet."""
        self._in_helper: asyncio.Future[Found] | None = None

    async def add(self, proposals: Sequence[Proposal]) -> None:
        earlier, in_helper = self._latest, self._in_helper
        self._latest, self._in_helper = proposals, None
        changes = [proposal.changes for proposal in proposals]
        texts = (text_of(side) for each in chain(*changes) for side in (each.before, each.after))
        # The helper does not know the keys, so it could not hide one.
        if any(changes) and self._helper.is_running and not any_holds_a_key(texts):
            self._in_helper = self._helper.call(occurrences_in_each, changes)
        found: Found | None = None
        with suppress(HelperEnded):
            found = await in_helper if in_helper else None
        await off_loop(partial(self._count, earlier, found))

    async def unusual_first(self) -> list[Pattern]:
        await self.add(())
        return [*self._patterns.unusual_first(), *self._answers.unusual_first()]

    @keys_read_once()
    def _count(self, proposals: Sequence[Proposal], found: Found | None) -> None:
        for index, proposal in enumerate(proposals):
            item, given = proposal.item, proposal.input
            if proposal.result is None:
                occurrences = occurrences_of(proposal, self._recipe, found[index] if found else None)
                self._patterns.add(item.number, item.name, occurrences)
            else:
                row = given.row or {"text": (given.text or "")[:SNIPPET]}
                self._answers.add(item.number, item.name, row, proposal.result)
