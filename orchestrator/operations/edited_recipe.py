"""`resume --recipe`: what an edited recipe may change in a run, and which plans and flags still hold after it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.core.frozen import frozen
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.ledger.records import Setup
from orchestrator.operations.flags import models_with_flags
from orchestrator.operations.options import Options
from orchestrator.planning.references import read_context
from orchestrator.recipe.load import declared_params, parse_steps, read_recipe_text
from orchestrator.recipe.schema import Recipe, steps_to_json
from orchestrator.sources.files import file_encoding
from orchestrator.workspace.workspace import Workspace

# An edit to any other key, such as the budget, keeps the plan that has been paid for.
PLANNED_FROM = {
    "task",
    "facts",
    "context",
    "examples",
    "writable",
    "strategy",
    "script",
    "command",
    "disputed",
    "procedure",
    "instructions",
    "output",
}


@frozen
class Revision:
    """A step as it is to be from now on."""

    recipe: Recipe
    models: list[str] | None
    """The names of its planner and its worker, if those have been chosen."""
    plan_stands: bool = True
    """Whether the step keeps the plan that it has."""


def apply_edited_recipe(ledger: Ledger, path: Path) -> tuple[Setup, list[Revision]]:
    """Steps that have not started may be changed, added or removed at will."""
    setup, text = ledger.setup, read_recipe_text(path)
    settings = {name: value for name, value in setup.settings.items() if name in declared_params(text)}
    recipes, started = parse_steps(text, str(path), settings), [step for step in ledger.steps if step.is_listed]
    names = [recipe.name for recipe in recipes]
    if moved := [each for each in started if each.step_name and names[each.index : each.index + 1] != [each.step_name]]:
        raise InputError(
            f"{path} renames, moves or removes step {moved[0].step_name}, which has started. "
            f"Put it back, or start a new run with `orchestrator run {path} --fresh`."
        )
    steps = [_revised(step, recipe, path) for step, recipe in zip(started, recipes, strict=False)]
    # A model that an earlier `resume` chose holds for the steps to come as well.
    chosen = {(step.step_name, step.recipe.models.names): step.models for step in ledger.steps}
    steps += [
        Revision(each, chosen.get((each.name, each.models.names)), plan_stands=False)
        for each in recipes[len(started) :]
    ]
    setup = replace(
        setup, recipe_path=str(path.absolute()), recipe_text=text, recipe_json=steps_to_json(recipes), settings=settings
    )
    before = [step.recipe for step in ledger.steps]
    return _without_overruled_models(_without_overruled_flags(setup, before, recipes), before, steps)


def _without_overruled_flags(setup: Setup, old: Sequence[Recipe], new: Sequence[Recipe]) -> Setup:
    """A setting that the user has just edited in the recipe wins over a flag that an earlier command gave."""

    def is_unedited(key: str) -> bool:
        return _model_settings(new, key) <= _model_settings(old, key)

    return replace(
        setup,
        model_flags={key: value for key, value in setup.model_flags.items() if is_unedited(key)},
        planner_effort=setup.planner_effort if is_unedited("effort") else None,
        budget_usd=setup.budget_usd if new[0].budget.usd == old[0].budget.usd else None,
        budget_tokens=setup.budget_tokens if new[0].budget.tokens == old[0].budget.tokens else None,
    )


def _model_settings(steps: Sequence[Recipe], key: str) -> set[tuple[object, object]]:
    return {(getattr(step.models.planner, key), getattr(step.models.worker, key)) for step in steps}


def _without_overruled_models(
    setup: Setup, old: Sequence[Recipe], steps: list[Revision]
) -> tuple[Setup, list[Revision]]:
    """An earlier `--model` or `--planner-model` goes on holding only for the steps whose `models` were not edited."""
    names = {recipe.name: recipe.models.names for recipe in old}

    def is_unedited(recipe: Recipe) -> bool:
        if recipe.name in names:
            return recipe.models.names == names[recipe.name]
        return recipe.models.names in names.values()

    if all(is_unedited(step.recipe) for step in steps):
        return setup, steps
    flags = Options(model=setup.model, planner_model=setup.planner_model)
    revised = [
        replace(step, models=step.models or models_with_flags(step.recipe, None, flags))
        if is_unedited(step.recipe)
        else step
        for step in steps
    ]
    return replace(setup, model=None, planner_model=None), revised


def _revised(step: StepLedger, new: Recipe, path: Path) -> Revision:
    old, plan = step.recipe, step.plan()
    _require_same_items(old, new, path)
    context = read_context(new, Workspace(Path(step.setup.root), file_encoding(new)))
    same_job = _planned_from(old) == _planned_from(new)
    if (
        plan
        and (plan.certificates or step.samples.of_student("open", "passed"))
        and old.items.columns != new.items.columns
    ):
        same_job = False  # The sample compared the two on other input.
    plan_stands = plan is not None and same_job and context.items() <= plan.context.items()
    return Revision(new, step.models if new.models.names == old.models.names else None, plan_stands)


def _planned_from(recipe: Recipe) -> dict[str, object]:
    unplanned = {"output": {"path", "provenance", "each", "formula_guard"}, "command": {"timeout", "concurrency"}}
    return {**recipe.model_dump(include=PLANNED_FROM, exclude=unplanned), "workers": recipe.own_strategy}


def _require_same_items(old: Recipe, new: Recipe, path: Path) -> None:
    # Findings are listed again after each round anyway, so their command may be mended.
    free = {"columns", "findings"} if old.items.findings and new.items.findings else {"columns"}
    same = old.items.model_dump(exclude=free) == new.items.model_dump(exclude=free)
    if not same or bool(old.output) != bool(new.output):
        raise InputError(
            f"{path} {'adds or removes `output`' if same else 'changes `items`'}, but that is fixed when a run starts. "
            f"Put it back, or start a new run with `orchestrator run {path} --fresh`."
        )
