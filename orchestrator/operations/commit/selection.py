"""`--only` and `--skip`: which of a run's changes this command is about."""

from collections.abc import Collection, Sequence
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.core.events import Notify
from orchestrator.core.wording import some
from orchestrator.ledger.ledger import Ledger
from orchestrator.operations.commit.changesets import Change, Changeset, changes_in, narrowed, paths_in
from orchestrator.operations.commit.ties import tied
from orchestrator.workspace.naming import paths_named


def files_named(flag: str, names: Sequence[str], ledger: Ledger, outputs: Collection[str]) -> set[str]:
    known = {*ledger.batches.ever_changed_paths(), *outputs} if names else set()
    paths = set[str]()
    for name in names:
        if not (found := paths_named(name, known, Path(ledger.setup.root))):
            raise InputError(
                f"{flag} {name}: the run has not changed such a file. Give a path, a folder or a glob from the "
                "workspace, such as 'src/**/*.py'. `orchestrator diff --stat` lists the files."
            )
        paths |= found
    return paths


class Selection:
    """Of these changesets. `only` is None if all files are wanted."""

    def __init__(self, changesets: Sequence[Changeset], only: set[str] | None, skip: set[str], notice: Notify) -> None:
        sets = tied(changesets)
        self.sets = [paths for paths in sets if only is None or not paths.isdisjoint(only)]
        """The files that go together, for each such set that is wanted."""
        self._paths, self._skip = set[str]().union(*self.sets), skip
        chosen = self.of(changesets)
        kept = paths_in(chosen)
        self.later = paths_in(changesets) - self._paths
        """The files that `--only` leaves."""
        self.skipped = self._left_out(changesets, chosen)
        if only is not None and (added := sorted(kept - only)):
            notice(f"Also taken, since they go together with files that --only names: {some(added)}")
        parted = (paths for paths in self.sets if not paths.isdisjoint(self.skipped))
        if rest := sorted(path for paths in parted for path in paths & kept - self.skipped):
            notice(f"Taken without the skipped files that they go together with: {some(rest)}")
        imported = {path for change in changes_in(chosen) if change.item for path in change.item.after}
        if needed := sorted(imported & (self.later | self.skipped)):
            notice(f"Left for later, though the chosen files import them and were changed after them: {some(needed)}")

    def of(self, changesets: Sequence[Changeset]) -> list[Changeset]:
        skipped = set(self._skip)

        def keeps(change: Change) -> bool:
            if skipped.isdisjoint(change.paths):
                return change.file.path in self._paths
            skipped.update(change.paths)  # What follows a skipped rename has to wait too.
            return False

        return narrowed(changesets, keeps)

    def _left_out(self, changesets: Sequence[Changeset], chosen: Sequence[Changeset]) -> set[str]:
        taken = set(map(id, changes_in(chosen)))
        return {change.file.path for change in changes_in(changesets) if id(change) not in taken} & self._paths
