"""Opens a run for writing, and first makes good whatever an earlier command left half done."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.core.events import Events, Notice
from orchestrator.core.frozen import frozen
from orchestrator.core.stop import Stop
from orchestrator.core.wording import some
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import Setup
from orchestrator.ledger.runs import Runs, writing
from orchestrator.ledger.traces import Traces
from orchestrator.models.cache import ResultCache
from orchestrator.models.catalog import DEFAULTS
from orchestrator.models.vendors import secret_variables
from orchestrator.operations.options import Options, Watcher
from orchestrator.process.children import Children
from orchestrator.recipe.schema import Recipe, steps_from_json
from orchestrator.sinks.output.file import remove_temporary, write_results
from orchestrator.sinks.verify import Verifier
from orchestrator.sources.files import file_encoding
from orchestrator.sources.hidden_columns import withheld_files
from orchestrator.sources.source import SourceSettings
from orchestrator.workspace.copies import Copies
from orchestrator.workspace.in_place import Shell
from orchestrator.workspace.journal import Journal
from orchestrator.workspace.lock import Lock, last_writers, locked
from orchestrator.workspace.recovery import restore_lost_writes
from orchestrator.workspace.workspace import Workspace


@frozen
class Job:
    """A run that is open for writing, with what all of its steps share."""

    ledger: Ledger
    workspace: Workspace
    source_settings: SourceSettings
    children: Children
    cache: ResultCache
    events: Events
    stop: Stop

    def notice(self, text: str) -> None:
        self.events.notice(text)

    def shell_for(self, recipe: Recipe) -> Shell:
        """Where a step's commands run. Its workspace reads and hides files as that step's recipe says."""
        workspace = Workspace(self.workspace.root, file_encoding(recipe))
        steps = [step.recipe for step in self.ledger.steps] if self.ledger.is_set_up else []
        workspace.withheld = withheld_files(steps, recipe, workspace.root)
        journal, copies = Journal(workspace, self.ledger), Copies(workspace, self.children)
        return Shell(workspace, journal, copies, self.children, recipe.params, self.ledger.folder, self.events)


def refuse_dry(folder: Path) -> None:
    with Ledger(folder) as ledger:
        if ledger.setup.dry:
            raise InputError(f"{folder.name} was a dry run and changed nothing. `orchestrator run` does it for real.")


@asynccontextmanager
async def locked_run(name: str | None, options: Options, watcher: Watcher) -> AsyncIterator[tuple[Path, Lock]]:
    """The folder of the run with this name, once its workspace is locked and recovered."""
    runs = Runs(options.runs_dir)
    folder = runs.find(name)
    refuse_dry(folder)
    with Ledger(folder, near=options.root) as ledger:
        root = _own_workspace(ledger, options.root.resolve())
    with locked(root, runs) as lock:
        await recover(lock, runs, options, watcher, folder)
        yield folder, lock


def _own_workspace(ledger: Ledger, here: Path) -> Path:
    """Returns the run's workspace. It raises if the user seems to expect another folder to be changed."""
    root, original = ledger.present_location.root, ledger.present_location.original
    if original:
        raise InputError(
            f"Run {ledger.name} was copied here without its workspace, so it can only be read. To change {root}, use "
            f"the original, with --runs-dir {original.parent}. To work on a copy, copy the workspace along with it."
        )
    if not root.is_dir():
        raise InputError(
            f"The workspace of run {ledger.name}, {root}, is gone. Move it back there; or, if it still has the run's "
            f"changes, give this command in its new place, with --runs-dir {ledger.folder.parent}."
        )
    is_related = here.is_relative_to(root) or root.is_relative_to(here)
    was_started_here = ledger.recorded_location is not None and ledger.folder.resolve().is_relative_to(here)
    if not (is_related or was_started_here) and Traces(ledger.database, ledger.setup).has_names(here):
        raise InputError(
            f"This folder looks like a copy of {root}, but run {ledger.name} would change that one, so nothing was "
            f"changed. To change it, give this command there, with --runs-dir {ledger.folder.parent}. "
            "A run works on a copy only if its runs folder was copied along."
        )
    return root


