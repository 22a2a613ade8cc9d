"""What a run can show of its `agreement`. The fields are those of `status --json`."""

from dataclasses import dataclass

from orchestrator.core.intervals import CONFIDENCE
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.samples import Difference, Sample


@dataclass(frozen=True, slots=True)
class Sampled:
    size: int
    population: int
    disagreed: int
    state: str
    model: str
    differences: list[Difference]
    recipe: str | None
    """A recipe in which this sample's script is the user's own."""


@dataclass(frozen=True, slots=True)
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
    """None where nothing is promised: in a job without `output`, and for the user's own script."""
    if not step.outline.output:
        return None
    plan, store = step.plan(), step.samples
    samples = [_sampled(step, sample) for sample in store.all() if sample.size]
    uncertified = sum(
        sum(step.batches.unreviewed_by_script(number).values())
        for number, each in step.plans()
        if each.has_unproven_script
    )
    if plan and plan.script and plan.author == "recipe" and not uncertified:
        return None
    most_wrong = uncertified + sum(sample.most_wrong for sample in store.among(plan.certificates if plan else None))
    total = max(1, step.items.tally().total)
    promised = step.recipe.agreement
    bound = max(0, total - most_wrong) / total
    own_script = any(each.script and each.author == "recipe" for _, each in step.plans())
    return Agreement(promised, CONFIDENCE, bound, sum(each.size for each in samples), uncertified, own_script, samples)


def _sampled(step: StepLedger, sample: Sample) -> Sampled:
    file = step.samples.recipe_with_script(sample.number)
    recipe = str(file) if file.exists() else None
    return Sampled(
        sample.size, sample.population, sample.disagreed, sample.state, sample.model, sample.differences, recipe
    )
