"""The sink of a step that changes files. It lands one batch at a time, and halves a batch that fails `verify`."""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.core.changes import FileChange
from orchestrator.core.input import Input
from orchestrator.core.proposal import Draft, NotLanded, Proposal, Rejected, RejectionKind, partition, reject
from orchestrator.core.protocols import LandingHook
from orchestrator.ledger.intents import Intent
from orchestrator.ledger.ledger import StepLedger
from orchestrator.process.shell import uses_paths
from orchestrator.sinks.file_changes import FileChanges
from orchestrator.sinks.recording import RecordingSink
from orchestrator.sinks.verify import HeldFailures, Verifier
from orchestrator.workspace import files
from orchestrator.workspace.in_place import Effects, Shell
from orchestrator.workspace.journal import LeftAlone, left_alone


class FileSink(RecordingSink):
    def __init__(self, ledger: StepLedger, shell: Shell, verifier: Verifier, hooks: Sequence[LandingHook] = ()) -> None:
        super().__init__(ledger, shell.workspace, shell.events.emit, hooks)
        self._verifier, self._journal, self._copies = verifier, shell.journal, shell.copies
        self._changes, self._held_failures = FileChanges(shell.workspace, ledger.recipe.writable), HeldFailures(ledger)
        self._helper = shell.helper
        self._broken: BaseException | None = None

    def _as_proposal(self, given: Input, draft: Draft, worker: str) -> Proposal:
        return Proposal(given, worker, self._changes.of(given, draft))

    def expect(self, proposals: Sequence[Proposal]) -> None:
        """While the helper writes an earlier batch, there is time to store this one's bytes."""
        if not self._dry and self._helper.is_running:
            self._ledger.run.blobs.store_durably([change for proposal in proposals for change in proposal.changes])

    async def land(self, proposals: Sequence[Proposal]) -> list[NotLanded]:
        paths = [] if self._dry else [change.path for proposal in proposals for change in proposal.changes]
        async with self._copies.writing(paths):
            if self._broken:
                raise self._broken  # Its intent may still be open.
            try:
                return await self._land(proposals)
            except Exception as error:
                self._broken = error
                raise

    def release(self) -> list[Rejected]:
        return self._held_failures.release()

    async def _land(self, proposals: Sequence[Proposal], halved: bool = False) -> list[NotLanded]:
        ready, not_landed = self.admit(proposals)
        changes = [change for proposal in ready for change in proposal.changes]
        if self._dry or not changes:
            self._workspace.pretend(changes)
            self._announce(self._record(ready), ready)
            return not_landed
        owners = {change.path: proposal.item.number for proposal in ready for change in proposal.changes}
        intent = Intent(changes, owners, self._verify_paths(changes))
        try:
            await self._journal.write_through(self._helper, intent)
        except LeftAlone as error:
            return not_landed + await self._without_left_alone(ready, error.args, owners, halved)
        except files.Moved as moved:
            return not_landed + await self._without(ready, [owners[moved.args[0]]], "stale", f"{moved} changed", halved)
        if intent.verify_paths is None:
            self._commit(ready)
            return not_landed
        return not_landed + await self._verify(ready, intent, halved)

    async def _verify(self, ready: Sequence[Proposal], intent: Intent, halved: bool) -> list[NotLanded]:
        result, effects = await self._verifier.run(intent)
        saved = [*self._journal.overwritten(intent, effects.rewritten), *effects.mixed]
        if result.ok and not saved:
            self._held_failures.passed()
            self._verifier.passed(effects)
            self._commit([_as_on_disk(proposal, effects) for proposal in ready] if effects.rewritten else ready)
            return []
        report, owners = self._verifier.roll_back(effects), effects.intent.owners
        if report.left_alone:
            return await self._without_left_alone(ready, report.left_alone, owners, halved)
        if saved := saved + report.merged:
            return await self._without(ready, [owners[path] for path in saved], "stale", "it was saved", halved)
        if not (halved or self._held_failures.is_holding):
            await self._verifier.require_green(self._verifier.green_paths)
        return await self._find_culprits(ready, f"verify {result.failure}", halved)

    async def _find_culprits(self, ready: Sequence[Proposal], reason: str, halved: bool) -> list[NotLanded]:
        if ready[0].together:
            return [reject(proposal, reason) for proposal in ready]
        changed = [proposal for proposal in ready if proposal.changes]
        if len(changed) == 1:
            culprit = self._held_failures.hold(changed[0], reason)
            return [culprit, *await self._land([proposal for proposal in ready if not proposal.changes], True)]
        for proposal in [] if halved else self._held_failures.sample(changed):
            not_landed = await self._land([proposal], True)
            # One that fails alone goes back among the others, since it may need a neighbour's change.
            if not self._held_failures.forget(proposal):
                return not_landed + await self._land([other for other in ready if other is not proposal], True)
        middle = ready.index(changed[len(changed) // 2])
        return await self._land(ready[:middle], True) + await self._land(ready[middle:], True)

    async def _without(
        self, proposals: Sequence[Proposal], numbers: Sequence[int], kind: RejectionKind, reason: str, halved: bool
    ) -> list[NotLanded]:
        """Rejects these items, and lands the rest."""
        rest, not_landed = partition(reject(p, reason, kind) if p.item.number in numbers else p for p in proposals)
        return not_landed + await self._land(rest, halved)

    async def _without_left_alone(
        self, proposals: Sequence[Proposal], paths: Sequence[str], owners: dict[str, int], halved: bool
    ) -> list[NotLanded]:
        """These files may still hold their change, so their items fail. Doing them again could apply it twice."""
        reasons = {owners[path]: left_alone(path) for path in paths}
        rest, not_landed = partition(
            reject(p, reasons[p.item.number], "permanent") if p.item.number in reasons else p for p in proposals
        )
        return not_landed + await self._land(rest, halved)

    def _verify_paths(self, changes: Sequence[FileChange]) -> list[str] | None:
        command, paths = self._recipe.verify, [change.path for change in changes if change.after]
        # With no paths, a command that takes them would work on everything or on nothing.
        return None if command is None or (not paths and uses_paths(command)) else paths

    def _commit(self, proposals: Sequence[Proposal]) -> None:
        with self._journal.committing([change for proposal in proposals for change in proposal.changes]):
            number = self._record(proposals)
        self._announce(number, proposals)


def _as_on_disk(proposal: Proposal, effects: Effects) -> Proposal:
    """What `verify` made of the job's files is part of the batch."""
    intent = effects.intent
    own = (change for change in intent.changes if intent.owners[change.path] == proposal.item.number)
    final = (replace(change, after=effects.rewritten.get(change.path, change.after)) for change in own)
    return replace(proposal, changes=tuple(change for change in final if change.before != change.after))
