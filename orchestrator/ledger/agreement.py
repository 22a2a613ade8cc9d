"""What a run can show of its `agreement`. The fields are those of `status --json`."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from orchestrator.core.plan import Plan
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.samples import CONFIDENCE, Difference, Sample, recipe_with_script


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


def read_agreement(ledger: Ledger) -> Agreement | None:
    """None where nothing is promised: in a job without `output`, and for the user's own script."""
    if not json.loads(ledger.setup.recipe_json).get("output"):
        return None
    from orchestrator.recipe.schema import Recipe  # Pydantic is slow to import, and most of `status` can spare it.

    plan, store = ledger.plan(), ledger.samples
    samples = [_sampled(ledger, sample) for sample in store.all() if sample.size]
    uncertified = sum(
        sum(ledger.batches.unreviewed_by_script(number).values())
        for number, each in all_plans(ledger)
        if each.has_unproven_script
    )
    if plan and plan.script and plan.author == "recipe" and not uncertified:
        return None
    most_wrong = uncertified + sum(sample.most_wrong for sample in store.among(plan.certificates if plan else None))
    total = max(1, ledger.items.tally().total)
    promised = Recipe.model_validate_json(ledger.setup.recipe_json).agreement
    bound = max(0, total - most_wrong) / total
    own_script = any(each.script and each.author == "recipe" for _, each in all_plans(ledger))
    return Agreement(promised, CONFIDENCE, bound, sum(each.size for each in samples), uncertified, own_script, samples)


def all_plans(ledger: Ledger) -> Iterator[tuple[int, Plan]]:
    """With their numbers, also those that are no longer in force."""
    for number in count(1):
        if (plan := ledger.plan(number)) is None:
            return
        yield number, plan


def _sampled(ledger: Ledger, sample: Sample) -> Sampled:
    file = recipe_with_script(ledger.folder, sample.number)
    recipe = str(file) if file.exists() else None
    return Sampled(
        sample.size, sample.population, sample.disagreed, sample.state, sample.model, sample.differences, recipe
    )
