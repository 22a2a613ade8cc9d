"""`--only` and `--skip`: which of a run's changes this command is about."""

from collections.abc import Collection, Sequence
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.core.events import Notify
from orchestrator.core.wording import some
from orchestrator.ledger.ledger import Ledger
from orchestrator.operations.commit.changesets import Changeset, PlannedChange, changes_in, list_of, narrowed, paths_in
from orchestrator.operations.commit.lists import ChangeList
from orchestrator.operations.commit.ties import connected, tied
from orchestrator.workspace.naming import paths_named


def files_named(flag: str, names: Sequence[str], ledger: Ledger, outputs: Collection[str]) -> list[set[str]]:
    """The files that each name stands for."""
    known = {*ledger.batches.ever_changed_paths(), *outputs} if names else set()
    found = [paths_named(name, known, Path(ledger.setup.root)) for name in names]
    for name, paths in zip(names, found, strict=True):
        if not paths:
            raise InputError(
                f"{flag} {name}: the run has not changed such a file. Give a path, a folder or a glob from the "
                "workspace, such as 'src/**/*.py'. `orchestrator diff --stat` lists the files."
            )
    return found


class Selection:
    """`only` and `skip` are from `files_named`. `earlier` is what earlier commands have skipped."""

    def __init__(
        self, changesets: Sequence[Changeset], only: list[set[str]], skip: list[set[str]], earlier: ChangeList
    ) -> None:
        self._only, skip_now = set[str]().union(*only), set[str]().union(*skip)
        self.sets = [paths for paths in tied(changesets) if not only or not paths.isdisjoint(self._only)]
        """The files that go together, for each such set that is wanted."""
        self._wanted = set[str]().union(*self.sets)
        self._skip = skip_now | _still_skipped(changesets, earlier, only)
        self._chosen = self.of(changesets)
        skipped = _skipped(changesets, skip_now)
        self.to_remember = list_of(skipped)
        self.skipped = {change.file.path for change in skipped}
        self.still_skipped = {change.file.path for change in _skipped(changesets, self._skip)} - self.skipped
        self.later = paths_in(changesets) - self._wanted - self._skip
        """The files that `--only` leaves."""

    def of(self, changesets: Sequence[Changeset]) -> list[Changeset]:
        skipped = set(map(id, _skipped(changesets, self._skip)))
        return narrowed(changesets, lambda change: change.file.path in self._wanted and id(change) not in skipped)

    def tell(self, notice: Notify) -> None:
        """Says which files are taken although no flag names them, and which are separated from files they need."""
        taken, skipped = paths_in(self._chosen), self.skipped | self.still_skipped
        if self._only and (added := sorted(taken - self._only)):
            notice(f"Also taken, since they go together with files that --only names: {some(added)}")
        separated = (paths for paths in self.sets if not paths.isdisjoint(skipped))
        if rest := sorted(path for paths in separated for path in paths & taken - skipped):
            notice(f"Taken without the skipped files that they go together with: {some(rest)}")
        imported = {path for change in changes_in(self._chosen) if change.item for path in change.item.after}
        if needed := sorted(imported & (self.later | skipped)):
            notice(f"Left out, though the chosen files import them and were changed after them: {some(needed)}")


def _skipped(changesets: Sequence[Changeset], paths: set[str]) -> list[PlannedChange]:
    paths, found = set(paths), []
    for change in changes_in(changesets):
        if not paths.isdisjoint(change.paths):
            paths.update(change.paths)  # What follows a skipped rename has to wait too.
            found.append(change)
    return found


def _still_skipped(changesets: Sequence[Changeset], earlier: ChangeList, only: list[set[str]]) -> set[str]:
    """A file stays out, under all its names, until `--only` asks for it. A wider folder or glob does not do that."""
    changes = list(changes_in(changesets))
    paths = {change.file.path for change in changes if change.is_on(earlier)}
    files = [names for names in connected(change.paths for change in changes) if not names.isdisjoint(paths)]
    skipped = set[str]().union(*files)
    were_skipped = skipped | {path for _, path in earlier.changes | earlier.taken_back}
    asked_for = set[str]().union(*(named for named in only if named <= were_skipped))
    return set[str]().union(*(names for names in files if names.isdisjoint(asked_for)))
