"""Lands batches, one at a time: record, write, verify, or roll back. Nothing else changes the workspace in a run."""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.core.changes import Content, FileChange
from orchestrator.core.errors import ItemError
from orchestrator.core.events import BatchLanded
from orchestrator.core.item import WorkerKind
from orchestrator.core.proposal import Proposal, Rejected, RejectionKind, WorkerResult, part, reject
from orchestrator.ledger.intents import Intent
from orchestrator.notes.notebook import hold_to_decisions, record_notes
from orchestrator.operations.job import Job
from orchestrator.process.shell import uses_paths
from orchestrator.sinks.verify import Suspects, Verifier
from orchestrator.workers.agent.answer_cache import cache_verified
from orchestrator.workspace import files
from orchestrator.workspace.in_place import Effects
from orchestrator.workspace.journal import left_alone


class _Taken:
    """The files that a batch changes. No other item of it may need one of them, or make a folder of it."""

    def __init__(self) -> None:
        self._files: set[str] = set()
        self._folders: set[str] = set()

    def add(self, changes: Sequence[FileChange]) -> None:
        for change in changes:
            self._files.add(change.path)
            self._folders.update(_folders_of(change.path))

    def __contains__(self, path: str) -> bool:
        return path in self._folders or not self._files.isdisjoint([path, *_folders_of(path)])


def _folders_of(path: str) -> list[str]:
    return [path[:index] for index, character in enumerate(path) if character == "/"]


