"""What can be said of a student before it is taught. Nothing here loads its packages."""

from importlib.util import find_spec

from orchestrator.core.errors import InputError
from orchestrator.core.plan import Plan
from orchestrator.recipe.labels import has_student, label_fields
from orchestrator.recipe.schema import DEFAULT_ENCODER, Recipe

PACKAGES = ("huggingface_hub", "onnxruntime", "sklearn", "tokenizers")
INSTALL = "run `pip install '.[student]'` in your clone of orchestrator"
# Below these, lessons and a sample take most of the rows.
FEWEST_ROWS, ROWS_PER_LABEL = 2_000, 40


def require_packages(recipe: Recipe) -> None:
    if has_student(recipe) and (missing := [name for name in PACKAGES if find_spec(name) is None]):
        raise InputError(
            f"`student` needs {', '.join(missing)}. To install them, {INSTALL}. Or remove `student` from the recipe."
        )


def why_unused(recipe: Recipe, plan: Plan) -> str | None:
    """Says why the student that the recipe asks for cannot be used, if that is so."""
    if not label_fields(recipe):
        return "it only learns results whose fields are all enums or booleans"
    return None if plan.has_agent else "the plan is a script alone, so there is no sub-agent to learn from"


def advice(recipe: Recipe, plan: Plan, rows: int) -> str | None:
    """Says in the preview what a student will do, or could. `rows` is how many the sub-agent has yet to be paid for."""
    if recipe.student and (reason := why_unused(recipe, plan)):
        return f"The student stands down: {reason}."
    if recipe.student:
        size = ", 23 MB" if recipe.student.encoder == DEFAULT_ENCODER else ""
        return (
            f"A student learns from the sub-agent, and takes what it earns at `agreement: {recipe.agreement:g}`. "
            f"The estimate leaves out what that saves. Its encoder ({recipe.student.encoder}{size}) is downloaded from "
            "Hugging Face, unless it is on this machine."
        )
    labels = sum(map(len, label_fields(recipe).values()))
    is_wanted = labels and plan.has_agent and recipe.agreement < 1 and "student" not in recipe.model_fields_set
    if is_wanted and rows >= max(FEWEST_ROWS, ROWS_PER_LABEL * labels):
        return (
            "If the labels go by what the text means, a student may take most of these rows for nothing. "
            f"Add `student: true` to the recipe, and {INSTALL}."
        )
    return None
