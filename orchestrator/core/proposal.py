"""What workers take and give: inputs in, and for each a proposal or the reason why there is none."""

from collections import Counter
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from orchestrator.core.changes import Content, FileChange, Outcome, fingerprint, pair_renames
from orchestrator.core.errors import ItemError
from orchestrator.core.input import Input
from orchestrator.core.item import LONGEST_FEEDBACK, Attempt, DraftFile, Item, SavedDraft
from orchestrator.core.markup import clip
from orchestrator.core.text import decode

CheckResult = Callable[[dict[str, Any]], object]
"""A caller's own test of a result that fits the schema. It raises `Misfit` to reject one."""


@dataclass
class Draft:
    """What a worker wants for one item. The step's sink turns it into a proposal, or refuses it."""

    text: str | None = None
    """The new text of the item's target if it has one, or else of its own file."""
    result: dict[str, Any] | None = None
    rename_to: str | None = None
    delete: bool = False
    files: dict[str, str | None] = field(default_factory=dict)
    """The new text of other files, by path. None deletes a file."""
    by_user: bool = False
    """Whether the user's own code made it. Then odd characters in it are the user's choice, and no accident."""
    contents: dict[str, Content | None] = field(default_factory=dict)
    """Files as a program left them, byte for byte. A draft with these has nothing else."""
    forms: dict[str, Content] = field(default_factory=dict)
    """For some paths, a file whose mode, encoding and line ends the new text takes instead of the present file's."""

    @classmethod
    def of(cls, saved: SavedDraft | None, item: Item) -> Self:
        if saved is None:
            return cls()
        files = saved.texts
        is_deleted = files.get(item.own_file or "", "") is None
        forms = {f.path: Content(f.raw.encode("latin-1"), f.mode) for f in saved.files if f.raw is not None}
        text = files.pop(item.own_file or "", None)
        return cls(text=text, rename_to=saved.rename_to, delete=is_deleted, files=files, forms=forms)


@dataclass(frozen=True, slots=True)
class _Result:
    input: Input

    @property
    def attempt(self) -> Attempt:
        return self.input.attempt

    @property
    def item(self) -> Item:
        return self.input.attempt.item


@dataclass(frozen=True, slots=True)
class Proposal(_Result):
    """A worker's answer for one item. It has touched nothing yet."""

    worker: str
    changes: tuple[FileChange, ...] = ()
    result: dict[str, Any] | None = None
    cache_key: str | None = None
    """Where the result cache keeps it. Taking it back also takes it out of there."""
    check_output: str = ""
    approved: bool = False
    together: frozenset[int] = frozenset()
    """The items that it can only land with, itself among them. It is set once its whole group has proposals."""

    @property
    def outcome(self) -> Outcome:
        """What the ledger records if it lands."""
        return Outcome(
            self.item,
            self.changes,
            self.result,
            tries=self.attempt.tries + 1,
            cache_key=self.cache_key,
            check_output=self.check_output,
            comment=self.attempt.comment,
            approved=self.approved,
        )

    @property
    def basis(self) -> dict[str, Content | None]:
        """Each file that it started from."""
        return self.input.basis | {change.path: change.before for change in self.changes}

    @property
    def paths(self) -> list[str]:
        """The item's files that exist once it has landed. Its own file comes first."""
        own = self.item.own_file
        after = ({own: self.input.basis.get(own)} if own else {}) | {c.path: c.after for c in self.changes}
        renamed = [change.path for change in self.changes if change.renamed_from]
        return list(dict.fromkeys(path for path in (*renamed, *after) if after[path] is not None))

    @property
    def command_paths(self) -> list[str]:
        """What {paths} stands for in a command. It names a target even before that is written."""
        return self.paths or ([self.item.target] if self.item.target else [])

    def require_target(self) -> None:
        if (target := self.item.target) and target not in self.paths:
            raise ItemError(f"its target, {target}, was not written")

    def saved(self, reason: str = "", without: Container[str] = ()) -> SavedDraft | None:
        """Returns its changes as text, or None if there are none or one of them is not text."""
        try:
            files = tuple(_as_text(change) for change in pair_renames(self.changes) if change.path not in without)
        except ItemError:
            return None
        rename_to = next((change.path for change in self.changes if change.renamed_from), None)
        return SavedDraft(self.worker, files, rename_to, reason) if files else None

    def as_draft(self, reason: str, without: Container[str] = ()) -> SavedDraft | None:
        """Returns what a next try can go on from. That is None if the item's own file was emptied or deleted."""
        draft = self.saved(reason, without)
        return draft if draft and (draft.texts.get(self.item.own_file or "", "-") or "").strip() else None


