"""A plan as a recipe, in which its script is the user's own."""

from collections.abc import Mapping

from orchestrator.core.plan import Plan
from orchestrator.recipe.save import planned_recipe
from orchestrator.recipe.schema import Example


def as_recipe(recipe_text: str, settings: Mapping[str, str], plan: Plan, step: str | None = None) -> str:
    """In a recipe with `steps`, the plan is written into the step of this name."""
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
    )
