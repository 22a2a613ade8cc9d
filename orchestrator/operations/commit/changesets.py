"""Works out which of a run's changes, and which of its undos, a branch does not have yet."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from orchestrator.core.changes import Batch, Content, FileChange, Outcome, digest, pair_renames
from orchestrator.core.frozen import frozen
from orchestrator.core.item import Item
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.operations.commit.lists import ChangeKey, ChangeList
from orchestrator.operations.commit.trailers import BranchContents, CommitContents
from orchestrator.workspace import files
from orchestrator.workspace.history import rebased


@frozen
class PlannedChange:
    """What a commit is to do to one file."""

    file: FileChange
    """A rename is one change here. Paths start at the workspace."""
    batch: int = 0
    item: Item | None = None
    """None for an output file."""
    undoes: str | None = None
    """The commit that has the change which this one takes back."""
    changes_there: Callable[[], list["PlannedChange"]] = list
    """Returns all the changes that the commit `undoes` made."""

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.file.renamed_from, self.file.path) if self.file.renamed_from else (self.file.path,)

    @property
    def key(self) -> ChangeKey:
        """Its name in a stored list of changes."""
        return self.batch, self.paths[0] if self.undoes else self.file.path

    def is_on(self, listed: ChangeList) -> bool:
        return self.key in (listed.taken_back if self.undoes else listed.changes)

    def is_in(self, held: BranchContents) -> bool:
        """Whether these commits have made the batch's change, even if they have taken it back again."""
        return self.item is not None and held.commit_with(self.batch, self.item.number, self.key[1]) is not None


@frozen
class Changeset:
    """A batch's changes, the undoing of them, or a step's output file."""

    step: int
    batch: Batch | None
    changes: list[PlannedChange]
    whole: CommitContents | None
    """What a commit of it holds. None if it is only a part of its batch."""

    @property
    def is_undo(self) -> bool:
        return self.changes[0].undoes is not None

    @property
    def contents(self) -> CommitContents:
        return self.whole or self.listed

    @property
    def listed(self) -> CommitContents:
        """What a commit of it holds, as a list of single changes even if it is a whole batch."""
        if self.batch is None:
            assert self.whole
            return self.whole
        return CommitContents(listed=list_of(self.changes))


def list_of(changes: Sequence[PlannedChange]) -> ChangeList:
    return ChangeList({each.key for each in changes if not each.undoes}, {each.key for each in changes if each.undoes})


def changes_in(changesets: Iterable[Changeset]) -> Iterator[PlannedChange]:
    return (change for changeset in changesets for change in changeset.changes)


def paths_in(changesets: Iterable[Changeset]) -> set[str]:
    return {path for change in changes_in(changesets) for path in change.paths}


def narrowed(changesets: Sequence[Changeset], keeps: Callable[[PlannedChange], bool]) -> list[Changeset]:
    found = ((each, list(filter(keeps, each.changes))) for each in changesets)
    return [
        each if len(kept) == len(each.changes) else replace(each, changes=kept, whole=None)
        for each, kept in found
        if kept
    ]


def within(changesets: Sequence[Changeset], paths: Collection[str]) -> list[Changeset]:
    return narrowed(changesets, lambda change: change.file.path in paths)