@contextmanager
def writing_to(folder: Path, lock: Lock, watcher: Watcher) -> Iterator[Ledger]:
    """The ledger of a run in the locked workspace."""
    with writing(folder, lock.root) as ledger:
        if (old := ledger.recorded_setup.root) != (new := ledger.setup.root):
            watcher.emit(Notice(f"Run {ledger.name} was in {old}. It has followed its folder, and works on {new}."))
        ledger.record_location()
        yield ledger


@asynccontextmanager
async def open_job(
    ledger: Ledger, setup: Setup, lock: Lock | None, options: Options, watcher: Watcher
) -> AsyncIterator[Job]:
    workspace = Workspace(Path(setup.root))
    ledger.database.anchor_to(workspace.root)
    if lock:
        lock.sign(ledger.folder)
    async with Children(lock.descriptors if lock else (), outside=workspace.root) as children:
        children.secret_variables = _secret_variables(ledger, setup, options)
        with closing(ResultCache(reuse=setup.use_cache and options.use_cache)) as cache:
            yield Job(
                ledger, workspace, SourceSettings.of(ledger, setup), children, cache, Events(watcher.emit), watcher.stop
            )


def _secret_variables(ledger: Ledger, setup: Setup, options: Options) -> set[str]:
    names = [setup.model, setup.planner_model, options.model, options.planner_model]
    names += [name for recipe in steps_from_json(setup.recipe_json) for name in recipe.models.names]
    names += [name for step in (ledger.steps if ledger.run_state.setup else ()) for name in step.models or ()]
    named = [name for name in names if name] or [defaults.worker for defaults in DEFAULTS.values()]
    return {variable for name in named for variable in secret_variables(name)}


async def recover(lock: Lock, runs: Runs, options: Options, watcher: Watcher, own: Path | None) -> None:
    """Recovers every run on this workspace that was cut off. `own` is the one that the command is about."""
    first = filter(None, (*last_writers(lock.root), own))
    cut_off = [each.folder for each in runs.ledgers(lock.root, first) if _was_cut_off(each, lock.root)]
    for folder in cut_off:
        with writing_to(folder, lock, watcher) as ledger:
            async with open_job(ledger, ledger.setup, lock, options, watcher) as job:
                await _recover(job, torn_only=folder != own)


def _was_cut_off(ledger: Ledger, root: Path) -> bool:
    setup, own_root = ledger.setup, Path(ledger.setup.root)
    if setup.dry or ledger.present_location.original:
        return False
    is_here = own_root.is_relative_to(root) and own_root.is_dir()
    return is_here and (ledger.state[0] == "running" or ledger.is_unsettled)


async def _recover(job: Job, *, torn_only: bool) -> None:
    ledger = job.ledger
    if intent := ledger.intents.open():
        step = ledger.steps[ledger.run_state.current_step]
        await Verifier(step, job.shell_for(step.recipe)).recover(intent)
        job.notice(f"Run {ledger.name} was cut off while writing. What it had not finished is rolled back.")
    recovered = restore_lost_writes(job.workspace.root, ledger, torn_only=torn_only)
    if recovered.restored:
        job.notice(f"Restored from the ledger, having never reached the disk: {some(recovered.restored)}")
    if recovered.edited:
        job.notice(f"Changed since run {ledger.name} was cut off, and left alone: {some(recovered.edited)}")
    for step in ledger.steps:
        remove_temporary(step.recipe, job.workspace)
        if step.step_state.results_due:
            # The output stays due after an error. The run's own commands try again, and say what is in the way.
            with suppress(InputError, OSError):
                write_results(step, job.workspace, job.notice)
    Journal(job.workspace, ledger).flush()
    if ledger.state[0] == "running":
        ledger.set_state("interrupted")
