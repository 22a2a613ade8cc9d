"""How a step is related to those of other runs: which did the same job, and which wrote the same output file."""

from collections.abc import Iterator
from pathlib import Path

from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.runs import Runs


def other_steps(step: StepLedger, *, later: bool = False) -> Iterator[StepLedger]:
    """Those of the earlier or the later runs on its workspace, newest first, each open until the next is asked for."""
    for ledger in Runs(step.folder.parent).working_on(Path(step.setup.root)):
        if ledger.name != step.name and (ledger.name > step.name) == later and not ledger.setup.dry:
            yield from sorted(ledger.steps, key=lambda each: each.step_name != step.step_name)


def is_same_job(one: StepLedger, other: StepLedger) -> bool:
    """One of the recipe's place, the task and the output path may differ, but no parameter that was set."""
    ours, theirs = one.recipe, other.recipe
    if bool(ours.output) != bool(theirs.output):
        return False
    if one.setup.settings != other.setup.settings and ours.params != theirs.params:
        return False
    is_same_place = one.setup.recipe_path == other.setup.recipe_path and one.step_name == other.step_name
    has_same_target = one.outline.output == other.outline.output if ours.output else ours.items == theirs.items
    return is_same_place + (ours.task == theirs.task) + has_same_target >= 2


def has_written(step: StepLedger, file: Path) -> bool:
    output = step.outline.output
    is_its_file = output is not None and Path(step.setup.root, output).resolve() == file.resolve()
    return is_its_file and step.last_written(file.name).exists()
