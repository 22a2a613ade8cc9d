"""The plan, its trial and its estimate, as the user sees them before going ahead."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from orchestrator.core.frozen import frozen
from orchestrator.core.proposal import Deferred, Proposal, Rejected
from orchestrator.core.wording import count
from orchestrator.diff.answers import AnswerPattern
from orchestrator.diff.patterns import Pattern
from orchestrator.ledger.status import Spending
from orchestrator.planning.audit import Audit
from orchestrator.planning.preview import Preview
from orchestrator.planning.trial import Trial
from orchestrator.views.agreement import evidence_lines, has_evidence, promise_text
from orchestrator.views.disputed import in_words
from orchestrator.views.failures import NO_NEXT_WORKER
from orchestrator.views.wording import dollars, duration

MOST_PATTERNS = 10
MOST_DISPUTED = 5
# A front end shows this many lines of each sample change.
SAMPLE_LINES = 16
AUTHORS = {
    "recipe": "from the recipe",
    "planner": "by the planner",
    "procedure": "from a procedure",
    "distillation": "learnt during the run",
}


@frozen
class Paragraph:
    text: str
    kind: Literal["heading", "detail", "warning", "script", "instructions", "count", "aside"] = "detail"


PreviewPart = Paragraph | Pattern | Proposal


def preview_parts(preview: Preview, spent: Spending, earlier: Spending | None = None) -> Iterator[PreviewPart]:
    """`earlier` is what the run had spent before this step."""
    plan = preview.plan
    yield Paragraph(f"Plan: {plan.strategy}, {AUTHORS[plan.author]}, for {count(preview.items, 'item')}", "heading")
    if plan.script:
        yield Paragraph(plan.script, "script")
    if preview.command:
        yield Paragraph(f"Command: {preview.command}", "heading")
        yield Paragraph(
            "It has not been tried. What it spends by itself is outside the budget, the estimate and the totals."
        )
    if preview.worker and preview.batch_size:
        yield Paragraph(f"Sub-agent: {preview.worker}, {count(preview.batch_size, 'item')} a batch", "heading")
        yield Paragraph(plan.instructions or "The task as it is stated.", "instructions")
        if plan.context or plan.examples:
            yield Paragraph(f"With {', '.join([*plan.context, count(len(plan.examples), 'worked example')])}")
    if preview.trial:
        yield from _trial(preview.trial, preview)
    if preview.audit.asked:
        yield from _audit(preview.audit, bool(plan.disputed))
    if plan.script and plan.disputed and not has_evidence(preview.agreement):
        yield Paragraph(f"The sub-agent gets these instead of the script: {_some(plan.disputed, 'other pattern')}.")
    if has_evidence(preview.agreement):
        yield Paragraph(f"Agreement: {promise_text(preview.agreement)}", "heading")
        yield from map(Paragraph, evidence_lines(preview.agreement))
        if plan.script and plan.disputed:
            yield Paragraph(
                f"The sub-agent gets the rows for which the script gives {_some(plan.disputed, 'other result')}."
            )
    if tried := preview.agent_passed + len(preview.agent_failures):
        yield Paragraph(f"Trial of the sub-agent: {preview.agent_passed} of {tried} passed at the first try", "heading")
        yield from _failures(preview.agent_failures)
    if preview.samples:
        yield Paragraph("Samples", "heading")
    yield from map(_as_shown, preview.samples)
    yield from _estimate(preview, spent, earlier)


def pattern_text(pattern: Pattern) -> str:
    is_once_each = isinstance(pattern, AnswerPattern) and pattern.times == len(pattern.items)
    times = "" if is_once_each else f"{count(pattern.times, 'time')} in "
    return f"{times}{count(len(pattern.items), 'item')}: {pattern.label}"


def _trial(trial: Trial, preview: Preview) -> Iterator[PreviewPart]:
    figures = (
        f"{trial.changed:,} done, {trial.unchanged:,} unchanged, {trial.deferred:,} deferred, {trial.failed:,} failed"
    )
    if preview.has_check:
        figures += f"; {_check_text(trial)}"
    yield Paragraph(f"Trial of the script on {count(trial.items, 'item')}: {figures}", "heading")
    if trial.unchanged and trial.does_nothing:
        yield Paragraph("The script changes nothing.", "warning")
    if trial.lost_newlines:
        yield Paragraph(f"It drops the final newline of {count(trial.lost_newlines, 'file')}.", "warning")
    yield from (Paragraph(problem, "warning") for problem in trial.wrong_examples)
    yield from _failures(trial.failures)
    for reason, times in trial.deferrals.most_common():
        yield Paragraph(f"{count(times, 'time')} {reason[:160]}  ({trial.first_deferred[reason].name})", "count")
    if trial.deferred and preview.plan.strategy == "script":
        yield Paragraph(f"{count(trial.deferred, 'deferred item')} will fail. {NO_NEXT_WORKER}", "warning")
    patterns = trial.patterns
    if (more := len(patterns) - MOST_PATTERNS) > 0:
        yield from (*patterns[: MOST_PATTERNS - 2], *patterns[-2:])
        yield Paragraph(f"and {count(more, 'more pattern')} between the rare and the common", "count")
    else:
        yield from patterns


def _check_text(trial: Trial) -> str:
    """The trial's counts leave `check` out, since it is too slow to run on every item."""
    if not trial.checked:
        return "check has not run on them yet"
    only = "only " if trial.checked < trial.changed + trial.unchanged else ""
    return f"check ran on {only}{trial.checked} of them and passed on {trial.checked - trial.failed_check}"


