"""`resume`: goes on with a run, perhaps with more items or an edited recipe."""

from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.core.events import Notice
from orchestrator.core.keys import missing_key, was_redacted
from orchestrator.core.plan import Plan
from orchestrator.core.stop import interruptible
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import Setup
from orchestrator.models.catalog import choose_models, require_batch_api
from orchestrator.models.conversation import BYTES_PER_TOKEN
from orchestrator.operations.consent import agree_to_commands
from orchestrator.operations.execute import RunResult, execute
from orchestrator.operations.notices import tell_of_context, tell_of_new_model, tell_of_workspace
from orchestrator.operations.open import locked_run, open_job, stored_recipe, writing_to
from orchestrator.operations.options import Opened, Options, Watcher
from orchestrator.operations.rows_file import require_same_rows
from orchestrator.planning.references import read_context
from orchestrator.recipe.load import declared_params, parse_recipe, read_recipe_text
from orchestrator.recipe.schema import Models, Recipe
from orchestrator.sources.inspection import file_encoding
from orchestrator.workspace.lock import Lock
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
    "disputed",
    "procedure",
    "instructions",
    "output",
}


async def resume_run(
    name: str | None, options: Options, watcher: Watcher, *, retry: bool, recipe: Path | None
) -> RunResult:
    async with locked_run(name, options, watcher) as (folder, lock):
        return await resume(folder, lock, options, watcher, retry=retry, edited=recipe)


async def resume(
    folder: Path, lock: Lock, options: Options, watcher: Watcher, *, retry: bool = False, edited: Path | None = None
) -> RunResult:
    def notice(text: str) -> None:
        watcher.emit(Notice(text))

    with writing_to(folder, lock, watcher) as ledger:
        setup, plan_again = _edited(ledger, edited) if edited else (ledger.setup, False)
        require_stored_keys(ledger.name, setup, None if plan_again else ledger.plan())
        setup = with_flags(setup, options)
        require_engine(setup, options)
        tally = ledger.items.tally()
        if tally.pending or (retry and (tally.failed or tally.undone)):
            require_same_rows(ledger, notice)
            with interruptible(watcher.stop):
                tell_of_workspace(ledger, notice)
            if not edited:
                tell_of_context(ledger, setup, notice)
            tell_of_new_model(ledger, ledger.setup, setup, notice)
        setup = replace(
            setup,
            agreed_commands=agree_to_commands(
                [stored_recipe(setup)],
                [] if setup.agreed_plan else [stored_recipe(setup)],
                setup.agreed_commands,
                options,
                watcher,
            ),
        )
        with ledger.transaction():
            ledger.save_setup(setup)
            if edited or options.model:
                ledger.step_state.round = (
                    None  # The batch engine starts small again, unless the plan has proved itself.
                )
            if edited:
                ledger.step_state.notes_room = stored_recipe(setup).budget.notes_tokens * BYTES_PER_TOKEN
            if plan_again:
                ledger.adopt(None)
                ledger.items.forget_attempts()
                ledger.requests.forget_replays()
            ledger.step_state.blame_items = (
                retry  # Otherwise a `verify` that fails alike for every item pauses the run.
            )
            if retry:
                ledger.items.reopen()
                ledger.requests.forget_replays("part:")
            ledger.set_state("running")
        async with open_job(ledger, setup, lock, options, watcher) as job:
            cap_budget(ledger, options)
            job.events.emit(Opened(ledger.folder, resumed=True))
            return await execute(job, options, watcher, retry=retry)


def require_engine(setup: Setup, options: Options) -> None:
    """Before the run takes the engine on as its own."""
    if options.detach and setup.engine != "batch":
        raise InputError("--detach leaves requests with a provider's batch API. Add --engine batch.")
    if setup.engine == "batch" and options.mode == "dry":
        raise InputError(
            "A dry run cannot be resumed, so what it submitted could be lost. Leave out --engine batch for it; "
            "the real run takes its results from the cache."
        )
    if setup.engine == "batch" and setup.models:
        require_batch_api(setup.models[1])
    if setup.engine == "ray" and find_spec("ray") is None:
        raise InputError("The Ray engine needs Ray. Install this package with its extra: pip install '.[ray]'")


