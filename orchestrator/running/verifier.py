"""Runs `verify` in the real workspace, and takes back what it would not pass."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from orchestrator.errors import InputError, ItemError
from orchestrator.isolation.shell import CommandResult, uses_paths
from orchestrator.items.globs import matches
from orchestrator.ledger.intents import Intent
from orchestrator.ledger.records import Content, FileChange
from orchestrator.running.in_place import Effects, InPlace, tell
from orchestrator.running.job import Job
from orchestrator.workspace import files
from orchestrator.workspace.journal import Journal, RollBack


class Verifier:
    def __init__(self, job: Job) -> None:
        self._job, self._command = job, job.recipe.verify
        self.journal = Journal(job.workspace, job.ledger)
        self.green_paths: Sequence[str] = ()
        """What `verify` was given when it last passed."""

    async def run(self, intent: Intent) -> tuple[CommandResult, Effects]:
        """For an intent that has been written."""
        return await self._in_place.run(intent, intent.verify_paths or ())

    def roll_back(self, effects: Effects) -> RollBack:
        return self._in_place.roll_back(effects)

    def passed(self, effects: Effects) -> None:
        """For a batch that is about to be recorded. Says where its record may be other than the user expects."""
        self.green_paths = effects.intent.verify_paths or ()
        for change in effects.intent.changes:
            path = change.path
            if path in effects.uncertain:
                self._job.notice(
                    f"`verify` does not rewrite {path} the same way twice. Its batch records the file as it is on "
                    "disk, so if you saved it just now, your edit is part of that batch."
                )
            elif path not in effects.rewritten and not files.holds(self._job.workspace.root / path, change.after):
                self._job.notice(
                    f"{path} changed while `verify` ran, and a second run of `verify` left it alone. "
                    "So that change is taken for someone's own edit: it is kept, and is no part of the batch."
                )

    async def recover(self, intent: Intent) -> None:
        """Takes back the intent of a run that was cut off."""
        rewritten = {}
        if self._command and intent.verify_paths is not None and self.journal.strayed(intent):
            contents = {change.path: change.after for change in intent.changes}
            written = await self._in_place.in_a_copy(contents, intent.verify_paths)
            rewritten = {change.path: change.after for change in written.changes}
        tell(self._job, self.journal.roll_back(intent, rewritten, cut_off=True))

    async def require_green(self, paths: Sequence[str]) -> None:
        """A `verify` that fails by itself would have every item blamed."""
        present = {path: content for path in paths if (content := _read(self._job.workspace.root / path))}
        if self._command is None or (not present and uses_paths(self._command)):
            return
        # Under an intent, since a formatter in the command must not change files outside any batch.
        intent = Intent([FileChange(path, content, content) for path, content in present.items()], {}, list(present))
        self.journal.write(intent)
        result, effects = await self.run(intent)
        self.roll_back(effects)
        if not result.ok:
            raise InputError(
                f"`verify` fails without any unverified change, so it cannot judge one. It {result.failure}\n"
                "Make it pass first. For a job that is red until its last file, use verify_at_end instead."
            )
        self.green_paths = list(present)

    @cached_property
    def _in_place(self) -> InPlace:
        assert self._command
        recipe, workspace = self._job.recipe, self._job.workspace
        globs, landed = [*(recipe.items.files or ()), *recipe.writable], self._job.ledger.batches.changed_paths()

        def is_the_jobs(path: str) -> bool:
            """Other files, such as a test tool's reports, would only clutter the batch."""
            return path in landed or workspace.has_written(path) or matches(path, globs)

        return InPlace(self._job, "verify", self._command, is_the_jobs, tidies=False)


def _read(file: Path) -> Content | None:
    try:
        return files.read(file)
    except ItemError:
        return None
