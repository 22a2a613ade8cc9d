"""Follows a file through the run's changes, renames and undos."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from orchestrator.core.changes import Batch, FileChange, Outcome, fingerprint
from orchestrator.core.errors import InputError, ItemError
from orchestrator.ledger.batches import BatchStore, Rename, Version
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.ledger.scope import step_of
from orchestrator.ledger.traces import file_digest
from orchestrator.workspace.undo import reverse


def as_it_stands(batches: BatchStore) -> Iterator[tuple[Batch, list[Outcome]]]:
    """Yields the kept batches. Where one built on a change that has been undone since, that change is taken out."""
    for batch, outcomes in batches.kept():
        yield (
            batch,
            [
                replace(each, changes=tuple(rebased(batches, batch.number, c) for c in each.changes))
                for each in outcomes
            ],
        )


def rebased(batches: BatchStore, batch: int, change: FileChange) -> FileChange:
    """Returns a batch's change as if the earlier changes that have been undone since had never been made."""
    for undone in batches.undone_since(batch, change.path):
        try:
            change = replace(change, before=reverse(undone, change.before), after=reverse(undone, change.after))
        except ItemError:
            break
    return change


def as_one(ledger: Ledger, first: Version, last: Version) -> FileChange:
    """Joins a series of changes to one file, leaving out the earlier changes that have been undone since."""
    try:
        change = ledger.blobs.load(first.path, first.before or None, 0, last.after or None, 0)
        return rebased(ledger.batches, first.batch, change)
    except InputError:
        return FileChange(first.path, None, None)  # The stored copy is damaged, which `undo` and `diff` report.


class Renames:
    """The run's renames that are in place."""

    def __init__(self, batches: BatchStore) -> None:
        self._by_old_name: dict[str, list[Rename]] = defaultdict(list)
        for rename in batches.renames():
            self._by_old_name[rename.old].append(rename)

    def __bool__(self) -> bool:
        return bool(self._by_old_name)

    def first(self, path: str, since: int) -> Rename | None:
        return next((each for each in self._by_old_name.get(path, ()) if each.batch >= since), None)

    def name_now(self, path: str, since: int) -> str:
        """Returns the present name of the file that had this name when batch `since` began."""
        while rename := self.first(path, since):
            path, since = rename.new, rename.batch + 1
        return path


class FileHistory:
    """Tells what a step and the later ones did to a file from what anyone else did."""

    def __init__(self, step: StepLedger) -> None:
        self._step, self._root = step, step.setup.root
        self._versions = dict(step.batches.histories())
        self.renames = Renames(step.batches)

    def exists(self, path: str) -> bool:
        return os.path.lexists(f"{self._root}/{path}")

    def fingerprint(self, path: str) -> str:
        return file_digest(f"{self._root}/{path}") or ""

    def was_made_or_deleted(self, path: str) -> bool:
        """Whether any step has created or deleted the file, even if that has been taken back."""
        return any(not (each.before and each.after) for each in self._versions.get(path, ()))

    def has_vanished(self, path: str, since: int) -> bool:
        """Whether the file is gone, and it was not the run that renamed or deleted it."""
        path = self.renames.name_now(path, since)
        kept = [each for each in self._versions.get(path, ()) if not each.is_undone]
        return not self.exists(path) and not (kept and not kept[-1].after)

    def is_as_left(self, path: str, seen: str, since: int) -> bool:
        """Whether the file that was `seen` before batch `since` is still that, or what the steps have made of it."""
        name = self.renames.name_now(path, since)
        stages = list(self._follow(path, seen, since))
        # If that batch changed the file, the old text can only be back because someone has written over the change.
        if any((each.batch, each.before) == (since, seen) for each in self._ours(path, since)):
            del stages[0]
        return (name, self.fingerprint(name)) in stages

    def was_written_over(self, path: str, batch: int) -> bool:
        """Whether an item of this very step has changed the file after that batch."""
        return any(step_of(each.item) == self._step.index for each in self._ours(path, batch + 1))

    def is_own_work(self, path: str) -> bool:
        """Whether the steps created the file, and nobody else has changed it."""
        return any(self.is_as_left(path, "", each.batch) for each in self._ours(path, 0) if not each.before)

    def _ours(self, path: str, since: int) -> Iterator[Version]:
        """Yields the file's changes that are in place, by this step or a later one, from batch `since` on."""
        for each in self._versions.get(path, ()):
            if each.batch >= since and not each.is_undone and step_of(each.item) >= self._step.index:
                yield each

    def _follow(self, path: str, content: str, since: int) -> Iterator[tuple[str, str]]:
        """Each name and fingerprint that the file has had."""
        yield path, content
        contents = {content}
        for version in self._ours(path, since):
            if not (made := {after for before, after in self._readings(version) if before in contents}):
                continue
            contents = made
            if (rename := self.renames.first(path, version.batch)) and rename.batch == version.batch:
                yield from self._follow(rename.new, rename.after, version.batch + 1)
                return
            yield from ((path, each) for each in made)

    def _readings(self, version: Version) -> Iterator[tuple[str, str]]:
        """The change's two sides. Where an earlier change has been undone since, they also count without that."""
        yield version.before, version.after
        if any(each.is_undone and each.batch < version.batch for each in self._versions[version.path]):
            change = as_one(self._step.run, version, version)
            yield fingerprint(change.before), fingerprint(change.after)
            yield version.before, fingerprint(change.after)
