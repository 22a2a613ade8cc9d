"""What of a run a branch does not have yet, as one step per commit."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from orchestrator.core.changes import Batch, Content, FileChange, digest
from orchestrator.diff.patch import pair_renames
from orchestrator.git.command import Git
from orchestrator.ledger.ledger import Ledger
from orchestrator.operations.commit.trailers import CommittedParts, holdings
from orchestrator.sinks.output_file import last_written
from orchestrator.workspace import files
from orchestrator.workspace.history import as_it_stands


@dataclass(frozen=True, slots=True)
class Changeset:
    title: str
    note: str
    holding: CommittedParts
    changes: list[FileChange]
    """With renames paired, and paths from the top of the repository."""
    undoes: str | None = None
    """The commit that has the changes which this step takes back."""


def steps_left(git: Git, tip: str | None, ledger: Ledger, output: str | None) -> list[Changeset]:
    commits, held = holdings(git, tip, ledger.name), CommittedParts()
    for holding in commits.values():
        held.add(holding)
    steps = [*_undone(ledger, commits, held), *_landed(ledger, held)]
    steps += _results(ledger, held, output) if output else []
    return [replace(step, changes=_from_top(git.prefix, step.changes)) for step in steps]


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
            title = f"undo {'part of ' * bool(batch.kept)}batch {batch.number}"
            note = f"Takes back {_items(len(outcomes))}."
            yield Changeset(title, note, CommittedParts(undone=set(outcomes)), changes[::-1], commit_of[batch.number])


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
            yield Changeset(f"batch {batch.number}", _note(batch), CommittedParts({batch.number}, undone), changes)


def _note(batch: Batch) -> str:
    flag = f" Flagged: {' '.join(batch.flag.split())}" if batch.flag else ""
    return f"{_items(batch.kept)} by the {'script' if batch.worker == 'script' else 'sub-agent'}.{flag}"


def _results(ledger: Ledger, held: CommittedParts, output: str) -> list[Changeset]:
    """The output file as the run wrote it, without what the user has edited in it since."""
    written = files.read(last_written(ledger, os.path.basename(output)), limit=2**31)
    if written is None or not (held.results or ledger.items.tally().done):
        return []
    if (version := digest(written.data)[:16]) == held.results:
        return []
    # The next commit of this file is worked out against this copy.
    draft = ledger.folder / "committed-draft"
    draft.write_bytes(written.data)
    draft.replace(ledger.folder / f"committed-{version}")
    before = files.read(ledger.folder / f"committed-{held.results}", limit=2**31) if held.results else None
    change = FileChange(output, before and Content(before.data, 0o644), Content(written.data, 0o644))
    return [
        Changeset(
            "results", f"Results for {_items(ledger.items.tally().done)}.", CommittedParts(results=version), [change]
        )
    ]


def _from_top(prefix: str, changes: Iterable[FileChange]) -> list[FileChange]:
    return [
        replace(change, path=prefix + change.path, renamed_from=change.renamed_from and prefix + change.renamed_from)
        for change in changes
    ]


def _items(number: int) -> str:
    return f"{number:,} item{'s' * (number != 1)}"
