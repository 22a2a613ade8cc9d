"""Lays a command's flags over the models and the budget that a run has stored."""

from dataclasses import replace

from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import Setup
from orchestrator.models.catalog import ANSWER_SETTINGS, choose_models
from orchestrator.operations.options import Options
from orchestrator.recipe.schema import Model, Models, Recipe


def with_flags(setup: Setup, options: Options) -> Setup:
    # The limits that were given for one model do not hold for another.
    earlier = {key: value for key, value in setup.model_flags.items() if key in ANSWER_SETTINGS or not options.model}
    return replace(
        setup,
        model_flags=earlier | options.model_flags,
        planner_effort=options.planner_effort or (None if "effort" in options.model_flags else setup.planner_effort),
        engine=options.engine or setup.engine,
        pass_env=list(options.pass_env or setup.pass_env),
        budget_usd=setup.budget_usd if options.budget_usd is None else options.budget_usd,
        budget_tokens=setup.budget_tokens if options.budget_tokens is None else options.budget_tokens,
    )


def models_with_flags(recipe: Recipe, chosen: list[str] | None, options: Options) -> list[str] | None:
    if not (options.model or options.planner_model):
        return chosen
    planner, worker = chosen or recipe.models.names
    names = choose_models(
        Models(planner=Model(name=planner), worker=Model(name=worker)), options.model, options.planner_model
    )
    return [names.planner, names.worker]


def cap_budget(ledger: Ledger, options: Options) -> None:
    if options.cap_budget:
        caps, setup = options.cap_budget(ledger.folder), ledger.setup
        ledger.amend_setup(
            budget_usd=setup.budget_usd if caps.usd is None else caps.usd,
            budget_tokens=setup.budget_tokens if caps.tokens is None else caps.tokens,
        )
