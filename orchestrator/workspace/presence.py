"""Whether the workspace still has a run's changes. A stash, a reset or another branch takes them away."""

import filecmp
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from orchestrator.core.changes import Content, FileChange, fingerprint
from orchestrator.core.errors import ItemError
from orchestrator.diff.merge import is_lost
from orchestrator.ledger.batches import Version
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.ledger.traces import file_digest
from orchestrator.workspace import files
from orchestrator.workspace.history import as_one
from orchestrator.workspace.tree import Tree


def missing_changes(ledger: Ledger) -> dict[str, list[Version]]:
    """The files that lack a change of the run, each with those changes. Most cost one read and no diff."""
    root, missing, vanished = ledger.setup.root, {}, {}
    for path, versions in ledger.batches.histories():
        if not (kept := [each for each in versions if not each.is_undone]):
            continue
        try:
            now = files.read(f"{root}/{path}", limit=2**31)
        except ItemError:
            # A folder or a link has taken its name, or it cannot be read.
            if kept[-1].after and file_digest(f"{root}/{path}") != kept[-1].after:
                missing[path] = kept
            continue
        if now is None and kept[-1].is_retired:
            continue  # The file has left the list together with its item.
        if lacking := _lacking(ledger, kept, now, has_undone=len(kept) < len(versions)):
            missing[path] = lacking
            if now is None:
                vanished[path] = kept[-1].after
    for path in _renamed(ledger, vanished):
        del missing[path]
    return missing


def returned_changes(ledger: Ledger) -> list[str]:
    """The files that have a change again which was taken back, as after `git stash pop`."""
    if not ledger.batches.has_undone():
        return []
    root = ledger.setup.root
    return [
        path
        for path, versions in ledger.batches.histories()
        if all(each.is_undone for each in versions)
        and file_digest(f"{root}/{path}") in {each.after for each in versions} - {versions[0].before}
    ]


def last_written(step: StepLedger, file: Path) -> Path:
    """The run's copy of what it last wrote there. After a kill just then, that still has the name of a draft."""
    draft, merged = (step.folder / step.scope.file_name(f"{kind}-{file.name}") for kind in ("latest", "merged"))
    was_cut_off = is_same_file(draft, file) or (draft.exists() and is_same_file(merged, file))
    return draft if was_cut_off else step.last_written(file.name)


def is_same_file(one: Path, other: Path) -> bool:
    filecmp.clear_cache()
    return one.exists() and other.exists() and filecmp.cmp(one, other, shallow=False)


def _lacking(ledger: Ledger, kept: list[Version], now: Content | None, *, has_undone: bool) -> list[Version]:
    found, stretches = fingerprint(now), _stretches(kept)
    count = len(stretches)
    starts = [each.before for each in kept]
    if found == kept[-1].after:
        count -= 1
    elif not has_undone and found in starts:
        return kept[starts.index(found) :]
    elif now is None:
        return kept
    lacking = []
    for index, stretch in enumerate(stretches[:count]):
        # A later batch has deleted the file, or has made it anew.
        if now is None or (not stretch[-1].after and stretch[-1] is not kept[-1]):
            continue
        change = as_one(ledger, stretch[0], stretch[-1])
        later = (as_one(ledger, each[0], each[-1]) for each in stretches[index + 1 :])
        if is_lost(change, now) and not any(_takes_out(each, change) for each in later):
            lacking += stretch
    return lacking


def _takes_out(later: FileChange, earlier: FileChange) -> bool:
    """A later step may well remove what an earlier one added."""
    return not is_lost(earlier, later.before) and is_lost(earlier, later.after)


def _stretches(kept: Sequence[Version]) -> list[list[Version]]:
    """Each series of changes between which no one else wrote the file."""
    stretches = [[kept[0]]]
    for version in kept[1:]:
        if version.before == stretches[-1][-1].after:
            stretches[-1].append(version)
        else:
            stretches.append([version])
    return stretches


def _renamed(ledger: Ledger, vanished: dict[str, str]) -> list[str]:
    """Those of these files that the user has given another name. `vanished` has the digest of each."""
    if not vanished:
        return []
    setup, known = ledger.setup, ledger.batches.changed_paths()
    found = set()
    for path in Tree(Path(setup.root)).files():
        with suppress(OSError):
            details = os.lstat(f"{setup.root}/{path}")
            if path not in known and details.st_size and details.st_ctime > setup.started:
                found.add(file_digest(f"{setup.root}/{path}"))
    return [path for path, digest in vanished.items() if digest in found]
