"""How a step is related to those of other runs: which did the same job, and which wrote the same output file."""

from collections.abc import Iterator
from pathlib import Path

from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.records import Setup
from orchestrator.ledger.runs import Runs
from orchestrator.recipe.schema import Recipe


def other_steps(step: StepLedger, *, later: bool = False) -> Iterator[StepLedger]:
    """Yields the steps of the earlier runs on this workspace, or with `later` of the later runs, newest first.

    Each is open only until the next is asked for.
    """
    for ledger in Runs(step.folder.parent).working_on(Path(step.setup.root)):
        if ledger.name != step.name and (ledger.name > step.name) == later and not ledger.setup.dry:
            yield from sorted(ledger.steps, key=lambda each: each.step_name != step.step_name)


def steps_of_job(runs: Runs, setup: Setup, recipe: Recipe) -> Iterator[StepLedger]:
    """Yields the steps that have done this job, newest first. A new run takes over from the first."""
    for ledger in runs.working_on(Path(setup.root)):
        if not ledger.setup.dry:
            steps = sorted(ledger.steps, key=lambda each: each.step_name != recipe.name)
            yield from (step for step in steps if does_job(step, setup, recipe))


def does_job(step: StepLedger, setup: Setup, recipe: Recipe) -> bool:
    """Says whether the step did the same job as this recipe.

    The parameters must agree, and so must two of these three: the recipe's place, the task, and the output path.
    A job that has no output is compared by its `items` instead.
    """
    ours, theirs = recipe, step.recipe
    if bool(ours.output) != bool(theirs.output):
        return False
    if setup.settings != step.setup.settings and ours.params != theirs.params:
        return False
    is_same_place = setup.recipe_path == step.setup.recipe_path and ours.name == theirs.name
    has_same_target = ours.output.path == step.outline.output if ours.output else ours.items == theirs.items
    return is_same_place + (ours.task == theirs.task) + has_same_target >= 2


def has_written(step: StepLedger, file: Path) -> bool:
    output = step.outline.output
    is_its_file = output is not None and Path(step.setup.root, output).resolve() == file.resolve()
    return is_its_file and step.last_written(file.name).exists()
