"""What a user is told before a run starts or goes on, about work that was done earlier."""

from contextlib import suppress
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.core.events import Notify
from orchestrator.core.wording import some
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.ledger.records import Setup
from orchestrator.ledger.runs import Runs
from orchestrator.ledger.traces import Traces
from orchestrator.models.catalog import choose_models
from orchestrator.operations.status import what_is_missing
from orchestrator.planning.references import read_context
from orchestrator.recipe.schema import Recipe, steps_from_json
from orchestrator.sources.files import file_encoding
from orchestrator.workspace.presence import missing_changes, returned_changes
from orchestrator.workspace.workspace import Workspace


def tell_of_earlier_runs(runs: Runs, setup: Setup, notice: Notify) -> None:
    """Warns a new run of earlier ones. Only the latest run of the same job that has changes in place is named."""
    tasks, root, has_told = [recipe.task for recipe in steps_from_json(setup.recipe_json)], Path(setup.root), False
    for ledger in runs.ledgers(root):
        old = ledger.setup
        if ledger.submissions.open() and old.root == setup.root:
            ways = f"`orchestrator resume {ledger.name}` collects them, and `cancel` stops them"
            notice(f"Run {ledger.name} still has requests at a batch API, which are billed. {ways}.")
        is_same_job = old.recipe_path == setup.recipe_path or [step.recipe.task for step in ledger.steps] == tasks
        if is_same_job and not (has_told or old.dry):
            has_told = _tell_if_in_place(ledger, root, notice)


def _tell_if_in_place(ledger: Ledger, root: Path, notice: Notify) -> bool:
    setup, again = ledger.setup, "This is a new run, which works on those files again."
    if setup.root != str(root) or ledger.present_location.original:
        if is_copy := Traces(ledger.database, setup).has_work(root):
            notice(f"The changes of the earlier run {ledger.name}, made in {setup.root}, are in place here. {again}")
        return is_copy
    if paths := sorted(ledger.batches.changed_paths() - missing_changes(ledger).keys()):
        notice(
            f"The changes of the earlier run {ledger.name} are already in place: {some(paths)}. {again} "
            f"`orchestrator rewind {ledger.name} --to 0` takes the earlier changes back, and "
            f"`orchestrator resume {ledger.name} --refresh` does only what is new or changed."
        )
    return bool(paths)


def tell_of_workspace(ledger: Ledger, notice: Notify) -> None:
    """For a run that goes on. An output file that is gone needs no word, since it is written again."""
    for problem in what_is_missing(ledger, with_output=False)[1]:
        notice(problem)
    if paths := returned_changes(ledger):
        notice(f"Changes that were taken back are in place again, so they may be made twice: {some(paths)}.")


def tell_of_context(step: StepLedger, notice: Notify) -> None:
    """For a run that goes on under its plan, which holds the `context` files as they were."""
    recipe, plan, setup = step.recipe, step.plan(), step.setup
    if not (plan and recipe.context):
        return
    with suppress(InputError):  # One that is gone cannot be taken for the text in use.
        now = read_context(recipe, Workspace(Path(setup.root), file_encoding(recipe)))
        own = {*step.batches.changed_paths(), recipe.output and recipe.output.path}
        if paths := [path for path, text in now.items() if plan.context.get(path) != text and path not in own]:
            notice(
                f"context: {some(paths)} changed after the plan was made, and the run goes on with the old text. "
                f"`orchestrator resume --recipe {setup.recipe_path}` takes the new text for what is left."
            )


def tell_of_new_model(
    step: StepLedger, old: list[str] | None, new: list[str] | None, recipe: Recipe, notice: Notify
) -> None:
    """`old` and `new` are the step's `models`. Where there are no new ones yet, `recipe` will decide."""
    if not old:
        return
    try:
        worker = new[1] if new else choose_models(recipe.models, None, None).worker
    except InputError:
        return  # The run says so itself when it needs a model.
    if worker == old[1]:
        return
    answered, waiting = step.batches.count_by("agent"), len(step.answers.item_numbers())
    if not (answered or waiting):
        return
    said = f"The sub-agent's model changes from {old[1]} to {worker}."
    if answered:
        said += (
            f" The items that it has done ({answered:,}) keep their answers, so this run will mix the work of both "
            "models. `orchestrator run RECIPE --fresh` has one model do them all."
        )
    if waiting:
        said += f" Its answers that have not landed yet ({waiting:,}) are asked for again."
    notice(step.labelled(said))


def tell_of_empty_lists(step: StepLedger, notice: Notify) -> None:
    """With `output.each` these items have no row, so the output file cannot show that they were done."""
    if (output := step.recipe.output) and output.each and (items := step.items.with_empty_list(output.each)):
        names = some([item.name for item in items])
        notice(step.labelled(f"Items that gave no {output.each}, and so have no row ({len(items):,}): {names}."))
