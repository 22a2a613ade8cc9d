"""The one way in which files are changed: intent first, then the files, then commit or roll back."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NoReturn

from orchestrator.core.changes import Content, FileChange
from orchestrator.core.errors import ItemError
from orchestrator.core.paths import folders_of
from orchestrator.diff.merge import distance, merge
from orchestrator.ledger.intents import Intent
from orchestrator.ledger.ledger import Ledger
from orchestrator.process.helper import Helper, HelperEnded
from orchestrator.workspace import files
from orchestrator.workspace.copy import Contents
from orchestrator.workspace.workspace import Workspace
from orchestrator.workspace.writer import WriteFailure, Writer, write_in_helper


@dataclass
class RollBack:
    merged: list[str] = field(default_factory=list)
    """Files that the user had saved meanwhile. They hold the user's edit and not ours."""
    left_alone: list[str] = field(default_factory=list)
    """Files in which the user's edit and ours cannot be told apart."""


class LeftAlone(files.Moved):
    """A write was given up, and this change could not be taken out of some files. The arguments are their paths."""


class Journal:
    def __init__(self, workspace: Workspace, ledger: Ledger) -> None:
        self._workspace, self._root, self._ledger = workspace, workspace.root, ledger
        self._writer = Writer()

    def write(self, intent: Intent) -> None:
        """Leaves the intent open. If a file cannot be written, or has just been saved, nothing has changed."""
        self._open(intent)
        if failure := self._writer.write(str(self._root), intent.changes, waits=intent.verify_paths is not None):
            self._give_up(intent, failure)

    async def write_through(self, helper: Helper, intent: Intent) -> None:
        """Does what `write` does. If the helper is running, it writes the files while other batches are prepared."""
        if not helper.is_running:
            self.write(intent)
            return
        self._open(intent)
        writing = helper.call(write_in_helper, str(self._root), intent.changes, waits=intent.verify_paths is not None)
        try:
            failure = await asyncio.shield(writing)
        except HelperEnded:
            if paths := self.roll_back(intent).left_alone:
                raise LeftAlone(*paths) from None
            self.write(intent)
            return
        except asyncio.CancelledError:
            # No file may be put back while the helper can still write it.
            await asyncio.wait([writing])
            failure = None if writing.exception() else writing.result()
            self.roll_back(Intent(failure.written, intent.owners) if failure else intent)
            raise
        if failure:
            self._give_up(intent, failure)

    def _open(self, intent: Intent) -> None:
        folders = {folder for path in _created(intent) for folder in folders_of(path)}
        # With at most one write to a file on its way to the disk, a power cut leaves a content that recovery knows.
        files.flush(self._root, self._ledger.intents.unsynced_among(change.path for change in intent.changes))
        self._ledger.intents.record(intent, [folder for folder in folders if not (self._root / folder).exists()])
        self._workspace.hide(intent.changes)

    def _give_up(self, intent: Intent, failure: WriteFailure) -> NoReturn:
        paths = self.roll_back(Intent(failure.written, intent.owners)).left_alone
        self._prune(_created(intent))
        if paths and isinstance(failure.error, files.Moved):
            raise LeftAlone(*paths)
        raise failure.error

    @contextmanager
    def committing(self, changes: Sequence[FileChange]) -> Iterator[None]:
        """Closes the intent, in one transaction with whatever the block records."""
        self._prune([change.path for change in changes if change.after is None])
        with self._ledger.transaction():
            yield
            self._ledger.intents.close(changes)
        self._workspace.reveal()

    def strayed(self, intent: Intent) -> list[FileChange]:
        """The changes whose file holds neither its old content nor its new."""
        return [
            change
            for change in intent.changes
            if not any(files.holds(self._root / change.path, side) for side in (change.after, change.before))
        ]

    def overwritten(self, intent: Intent, rewritten: Contents) -> list[str]:
        """The files from which someone's save has taken our change out again."""
        paths = []
        for change in intent.changes:
            ours = rewritten.get(change.path, change.after)
            if not (change.before and ours) or files.holds(self._root / change.path, ours):
                continue
            with suppress(ItemError):
                now = files.read(self._root / change.path)
                if now and distance(ours.data, now.data) < distance(change.before.data, now.data):
                    continue
            paths.append(change.path)
        return paths

    def roll_back(self, intent: Intent, rewritten: Contents | None = None, *, cut_off: bool = False) -> RollBack:
        """Takes an open intent back. `rewritten` is what `verify` is known to make of the files.

        Only if the run was `cut_off` can a file be torn. Otherwise an emptied or shortened one is the user's work.
        """
        report, restored = RollBack(), []
        for change in sorted(intent.changes, key=lambda change: change.before is None):
            with suppress(OSError):
                files.temporary(self._root / change.path).unlink()
            try:
                now = files.read(self._root / change.path, limit=2**31)
                ours = (rewritten or {}).get(change.path, change.after)
                torn = cut_off and any(is_torn(now, whole) for whole in (change.before, change.after, ours))
                target = change.before if torn else _without_ours(change, ours, now)
                if target != now:
                    files.swap(self._root, change.path, now, target)
            except (ItemError, files.Moved):
                report.left_alone.append(change.path)
                continue
            restored.append(FileChange(change.path, now, target))
            if target != change.before:
                report.merged.append(change.path)
        with self.committing(restored):
            self._fail_owners(intent, report.left_alone)
        return report

    def _fail_owners(self, intent: Intent, paths: Sequence[str]) -> None:
        # Doing such an item again could apply it twice, so that is the user's call.
        for path in paths:
            if path in intent.owners:
                self._ledger.items.mark(
                    [intent.owners[path]], "failed", self._ledger.batches.latest(), left_alone(path)
                )

    def _prune(self, paths: Sequence[str]) -> None:
        """Removes the emptied folders that this run made."""
        for path in paths:
            for folder in reversed(folders_of(path)):
                if not self._ledger.intents.made_folder(folder):
                    break
                with suppress(OSError):
                    (self._root / folder).rmdir()

    def flush(self) -> None:
        """After this, no power cut can undo what was written."""
        if paths := self._ledger.intents.unsynced_paths():
            files.flush(self._root, paths)
            self._ledger.intents.mark_synced()


