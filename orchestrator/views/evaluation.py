"""What `eval` has found, in words."""

from collections import Counter
from collections.abc import Iterator

from orchestrator.core.wording import count, some
from orchestrator.operations.eval.evaluate import Evaluation, SampleCosts, Score
from orchestrator.operations.eval.scores import AccuracyDifference
from orchestrator.views.preview import Paragraph
from orchestrator.views.wording import dollars, shortened

LONGEST_VALUE, LONGEST_REASON = 60, 200


def sample_cost_parts(event: SampleCosts) -> Iterator[Paragraph]:
    yield Paragraph(f"Estimate for the sample of {count(event.rows, 'row')}", "heading")
    for name, cost in event.costs.items():
        basis = "" if cost.measured else ", guessed from the rows' sizes"
        yield Paragraph(f"{name}: {cost.tokens:,} tokens, {dollars(cost.usd)}{basis}")
    if event.spent_tokens:
        spent = f"{event.spent_tokens:,} tokens ({dollars(event.spent_usd)})"
        yield Paragraph(f"That comes on top of {spent} already spent on planning.")


def evaluation_parts(found: Evaluation) -> Iterator[Paragraph]:
    sampled, with_gold = found.candidates[0].sampled, found.rows - found.without_gold
    drawn = (
        f"All {count(sampled, 'row')}" if sampled == with_gold else f"A sample of {sampled:,} of the {with_gold:,} rows"
    )
    pairs = " and ".join(f"'{field}' against the column '{column}'" for field, column in found.gold.items())
    yield Paragraph(f"{drawn} with a gold value, seed {found.seed}: {pairs}", "heading")
    if found.without_gold:
        yield Paragraph(f"Left out for having no gold value: {count(found.without_gold, 'row')}.", "warning")
    yield from (Paragraph(text, "warning") for text in found.warnings)
    for score in found.candidates:
        yield from _score(score, found)
    yield from _choice(found)
    yield Paragraph(
        f"Intervals are at 95% confidence. A whole job is {count(found.rows, 'row')} at direct prices, with no "
        "planning, no cached answers, and no rows saved by a planner's script or a student.",
        "aside",
    )


def spent_text(found: Evaluation) -> str:
    return f"This eval spent {found.spent_tokens:,} tokens ({dollars(found.spent_usd)})."


def _score(score: Score, found: Evaluation) -> Iterator[Paragraph]:
    low, high = score.interval
    yield Paragraph(score.name, "heading")
    yield Paragraph(f"Accuracy    {score.accuracy:.1%} ({low:.1%} to {high:.1%}), {score.right:,} of {score.sampled:,}")
    if score.difference:
        yield Paragraph(f"Difference  {_difference(score.difference, found.candidates[found.most_accurate])}")
    basis = "" if score.measured else ", guessed from the rows' sizes since no bill was to be had"
    yield Paragraph(f"Whole job   {dollars(score.usd)}, {score.tokens:,} tokens{basis}")
    if score.script and score.model:
        own = "The recipe's own script goes first, and counts in the accuracy and the cost."
        unused = "The planner's script is not used here. A run that certifies it costs less."
        yield Paragraph(f"Script      {own if score.script == 'scored' else unused}")
    if score.failures:
        [(reason, _)] = Counter(each.reason for each in score.failures).most_common(1)
        names = some([each.item for each in score.failures])
        yield Paragraph(
            f"Failed      {len(score.failures):,}, counted as wrong until --fresh tries again: {names}", "warning"
        )
        yield Paragraph(f"            most often with: {shortened(reason, LONGEST_REASON)}", "warning")
    for index, each in enumerate(score.confusions):
        field = f"{each.field}: " if len(found.gold) > 1 else ""
        answer = "left out" if each.answer is None else f"taken for {shortened(each.answer, LONGEST_VALUE)}"
        gold = shortened(each.gold, LONGEST_VALUE)
        yield Paragraph(f"{'' if index else 'Mistakes':12}{field}{gold} {answer} ({each.rows:,})")


def _difference(difference: AccuracyDifference, best: Score) -> str:
    low, high = difference.interval
    figures = f"{difference.accuracy * 100:+.1f} points ({low * 100:+.1f} to {high * 100:+.1f}) from {best.name}"
    rows = f"better in {count(difference.wins, 'row')}, worse in {difference.losses:,}"
    return f"{figures}; {rows}: {'clearly worse' if difference.clearly_worse else 'not clearly worse'}"


def _choice(found: Evaluation) -> Iterator[Paragraph]:
    best = found.candidates[found.most_accurate]
    if not best.right:
        yield Paragraph("No candidate has a single row right, so none is recommended.", "heading")
        return
    good = [each for each in found.candidates if each.is_good_enough]
    chosen = best if found.recommended is None else found.candidates[found.recommended]
    if len(found.candidates) > 1:
        title = "Most accurate" if found.recommended is None else "Cheapest that is not clearly worse"
        yield Paragraph(f"{title}: {chosen.name}", "heading")
    if unpriced := [each.name for each in good if each.usd is None and len(good) > 1]:
        yield Paragraph(
            f"No price is known for {' or '.join(unpriced)}, which may be cheaper. Add `prices` to the recipe.",
            "warning",
        )
    if chosen.difference:
        yield Paragraph(
            f"That does not show it to be as good: it may be up to {-chosen.difference.interval[0] * 100:.1f} points "
            f"less accurate than {best.name}. {_way_to_more(found)}",
            "warning",
        )
    edits = f"Set {' and '.join(chosen.edits)} in the recipe, then" if chosen.edits else "Next"
    yield Paragraph(f"{edits}: {chosen.command}", "heading" if len(found.candidates) == 1 else "detail")


def _way_to_more(found: Evaluation) -> str:
    is_all = found.candidates[0].sampled == found.rows - found.without_gold
    return "More rows with a gold value would narrow that." if is_all else "A larger --sample narrows that."
