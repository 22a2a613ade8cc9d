"""Refuses a run that lacks a package, a key or a model, before anything is spent on it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from orchestrator.billing.model_pool import pricing_under
from orchestrator.core.errors import InputError
from orchestrator.core.keys import missing_key, was_redacted
from orchestrator.core.plan import Plan
from orchestrator.ledger.records import Setup
from orchestrator.models.catalog import choose_models, require_batch_api
from orchestrator.operations.consent import needs_no_model
from orchestrator.operations.options import Options
from orchestrator.recipe.paths import suffix
from orchestrator.recipe.schema import Recipe
from orchestrator.sources.tables.reader import require_pyarrow


def require_engine(setup: Setup, models: Sequence[list[str] | None], options: Options) -> None:
    """This comes before the engine is stored in the ledger, so that a refused one does not stick."""
    if options.detach and setup.engine != "batch":
        raise InputError("--detach leaves requests with a provider's batch API. Add --engine batch.")
    if setup.engine == "batch" and options.mode == "dry":
        raise InputError(
            "A dry run cannot be resumed, so what it submitted could be lost. Leave out --engine batch for it; "
            "the real run takes its results from the cache."
        )
    for names in models:
        if setup.engine == "batch" and names:
            require_batch_api(names[1])
    if setup.engine == "ray" and find_spec("ray") is None:
        raise InputError("The Ray engine needs Ray. In your clone of orchestrator, run: pip install '.[ray]'")


def require_formats(steps: Sequence[Recipe]) -> None:
    """A missing extra should not come to light when the results are to be written."""
    for path in (step.output.path for step in steps if step.output):
        if suffix(path) == ".parquet":
            require_pyarrow(path)
    for rows in (step.items.rows for step in steps[1:] if step.items.rows):
        if suffix(rows) == ".parquet":
            require_pyarrow(rows)


def require_models(later: Sequence[Recipe], setup: Setup) -> None:
    """A later step that could never start should not come to light hours into an unattended run."""
    for recipe in (each for each in later if not (needs_no_model(each) or each.procedure)):
        try:
            worker = choose_models(recipe.models, setup.model, setup.planner_model).worker
            pricing_under(setup.budget_usd or recipe.budget.usd, worker, recipe)
            if setup.engine == "batch":
                require_batch_api(worker)
        except InputError as error:
            raise InputError(f"Step {recipe.name}: {error}") from None


def require_stored_keys(run: str, setup: Setup, plans: Sequence[Plan | None]) -> None:
    if problem := missing_key(repr((setup, plans))):
        raise InputError(f"The recipe or plan of run {run} {problem}, or use `resume --recipe FILE`.")
    with suppress(OSError, UnicodeError):
        if was_redacted(Path(setup.recipe_path).read_text(encoding="utf-8"), setup.recipe_text):
            raise InputError(
                f"An earlier orchestrator stored the recipe of run {run} with `[key]` in place of a key's value. "
                f"Go on with `orchestrator resume {run} --recipe {setup.recipe_path}`."
            )


def require_keys_to_pass(steps: Sequence[Recipe], names: Sequence[str]) -> None:
    if names and not any(recipe.command for recipe in steps):
        raise InputError("--pass-env gives a key to the recipe's `command`, and this recipe has none. Leave it out.")
    for name in names:
        if "=" in name:
            raise InputError("--pass-env takes a variable's name, and no value. Set the variable in the environment.")
        if not os.environ.get(name):
            raise InputError(f"--pass-env {name}: that variable is not set. Set it, and try again.")
