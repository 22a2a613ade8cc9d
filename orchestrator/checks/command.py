"""Tries each proposal by itself before anything lands: in a private copy, or where there is none, in place."""

import asyncio
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from orchestrator.checks.syntax import broken_syntax, changes_to_parse
from orchestrator.core.errors import InputError
from orchestrator.core.markup import clip
from orchestrator.core.proposal import Proposal, Rejected, WorkerResult, reject
from orchestrator.engines.engine import CheckRequest
from orchestrator.ledger.intents import Intent
from orchestrator.ledger.runs import Runs
from orchestrator.operations.job import Job
from orchestrator.process.shell import CommandResult, uses_paths
from orchestrator.recipe.schema import Check
from orchestrator.sinks.output_format import OutputRow, output_row
from orchestrator.workspace import files
from orchestrator.workspace.copy import Contents
from orchestrator.workspace.in_place import InPlace
from orchestrator.workspace.journal import Journal, left_alone

NOT_FOUND = re.compile(r"sh: (?:line )?(?:\d+: )?(\S+): (?:command )?not found")
# Of a passing check. It is stored for every item.
LONGEST_OUTPUT = 600
IN_PLACE = (
    "So each change is written to the workspace itself, checked and taken back, one at a time. "
    "Trials for the plan use a mirror in another folder."
)
IN_A_MIRROR = (
    "So it runs in a mirror in another folder. What reaches the workspace by an editable install, an absolute path or "
    "a link in an ignored folder sees the unchanged files, so a broken change may pass here. "
    "It can write to ignored folders."
)
ROWS_IN_A_MIRROR = "So it runs in a mirror in another folder, through which it can write to ignored folders."
# In the workspace itself, these would take the ledger and every other ignored file.
CLEARS_IGNORED = re.compile(r"\bgit\b[^;&|]*\s(?:clean\b[^;&|]*\s-[a-z]*[xX]|stash\b[^;&|]*\s(?:-a|--all)\b)")


class Checker:
    def __init__(self, job: Job) -> None:
        self._job, self._check = job, job.recipe.check
        self._sound = set[int]()
        self._told = False

    async def sift(self, verdicts: Sequence[WorkerResult]) -> list[WorkerResult]:
        """The same verdicts, with each proposal that fails turned into a setback."""
        if self._check is None:
            return [self.parses(verdict) for verdict in verdicts]
        tasks = [asyncio.create_task(self._checked(verdict, self._check)) for verdict in verdicts]
        try:
            return [self.parses(verdict) for verdict in await asyncio.gather(*tasks)]
        finally:
            for task in tasks:
                task.cancel()
            # One that is cut short may have a change to take back.
            await asyncio.gather(*tasks, return_exceptions=True)

    def parses(self, verdict: WorkerResult) -> WorkerResult:
        if (
            isinstance(verdict, Proposal)
            and self._job.recipe.check_syntax
            and (error := broken_syntax(changes_to_parse(verdict), self._sound))
        ):
            return reject(verdict, error)
        return verdict

    async def _checked(self, verdict: WorkerResult, check: Check) -> WorkerResult:
        if not isinstance(verdict, Proposal) or (verdict.changes and not verdict.paths and uses_paths(check)):
            return verdict  # A deleted file leaves nothing to give to {path}.
        result = await self._run(verdict, check)
        if isinstance(result, Rejected):
            return result
        missing = NOT_FOUND.search(result.output)
        if missing and result.code == 127 and missing[1] in check.run.split():
            raise InputError(
                f"`check` cannot run, because {missing[1]} was not found. Install it, or mend the command."
            )
        if not result.ok:
            return reject(verdict, f"check {result.failure}")
        return replace(verdict, check_output=clip(result.output, LONGEST_OUTPUT))

    async def _run(self, proposal: Proposal, check: Check) -> CommandResult | Rejected:
        engine, specimen = self._job.engine, self._specimen(proposal)
        if result := await engine.check(specimen):
            return result
        setup, is_row = self._job.ledger.setup, bool(self._job.recipe.output and not proposal.changes)
        stays_out = setup.dry or bool(CLEARS_IGNORED.search(check.run))
        if not self._told:
            self._told = True
            way = ROWS_IN_A_MIRROR if is_row else IN_A_MIRROR if stays_out else IN_PLACE
            self._job.notice(f"`check` gets no private copy here: {await engine.copies.obstacle(check)}. {way}")
        # The workspace is not touched before the plan is agreed.
        if is_row or stays_out or not setup.agreed_plan or (not specimen.paths and uses_paths(check)):
            return await engine.check_in_mirror(specimen)
        async with engine.copies.writing(change.path for change in proposal.changes):
            return await self._run_in_place(proposal, specimen)

    async def _run_in_place(self, proposal: Proposal, specimen: CheckRequest) -> CommandResult | Rejected:
        workspace = self._job.workspace
        for change in proposal.changes:
            if blocker := workspace.read_only(change):
                return reject(proposal, blocker, "blocked")
        intent = Intent(proposal.changes, {change.path: proposal.item.number for change in proposal.changes})
        journal = Journal(workspace, self._job.ledger)
        try:
            if stale := [path for path, was in proposal.basis.items() if not files.holds(workspace.root / path, was)]:
                raise files.Moved(stale[0])
            journal.write(intent)
        except files.Moved as moved:
            return reject(proposal, f"{moved} kept changing while the item was worked on", "moved")
        result, effects = await self._in_place.run(intent, specimen.paths, specimen.row)
        overwritten = journal.overwritten(intent, effects.rewritten)
        report = self._in_place.roll_back(effects)
        if report.left_alone:
            return reject(proposal, left_alone(report.left_alone[0]), "hopeless")
        return reject(proposal, "it was saved", "moved") if overwritten or report.merged else result

    @cached_property
    def _in_place(self) -> InPlace:
        assert self._check
        return InPlace(self._job, "check", self._check, lambda path: True, tidies=True)

    def _specimen(self, proposal: Proposal) -> CheckRequest:
        recipe, item, row = self._job.recipe, proposal.item, b""
        if recipe.output:
            fields = output_row(recipe, OutputRow(item, proposal.result, None))
            row = f"{json.dumps(fields, ensure_ascii=False)}\n".encode(errors="replace")
        contents = {**self._without_runs, **proposal.source.basis, **{c.path: c.after for c in proposal.changes}}
        return CheckRequest(contents, proposal.paths or ([item.target] if item.target else []), row)

    @cached_property
    def _without_runs(self) -> Contents:
        """A ledger holds the recipe and every old text, so a search of the workspace would always find them."""
        root = self._job.workspace.root
        folders = [folder.resolve() for folder in Runs(self._job.ledger.folder.parent).folders()]
        return {str(folder.relative_to(root)): None for folder in folders if root in folder.parents}
