"""What of a run a branch does not have yet, as one changeset for each commit."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from orchestrator.core.changes import Batch, Content, FileChange, digest
from orchestrator.diff.patch import pair_renames
from orchestrator.git.command import Git
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.operations.commit.trailers import CommittedParts, holdings
from orchestrator.workspace import files
from orchestrator.workspace.history import as_it_stands


@dataclass(frozen=True, slots=True)
class Changeset:
    step: int
    """The index of the step whose work it is."""
    title: str
    note: str
    holding: CommittedParts
    changes: list[FileChange]
    """With renames paired, and paths from the top of the repository."""
    undoes: str | None = None
    """The commit that has the changes which this one takes back."""


def changesets_left(git: Git, tip: str | None, ledger: Ledger, outputs: dict[int, str]) -> list[Changeset]:
    """`outputs` has the path of each output file, by the index of its step."""
    commits, held = holdings(git, tip, ledger.name), CommittedParts()
    for holding in commits.values():
        held.add(holding)
    left = [*_undone(ledger, commits, held), *_landed(ledger, held)]
    for index, output in outputs.items():
        # Before the batches of later steps, which may read or edit the file.
        place = next((n for n, each in enumerate(left) if each.step > index and not each.undoes), len(left))
        left[place:place] = _results(ledger.steps[index], held.results.get(index), output)
    return [replace(each, changes=_from_top(git.prefix, each.changes)) for each in left]


def _undone(ledger: Ledger, commits: dict[str, CommittedParts], held: CommittedParts) -> Iterator[Changeset]:
    """What was undone after it was committed. This comes first: a later batch may do the same items again."""
    commit_of = {batch: commit for commit, holding in commits.items() for batch in holding.batches}
    for batch in reversed(ledger.batches.all()):
        if batch.number not in commit_of or batch.kept == batch.items:
            continue
        outcomes = {
            (batch.number, each.item.number): each
            for each in ledger.batches.outcomes(batch.number)
            if each.undone_after is not None and (batch.number, each.item.number) not in held.undone
        }
        if changes := [_inverse(change) for each in outcomes.values() for change in pair_renames(each.changes)]:
            title = f"undo part of batch {batch.number}" if batch.kept else f"undo batch {batch.number}"
            note = f"Takes back {_items(len(outcomes))}."
            holding = CommittedParts(undone=set(outcomes))
            yield Changeset(batch.step, title, note, holding, changes[::-1], commit_of[batch.number])


def _inverse(change: FileChange) -> FileChange:
    return FileChange(
        change.renamed_from or change.path, change.after, change.before, change.renamed_from and change.path
    )


def _landed(ledger: Ledger, held: CommittedParts) -> Iterator[Changeset]:
    for batch, outcomes in as_it_stands(ledger.batches):
        changes = [change for each in outcomes for change in pair_renames(each.changes)]
        if changes and batch.number not in held.batches:
            everything = ledger.batches.outcomes(batch.number) if batch.kept < batch.items else []
            undone = {(batch.number, each.item.number) for each in everything if each.undone_after is not None}
            holding = CommittedParts({batch.number}, undone)
            yield Changeset(batch.step, f"batch {batch.number}", _note(batch), holding, changes)


def _note(batch: Batch) -> str:
    flag = f" Flagged: {' '.join(batch.flag.split())}" if batch.flag else ""
    return f"{_items(batch.kept)} by the {'sub-agent' if batch.worker == 'agent' else batch.worker}.{flag}"


def _results(step: StepLedger, committed: str | None, output: str) -> list[Changeset]:
    """The output file as the run wrote it, without what the user has edited in it since."""
    written, done = files.read(step.last_written(os.path.basename(output)), limit=2**31), step.items.tally().done
    if written is None or not (committed or done):
        return []
    if (version := digest(written.data)[:16]) == committed:
        return []
    # The next commit of this file is worked out against this copy.
    draft = step.folder / "committed-draft"
    draft.write_bytes(written.data)
    draft.replace(step.folder / f"committed-{version}")
    before = files.read(step.folder / f"committed-{committed}", limit=2**31) if committed else None
    change = FileChange(output, before and Content(before.data, 0o644), Content(written.data, 0o644))
    holding = CommittedParts(results={step.index: version})
    return [Changeset(step.index, "results", f"Results for {_items(done)}.", holding, [change])]


def _from_top(prefix: str, changes: Iterable[FileChange]) -> list[FileChange]:
    return [
        replace(change, path=prefix + change.path, renamed_from=change.renamed_from and prefix + change.renamed_from)
        for change in changes
    ]


def _items(number: int) -> str:
    return "1 item" if number == 1 else f"{number:,} items"
