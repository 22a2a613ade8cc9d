"""The plan, its trial and its estimate, as the user sees them before going ahead."""

from collections.abc import Iterator, Sequence
from itertools import islice

from rich.text import Text

from orchestrator.cli.diff_lines import change_lines
from orchestrator.cli.text import dollars, duration, indented, styled
from orchestrator.core.proposal import Rejected
from orchestrator.diff.patterns import Pattern
from orchestrator.ledger.status import Spending
from orchestrator.planning.audit import Audit
from orchestrator.planning.preview import Preview
from orchestrator.planning.trial import Trial
from orchestrator.views.agreement import evidence_lines, promise_text
from orchestrator.views.wording import count

MOST_SHAPES = 10
MOST_LINES = 16
MOST_RESULTS = 5
AUTHORS = {
    "recipe": "from the recipe",
    "planner": "by the planner",
    "procedure": "from a procedure",
    "distillation": "learnt during the run",
}


def plan_lines(preview: Preview, spent: Spending) -> Iterator[Text]:
    plan = preview.plan
    yield styled(f"Plan: {plan.strategy}, {AUTHORS[plan.author]}, for {count(preview.items, 'item')}", "bold")
    if plan.script:
        yield styled(indented(plan.script), "cyan")
    if preview.worker:
        yield styled(f"Sub-agent: {preview.worker}, {preview.batch_size} items a batch", "bold")
        yield styled(indented(plan.instructions or "The task as it is stated."))
        if plan.context or plan.examples:
            yield styled(indented(f"With {', '.join([*plan.context, count(len(plan.examples), 'worked example')])}"))
    if preview.trial:
        yield from _trial(preview.trial)
    if preview.audit.asked:
        yield from _audit(preview.audit, bool(plan.disputed))
    if preview.agreement and preview.agreement.samples:
        yield styled(f"Agreement: {promise_text(preview.agreement)}", "bold")
        yield from (styled(indented(line)) for line in evidence_lines(preview.agreement))
        if plan.script and plan.disputed:
            yield styled(indented(f"The sub-agent gets the rows for which the script gives {_some(plan.disputed)}."))
    if tried := preview.agent_passed + len(preview.agent_failures):
        yield styled(f"Trial of the sub-agent: {preview.agent_passed} of {tried} passed at the first try", "bold")
        yield from _failures(preview.agent_failures)
    if preview.samples:
        yield styled("Samples", "bold")
    for sample in preview.samples:
        yield from (
            Text("    ").append(line)
            for line in islice(change_lines(sample.item, sample.changes, sample.result), MOST_LINES)
        )
    yield from _estimate(preview, spent)


def _trial(trial: Trial) -> Iterator[Text]:
    figures = (
        f"{trial.changed:,} done, {trial.unchanged:,} unchanged, {trial.deferred:,} deferred, {trial.failed:,} failed"
    )
    if trial.checked:
        figures += f"; check passed on {trial.checked - trial.failed_check} of {trial.checked} sampled"
    yield styled(f"Trial of the script on {count(trial.items, 'item')}: {figures}", "bold")
    if trial.unchanged and not trial.changed:
        yield styled(indented("The script changes nothing."), "yellow")
    if trial.lost_newlines:
        yield styled(indented(f"It drops the final newline of {count(trial.lost_newlines, 'file')}."), "yellow")
    yield from (styled(indented(problem), "yellow") for problem in trial.wrong_examples)
    yield from _failures(trial.failures)
    yield from (styled(f"  {count(times, 'time')} {reason[:160]}") for reason, times in trial.deferrals.most_common())
    shapes = trial.shapes
    for shape in shapes if len(shapes) <= MOST_SHAPES else [*shapes[: MOST_SHAPES - 2], *shapes[-2:]]:
        yield from _shape(shape)
    if len(shapes) > MOST_SHAPES:
        yield styled(
            indented(f"and {count(len(shapes) - MOST_SHAPES, 'more shape')} between the rare and the common", 2)
        )


def _audit(audit: Audit, disputed: bool) -> Iterator[Text]:
    differing, failed = [each.script.item.name for each in audit.disagreements], audit.asked - audit.compared
    figures = f"{len(audit.agreed)} agree, {len(differing)} differ"
    if failed:
        figures += f", {failed} it could not do"
    yield styled(f"Audit of {count(audit.asked, 'item')} by the sub-agent: {figures}", "bold")
    if differing:
        ruling = "The script does not get to make such changes." if disputed else "The script stands."
        yield styled(indented(f"They differ on {', '.join(differing)}. {ruling}"), "yellow")


def _some(results: Sequence[str]) -> str:
    named = ", ".join(results[:MOST_RESULTS])
    return named if len(results) <= MOST_RESULTS else f"{named} or {count(len(results) - MOST_RESULTS, 'other result')}"


def _shape(shape: Pattern) -> Iterator[Text]:
    spot = shape.example
    where = f"{shape.name}:{spot.line}" if spot.line else shape.name
    title = styled(f"  {count(shape.times, 'time')} in {count(len(shape.items), 'item')}: {shape.label}")
    yield title.append(styled(f"  ({where})", "dim"))
    if spot.before != spot.after:
        sides = [("-", spot.before, "red"), ("+", spot.after, "green")]
    else:
        sides = [(" ", spot.before, "dim")] if spot.line else []
    for mark, text, style in sides:
        yield from (styled(f"    {mark}{line[:160]}", style) for line in text.splitlines()[:3])


def _failures(failures: Sequence[Rejected]) -> Iterator[Text]:
    for failure in failures[:3]:
        lines = f"{failure.attempt.item.name}: {failure.reason}".split("\n")
        yield styled(indented("\n".join(lines[:1] + lines[1:][-3:])), "yellow")


def _estimate(preview: Preview, spent: Spending) -> Iterator[Text]:
    rest, so_far = preview.estimate, spent.prompt_tokens + spent.output_tokens
    usd = None if rest.usd is None or spent.usd is None else rest.usd + spent.usd
    time = "at batch prices, in rounds of up to 24 hours" if rest.in_rounds else f"about {duration(rest.seconds)}"
    yield styled(f"Estimate: {rest.tokens + so_far:,} tokens, {dollars(usd)}, {time}", "bold")
    if so_far:
        yield styled(indented(f"Of that, {so_far:,} tokens are spent on planning and trials ({dollars(spent.usd)})."))
    if rest.items:
        basis = "measured in the trial" if rest.measured else "guessed from the items' sizes"
        yield styled(
            indented(
                f"The sub-agent has {count(rest.items, 'item')} left, in {count(rest.requests, 'request')}; {basis}."
            )
        )
    yield styled("Nothing has been changed yet, and verify did not run on the trial.", "dim")
