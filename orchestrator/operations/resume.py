"""`resume`: goes on with a run, perhaps with more items or an edited recipe."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from orchestrator.billing.model_pool import pricing_under
from orchestrator.core.errors import InputError
from orchestrator.core.events import Notice, Notify
from orchestrator.core.keys import missing_key, was_redacted
from orchestrator.core.plan import Plan
from orchestrator.core.stop import Stop, interruptible
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.ledger.records import Setup
from orchestrator.models.catalog import ANSWER_SETTINGS, choose_models, require_batch_api
from orchestrator.models.conversation import BYTES_PER_TOKEN
from orchestrator.models.profile import Profile
from orchestrator.operations.consent import agree_to_commands, needs_no_model, require_keys_to_pass
from orchestrator.operations.corrections import read_corrections
from orchestrator.operations.execute import RunResult, execute
from orchestrator.operations.notices import tell_of_context, tell_of_new_model, tell_of_workspace
from orchestrator.operations.open import locked_run, open_job, writing_to
from orchestrator.operations.options import Opened, Options, Watcher
from orchestrator.operations.rows_file import require_same_rows
from orchestrator.planning.references import read_context
from orchestrator.recipe.load import declared_params, parse_steps, read_recipe_text
from orchestrator.recipe.paths import SAVED_INPUT, suffix
from orchestrator.recipe.schema import Model, Models, Recipe, steps_to_json
from orchestrator.sources.files import file_encoding
from orchestrator.sources.tables.reader import require_pyarrow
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
    "command",
    "disputed",
    "procedure",
    "instructions",
    "output",
}


@dataclass(frozen=True, slots=True)
class _Revision:
    """A step as it is to be from now on."""

    recipe: Recipe
    models: list[str] | None
    plan_stands: bool = True


async def resume_run(
    name: str | None, options: Options, watcher: Watcher, *, retry: bool, recipe: Path | None
) -> RunResult:
    async with locked_run(name, options, watcher) as (folder, lock):
        if (folder / SAVED_INPUT).exists():
            said = "The rows are those that this run saved from standard input. For others, use `orchestrator run`."
            watcher.emit(Notice(said))
        return await resume(folder, lock, options, watcher, retry=retry, edited=recipe)


async def resume(
    folder: Path, lock: Lock, options: Options, watcher: Watcher, *, retry: bool = False, edited: Path | None = None
) -> RunResult:
    def notice(text: str) -> None:
        watcher.emit(Notice(text))

    with writing_to(folder, lock, watcher) as ledger:
        setup, steps = ledger.setup, [_Revision(step.recipe, step.models) for step in ledger.steps]
        if edited:
            setup, steps = _edited(ledger, edited)
        steps = [replace(each, models=models_with_flags(each.recipe, each.models, options)) for each in steps]
        known = list(zip(ledger.steps, steps, strict=False))
        require_stored_keys(ledger.name, setup, [step.plan() for step, new in known if new.plan_stands])
        setup = with_flags(setup, options)
        has_command = any(each.recipe.command for each in steps)
        require_keys_to_pass([each.recipe for each in steps], setup.pass_env if has_command else options.pass_env)
        require_formats([each.recipe for each in steps])
        require_engine(setup, [each.models for each in steps], options)
        if edited:
            listed = sum(step.is_listed for step in ledger.steps)
            require_models([each.recipe for each in steps[listed:] if not each.models], setup)
        if busy := [(step, new) for step, new in known if _has_items_to_do(step, retry) or options.refresh]:
            _tell_of_changes(busy, notice, watcher.stop, options, is_edited=edited is not None)
        agreed = {step.index for step, new in known if new.plan_stands and (step.agreed_plan or _is_empty(step))}
        unplanned = [each.recipe for index, each in enumerate(steps) if index not in agreed]
        commands = agree_to_commands(
            [each.recipe for each in steps], unplanned, setup.agreed_commands, options, watcher
        )
        setup = replace(setup, agreed_commands=commands)
        if any(_file_and_spelling(step.recipe) != _file_and_spelling(new.recipe) for step, new in known):
            read_corrections(ledger, Workspace(Path(setup.root)), notice)  # From the file that is left behind.
        with ledger.transaction():
            for step, new in known:
                if _checks(step.recipe) != _checks(new.recipe):
                    step.step_state.checks_changed_after = ledger.batches.latest()
            ledger.save_setup(setup)
            ledger.requests.pictures.measure(options.conversation.pictures if options.conversation else ())
            is_changed = bool(edited or options.model or options.model_flags or options.planner_effort)
            for step, new in zip(ledger.steps, steps, strict=True):
                _revise(step, new, options, retry=retry, is_edited=edited is not None)
            if is_changed or retry:
                _forget_refusals(ledger, keep_thinking=not is_changed)
            ledger.set_state("running")
        async with open_job(ledger, setup, lock, options, watcher) as job:
            cap_budget(ledger, options)
            job.events.emit(Opened(ledger.folder, resumed=True))
            return await execute(job, options, watcher, retry=retry)


def _file_and_spelling(recipe: Recipe) -> tuple[str, bool] | None:
    return (recipe.output.path, recipe.output.formula_guard) if recipe.output else None


def _checks(recipe: Recipe) -> list[str | None]:
    return [command.run if command else None for command in (recipe.check, recipe.verify, recipe.verify_at_end)]


def _has_items_to_do(step: StepLedger, retry: bool) -> bool:
    tally = step.items.tally()
    return bool(tally.pending or (retry and (tally.failed or tally.undone)))


def _is_empty(step: StepLedger) -> bool:
    return step.is_listed and not step.items.tally().total


def _tell_of_changes(
    steps: Sequence[tuple[StepLedger, _Revision]], notice: Notify, stop: Stop, options: Options, *, is_edited: bool
) -> None:
    """A refresh follows the changes to the rows and the files, so those need no word then."""
    if not options.refresh:
        for step, _ in steps:
            require_same_rows(step, notice)
        with interruptible(stop):
            tell_of_workspace(steps[0][0].run, notice)
    for step, new in steps:
        if not is_edited:
            tell_of_context(step, notice)
        tell_of_new_model(step, step.models, new.models, new.recipe, notice)


def _revise(step: StepLedger, new: _Revision, options: Options, *, retry: bool, is_edited: bool) -> None:
    state = step.step_state
    step.models = new.models
    if is_edited or options.model:
        state.round = None  # The batch engine starts small again, unless the plan has proved itself.
    if is_edited:
        state.notes_room = new.recipe.budget.notes_tokens * BYTES_PER_TOKEN
    if not new.plan_stands:
        step.agreed_plan = False
        step.adopt(None)
        step.items.forget_attempts()
        step.requests.forget_replays()
    # Otherwise a `verify` that fails alike for every item pauses the run.
    state.blame_items = retry and step.is_listed
    if retry:
        step.requests.forget_undone()
        step.items.reopen()
        if new.recipe.items.findings and (step.items.tally().pending or step.batches.has_undone()):
            state.refresh_due = step.is_listed
    # An edit may change the earlier step's columns, or those that an aggregate's rows have.
    if options.refresh or (is_edited and (new.recipe.items.from_step or new.recipe.items.kind == "aggregate")):
        state.refresh_due = step.is_listed


def require_engine(setup: Setup, models: Sequence[list[str] | None], options: Options) -> None:
    """Before the run takes the engine on as its own."""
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
        raise InputError("The Ray engine needs Ray. Install this package with its extra: pip install '.[ray]'")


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


def cap_budget(ledger: Ledger, options: Options) -> None:
    if options.cap_budget:
        caps, setup = options.cap_budget(ledger.folder), ledger.setup
        ledger.amend_setup(
            budget_usd=setup.budget_usd if caps.usd is None else caps.usd,
            budget_tokens=setup.budget_tokens if caps.tokens is None else caps.tokens,
        )


def require_stored_keys(run: str, setup: Setup, plans: Sequence[Plan | None]) -> None:
    if problem := missing_key(repr((setup, plans))):
        raise InputError(f"The recipe or plan of run {run} {problem}, or use `resume --recipe FILE`.")
    with suppress(OSError, UnicodeError):
        if was_redacted(Path(setup.recipe_path).read_text(encoding="utf-8"), setup.recipe_text):
            raise InputError(
                f"An earlier orchestrator stored the recipe of run {run} with `[key]` in place of a key's value. "
                f"Go on with `orchestrator resume {run} --recipe {setup.recipe_path}`."
            )


def _forget_refusals(ledger: Ledger, *, keep_thinking: bool) -> None:
    """Whoever changes something may have changed the server too. What the budget goes by is kept."""
    if known := ledger.run_state.profiles:
        ledger.run_state.profiles = [
            Profile(each.name, thought=each.thought * keep_thinking, markup=each.markup) for each in known
        ]


def models_with_flags(recipe: Recipe, chosen: list[str] | None, options: Options) -> list[str] | None:
    if not (options.model or options.planner_model):
        return chosen
    planner, worker = chosen or recipe.models.names
    names = choose_models(
        Models(planner=Model(name=planner), worker=Model(name=worker)), options.model, options.planner_model
    )
    return [names.planner, names.worker]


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


def _edited(ledger: Ledger, path: Path) -> tuple[Setup, list[_Revision]]:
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
    steps += [_Revision(each, chosen.get((each.name, each.models.names)), False) for each in recipes[len(started) :]]
    setup = replace(
        setup, recipe_path=str(path.absolute()), recipe_text=text, recipe_json=steps_to_json(recipes), settings=settings
    )
    # What the user has just edited wins over a flag from earlier.
    old, new = ledger.steps[0].recipe.budget, recipes[0].budget
    setup = _without_overruled_flags(setup, [step.recipe for step in ledger.steps], recipes)
    before = {step.step_name: step.recipe.models.names for step in ledger.steps}
    unedited = [
        each.models.names in ([before[each.name]] if each.name in before else before.values()) for each in recipes
    ]
    if not all(unedited):
        flags = Options(model=setup.model, planner_model=setup.planner_model)
        steps = [
            replace(each, models=each.models or models_with_flags(each.recipe, None, flags)) if keeps_flags else each
            for each, keeps_flags in zip(steps, unedited, strict=True)
        ]
        setup = replace(setup, model=None, planner_model=None)
    if new.usd != old.usd:
        setup = replace(setup, budget_usd=None)
    if new.tokens != old.tokens:
        setup = replace(setup, budget_tokens=None)
    return setup, steps


def _without_overruled_flags(setup: Setup, old: Sequence[Recipe], new: Sequence[Recipe]) -> Setup:
    def values(steps: Sequence[Recipe], key: str) -> set[tuple[object, object]]:
        return {(getattr(step.models.planner, key), getattr(step.models.worker, key)) for step in steps}

    kept = {key: value for key, value in setup.model_flags.items() if values(new, key) <= values(old, key)}
    is_same_effort = values(new, "effort") <= values(old, "effort")
    return replace(setup, model_flags=kept, planner_effort=setup.planner_effort if is_same_effort else None)


def _revised(step: StepLedger, new: Recipe, path: Path) -> _Revision:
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
    return _Revision(new, step.models if new.models.names == old.models.names else None, plan_stands)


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
