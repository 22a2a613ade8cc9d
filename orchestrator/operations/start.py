"""`run` and `plan`: from a recipe to a run."""

import os
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.core.events import Events
from orchestrator.core.stop import interruptible
from orchestrator.ledger.records import Setup
from orchestrator.ledger.runs import Runs
from orchestrator.models.conversation import BYTES_PER_TOKEN
from orchestrator.operations.consent import agree_to_commands
from orchestrator.operations.corrections import carry_over
from orchestrator.operations.execute import RunResult, execute
from orchestrator.operations.flags import cap_budget
from orchestrator.operations.listing import read_source, record_items
from orchestrator.operations.notices import tell_of_earlier_runs
from orchestrator.operations.open import open_job, recover
from orchestrator.operations.options import Opened, Options, Watcher
from orchestrator.operations.requirements import require_engine, require_formats, require_keys_to_pass, require_models
from orchestrator.operations.resume import resume
from orchestrator.operations.streams import PipedRows, piped_rows
from orchestrator.recipe.load import parse_steps
from orchestrator.recipe.schema import Recipe, steps_to_json
from orchestrator.sources.documents.formats import has_packages
from orchestrator.workspace.lock import Lock, locked


def workspace_root(root: Path) -> Path:
    if not root.is_dir():
        raise InputError(f"--root {root}: there is no such folder.")
    return root.resolve()


async def run_recipe(path: Path, text: str, options: Options, watcher: Watcher) -> RunResult:
    steps = parse_steps(text, str(path), options.settings)
    root, runs = workspace_root(options.root), Runs(options.runs_dir)
    require_keys_to_pass(steps, options.pass_env)
    if options.exit_code and options.limit is not None:
        raise InputError("--exit-code answers for all items, so it cannot go with --limit. Leave one of them out.")
    setup = Setup(
        root=str(root),
        recipe_path=os.path.abspath(path),
        recipe_text=text,
        recipe_json=steps_to_json(steps),
        settings=options.settings,
        started=time.time(),
        dry=options.mode != "run",
        use_cache=options.use_cache,
        model=options.model,
        planner_model=options.planner_model,
        model_flags=options.model_flags,
        planner_effort=options.planner_effort,
        budget_usd=options.budget_usd,
        budget_tokens=options.budget_tokens,
        engine=options.engine or "local",
        conversation=options.conversation.to_json() if options.conversation else None,
        pass_env=list(options.pass_env),
        error_column=options.error_column,
    )
    require_formats(steps)
    with piped_rows(steps, options, watcher) as piped, nullcontext() if setup.dry else locked(root, runs) as lock:
        if lock:
            unfinished = None if options.fresh else _unfinished(runs, steps, setup, path, piped)
            await recover(lock, runs, options, watcher, unfinished)
            if unfinished:
                return await resume(unfinished, lock, options, watcher)
        require_engine(setup, (), options)
        if options.mode == "run":
            require_models(steps[1:], setup)
        with interruptible(watcher.stop):
            tell_of_earlier_runs(runs, setup, Events(watcher.emit).notice)
        setup = replace(setup, agreed_commands=agree_to_commands(steps, steps, [], options, watcher))
        return await _start(runs, path.stem, setup, steps[0], piped, lock, options, watcher)


def _unfinished(runs: Runs, steps: list[Recipe], setup: Setup, path: Path, piped: PipedRows | None) -> Path | None:
    """The latest run of this recipe here, and of these piped rows, if it has not finished."""
    root = Path(setup.root)
    for ledger in runs.ledgers(root):
        old, folder = ledger.setup, ledger.folder
        if not ledger.works_on(root) or old.dry or old.conversation != setup.conversation:
            continue
        if piped and not piped.is_saved_in(folder):
            continue
        same = [step.recipe.model_dump() for step in ledger.steps] == [recipe.model_dump() for recipe in steps]
        other_job = old.settings != setup.settings and ledger.steps[0].recipe.params != steps[0].params
        if not same and (old.recipe_path != setup.recipe_path or other_job):
            continue
        has_begun = ledger.batches.has_landed() or any(step.agreed_plan for step in ledger.steps)
        if ledger.state[0] == "finished" or not (same or has_begun):
            return None
        if same:
            return folder
        raise InputError(
            f"Run {folder.name} of this recipe is unfinished, and the recipe has been edited since. Either:\n"
            f"  orchestrator resume {folder.name} --recipe {path}   goes on with the edited recipe for what is left\n"
            f"  orchestrator run {path} --fresh   starts a new run over all items"
        )
    return None


async def _start(
    runs: Runs,
    label: str,
    setup: Setup,
    first: Recipe,
    piped: PipedRows | None,
    lock: Lock | None,
    options: Options,
    watcher: Watcher,
) -> RunResult:
    with runs.create(label, keep_blank=options.mode != "plan") as ledger:
        if piped:
            piped.save_in(ledger.folder)
        async with open_job(ledger, setup, lock, options, watcher) as job:
            shell = job.shell_for(first)
            source = await read_source(job, first, shell)
            # A run that is cut off before this is committed leaves no trace.
            with ledger.transaction(durable=True):
                ledger.save_setup(setup)
                ledger.requests.pictures.keep(options.conversation.pictures if options.conversation else ())
                ledger.run_state.keeps_going = options.keep_going
                ledger.run_state.converts_html = has_packages()
                record_items(job, ledger.steps[0], source, shell, options)
                for step in ledger.steps:
                    step.step_state.notes_room = step.recipe.budget.notes_tokens * BYTES_PER_TOKEN
                carry_over(ledger, job.workspace, job.notice)
            cap_budget(ledger, options)
            job.events.emit(Opened(ledger.folder, resumed=False))
            return await execute(job, options, watcher)