def _created(intent: Intent) -> list[str]:
    return [change.path for change in intent.changes if change.before is None]


def left_alone(path: str) -> str:
    return (
        f"{path} was changed by someone else while its batch was landing, and was left alone. "
        "It may hold this run's unverified change: look at it before `orchestrator resume --retry`."
    )


def _without_ours(change: FileChange, ours: Content | None, now: Content | None) -> Content | None:
    """What the file should hold once our change is taken out of `now`."""
    before = change.before
    if now in (before, change.after, ours):
        return before
    if before == ours:
        return now
    if not (before and ours and now):
        raise files.Moved(change.path)
    merged = merge(ours.data, before.data, now.data)
    # An editor that had the old text open writes it back with the user's edit and without ours.
    if distance(before.data, now.data) + distance(before.data, ours.data) <= distance(ours.data, now.data):
        merged = now.data
    if merged is None:
        raise files.Moved(change.path)
    return Content(merged, before.mode if now.mode == ours.mode else now.mode)


def is_torn(now: Content | None, whole: Content | None) -> bool:
    """Whether `now` is what a cut-off write of `whole` leaves: nothing, zeros, or a start that no edit would."""
    if now is None or whole is None or now.data == whole.data:
        return False
    start = now.data.rstrip(b"\0")
    if not whole.data.startswith(start):
        return False
    ends_in_mid_line = not start.endswith((b"\n", b"\r")) and not whole.data[len(start) :].startswith((b"\n", b"\r"))
    zeros = now.data.endswith(b"\0\0\0\0")
    return not start or zeros or len(now.data) % 4096 == 0 or (ends_in_mid_line and start == now.data)
