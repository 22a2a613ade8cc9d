"""The user's uncommitted edits. A run's checks pass with them in place, and its commits lack them."""

import os
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.git.command import Git, records
from orchestrator.ledger.ledger import Ledger

MOST_RECORDED = 2_000


@dataclass(frozen=True, slots=True)
class Uncommitted:
    """What differed from a commit when a run began or went on. Paths are from the top of the repository."""

    commit: str | None
    paths: list[str]


def record_uncommitted(ledger: Ledger) -> None:
    """So that an edit is remembered even if it is stashed or dropped before `commit`."""
    with suppress(InputError):  # The workspace need not be in a repository.
        git = Git(Path(ledger.setup.root))
        ours = {git.prefix + path for path in ledger.batches.changed_paths()}
        paths = [path for path in _dirty(git) if path not in ours][:MOST_RECORDED]
        found, known = Uncommitted(git.commit_at("HEAD"), paths), _recorded(ledger)
        if paths and found not in known:
            ledger.put("uncommitted", [asdict(each) for each in (*known, found)])


def left_uncommitted(git: Git, ledger: Ledger, commit: str) -> list[str]:
    """The files that were edited while the run's checks passed, and whose edits `commit` lacks."""
    dirty = set(_dirty(git))
    if commit != git.commit_at("HEAD"):
        dirty &= _differing(git, commit)
    stopped = ledger.get("stopped")
    left = {path for path in dirty if stopped is None or _saved_at(git.top / path) <= stopped}
    tree = git.tree(commit)
    for each in _recorded(ledger):
        # A rebase may have dropped that commit.
        earlier = git.tree(each.commit and git.commit_at(each.commit))
        left |= {path for path in each.paths if path in dirty or earlier.get(path) == tree.get(path)}
    return sorted(left)


def _recorded(ledger: Ledger) -> list[Uncommitted]:
    return [Uncommitted(**each) for each in ledger.get("uncommitted", [])]


def _dirty(git: Git) -> list[str]:
    """Tracked files first. The user's index is left as it is."""
    output = git.run("--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    return [record[3:] for record in records(output)]


def _differing(git: Git, commit: str) -> set[str]:
    with tempfile.TemporaryDirectory(prefix="orchestrator-") as folder:
        index = Path(folder, "index")
        git.run("read-tree", commit, index=index)
        return set(records(git.run("ls-files", "-z", "--modified", "--others", "--exclude-standard", index=index)))


def _saved_at(file: Path) -> float:
    """For a deleted file, that is when its folder last changed."""
    return next(path for path in (file, *file.parents) if os.path.lexists(path)).lstat().st_mtime
