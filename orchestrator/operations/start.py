"""`run` and `plan`: from a recipe to a run."""

import os
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.core.events import Activity, Notice
from orchestrator.core.stop import interruptible
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import Setup
from orchestrator.ledger.runs import Runs
from orchestrator.models.conversation import BYTES_PER_TOKEN
from orchestrator.operations.consent import agree_to_commands
from orchestrator.operations.engines import require_engine
from orchestrator.operations.execute import RunResult
from orchestrator.operations.job import Job
from orchestrator.operations.notices import tell_of_earlier_runs
from orchestrator.operations.open import open_job, recover, stored_recipe
from orchestrator.operations.options import Opened, Options, Watcher
from orchestrator.operations.refresh import list_step
from orchestrator.operations.resume import cap_budget, execute_in_workspace, resume
from orchestrator.process.shell import run_command
from orchestrator.recipe.load import parse_recipe
from orchestrator.recipe.schema import Command, Recipe
from orchestrator.sinks.output_file import output_file
from orchestrator.sources.listing import source_for
from orchestrator.workspace.lock import Lock, locked


def workspace_root(root: Path) -> Path:
    if not root.is_dir():
        raise InputError(f"--root {root}: there is no such folder.")
    return root.resolve()


async def run_recipe(path: Path, text: str, options: Options, watcher: Watcher) -> RunResult:
    recipe, root, runs = (
        parse_recipe(text, str(path), options.settings),
        workspace_root(options.root),
        Runs(options.runs_dir),
    )
    setup = Setup(
        root=str(root),
        recipe_path=os.path.abspath(path),
        recipe_text=text,
        recipe_json=recipe.to_json(),
        settings=options.settings,
        started=time.time(),
        dry=options.mode != "run",
        use_cache=options.use_cache,
        model=options.model,
        planner_model=options.planner_model,
        budget_usd=options.budget_usd,
        budget_tokens=options.budget_tokens,
        engine=options.engine or "local",
        conversation=options.conversation,
    )
    with nullcontext() if setup.dry else locked(root, runs) as lock:
        if lock:
            unfinished = None if options.fresh else _unfinished(runs, recipe, setup, path)
            await recover(lock, runs, options, watcher, unfinished)
            if unfinished:
                return await resume(unfinished, lock, options, watcher)
        require_engine(setup, options)
        with interruptible(watcher.stop):
            tell_of_earlier_runs(runs, setup, lambda text: watcher.emit(Notice(text)))
        setup = replace(setup, agreed_commands=agree_to_commands(recipe, setup, options, watcher))
        return await _start(runs, path.stem, setup, lock, options, watcher)


def _unfinished(runs: Runs, recipe: Recipe, setup: Setup, path: Path) -> Path | None:
    """The latest run of this recipe here, if it has not finished."""
    root = Path(setup.root)
    for folder in runs.readable():
        with Ledger(folder, near=root) as ledger:
            if not ledger.works_on(root) or (old := ledger.setup).dry:
                continue
            if old.conversation != setup.conversation:
                continue
            old_recipe = stored_recipe(old)
            same = old_recipe.model_dump() == recipe.model_dump()
            other_job = old.settings != setup.settings and old_recipe.params != recipe.params
            if not same and (old.recipe_path != setup.recipe_path or other_job):
                continue
            if ledger.state[0] == "finished" or not (same or old.agreed_plan or ledger.batches.latest()):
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
    runs: Runs, label: str, setup: Setup, lock: Lock | None, options: Options, watcher: Watcher
) -> RunResult:
    with runs.create(label, keep_blank=options.mode != "plan") as ledger:
        async with open_job(ledger, setup, lock, options, watcher) as job:
            if job.recipe.output:
                output_file(job.recipe, job.workspace)
            job.emit(Activity("Listing the items"))
            source = source_for(job.recipe, job.workspace, job.notice, await _listed(job))
            with ledger.transaction(durable=True):
                ledger.save_setup(setup)
                list_step(ledger.steps[0], source, job.workspace, job.notice, job.stop)
                ledger.step_state.notes_room = job.recipe.budget.notes_tokens * BYTES_PER_TOKEN
            cap_budget(ledger, options)
            job.emit(Opened(ledger.folder, resumed=False))
            return await execute_in_workspace(job, options, watcher)


async def _listed(job: Job) -> bytes | None:
    if (command := job.recipe.items.command) is None:
        return None
    recipe, root = job.recipe, job.workspace.root
    result = await run_command(job.children, Command(run=command), cwd=root, params=recipe.params, capture=True)
    if not result.ok:
        raise InputError(f"items.command {result.failure}")
    return result.stdout
