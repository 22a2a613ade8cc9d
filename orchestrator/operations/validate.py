"""`validate`: all that can be checked of a recipe without a command or a model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from orchestrator.billing.model_pool import pricing_under
from orchestrator.core.errors import InputError
from orchestrator.core.events import Notify
from orchestrator.core.plan import Plan
from orchestrator.models.catalog import choose_models
from orchestrator.models.conversation import estimate_tokens
from orchestrator.operations.requirements import require_formats
from orchestrator.operations.start import workspace_root
from orchestrator.planning.preparation import recipe_plan
from orchestrator.planning.procedures import Library
from orchestrator.planning.references import read_context
from orchestrator.planning.reuse import job_kind
from orchestrator.recipe.load import load_steps
from orchestrator.recipe.paths import STREAM
from orchestrator.recipe.schema import Recipe
from orchestrator.sinks.output.file import has_output_file, output_file
from orchestrator.sinks.output.table import with_room
from orchestrator.sources.files import file_encoding
from orchestrator.sources.listing import list_items
from orchestrator.sources.source import NoItems
from orchestrator.workers.agent.checkpoint import build_checkpoint
from orchestrator.workspace.workspace import Workspace


def validate_recipe(path: Path, root: Path, settings: Mapping[str, str], notice: Notify) -> int | None:
    """Returns the number of items in the first step, unless a command lists them."""
    steps = load_steps(path, settings)
    root = workspace_root(root)
    require_formats(steps)
    for recipe in steps:
        with _naming(recipe):
            _check_step(recipe, Workspace(root, file_encoding(recipe)), is_first=recipe is steps[0])
    with _naming(steps[0]):
        count = _count_items(steps[0], Workspace(root, file_encoding(steps[0])), notice)
    if later := ", ".join(f"'{recipe.name}'" for recipe in steps[1:]):
        notice(f"A step lists its items when it starts, so those of {later} were not counted.")
    return count


@contextmanager
def _naming(recipe: Recipe) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if recipe.name is None:
            raise
        raise InputError(f"step '{recipe.name}': {error}") from None


def _check_step(recipe: Recipe, workspace: Workspace, *, is_first: bool) -> None:
    # An earlier step may write a later step's context.
    context = read_context(recipe, workspace) if is_first else {}
    if has_output_file(recipe):
        output_file(recipe, workspace)
    _check_models(recipe, _known_plan(recipe, context))


def _count_items(recipe: Recipe, workspace: Workspace, notice: Notify) -> int | None:
    if recipe.items.command or recipe.items.findings:
        return None
    if recipe.items.rows == STREAM:
        notice("The rows come from standard input, which is read by `run` and `plan`, so they were not counted.")
        return None
    count = 0
    try:
        for item in with_room(list_items(recipe, workspace.root, notice=notice), recipe):
            count += 1
            if item.problem:
                notice(f"{item.name} would fail: {item.problem}")
    except NoItems as nothing:
        notice(str(nothing))
    return count


def _known_plan(recipe: Recipe, context: dict[str, str]) -> Plan:
    """Returns the plan, as far as it is known before the planner is asked."""
    if recipe.procedure is None:
        return recipe_plan(recipe, context) or Plan("agent", context=context, author="planner")
    procedure = Library().load(recipe.procedure)
    if procedure.kind != job_kind(recipe):
        raise InputError(
            f"procedure: {procedure.name} is for another kind of job ({procedure.kind}). Name another, or remove it."
        )
    return Plan(procedure.strategy, procedure.script, procedure.instructions, context, author="procedure")


def _check_models(recipe: Recipe, plan: Plan) -> None:
    """A script alone needs no price and no context. Keys are a matter of where the run is started."""
    if any(recipe.models.names):
        names = choose_models(recipe.models, None, None)
        for name in (names.planner, names.worker) if plan.has_agent else ():
            pricing_under(recipe.budget.usd, name, recipe)
    if not plan.has_agent or (budget := recipe.budget.context_tokens) is None:
        return
    if (tokens := estimate_tokens(build_checkpoint(recipe, plan, (), None).size)) >= budget:
        raise InputError(
            f"budget.context_tokens is {budget:,}, but the task, facts, context and examples alone take about "
            f"{tokens:,} tokens. Raise it, or shorten them."
        )
