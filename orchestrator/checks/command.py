"""Runs the recipe's `check` on each proposal before it lands.

The command runs in a private copy. Where there is none, it runs in the workspace itself, or in a mirror if the
workspace must not be touched.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from orchestrator.core.changes import FileChange
from orchestrator.core.frozen import frozen
from orchestrator.core.markup import clip
from orchestrator.core.proposal import Proposal, Rejected, reject
from orchestrator.core.protocols import Check
from orchestrator.core.tasks import all_of
from orchestrator.ledger.intents import Intent
from orchestrator.ledger.ledger import StepLedger
from orchestrator.process.shell import CommandResult, require_found, uses_paths
from orchestrator.recipe.schema import Command
from orchestrator.sources.output_rows import OutputRow, output_row
from orchestrator.workspace import files
from orchestrator.workspace.copy import Contents
from orchestrator.workspace.in_place import InPlace, Shell
from orchestrator.workspace.journal import LeftAlone, left_alone

# A passing check's output is stored for every item, so only this many bytes of it are kept.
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


@frozen
class CheckRequest:
    """One proposal, as `check` gets to see it."""

    contents: Contents
    """Files that stand in place of the workspace's own."""
    paths: Sequence[str]
    row: bytes
    """In a job with `output`: the output row, which the command reads from standard input."""


class CheckRunner(Protocol):
    async def check(self, request: CheckRequest) -> CommandResult | None:
        """Returns None if there is no private copy to run the command in."""

    async def check_in_mirror(self, request: CheckRequest) -> CommandResult: ...


class CommandCheck(Check):
    """The recipe's `check`."""

    def __init__(self, command: Command, ledger: StepLedger, shell: Shell, runner: CheckRunner) -> None:
        self._command, self._ledger, self._shell, self._runner = command, ledger, shell, runner
        self._in_place = InPlace(shell, "check", command, lambda path: True, tidies=True)
        self._told = False

    async def check(self, proposals: Sequence[Proposal]) -> list[Proposal | Rejected]:
        """A group is checked when all its items have proposals, and then each with the changes of all in place."""
        if proposals and proposals[0].together:
            return await self._check_group(proposals)
        checked = await all_of(self._checked(each, each.changes) for each in proposals if not each.item.group)
        return [*checked, *(each for each in proposals if each.item.group)]

    async def _check_group(self, proposals: Sequence[Proposal]) -> list[Proposal | Rejected]:
        changes = [change for proposal in proposals for change in proposal.changes]
        if uses_paths(self._command):
            return await all_of(self._checked(proposal, changes) for proposal in proposals)
        # The command would be the same for every item, so it runs once.
        checked = await self._checked(proposals[0], changes)
        if isinstance(checked, Rejected):
            return [reject(proposal, checked.reason, checked.kind) for proposal in proposals]
        return [replace(proposal, check_output=checked.check_output) for proposal in proposals]

    async def _checked(self, proposal: Proposal, changes: Sequence[FileChange]) -> Proposal | Rejected:
        if proposal.changes and not proposal.paths and uses_paths(self._command):
            return proposal  # A deleted file leaves nothing to give to {path}.
        result = await self._run(proposal, changes)
        if isinstance(result, Rejected):
            return result
        require_found("check", self._command, result)
        if not result.ok:
            return reject(proposal, f"check {result.failure}")
        return replace(proposal, check_output=clip(result.output, LONGEST_OUTPUT))

    async def _run(self, proposal: Proposal, changes: Sequence[FileChange]) -> CommandResult | Rejected:
        runner, copies, check = self._runner, self._shell.copies, self._command
        request = self._request(proposal, changes)
        if result := await runner.check(request):
            return result
        is_row = proposal.result is not None
        stays_out = self._ledger.setup.dry or bool(CLEARS_IGNORED.search(check.run))
        if not self._told:
            self._told = True
            way = ROWS_IN_A_MIRROR if is_row else IN_A_MIRROR if stays_out else IN_PLACE
            self._shell.events.notice(f"`check` gets no private copy here: {await copies.obstacle(check)}. {way}")
        # The workspace is not touched before the plan is agreed.
        if is_row or stays_out or not self._ledger.agreed_plan or (not request.paths and uses_paths(check)):
            return await runner.check_in_mirror(request)
        async with copies.writing(change.path for change in changes):
            return await self._run_in_place(proposal, changes, request)

    async def _run_in_place(
        self, proposal: Proposal, changes: Sequence[FileChange], request: CheckRequest
    ) -> CommandResult | Rejected:
        workspace = self._shell.workspace
        for change in changes:
            if blocker := workspace.read_only(change):
                return reject(proposal, blocker, "blocked")
        intent = Intent(changes, {change.path: proposal.item.number for change in changes})
        journal = self._shell.journal
        try:
            if stale := [path for path, was in proposal.basis.items() if not files.holds(workspace.root / path, was)]:
                raise files.Moved(stale[0])
            journal.write(intent)
        except LeftAlone as error:
            return reject(proposal, left_alone(error.args[0]), "permanent")
        except files.Moved as moved:
            return reject(proposal, f"{moved} kept changing while the item was worked on", "stale")
        result, effects = await self._in_place.run(intent, request.paths, request.row)
        overwritten = journal.overwritten(intent, effects.rewritten)
        report = self._in_place.roll_back(effects)
        if report.left_alone:
            return reject(proposal, left_alone(report.left_alone[0]), "permanent")
        return reject(proposal, "it was saved", "stale") if overwritten or report.merged else result

    def _request(self, proposal: Proposal, changes: Sequence[FileChange]) -> CheckRequest:
        recipe, item, row = self._ledger.recipe, proposal.item, b""
        if recipe.output:
            fields = output_row(recipe, OutputRow(item, proposal.result, None))
            row = f"{json.dumps(fields, ensure_ascii=False)}\n".encode(errors="replace")
        contents = {**self._shell.without_runs, **proposal.input.basis, **{c.path: c.after for c in changes}}
        return CheckRequest(contents, proposal.command_paths, row)
