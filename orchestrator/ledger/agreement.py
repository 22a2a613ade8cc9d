"""What a run can show of its `agreement`. The fields are those of `status --json`."""

from collections.abc import Sequence

from orchestrator.core.frozen import frozen
from orchestrator.core.intervals import CONFIDENCE
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.samples import Difference, LabelFigures, Sample


@frozen
class Sampled:
    """One sample, as users are shown it."""

    size: int
    population: int
    disagreed: int
    state: str
    model: str
    differences: list[Difference]
    recipe: str | None
    """A recipe in which this sample's script is the user's own."""
    worker: str
    taken: int
    """For the student: how many rows it was sure enough of to take."""
    labels: list[LabelFigures]
    """For the student: its figures by label."""


@frozen
class Agreement:
    promised: float
    confidence: float
    bound: float
    """With that confidence, at least this share of all rows has the sub-agent's answer."""
    sample: int
    """The rows of all the samples together."""
    uncertified: int
    """Rows that a script did before scripts needed a certificate. The bound counts them as wrong."""
    own_script: bool
    """Whether the run has also used the user's own script, whose results count as right."""
    samples: list[Sampled]


def read_agreement(step: StepLedger) -> Agreement | None:
    """Returns None where nothing is promised: in a job without `output`, and for the user's own script."""
    if not step.outline.output:
        return None
    plan, store = step.plan(), step.samples
    samples = [_sampled(step, sample) for sample in store.all() if sample.size]
    uncertified = sum(
        sum(step.batches.unreviewed_by_script(number).values())
        for number, each in step.plans()
        if each.has_unproven_script
    )
    if plan and plan.script and plan.author == "recipe" and not (uncertified or samples):
        return None
    wrong = uncertified + most_wrong(step, plan.certificates if plan else None)
    total = max(1, step.items.tally().total)
    promised = step.recipe.agreement
    bound = max(0, total - wrong) / total
    own_script = any(each.script and each.author == "recipe" for _, each in step.plans())
    return Agreement(promised, CONFIDENCE, bound, sum(each.size for each in samples), uncertified, own_script, samples)


def most_wrong(step: StepLedger, certificates: Sequence[int] | None) -> int:
    """The bound on the rows that differ, under these certificates of a script and all the student's."""
    by_script = sum(sample.most_wrong for sample in step.samples.among(certificates))
    return by_script + sum(
        step.predictions.count_certified(sample.number, most=sample.most_wrong)
        for sample in step.samples.of_student("passed")
    )


def _sampled(step: StepLedger, sample: Sample) -> Sampled:
    file = step.samples.recipe_with_script(sample.number)
    return Sampled(
        size=sample.size,
        population=sample.population,
        disagreed=sample.disagreed,
        state=sample.state,
        model=sample.model,
        differences=sample.differences,
        recipe=str(file) if file.exists() else None,
        worker=sample.worker,
        taken=sample.taken,
        labels=sample.labels,
    )
