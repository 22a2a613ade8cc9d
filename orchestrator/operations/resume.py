"""`resume`: goes on with a run, perhaps with more items or an edited recipe."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.core.events import Events, Notice, Notify
from orchestrator.core.stop import Stop, interruptible
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.models.conversation import BYTES_PER_TOKEN
from orchestrator.models.profile import Profile
from orchestrator.operations.consent import agree_to_commands
from orchestrator.operations.corrections import read_corrections
from orchestrator.operations.edited_recipe import Revision, apply_edited_recipe
from orchestrator.operations.execute import RunResult, execute
from orchestrator.operations.flags import cap_budget, models_with_flags, with_flags
from orchestrator.operations.notices import tell_of_context, tell_of_new_model, tell_of_workspace
from orchestrator.operations.open import locked_run, open_job, writing_to
from orchestrator.operations.options import Opened, Options, Watcher
from orchestrator.operations.requirements import (
    require_engine,
    require_formats,
    require_keys_to_pass,
    require_models,
    require_stored_keys,
)
from orchestrator.operations.rows_file import require_same_rows
from orchestrator.recipe.paths import SAVED_INPUT
from orchestrator.recipe.schema import Recipe
from orchestrator.workspace.lock import Lock
from orchestrator.workspace.workspace import Workspace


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
    notice = Events(watcher.emit).notice
    with writing_to(folder, lock, watcher) as ledger:
        setup, steps = ledger.setup, [Revision(step.recipe, step.models) for step in ledger.steps]
        if edited:
            setup, steps = apply_edited_recipe(ledger, edited)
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
    steps: Sequence[tuple[StepLedger, Revision]], notice: Notify, stop: Stop, options: Options, *, is_edited: bool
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


def _revise(step: StepLedger, new: Revision, options: Options, *, retry: bool, is_edited: bool) -> None:
    """Records what this `resume` changes about one step."""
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
    # A `verify` that fails alike for every item pauses the run. With --retry, those items fail instead.
    state.blame_items = retry and step.is_listed
    if retry:
        step.requests.forget_undone()
        step.items.reopen()
        if new.recipe.items.findings and (step.items.tally().pending or step.batches.has_undone()):
            state.refresh_due = step.is_listed
    # An edit may change the earlier step's columns, or those that an aggregate's rows have.
    if options.refresh or (is_edited and (new.recipe.items.from_step or new.recipe.items.kind == "aggregate")):
        state.refresh_due = step.is_listed


def _forget_refusals(ledger: Ledger, *, keep_thinking: bool) -> None:
    """The user may have changed the server too, so what it refused is tried again. What the budget needs is kept."""
    if known := ledger.run_state.profiles:
        ledger.run_state.profiles = [
            Profile(each.name, thought=each.thought if keep_thinking else 0, markup=each.markup) for each in known
        ]