class RunChanges:
    """Reads each batch at most once, however many branches are asked about."""

    def __init__(self, ledger: Ledger, outputs: dict[int, str]) -> None:
        """`outputs` has the path of each output file, by the index of its step."""
        self.outputs, self._ledger, self._batches = outputs, ledger, ledger.batches.all()
        self._outcomes, self._kept = cache(ledger.batches.outcomes), cache(self._read_kept)
        self._written = cache(self._read_written)

    def left(self, held: BranchContents) -> list[Changeset]:
        """All that these commits lack, in the order in which it is to be committed."""
        left = [*self.undone(held), *self._landed(held)]
        for index, output in self.outputs.items():
            # Before the batches of later steps, which may read or edit the file.
            place = next((n for n, each in enumerate(left) if each.step > index and not each.is_undo), len(left))
            left[place:place] = self._results(self._ledger.steps[index], held.results.get(index), output)
        return left

    def undone(self, held: BranchContents) -> Iterator[Changeset]:
        """What was undone after it was committed. This comes first: a later batch may do the same items again."""
        for batch in reversed(self._batches):
            if batch.kept == batch.items or not held.commits:
                continue
            outcomes = [each for each in self._outcomes(batch.number) if each.undone_after is not None]
            changes = [change for each in outcomes for change in self._taking_back(batch.number, each, held)]
            if changes:
                items = {change.item.number for change in changes if change.item}
                size = sum(len(pair_renames(each.changes)) for each in outcomes if each.item.number in items)
                # The `Undone` trailer can only take back what a `Batches` trailer has committed.
                is_whole = size == len(changes) and held.has_whole(batch.number)
                whole = CommitContents(undone={(batch.number, item) for item in items}) if is_whole else None
                yield Changeset(batch.step, batch, changes[::-1], whole)

    def paths_held(self, held: BranchContents) -> set[str]:
        """The files that these commits have changed."""
        paths = {self.outputs[step] for step in held.results if step in self.outputs}
        for contents in held.commits.values():
            paths |= {path for _, path in contents.listed.changes | contents.listed.taken_back}
            for batch in contents.batches | {batch for batch, _ in contents.undone}:
                whole = batch in contents.batches
                outcomes = (
                    each for each in self._outcomes(batch) if whole != ((batch, each.item.number) in contents.undone)
                )
                paths |= {change.path for each in outcomes for change in each.changes}
        return paths

    def _taking_back(self, batch: int, outcome: Outcome, held: BranchContents) -> Iterator[PlannedChange]:
        for change in pair_renames(outcome.changes):
            place = (batch, outcome.item.number, change.path)
            if (commit := held.commit_with(*place)) and not held.takes_back(*place):
                yield self._undoing(change, batch, outcome.item, commit, held)

    def _undoing(self, change: FileChange, batch: int, item: Item, commit: str, held: BranchContents) -> PlannedChange:
        return PlannedChange(_inverse(change), batch, item, commit, partial(self._changes_of, commit, held))

    def _changes_of(self, commit: str, held: BranchContents) -> list[PlannedChange]:
        """What a commit did, in the order in which it did it."""
        contents, undone, made = held.commits[commit], [], []
        listed = (batch for batch, _ in (*contents.undone, *contents.listed.changes, *contents.listed.taken_back))
        for batch in sorted({*contents.batches, *listed}):
            for outcome in self._outcomes(batch):
                item = outcome.item
                for change in pair_renames(outcome.changes):
                    origin = held.commit_with(batch, item.number, change.path)
                    if (batch, item.number) in contents.undone or (batch, change.path) in contents.listed.taken_back:
                        if origin and origin != commit:
                            undone.append(self._undoing(change, batch, item, origin, held))
                    elif batch in contents.batches or (batch, change.path) in contents.listed.changes:
                        made.append(PlannedChange(change, batch, item))
        return [*reversed(undone), *made]

    def _landed(self, held: BranchContents) -> Iterator[Changeset]:
        for batch in self._batches:
            if not batch.kept or held.has_whole(batch.number):
                continue
            kept, undone = self._kept(batch.number)
            changes = [each for each in kept if not each.is_in(held)]
            if changes:
                whole = CommitContents({batch.number}, {(batch.number, item) for item in undone})
                yield Changeset(batch.step, batch, changes, whole if len(changes) == len(kept) else None)

    def _read_kept(self, batch: int) -> tuple[list[PlannedChange], list[int]]:
        """The batch's changes that are in place, and its items that are not."""
        batches = self._ledger.batches
        outcomes = batches.outcomes(batch)
        changes = [
            PlannedChange(change, batch, each.item)
            for each in outcomes
            if each.undone_after is None
            for change in pair_renames([rebased(batches, batch, change) for change in each.changes])
        ]
        return changes, [each.item.number for each in outcomes if each.undone_after is not None]

    def _read_written(self, index: int) -> tuple[Content, str] | None:
        """The output file as the run wrote it, without what the user has edited in it since, and its version."""
        step = self._ledger.steps[index]
        written = files.read(step.last_written(os.path.basename(self.outputs[index])), limit=2**31)
        return (Content(written.data, 0o644), digest(written.data)[:16]) if written else None

    def _results(self, step: StepLedger, committed: str | None, output: str) -> list[Changeset]:
        found = self._written(step.index)
        if found is None or found[1] == committed or not (committed or step.items.tally().done):
            return []
        written, version = found
        # The next commit of this file is worked out against this copy.
        if not (copy := step.folder / f"committed-{version}").exists():
            draft = step.folder / "committed-draft"
            draft.write_bytes(written.data)
            draft.replace(copy)
        before = files.read(step.folder / f"committed-{committed}", limit=2**31) if committed else None
        change = PlannedChange(FileChange(output, before and Content(before.data, 0o644), written))
        return [Changeset(step.index, None, [change], CommitContents(results={step.index: version}))]


def _inverse(change: FileChange) -> FileChange:
    return FileChange(
        change.renamed_from or change.path, change.after, change.before, change.renamed_from and change.path
    )
