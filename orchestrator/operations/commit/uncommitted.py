"""The user's uncommitted edits. A run's checks pass with them in place, and its commits lack them."""

import os
from contextlib import suppress
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.git.command import Git, records
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import Uncommitted

MOST_RECORDED = 2_000


def record_uncommitted(ledger: Ledger) -> None:
    """Notes the edited files when a run starts, since an edit may be stashed or dropped before `commit`."""
    with suppress(InputError):  # The workspace need not be in a repository.
        git = Git(Path(ledger.setup.root))
        ours = {git.prefix + path for path in ledger.batches.changed_paths()}
        paths = [path for path in git.uncommitted() if path not in ours][:MOST_RECORDED]
        found, known = Uncommitted(git.commit_at("HEAD"), paths), ledger.run_state.uncommitted
        if paths and found not in known:
            ledger.run_state.uncommitted = (*known, found)


def left_uncommitted(git: Git, ledger: Ledger, commit: str) -> list[str]:
    """The files that were edited while the run's checks passed, and whose edits `commit` lacks."""
    dirty = set(git.uncommitted())
    if commit != git.commit_at("HEAD"):
        dirty &= _differing(git, commit)
    stopped = ledger.run_state.stopped
    left = {path for path in dirty if stopped is None or _saved_at(git.top / path) <= stopped}
    tree = git.tree(commit)
    for each in ledger.run_state.uncommitted:
        # A rebase may have dropped that commit.
        earlier = git.tree(each.commit and git.commit_at(each.commit))
        left |= {path for path in each.paths if path in dirty or earlier.get(path) == tree.get(path)}
    return sorted(left)


def _differing(git: Git, commit: str) -> set[str]:
    with git.private_index(commit) as index:
        return set(records(git.run("ls-files", "-z", "--modified", "--others", "--exclude-standard", index=index)))


def _saved_at(file: Path) -> float:
    """For a deleted file, that is when its folder last changed."""
    return next(path for path in (file, *file.parents) if os.path.lexists(path)).lstat().st_mtime
