"""A plan as a recipe, in which its script is the user's own."""

import os
from collections.abc import Mapping
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.core.plan import Plan
from orchestrator.recipe.load import parse_steps
from orchestrator.recipe.save import planned_recipe
from orchestrator.recipe.schema import Example
from orchestrator.sources.documents.formats import may_convert_html_unasked
from orchestrator.workspace.files import replacing


def as_recipe(recipe_text: str, settings: Mapping[str, str], plan: Plan, step: str | None = None) -> str:
    """In a recipe with `steps`, the plan is written into the step of this name."""
    if plan.strategy == "command":
        return recipe_text  # It names its workers already.
    recipe = next(each for each in parse_steps(recipe_text, "the recipe", settings) if each.name == step)
    return planned_recipe(
        recipe_text,
        settings=settings,
        strategy=plan.strategy,
        script=plan.script,
        instructions=plan.instructions,
        context=list(plan.context),
        examples=[Example.model_validate(example) for example in plan.examples],
        batch_size=plan.batch_size,
        disputed=plan.disputed,
        step=step,
        # A recipe with a script or examples of its own would get the markup, for which these were not made.
        html_as_text=bool(plan.script or plan.examples) and may_convert_html_unasked(recipe),
    )


def require_savable(path: Path) -> None:
    """Refuses a path that cannot be written, before the planner is paid."""
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"--save {path}: no file can be written there. Name one in a folder that exists.")


def save_plan(path: Path, recipe_text: str, settings: Mapping[str, str], plan: Plan, step: str | None = None) -> None:
    with replacing(path) as stream:
        stream.write(as_recipe(recipe_text, settings, plan, step))