def _as_text(change: FileChange) -> DraftFile:
    path, before, after = change.renamed_from or change.path, change.before, change.after
    if after is None:
        return DraftFile(path, fingerprint(before), None)
    file = DraftFile(path, fingerprint(before), text := decode(after.data, after.encoding).text)
    with suppress(ItemError):
        if before and before.mode == after.mode and decode(before.data, before.encoding).encode(text) == after.data:
            return file
    return replace(file, raw=after.data.decode("latin-1"), mode=after.mode)


RejectionKind = Literal[
    "wrong", "gave_up", "permanent", "batch_too_large", "stale", "needs_file", "overruled", "blocked", "sent_back",
    "asked", "outdated", "dependent", "unseen",
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class Rejected(_Result):
    """Why an item has not landed this time.

    - wrong: the answer failed, which uses up a try.
    - gave_up: the worker says that it cannot be done.
    - permanent: no other try can help.
    - batch_too_large: the item is not to blame until it has been tried in a smaller batch.
    - stale: one of its files was changed while it was worked on.
    - needs_file: the answer changes a file that the worker must see first.
    - overruled: the answer goes against a decision that another batch has made meanwhile.
    - blocked: a file may not be written.
    - sent_back: the user wants it done again.
    - asked: the worker wants to be shown the item in another form, which its attempt now says.
    - outdated: its findings are about an older text, so it waits until they are listed again.
    - dependent: an item that it waits for or goes together with has failed. Its own work is kept as it is.
    - unseen: it has pictures, and the model cannot see. That says nothing about the other items.
    """

    kind: RejectionKind
    reason: str
    proposal: Proposal | None = None
    answer: str = ""
    """What the worker said, if that never became a proposal."""
    is_misfit: bool = False
    decisions: tuple[str, ...] = ()

    @property
    def draft(self) -> SavedDraft | None:
        """What is worth keeping of the work so far. An answer that lost to a decision would only mislead."""
        if self.proposal is None or self.kind == "overruled":
            return self.attempt.draft
        return self.proposal.as_draft(self.reason)

    def next_attempt(self, answer: str, tries_used: int = 0) -> Attempt:
        """The attempt that is told of this failure, and of the answer that failed."""
        return replace(
            self.attempt,
            tries=self.attempt.tries + tries_used,
            failure=self.reason,
            candidate=clip(answer, LONGEST_FEEDBACK),
            is_misfit=self.is_misfit,
            decisions=self.decisions,
            draft=self.draft,
        )


@dataclass(frozen=True, slots=True)
class Deferred(_Result):
    """The item is for the next worker."""

    reason: str


@dataclass(frozen=True, slots=True)
class Waiting(_Result):
    """The item stays pending, and whoever holds it brings it back: a batch API has its request, for example."""


NotLanded = Rejected | Deferred | Waiting
WorkerResult = Proposal | NotLanded


def partition(results: Iterable[WorkerResult]) -> tuple[list[Proposal], list[NotLanded]]:
    """Parts the proposals from the other results. Both lists are in the order of the items."""
    ordered = sorted(results, key=lambda result: result.input.attempt.item.number)
    return [r for r in ordered if isinstance(r, Proposal)], [r for r in ordered if not isinstance(r, Proposal)]


def reject(proposal: Proposal, reason: str, kind: RejectionKind = "wrong") -> Rejected:
    return Rejected(proposal.input, kind, reason, proposal)


def commonest(reasons: Iterable[str]) -> str:
    """Returns the first line that most of these reasons begin with."""
    return Counter(reason.partition("\n")[0][:200] for reason in reasons).most_common(1)[0][0]
