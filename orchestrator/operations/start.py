"""`run` and `plan`: from a recipe to a run."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from orchestrator.core.errors import InputError, Interrupted
from orchestrator.core.events import Activity, Notice
from orchestrator.core.item import Item
from orchestrator.core.stop import interruptible
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import Setup
from orchestrator.ledger.runs import Runs
from orchestrator.models.conversation import BYTES_PER_TOKEN
from orchestrator.operations.consent import agree_to_commands
from orchestrator.operations.execute import RunResult, execute
from orchestrator.operations.job import Job
from orchestrator.operations.notices import tell_of_earlier_runs
from orchestrator.operations.open import open_job, recover, stored_recipe
from orchestrator.operations.options import Opened, Options, Watcher
from orchestrator.operations.resume import cap_budget, require_engine, resume
from orchestrator.operations.rows_file import rows_digest
from orchestrator.process.shell import run_command
from orchestrator.recipe.load import parse_recipe
from orchestrator.recipe.schema import Command, Recipe
from orchestrator.sinks.output_file import output_file
from orchestrator.sources.listing import list_items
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
        setup = replace(setup, agreed_commands=agree_to_commands([recipe], [recipe], [], options, watcher))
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
            if stored_recipe(setup).output:
                output_file(stored_recipe(setup), job.workspace)
            job.events.emit(Activity("Listing the items"))
            # Before the rows are read, so that a file which is saved meanwhile does not pass for the one that was read.
            digest = rows_digest(setup)
            items = list_items(
                stored_recipe(setup),
                job.workspace.root,
                command_output=await _listed(job, stored_recipe(setup)),
                notice=job.notice,
            )
            with ledger.transaction(durable=True):
                ledger.items.add(_until_stopped(job, items))
                ledger.save_setup(setup)
                ledger.step_state.rows_digest = digest
                ledger.step_state.notes_room = stored_recipe(setup).budget.notes_tokens * BYTES_PER_TOKEN
            cap_budget(ledger, options)
            job.events.emit(Opened(ledger.folder, resumed=False))
            return await execute(job, options, watcher)


async def _listed(job: Job, recipe: Recipe) -> bytes | None:
    if (command := recipe.items.command) is None:
        return None
    root = job.workspace.root
    result = await run_command(job.children, Command(run=command), cwd=root, params=recipe.params, capture=True)
    if not result.ok:
        raise InputError(f"items.command {result.failure}")
    return result.stdout


def _until_stopped(job: Job, items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        if job.stop.asked:
            raise Interrupted("Stopped while listing the items. Nothing was changed.")
        yield item