def cap_budget(ledger: Ledger, options: Options) -> None:
    if options.cap_budget:
        caps, setup = options.cap_budget(ledger.folder), ledger.setup
        ledger.amend_setup(
            budget_usd=setup.budget_usd if caps.usd is None else caps.usd,
            budget_tokens=setup.budget_tokens if caps.tokens is None else caps.tokens,
        )


def require_stored_keys(run: str, setup: Setup, plan: Plan | None) -> None:
    if problem := missing_key(repr((setup, plan))):
        raise InputError(f"The recipe or plan of run {run} {problem}, or use `resume --recipe FILE`.")
    with suppress(OSError, UnicodeError):
        if was_redacted(Path(setup.recipe_path).read_text(encoding="utf-8"), setup.recipe_text):
            raise InputError(
                f"An earlier orchestrator stored the recipe of run {run} with `[key]` in place of a key's value. "
                f"Go on with `orchestrator resume {run} --recipe {setup.recipe_path}`."
            )


def with_flags(setup: Setup, options: Options) -> Setup:
    if options.model or options.planner_model:
        planner, worker = setup.models or (stored_recipe(setup).models.planner, stored_recipe(setup).models.worker)
        names = choose_models(Models(planner=planner, worker=worker), options.model, options.planner_model)
        setup = replace(setup, models=[names.planner, names.worker])
    return replace(
        setup,
        engine=options.engine or setup.engine,
        budget_usd=setup.budget_usd if options.budget_usd is None else options.budget_usd,
        budget_tokens=setup.budget_tokens if options.budget_tokens is None else options.budget_tokens,
    )


def _edited(ledger: Ledger, path: Path) -> tuple[Setup, bool]:
    """The setup with the edited recipe, and whether that needs a new plan."""
    setup, text, plan = ledger.setup, read_recipe_text(path), ledger.plan()
    settings = {name: value for name, value in setup.settings.items() if name in declared_params(text)}
    old, new = stored_recipe(setup), parse_recipe(text, str(path), settings)
    _require_same_items(old, new, path)
    context = read_context(new, Workspace(Path(setup.root), file_encoding(new)))
    same_job = _planned_from(old) == _planned_from(new)
    if plan and plan.certificates and old.items.columns != new.items.columns:
        same_job = False  # The sample compared the two on other input.
    plan_stands = plan is not None and same_job and context.items() <= plan.context.items()
    setup = replace(
        setup, recipe_path=str(path.absolute()), recipe_text=text, recipe_json=new.to_json(), settings=settings
    )
    # What the user has just edited wins over a flag from earlier.
    if new.models != old.models:
        setup = replace(setup, model=None, planner_model=None, models=None)
    if new.budget.usd != old.budget.usd:
        setup = replace(setup, budget_usd=None)
    if new.budget.tokens != old.budget.tokens:
        setup = replace(setup, budget_tokens=None)
    return replace(setup, agreed_plan=setup.agreed_plan and plan_stands), not plan_stands


def _planned_from(recipe: Recipe) -> dict[str, object]:
    return recipe.model_dump(include=PLANNED_FROM, exclude={"output": {"path", "provenance"}})


def _require_same_items(old: Recipe, new: Recipe, path: Path) -> None:
    same = old.items.model_dump(exclude={"columns"}) == new.items.model_dump(exclude={"columns"})
    if not same or bool(old.output) != bool(new.output):
        raise InputError(
            f"{path} {'adds or removes `output`' if same else 'changes `items`'}, but that is fixed when a run starts. "
            f"Put it back, or start a new run with `orchestrator run {path} --fresh`."
        )
