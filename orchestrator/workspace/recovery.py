"""Finds files that a power cut kept from the disk, and writes them again from the ledger.

Landing does not wait for the disk. Instead the ledger lists each write until the next flush, and a run that stops
in good order flushes. So only a run that was cut off has files to look at.
"""

from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.core.changes import Content, FileChange
from orchestrator.core.errors import ItemError
from orchestrator.ledger.ledger import Ledger
from orchestrator.workspace import files
from orchestrator.workspace.journal import is_torn


@dataclass
class Restoration:
    restored: list[str] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    """The files that someone has changed since. They are left alone."""


def restore_lost_writes(root: Path, ledger: Ledger, *, torn_only: bool) -> Restoration:
    """`torn_only` is for a run that the user has turned away from, perhaps after putting a backup in place."""
    report, last_write = Restoration(), ledger.intents.last_write()
    lost, missing = [], []
    for change, written in ledger.intents.unsynced():
        file = root / change.path
        if files.temporary(file).exists():
            files.temporary(file).unlink()
        if files.holds(file, change.after):
            continue
        try:
            now = files.read(file)
        except ItemError:
            report.edited.append(change.path)
            continue
        if is_torn(now, change.after) or (not torn_only and _never_arrived(file, change, now, written, last_write)):
            lost.append(FileChange(change.path, now, change.after))
        elif now is None and change.before is None and not torn_only:
            missing.append(change)
        else:
            report.edited.append(change.path)
    # Once a power cut is certain, a new file is not missing by the user's wish, whatever its folder's time says.
    # That is recorded, since the writes below change those times and may be cut off too.
    if lost or ledger.run_state.power_cut:
        ledger.run_state.power_cut = True
        _restore(root, missing + lost, report)
        ledger.run_state.power_cut = False
    else:
        report.edited += [change.path for change in missing]
    return report


def _restore(root: Path, lost: list[FileChange], report: Restoration) -> None:
    # Deletions last: a renamed file is never missing under both names.
    for change in sorted(lost, key=lambda change: change.after is None):
        try:
            files.swap(root, change.path, change.before, change.after)
            report.restored.append(change.path)
        except files.Moved:
            report.edited.append(change.path)


def _never_arrived(file: Path, change: FileChange, now: Content | None, written: int, last_write: int) -> bool:
    # The times tell a lost write from a user who put the old text back or deleted the file.
    if now is None:
        folder = next(folder for folder in file.parents if folder.exists())
        return change.before is None and folder.stat().st_mtime_ns <= last_write
    cut_short = change.after is not None and change.after.data.startswith(now.data)
    return (now == change.before or cut_short) and file.stat().st_mtime_ns < written and _same_mode(now, change)


def _same_mode(now: Content, change: FileChange) -> bool:
    return any(side and side.mode == now.mode for side in (change.before, change.after))
