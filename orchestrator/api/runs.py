"""A run, as a Python caller holds it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.api.arguments import AnyPath, checked_options
from orchestrator.api.background import blocking
from orchestrator.api.permission import refuse_commands, refuse_commands_in_recovery
from orchestrator.api.records import Batch, Result
from orchestrator.api.watcher import CallbackWatcher, OnEvent, Unattended
from orchestrator.core.errors import InputError
from orchestrator.diff.patch import patch
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import EngineName
from orchestrator.ledger.runs import Runs
from orchestrator.ledger.status import Status
from orchestrator.operations.options import Options
from orchestrator.operations.resume import resume_run
from orchestrator.operations.status import current_status
from orchestrator.operations.undo import rewind_run, undo_batch
from orchestrator.recipe.paths import LEDGER_FILE
from orchestrator.views.changes import chosen_batches, for_git_apply
from orchestrator.views.errors import plain_errors
from orchestrator.views.summary import summarise


@dataclass(frozen=True)
class Run:
    """Comes from `run`, `open_run` or `Checkpoint.map`. It holds nothing open, and each call reads the ledger."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    def status(self) -> Status:
        """The fields of `orchestrator status --json`."""
        with self._reading() as ledger:
            return current_status(ledger)

    def batches(self) -> list[Batch]:
        """In the order in which they landed."""
        with self._reading() as ledger:
            names = [step.step_name for step in ledger.steps]
            return [
                Batch(number=each.number, worker=each.worker, items=each.items, kept=each.kept, step=names[each.step])
                for each in ledger.batches.all()
            ]

    def diff(self, batch: int | None = None) -> bytes:
        """The changes to files that are in place, or one batch's, as a patch that `git apply` takes."""
        with self._reading() as ledger:
            chosen = chosen_batches(ledger, batch)
            if batch is None:
                chosen = for_git_apply(chosen, ledger.batches.removals())
            return b"".join(patch(each.changes) for _, kept in chosen for each in kept)

    def results(self) -> list[Result]:
        """One for each item, step by step and in the items' order."""
        with self._reading() as ledger:
            return [
                Result(
                    id=each.item.id,
                    item=each.item.name,
                    state=each.state,
                    value=each.result,
                    error=each.error,
                    step=step.step_name,
                )
                for step in ledger.steps
                for each in step.items.statuses()
            ]

    def summary(self) -> str:
        """A few lines for a model or a person, however many items there are."""
        with self._reading() as ledger:
            return summarise(ledger)

    async def resume_async(
        self,
        *,
        retry: bool = False,
        refresh: bool = False,
        keep_going: bool = False,
        model: str | None = None,
        limit: int | None = None,
        budget_usd: float | None = None,
        budget_tokens: int | None = None,
        allow_commands: bool = False,
        sandbox: bool = True,
        engine: EngineName | None = None,
        detach: bool = False,
        on_event: OnEvent | None = None,
    ) -> None:
        """Goes on with the run's own recipe, models and workspace.

        `retry` adds failed and undone items. `refresh` lists the items again, and adds new and changed ones.
        """
        options = replace(
            self._options(),
            model=model,
            limit=limit,
            budget_usd=budget_usd,
            budget_tokens=budget_tokens,
            sandboxed=sandbox,
            yes=True,
            engine=engine,
            detach=detach,
            refresh=refresh,
            keep_going=keep_going,
        )
        if not allow_commands:
            with self._reading() as ledger:
                refuse_commands([step.recipe for step in ledger.steps])
        self._require_writable(allow_commands)
        watcher = CallbackWatcher(on_event)
        await watcher.follow(resume_run(self.name, checked_options(options), watcher, retry=retry, recipe=None))

    async def undo_async(self, batch: int, *, force: bool = False, allow_commands: bool = False) -> None:
        """Takes one batch back and keeps the others.

        Raises `Conflict` if later edits are in the way, or, without `force`, if the change is not in the workspace.
        """
        self._require_writable(allow_commands)
        with plain_errors():
            await undo_batch(self.name, batch, replace(self._options(), force=force), Unattended())

    async def rewind_async(self, to: int, *, force: bool = False, allow_commands: bool = False) -> None:
        """Puts files and progress back as they were after batch `to`; 0 is the start."""
        self._require_writable(allow_commands)
        with plain_errors():
            await rewind_run(self.name, to, replace(self._options(), force=force), Unattended())

    resume = blocking(resume_async)
    undo = blocking(undo_async)
    rewind = blocking(rewind_async)

    def _options(self) -> Options:
        return Options(runs_dir=self.folder.parent)

    def _require_writable(self, allow_commands: bool) -> None:
        with self._reading() as ledger:
            if not allow_commands:
                refuse_commands_in_recovery(Path(ledger.setup.root), Runs(self.folder.parent))

    @contextmanager
    def _reading(self) -> Iterator[Ledger]:
        with plain_errors():
            if not (self.folder / LEDGER_FILE).exists():
                raise InputError(f"There is no run at {self.folder}. If it has moved, open it again with open_run.")
            with Ledger(self.folder) as ledger, ledger.database.snapshot():
                yield ledger


def open_run(name: str | None = None, *, runs_dir: AnyPath = "runs") -> Run:
    """The run with this name, or part of it. By default the latest that was not a dry run."""
    with plain_errors():
        return Run(Runs(Path(runs_dir)).find(name))
