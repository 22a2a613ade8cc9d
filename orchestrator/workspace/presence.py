"""Whether the workspace still has a run's changes. A stash, a reset or another branch takes them away."""

import filecmp
import mmap
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from orchestrator.core.changes import Content, FileChange, fingerprint
from orchestrator.core.errors import InputError, ItemError
from orchestrator.diff.merge import share_kept
from orchestrator.ledger.blobs import BlobStore
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.traces import file_digest, named_files
from orchestrator.workspace import files
from orchestrator.workspace.history import rebased
from orchestrator.workspace.tree import Tree

PENDING_ROW = re.compile(rb"pending: the run has not finished")


@dataclass(frozen=True, slots=True)
class Version:
    """One change to a file. Its contents are named by their digests, and "" stands for no file."""

    path: str
    batch: int
    before: str
    after: str
    is_undone: bool


def missing_changes(ledger: Ledger) -> dict[str, int]:
    """The files that lack a change of the run, each with the first such batch. Most cost one read and no diff."""
    root, missing, vanished = ledger.setup.root, {}, {}
    for path, versions in _histories(ledger):
        if not (kept := [each for each in versions if not each.is_undone]):
            continue
        try:
            now = files.read(f"{root}/{path}", limit=2**31)
        except ItemError:
            # A folder or a link has taken its name, or it cannot be read.
            if kept[-1].after and file_digest(f"{root}/{path}") != kept[-1].after:
                missing[path] = kept[0].batch
            continue
        if batch := _first_missing(ledger, kept, now, has_undone=len(kept) < len(versions)):
            missing[path] = batch
            if now is None:
                vanished[path] = kept[-1].after
    for path in _renamed(ledger, vanished):
        del missing[path]
    return missing


def returned_changes(ledger: Ledger) -> list[str]:
    """The files that have a change again which was taken back, as after `git stash pop`."""
    if not ledger.database.number("SELECT 1 FROM outcomes WHERE undone_after IS NOT NULL"):
        return []
    root = ledger.setup.root
    return [
        path
        for path, versions in _histories(ledger)
        if all(each.is_undone for each in versions)
        and file_digest(f"{root}/{path}") in {each.after for each in versions} - {versions[0].before}
    ]


def missing_output(ledger: Ledger) -> str | None:
    """The output file's path, if it is gone or an older version has taken its place."""
    setup = ledger.setup
    _, output = named_files(setup)
    if (
        output is None
        or ledger.step_state.results_due
        or ledger.step_state.output_problem
        or not ledger.items.tally().done
    ):
        return None
    file = Path(setup.root, output)
    written = ledger.folder / f"written-{file.resolve().name}"
    if not written.exists():
        return None
    with suppress(OSError):
        if filecmp.cmp(file, written, shallow=False):
            return None
        replaced = ledger.folder.glob("replaced-*")
        was_replaced = any(filecmp.cmp(file, backup, shallow=False) for backup in replaced)
        if file.stat().st_size and not was_replaced and _pending_rows(file) <= _pending_rows(written):
            return None
    return output


def _pending_rows(file: Path) -> int:
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return len(PENDING_ROW.findall(data))


def _histories(ledger: Ledger) -> Iterator[tuple[str, list[Version]]]:
    """Oldest change first. A file that is being written just now is left out."""
    query = """SELECT path, batch, coalesce(before, ''), coalesce(after, ''), undone_after IS NOT NULL
        FROM changes JOIN outcomes USING (batch, item) WHERE path NOT IN (SELECT path FROM intent)
        ORDER BY path, batch"""
    versions = (Version(os.fsdecode(path), *rest) for path, *rest in ledger.database.execute(query))
    for path, group in groupby(versions, key=lambda version: version.path):
        yield path, list(group)


def _first_missing(ledger: Ledger, kept: Sequence[Version], now: Content | None, *, has_undone: bool) -> int | None:
    found, stretches = fingerprint(now), _stretches(kept)
    if found == kept[-1].after:
        stretches.pop()
    elif not has_undone and (batches := [each.batch for each in kept if each.before == found]):
        return batches[0]
    elif now is None:
        return kept[0].batch
    for first, last in stretches:
        # A later batch has deleted the file, or has made it anew.
        if now is None or (not last.after and last is not kept[-1]):
            continue
        if share_kept(_as_one(ledger, first, last), now) < 0.5:
            return first.batch
    return None


def _stretches(kept: Sequence[Version]) -> list[tuple[Version, Version]]:
    """The first and the last of each series of changes between which no one else wrote the file."""
    stretches = [(kept[0], kept[0])]
    for version in kept[1:]:
        first, last = stretches[-1]
        if version.before == last.after:
            stretches[-1] = first, version
        else:
            stretches.append((version, version))
    return stretches


def _as_one(ledger: Ledger, first: Version, last: Version) -> FileChange:
    try:
        change = BlobStore(ledger.database).load(first.path, first.before or None, 0, last.after or None, 0)
        return rebased(ledger.batches, first.batch, change)
    except InputError:
        return FileChange(first.path, None, None)  # The stored copy is damaged, which `undo` and `diff` report.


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
