"""The run's changes as one series that applies to the workspace it began with."""

from collections.abc import Iterator
from dataclasses import replace

from orchestrator.core.changes import Batch, FileChange, Outcome
from orchestrator.core.errors import ItemError
from orchestrator.ledger.batches import BatchStore
from orchestrator.workspace.undo import reverse


def as_it_stands(batches: BatchStore) -> Iterator[tuple[Batch, list[Outcome]]]:
    """The kept batches. Where one built on a change that has been undone since, that change is taken out of it."""
    for batch, outcomes in batches.kept():
        yield (
            batch,
            [
                replace(each, changes=tuple(rebased(batches, batch.number, c) for c in each.changes))
                for each in outcomes
            ],
        )


def rebased(batches: BatchStore, batch: int, change: FileChange) -> FileChange:
    for undone in batches.undone_since(batch, change.path):
        try:
            change = replace(change, before=reverse(undone, change.before), after=reverse(undone, change.after))
        except ItemError:
            break
    return change
