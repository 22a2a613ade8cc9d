"""What workers take and give: sources in, and for each a proposal or a setback."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol

from orchestrator.core.changes import Content, FileChange, Outcome, digest
from orchestrator.core.errors import ItemError
from orchestrator.core.item import Attempt, Item, WorkerKind
from orchestrator.core.markup import as_json
from orchestrator.core.text import TextFile
from orchestrator.notes.selection import NoteDraft
from orchestrator.operations.job import Job
from orchestrator.sources.inspection import decode_item
from orchestrator.sources.rows import shown_row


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
    def key(self) -> str:
        """Equal for items that differ only in their ids."""
        item = self.item
        return digest(f"{(item.path, item.target, item.values)!r}{self.body}".encode(errors="surrogatepass"))[:32]


@dataclass(frozen=True, slots=True)
class Proposal:
    """A worker's answer for one item. It has touched nothing yet."""

    source: Input
    worker: WorkerKind
    changes: tuple[FileChange, ...] = ()
    result: dict[str, Any] | None = None
    stored: str = ""
    """The sub-agent's entry, in the form in which the ledger and the cache keep it."""
    cache_key: str | None = None
    from_cache: bool = False
    notes: tuple[NoteDraft, ...] = ()
    told: tuple[int, ...] = ()
    """The numbers of the notes that its request held."""
    check_output: str = ""
    approved: bool = False

    @property
    def attempt(self) -> Attempt:
        return self.source.attempt

    @property
    def item(self) -> Item:
        return self.source.attempt.item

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
        return self.source.basis | {change.path: change.before for change in self.changes}

    @property
    def paths(self) -> list[str]:
        """The files that there are for this item afterwards, its own first."""
        own = self.item.target or self.item.path
        after = ({own: self.source.basis.get(own)} if own else {}) | {c.path: c.after for c in self.changes}
        renamed = [change.path for change in self.changes if change.renamed_from]
        return list(dict.fromkeys(path for path in (*renamed, *after) if after[path] is not None))


RejectionKind = Literal[
    "wrong",
    "deferred",
    "uncertified",
    "gave_up",
    "hopeless",
    "too_many",
    "moved",
    "unseen",
    "overruled",
    "blocked",
    "sent_back",
    "withheld",
    "parked",
]


@dataclass(frozen=True, slots=True)
class Rejected:
    """Why an item has not landed this time.

    wrong: the answer failed, which uses up a try. deferred: the script passed. gave_up: the model named a problem.
    hopeless: no try can help. too_many: its batch must be smaller. moved: a file changed under it.
    unseen: the answer changes a file that the model must see first. overruled: another batch decided first.
    blocked: a file may not be written. uncertified: no sample covers the script's result.
    sent_back: the user wants it done again. withheld: the user did not let it land, or `verify` is in doubt.
    parked: its request waits for a provider's batch API.
    """

    attempt: Attempt
    kind: RejectionKind
    reason: str
    proposal: Proposal | None = None
    answer: str = ""


WorkerResult = Proposal | Rejected


class Worker(Protocol):
    async def propose(self, sources: Sequence[Input]) -> list[WorkerResult]:
        """One verdict for each source."""


def part(verdicts: Iterable[WorkerResult]) -> tuple[list[Proposal], list[Rejected]]:
    ordered = sorted(verdicts, key=lambda verdict: verdict.attempt.item.number)
    return [v for v in ordered if isinstance(v, Proposal)], [v for v in ordered if isinstance(v, Rejected)]


def reject(proposal: Proposal, reason: str, kind: RejectionKind = "wrong") -> Rejected:
    return Rejected(
        proposal.attempt, kind, reason, proposal, proposal.stored and as_json(json.loads(proposal.stored)["entry"])
    )


def read_sources(job: Job, attempts: Iterable[Attempt]) -> tuple[list[Input], list[Rejected]]:
    sources, unreadable = [], []
    for attempt in attempts:
        try:
            sources.append(read_source(job, attempt))
        except ItemError as error:
            unreadable.append(Rejected(attempt, "hopeless", str(error)))
    return sources, unreadable


def read_source(job: Job, attempt: Attempt) -> Input:
    item, workspace = attempt.item, job.workspace
    basis: dict[str, Content | None] = {}
    if item.problem and not item.path:
        raise ItemError(item.problem)
    if item.target:
        if workspace.resolve(item.target) != item.target:
            raise ItemError(f"its target, {item.target}, is reached through a link")
        if workspace.saved_by_others(item.target):
            raise ItemError(target_was_saved(item))
        basis[item.target] = workspace.read(item.target)
    if item.path is None:
        row = None if item.row is None else shown_row(item.row, job.recipe.items.columns)
        return Input(attempt, item.text, row, basis=basis)
    try:
        # What was wrong when the item was listed may have been mended since.
        if item.problem and (workspace.resolve(item.path) != item.path or not workspace.may_show(item.path)):
            raise ItemError(item.problem)
        if (content := workspace.read(item.path)) is None:
            raise ItemError("the file no longer exists")
        file = decode_item(content.data, item.path, job.recipe.items)
    except ItemError as error:
        raise ItemError(item.problem or str(error)) from None
    return Input(attempt, file.text, None, file, {**basis, item.path: content})


def target_was_saved(item: Item) -> str:
    return f"its target, {item.target}, was saved during the run and is left alone"