class Lander:
    def __init__(self, job: Job) -> None:
        self._job, self._workspace, self._ledger = job, job.workspace, job.ledger
        self.verifier = Verifier(job)
        self._journal = self.verifier.journal
        self._dry = job.ledger.setup.dry
        self._suspects = Suspects(job.ledger)
        self._broken: BaseException | None = None

    async def land(self, proposals: Sequence[Proposal]) -> list[Rejected]:
        """Gives a setback for each proposal that did not land."""
        paths = [] if self._dry else [change.path for proposal in proposals for change in proposal.changes]
        async with self._job.engine.copies.writing(paths):
            if self._broken:
                raise self._broken  # Its intent may still be open.
            try:
                return await self._land(proposals)
            except Exception as error:
                self._broken = error
                raise

    def release(self) -> dict[WorkerKind, list[Rejected]]:
        """The failures that were held back because `verify` itself was in doubt, by the worker that proposed them."""
        by_worker: dict[WorkerKind, list[Rejected]] = {}
        for setback in self._suspects.release():
            assert setback.proposal
            by_worker.setdefault(setback.proposal.worker, []).append(setback)
        return by_worker

    def sift(self, proposals: Sequence[Proposal]) -> tuple[list[Proposal], list[Rejected]]:
        """Those that could land together at this moment, and a setback for each of the others."""
        taken = _Taken()
        agreeing, overruled = part(hold_to_decisions(self._ledger.notes, self._job.recipe.facts, proposals))
        return part([*overruled, *(self._admit(proposal, taken) for proposal in agreeing)])

    async def _land(self, proposals: Sequence[Proposal], halved: bool = False) -> list[Rejected]:
        ready, setbacks = self.sift(proposals)
        changes = [change for proposal in ready for change in proposal.changes]
        if self._dry or not changes:
            self._workspace.pretend(changes)
            self._announce(self._record(ready), ready)
            return setbacks
        owners = {change.path: proposal.item.number for proposal in ready for change in proposal.changes}
        intent = Intent(changes, owners, self._verify_paths(changes))
        try:
            self._journal.write(intent)
        except files.Moved as moved:
            return setbacks + await self._without(ready, [owners[moved.args[0]]], "moved", f"{moved} changed", halved)
        if intent.verify_paths is None:
            self._commit(ready)
            return setbacks
        return setbacks + await self._verify(ready, intent, halved)

    async def _verify(self, ready: Sequence[Proposal], intent: Intent, halved: bool) -> list[Rejected]:
        result, effects = await self.verifier.run(intent)
        saved = [*self._journal.overwritten(intent, effects.rewritten), *effects.mixed]
        if result.ok and not saved:
            self._suspects.passed()
            self.verifier.passed(effects)
            self._commit([_as_on_disk(proposal, effects) for proposal in ready] if effects.rewritten else ready)
            return []
        report, owners = self.verifier.roll_back(effects), effects.intent.owners
        if report.left_alone:
            reasons = {owners[path]: left_alone(path) for path in report.left_alone}
            rest, setbacks = part(
                reject(p, reasons[p.item.number], "hopeless") if p.item.number in reasons else p for p in ready
            )
            return setbacks + await self._land(rest, halved)
        if saved := saved + report.merged:
            return await self._without(ready, [owners[path] for path in saved], "moved", "it was saved", halved)
        if not (halved or self._suspects.are_open):
            await self.verifier.require_green(self.verifier.green_paths)
        return await self._find_culprits(ready, f"verify {result.failure}", halved)

    async def _find_culprits(self, ready: Sequence[Proposal], reason: str, halved: bool) -> list[Rejected]:
        changed = [proposal for proposal in ready if proposal.changes]
        if len(changed) == 1:
            setback = self._suspects.accuse(changed[0], reason)
            return [setback, *await self._land([proposal for proposal in ready if not proposal.changes], True)]
        for proposal in [] if halved else self._suspects.sample(changed):
            setbacks = await self._land([proposal], True)
            # One that fails alone goes back among the others, since it may need a neighbour's change.
            if not self._suspects.forget(proposal):
                return setbacks + await self._land([other for other in ready if other is not proposal], True)
        middle = ready.index(changed[len(changed) // 2])
        return await self._land(ready[:middle], True) + await self._land(ready[middle:], True)

    async def _without(
        self, proposals: Sequence[Proposal], numbers: Sequence[int], kind: RejectionKind, reason: str, halved: bool
    ) -> list[Rejected]:
        """Sets these items back, and lands the rest."""
        rest, setbacks = part(reject(p, reason, kind) if p.item.number in numbers else p for p in proposals)
        return setbacks + await self._land(rest, halved)

    def _admit(self, proposal: Proposal, taken: _Taken) -> WorkerResult:
        for path, content in proposal.basis.items():
            if path in taken or not self._still_holds(path, content):
                return reject(proposal, f"{path} kept changing while the item was worked on", "moved")
        for change in () if self._dry else proposal.changes:
            if blocker := self._workspace.read_only(change):
                return reject(proposal, blocker, "blocked")
        taken.add(proposal.changes)
        return proposal

    def _still_holds(self, path: str, content: Content | None) -> bool:
        try:
            return self._workspace.read(path) == content
        except ItemError:
            return False

    def _verify_paths(self, changes: Sequence[FileChange]) -> list[str] | None:
        command, paths = self._job.recipe.verify, [change.path for change in changes if change.after]
        # With no paths, a command that takes them would work on everything or on nothing.
        return None if command is None or (not paths and uses_paths(command)) else paths

    def _commit(self, proposals: Sequence[Proposal]) -> None:
        with self._journal.committing([change for proposal in proposals for change in proposal.changes]):
            number = self._record(proposals)
        self._announce(number, proposals)

    def _record(self, proposals: Sequence[Proposal]) -> int:
        if not proposals:
            return 0
        outcomes = [proposal.outcome for proposal in proposals]
        with self._ledger.transaction():
            number = self._ledger.batches.add(proposals[0].worker, self._ledger.plan_number, outcomes)
            record_notes(self._ledger.notes, number, proposals)
        return number

    def _announce(self, number: int, proposals: Sequence[Proposal]) -> None:
        if not proposals:
            return
        cache_verified(self._job, proposals)
        done = sum(bool(proposal.changes) or proposal.result is not None for proposal in proposals)
        self._job.emit(BatchLanded(number, proposals[0].worker, done, len(proposals) - done))


def _as_on_disk(proposal: Proposal, effects: Effects) -> Proposal:
    """What `verify` made of the job's files is part of the batch."""
    intent = effects.intent
    own = (change for change in intent.changes if intent.owners[change.path] == proposal.item.number)
    final = (replace(change, after=effects.rewritten.get(change.path, change.after)) for change in own)
    return replace(proposal, changes=tuple(change for change in final if change.before != change.after))