def _as_shown(sample: Proposal) -> Proposal:
    """Leaves out the columns that were hidden from the worker."""
    given = sample.input
    return replace(sample, input=given.with_attempt(replace(given.attempt, item=replace(given.item, row=given.row))))


def _audit(audit: Audit, disputed: bool) -> Iterator[Paragraph]:
    differing, failed = [each.script.item.name for each in audit.disagreements], audit.asked - audit.compared
    figures = f"{len(audit.agreed)} agree, {len(differing)} differ"
    if failed:
        figures += f", {failed} it could not do"
    yield Paragraph(f"Audit of {count(audit.asked, 'item')} by the sub-agent: {figures}", "heading")
    if differing:
        ruling = "The script does not get to make such changes." if disputed else "The script stands."
        yield Paragraph(f"They differ on {', '.join(differing)}. {ruling}", "warning")


def _some(disputed: Sequence[str], others: str) -> str:
    named, more = "; ".join(map(in_words, disputed[:MOST_DISPUTED])), len(disputed) - MOST_DISPUTED
    return f"{named} or {count(more, others)}" if more > 0 else named


def _failures(failures: Sequence[Rejected | Deferred]) -> Iterator[Paragraph]:
    for failure in failures[:3]:
        lines = f"{failure.attempt.item.name}: {failure.reason}".split("\n")
        yield Paragraph("\n".join(lines[:1] + lines[1:][-3:]), "warning")


def _estimate(preview: Preview, spent: Spending, earlier: Spending | None) -> Iterator[Paragraph]:
    rest, so_far, usd_so_far = preview.estimate, spent.prompt_tokens + spent.output_tokens, spent.usd
    if earlier:
        so_far -= earlier.prompt_tokens + earlier.output_tokens
        usd_so_far = usd_so_far and usd_so_far - (earlier.usd or 0)
    usd = None if rest.usd is None or usd_so_far is None else rest.usd + usd_so_far
    time = "at batch prices, in rounds of up to 24 hours" if rest.in_rounds else f"about {duration(rest.seconds)}"
    yield Paragraph(f"Estimate: {rest.tokens + so_far:,} tokens, {dollars(usd)}, {time}", "heading")
    if so_far:
        yield Paragraph(f"Of that, {so_far:,} tokens are spent on planning and trials ({dollars(usd_so_far)}).")
    if rest.cached:
        yield Paragraph(f"The result cache has the answers for {count(rest.cached, 'item')}, which cost nothing.")
    if preview.lost_answers:
        yield Paragraph(preview.lost_answers, "warning")
    if rest.items:
        basis = "measured in the trial" if rest.measured else "guessed from the items' sizes"
        yield Paragraph(
            f"The sub-agent has {count(rest.items, 'item')} left, in {count(rest.requests, 'request')}; {basis}."
        )
    if rest.long:
        price = ", directly and at the usual prices" if rest.in_rounds else ""
        yield Paragraph(f"Too long for one request, and so sent in parts{price}: {count(rest.long, 'item')}.")
    if preview.student:
        yield Paragraph(preview.student)
    unchanged = "This step has changed nothing yet" if earlier else "Nothing has been changed yet"
    unverified = ", and verify did not run on the trial" if preview.has_verify else ""
    yield Paragraph(f"{unchanged}{unverified}.", "aside")
