"""What the sinks share: they refuse accidents, admit what still fits the workspace, and record each batch."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

from orchestrator.core.changes import Content, FileChange
from orchestrator.core.errors import ItemError
from orchestrator.core.events import BatchLanded, Emit
from orchestrator.core.input import Input
from orchestrator.core.keys import REDACTED, missing_key, redact
from orchestrator.core.paths import folders_of
from orchestrator.core.proposal import Draft, NotLanded, Proposal, Rejected, Waiting, partition, reject
from orchestrator.core.protocols import LandingHook, Sink
from orchestrator.core.stray_characters import refuse_stray_characters, strings_in
from orchestrator.core.text import text_of
from orchestrator.ledger.ledger import StepLedger
from orchestrator.workspace.workspace import Workspace


class RecordingSink(Sink):
    def __init__(self, ledger: StepLedger, workspace: Workspace, emit: Emit, hooks: Sequence[LandingHook] = ()) -> None:
        self._ledger, self._workspace, self._emit, self._hooks = ledger, workspace, emit, hooks
        self._recipe, self._dry = ledger.recipe, ledger.setup.dry

    def validate(self, given: Input, draft: Draft, worker: str) -> Proposal:
        proposal = self._as_proposal(given, draft, worker)
        if not draft.by_user:
            self._refuse_accidents(given, draft)
        return proposal

    @abstractmethod
    def _as_proposal(self, given: Input, draft: Draft, worker: str) -> Proposal: ...

    def _refuse_accidents(self, given: Input, draft: Draft) -> None:
        known = [given.text or "", given.item.path or "", *strings_in([given.row, given.rows]), self._recipe_text]
        for text in strings_in([draft.text, draft.result, draft.rename_to, *draft.files]):
            refuse_stray_characters(text, *known)
            _refuse_hidden_keys(text, "", known)
        for path, written in draft.files.items():
            if written:
                path = self._workspace.resolve(path)
                before = text_of(self._workspace.read(path))
                refuse_stray_characters(written, before, *known)
                _refuse_hidden_keys(written, "" if path == given.item.path else before, known)

    @cached_property
    def _recipe_text(self) -> str:
        return "\n".join(strings_in(self._recipe.model_dump()))

    async def land(self, proposals: Sequence[Proposal]) -> list[NotLanded]:
        ready, not_landed = self.admit(proposals)
        self._announce(self._record(ready), ready)
        return not_landed

    def admit(self, proposals: Sequence[Proposal]) -> tuple[list[Proposal], list[NotLanded]]:
        """Gives those that could land together at this moment, and the reason for each of the others."""
        ready, others = list(proposals), list[NotLanded]()
        for hook in self._hooks:
            ready, others = partition([*others, *hook.admit(ready)])
        taken = _Taken()
        ready, others = partition([*others, *(self._admit(proposal, taken) for proposal in ready)])
        # A group is handed over by itself, so the first proposal speaks for all.
        if ready and not ready[0].together <= {proposal.item.number for proposal in ready}:
            return [], [*others, *(Waiting(proposal.input) for proposal in ready)]
        return ready, others

    def _admit(self, proposal: Proposal, taken: "_Taken") -> Proposal | Rejected:
        for path, content in proposal.basis.items():
            if path in taken or not self._still_holds(path, content):
                return reject(proposal, f"{path} kept changing while the item was worked on", "stale")
        if (seen := proposal.input.document_digest) and self._workspace.fingerprint(proposal.item.path or "") != seen:
            return reject(proposal, f"{proposal.item.path} kept changing while the item was worked on", "stale")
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

    def _record(self, proposals: Sequence[Proposal]) -> int:
        if not proposals:
            return 0
        ledger = self._ledger
        with ledger.transaction():
            number = ledger.batches.add(
                last_worker(proposals), ledger.plan_number, [each.outcome for each in proposals]
            )
            ledger.items.record_inputs(proposal.input for proposal in proposals)
            for hook in self._hooks:
                hook.record(number, proposals)
        return number

    def _announce(self, number: int, proposals: Sequence[Proposal]) -> None:
        if proposals:
            done = sum(bool(proposal.changes) or proposal.result is not None for proposal in proposals)
            self._emit(BatchLanded(number, last_worker(proposals), done, len(proposals) - done))


def last_worker(proposals: Sequence[Proposal]) -> str:
    """A batch has one worker's name. A group may be the work of several, and takes that of the dearest."""
    names = {proposal.worker for proposal in proposals}
    return next((name for name in ("agent", "command") if name in names), proposals[0].worker)


class _Taken:
    """The files that a batch changes. No other item of it may need one of them, or make a folder of it."""

    def __init__(self) -> None:
        self._files: set[str] = set()
        self._folders: set[str] = set()

    def add(self, changes: Sequence[FileChange]) -> None:
        for change in changes:
            self._files.add(change.path)
            self._folders.update(folders_of(change.path))

    def __contains__(self, path: str) -> bool:
        return path in self._folders or not self._files.isdisjoint([path, *folders_of(path)])


def _refuse_hidden_keys(text: str, before: str, known: list[str]) -> None:
    """Tools show a file with its keys redacted, and a model may write back what it was shown."""
    if "[key" not in text:
        return
    if REDACTED in text and REDACTED not in before and redact(before) != before:
        raise ItemError(f"{REDACTED} stands for a key that is not shown; change the file with edits that leave it out")
    if (problem := missing_key(text)) and not any(map(missing_key, (before, *known))):
        raise ItemError(f"the answer {problem}")
