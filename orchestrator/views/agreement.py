"""The promise, the bound and the sample in words, for the plan, `status`, the report and the MCP server."""

import math
import shlex
from collections.abc import Iterator, Sequence
from typing import TypeGuard

from orchestrator.core.markup import as_json
from orchestrator.core.wording import count
from orchestrator.ledger.agreement import Agreement, Sampled
from orchestrator.ledger.samples import STUDENT, Difference, LabelFigures
from orchestrator.views.wording import shortened

MOST_DIFFERENCES = 5
VERDICTS = {
    "lapsed": "It has lapsed.",
    "passed": "The script is certified.",
    "failed": "That earns no certificate.",
    "open": "It is unfinished.",
}
MOST_LABELS = 10


def has_evidence(agreement: Agreement | None) -> TypeGuard[Agreement]:
    """Without a sample or an uncertified row, the sub-agent has done it all and there is nothing to say."""
    return bool(agreement and (agreement.samples or agreement.uncertified))


def promise_text(agreement: Agreement) -> str:
    promised = f"({agreement.promised * 100:g}% promised)"
    if agreement.bound == 1 and not any(sample.state == "passed" for sample in agreement.samples):
        who = "nothing" if any(sample.worker == STUDENT for sample in agreement.samples) else "no script"
        return f"{who} has earned a certificate, so the sub-agent has no stand-in {promised}"
    # Rounded down, so that it never claims more than was shown.
    bound = math.floor(agreement.bound * 10_000 + 1e-9) / 100
    whose = "the sub-agent's answer or your own script's" if agreement.own_script else "the sub-agent's answer"
    return f"at least {bound:g}% of all rows have {whose}, with {agreement.confidence:.0%} confidence {promised}"


def sample_text(sample: Sampled) -> str:
    verdict = VERDICTS[sample.state]
    if sample.worker == STUDENT and sample.state == "passed":
        verdict = f"The student is certified for the {count(sample.taken, 'row')} that it is surest of."
    return (
        f"Random sample: {sample.size:,} of the {sample.worker}'s {count(sample.population, 'result')}. "
        f"{sample.model} disagrees on {sample.disagreed:,}. {verdict}"
    )


def difference_text(difference: Difference, worker: str) -> str:
    agent = "no usable answer" if difference.agent is None else shortened(as_json(difference.agent), 120)
    given, ours = shortened(difference.given, 120), shortened(as_json(difference.script), 120)
    return f"{shortened(difference.item, 80)}: {given}  {worker}: {ours}  sub-agent: {agent}"


def worst_first(labels: Sequence[LabelFigures]) -> list[LabelFigures]:
    """Sorts by the share that was missed in the sample, and then by how little the student was taught."""
    return sorted(labels, key=lambda each: (-each.missed / max(1, each.sampled), each.taught))


def _figures_text(figures: LabelFigures) -> str:
    return (
        f"{shortened(f'{figures.field}: {as_json(figures.label)}', 80)}: {count(figures.taught, 'example')}, "
        f"{count(figures.taken, 'row')} taken, {figures.missed:,} of {figures.sampled:,} missed in the sample"
    )


def _figures_lines(labels: Sequence[LabelFigures]) -> Iterator[str]:
    yield "The promise is for all rows together. Nothing is promised for any one label, and a rare one can lose most."
    yield from (f"  {_figures_text(each)}" for each in worst_first(labels)[:MOST_LABELS])
    if (more := len(labels) - MOST_LABELS) > 0:
        yield f"  and {count(more, 'more label')}, which `status --json` and the report list"


def uncertified_text(agreement: Agreement) -> str:
    return (
        f"A script did {count(agreement.uncertified, 'row')} without a certificate, and the bound counts them as "
        "wrong. `orchestrator resume --retry` does them again."
    )


def evidence_lines(agreement: Agreement) -> Iterator[str]:
    """Describes every sample, and lists the disagreements of the last one that had any."""
    disputed = next((sample for sample in reversed(agreement.samples) if sample.differences), None)
    for sample in agreement.samples:
        yield sample_text(sample)
        if sample is disputed:
            yield from (f"  {difference_text(each, sample.worker)}" for each in sample.differences[:MOST_DIFFERENCES])
    if certified := [sample for sample in agreement.samples if sample.labels and sample.state == "passed"]:
        yield from _figures_lines(max(certified, key=lambda sample: sample.taken).labels)
    if disputed and disputed.recipe:
        yield (
            "If it is the sub-agent that errs, read the script and make it your own, which needs no sample: "
            f"orchestrator run {shlex.quote(disputed.recipe)}"
        )
    if agreement.uncertified:
        yield uncertified_text(agreement)
    elif agreement.bound < agreement.promised:
        yield (
            "The bound is below the promise, since rows have left the list after the sample. "
            "A new `orchestrator run` takes a new sample, and finds the sub-agent's answers in the cache."
        )
