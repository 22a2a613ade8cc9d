"""The offer to redo the other items that have a pattern which a redo has corrected."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

from rich.text import Text

from orchestrator.cli.text import one_line
from orchestrator.core.changes import Place
from orchestrator.core.frozen import frozen
from orchestrator.core.wording import count, some
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.spreads import CorrectedPattern, Spread
from orchestrator.operations.open import Job
from orchestrator.operations.options import Options
from orchestrator.operations.redo_estimate import PlannedRedo, RedoEstimates, estimate_redos
from orchestrator.planning.estimate import Estimate
from orchestrator.views.spread import comment_for
from orchestrator.views.wording import dollars, in_step

STYLES = {"-": "red", "+": "green", ".": "dim"}


@frozen
class SpreadOffer:
    step: StepLedger
    spread: Spread
    estimates: RedoEstimates
    """One for each pattern, and last for all of them together."""

    @classmethod
    async def priced(cls, job: Job, step: StepLedger, spread: Spread, options: Options) -> Self:
        patterns = spread.patterns
        choices = [*([each] for each in patterns), *([patterns] if len(patterns) > 1 else [])]
        planned = [_planned(step, spread, each) for each in choices]
        return cls(step, spread, await estimate_redos(job, spread, planned, options))

    @property
    def _has_choices(self) -> bool:
        return len(self.spread.patterns) > 1

    @property
    def keys(self) -> dict[str, str]:
        keys = {"o": "redo the other items that have what your last redo corrected"}
        return keys | ({"o N": "only those with these patterns of the offer"} if self._has_choices else {})

    @property
    def question(self) -> str:
        return f"Redo them too, with your comment? [y/N{', or numbers' if self._has_choices else ''}]"

    def chosen(self, numbers: str) -> PlannedRedo | None:
        """Plans the redo of the patterns with these numbers, or of all. Returns None if a number is unknown."""
        numbered = {str(number): each for number, each in enumerate(self.spread.patterns, 1)}
        words = dict.fromkeys(numbers.replace(",", " ").split() or numbered)
        if not words.keys() <= numbered.keys():
            return None
        return _planned(self.step, self.spread, [numbered[word] for word in words])

    def lines(self) -> Iterator[Text]:
        patterns, whole = self.spread.patterns, self.estimates.each[-1]
        yield from self._example_lines()
        yield Text(f"Others still have the {'patterns' if self._has_choices else 'pattern'} that it corrected:", "bold")
        for number, (pattern, estimate) in enumerate(zip(patterns, self.estimates.each, strict=False), 1):
            lead = f"  {number}. " if self._has_choices else "  "
            yield Text.assemble((lead, "bold magenta"), one_line(pattern.label))
            yield from (Text(" " * len(lead) + line) for line in self._details(pattern, estimate))
        if self._has_choices:
            yield Text(f"  In all, {count(len(self.spread.places), patterns[0].noun)}: {_cost_text(whole)}")
        if more := self.spread.not_offered:
            yield Text(f"Not offered: {count(more, 'more pattern')} that it corrected. See `review --by-pattern`.")
        if any(each.is_listed for each in self.step.run.steps[self.step.index + 1 :]):
            yield Text("The later steps then follow, which is not in this estimate.", "dim")
        if whole and (left := self._budget_short_of(whole)):
            yield Text(f"The budget has only {left} left, so the redo would pause before its end.", "yellow")

    def _example_lines(self) -> Iterator[Text]:
        """The question should stay on one screen, so later examples are shorter."""
        yield Text(one_line(in_step(f'Redone for "{self.spread.comment}"', self.step.step_name)) + ":")
        for index, (item, lines) in enumerate(self.spread.examples.items()):
            yield Text(f"  {one_line(self.step.items.get(item).name)}")
            yield from (Text(f"  {one_line(line)}", STYLES[line[0]]) for line in (lines[:2] if index else lines))

    def _details(self, pattern: CorrectedPattern, estimate: Estimate | None) -> Iterator[str]:
        amount, verdicts = count(len(pattern.others), f"other {pattern.noun}"), self.step.reviews
        if estimate and (more := estimate.items - len(pattern.others)) > 0:
            amount += f", and {more:,} of the same groups"
        yield f"{amount}: {_cost_text(estimate)}"
        variants = set(pattern.variants)
        undecided = verdicts.waiting() - {place for label, place in verdicts.kept_patterns() if label in variants}
        if kept := [self.step.items.get(each.item).name for each in pattern.others if each.place not in undecided]:
            yield f"You have already kept {len(kept):,} of them: {one_line(some(kept))}"

    def _budget_short_of(self, estimate: Estimate) -> str:
        left = self.estimates.budget_left
        if (estimate.usd or 0) > left.usd:
            return dollars(max(0, left.usd))
        return count(max(0, left.tokens), "token") if estimate.tokens > left.tokens else ""


def _planned(step: StepLedger, spread: Spread, patterns: Sequence[CorrectedPattern]) -> PlannedRedo:
    """Each item is shown the examples of the patterns that it has itself."""
    occurrences, held = Counter[Place](), defaultdict[Place, tuple[int, ...]](tuple)
    for index, pattern in enumerate(patterns):
        for other in pattern.others:
            occurrences[other.place] += other.occurrences
            held[other.place] += (index,)
    comments = {
        indexes: comment_for(step, replace(spread, patterns=[patterns[index] for index in indexes]))
        for indexes in set(held.values())
    }
    return PlannedRedo(occurrences, {place: comments[indexes] for place, indexes in held.items()})


def _cost_text(estimate: Estimate | None) -> str:
    if estimate is None:
        return "the recipe's command redoes them, at a cost that is not known here"
    if not estimate.items:
        return "the cost is not known, since they cannot be read"
    return f"about {estimate.tokens:,} tokens, {dollars(estimate.usd, precise=True)}"
