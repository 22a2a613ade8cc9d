"""What workers take and give: inputs in, and for each a proposal or the reason why there is none."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

from orchestrator.core.changes import Content, FileChange, Outcome, digest
from orchestrator.core.item import LONGEST_FEEDBACK, Attempt, Item
from orchestrator.core.markup import as_json, clip
from orchestrator.core.text import TextFile


@dataclass(frozen=True)
class Input:
    """An item as it reads at this moment."""

    attempt: Attempt
    text: str | None = None
    row: dict[str, Any] | None = None
    file: TextFile | None = None
    basis: dict[str, Content | None] = field(default_factory=dict)
    """The item's file and its target."""

    @property
    def item(self) -> Item:
        return self.attempt.item

    @cached_property
    def body(self) -> str:
        """As a model reads it."""
        return as_json(self.row) if self.text is None else self.text

    @cached_property
    def fingerprint(self) -> str:
        """It is equal for items that differ only in their ids."""
        item = self.item
        return digest(f"{(item.path, item.target, item.values)!r}{self.body}".encode(errors="surrogatepass"))[:32]

    def with_attempt(self, attempt: Attempt) -> Self:
        return replace(self, attempt=attempt)


@dataclass
class Draft:
    """What a worker wants for one item. The step's sink turns it into a proposal, or refuses it."""

    text: str | None = None
    """For the item's target if it has one, or else for its own file."""
    result: dict[str, Any] | None = None
    rename_to: str | None = None
    delete: bool = False
    files: dict[str, str | None] = field(default_factory=dict)
    by_user: bool = False
    """Whether the user's own code made it. Then odd characters in it are the user's choice, and no accident."""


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

    @property
    def outcome(self) -> Outcome:
        """What the ledger records if it lands."""
        return Outcome(
            self.item, self.changes, self.result, self.attempt.tries + 1, self.cache_key,
            check_output=self.check_output, comment=self.attempt.comment, approved=self.approved,
        )  # fmt: skip

    @property
    def basis(self) -> dict[str, Content | None]:
        """Each file that it started from."""
        return self.input.basis | {change.path: change.before for change in self.changes}

    @property
    def paths(self) -> list[str]:
        """The files that there are for this item afterwards, its own first."""
        own = self.item.target or self.item.path
        after = ({own: self.input.basis.get(own)} if own else {}) | {c.path: c.after for c in self.changes}
        renamed = [change.path for change in self.changes if change.renamed_from]
        return list(dict.fromkeys(path for path in (*renamed, *after) if after[path] is not None))


RejectionKind = Literal[
    "wrong", "gave_up", "permanent", "batch_too_large", "stale", "needs_file", "overruled", "blocked", "sent_back"
]


@dataclass(frozen=True, slots=True)
class Rejected(_Result):
    """Why an item has not landed this time.

    - wrong: the answer failed, which uses up a try.
    - gave_up: the worker says that it cannot be done.
    - permanent: no other try can help.
    - batch_too_large: the item is not to blame until it has been tried in a smaller batch.
    - stale: a file changed under it.
    - needs_file: the answer changes a file that the worker must see first.
    - overruled: another batch decided first.
    - blocked: a file may not be written.
    - sent_back: the user wants it done again.
    """

    kind: RejectionKind
    reason: str
    proposal: Proposal | None = None
    answer: str = ""
    """What the worker said, if that never became a proposal."""
    is_misfit: bool = False
    decisions: tuple[str, ...] = ()

    def next_attempt(self, answer: str, tries_used: int = 0) -> Attempt:
        """The attempt that is told of this failure, and of the answer that failed."""
        return replace(
            self.attempt,
            tries=self.attempt.tries + tries_used,
            failure=self.reason,
            candidate=clip(answer, LONGEST_FEEDBACK),
            is_misfit=self.is_misfit,
            decisions=self.decisions,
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
    """Both lists are in the order of the items."""
    ordered = sorted(results, key=lambda result: result.input.attempt.item.number)
    return [r for r in ordered if isinstance(r, Proposal)], [r for r in ordered if not isinstance(r, Proposal)]


def reject(proposal: Proposal, reason: str, kind: RejectionKind = "wrong") -> Rejected:
    return Rejected(proposal.input, kind, reason, proposal)


def commonest(reasons: Iterable[str]) -> str:
    """Reasons are compared by their first lines."""
    return Counter(reason.partition("\n")[0][:200] for reason in reasons).most_common(1)[0][0]
