"""Moves the user's index along with HEAD, so that what they staged is all that shows as staged."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from orchestrator.core.errors import InputError, ItemError
from orchestrator.core.paths import folders_of
from orchestrator.git.command import Git, TreeEntry, joined, records
from orchestrator.operations.commit.replay import Files, Replay, combine


@contextmanager
def following(git: Git, replay: Replay) -> Iterator[None]:
    """The block moves HEAD. The index goes first: after a kill in between, the next try finds it done."""
    entries, tags = _listing(git)
    wanted = _wanted(git, replay, entries)
    stored = git.store(wanted.values())
    try:
        _stage(git, {path: stored[blob] if blob else None for path, blob in wanted.items()}, tags)
        yield
    except InputError:
        with suppress(InputError):
            _stage(git, {path: entries.get(path) for path in wanted}, tags)
        raise
    git.ask("update-index", "-q", "--refresh")


def _listing(git: Git) -> tuple[dict[str, TreeEntry], dict[str, str]]:
    entries, tags = {}, {}
    for record in records(git.run("ls-files", "--stage", "-v", "-z")):
        details, _, path = record.partition("\t")
        tags[path], mode, object_id, _ = details.split()
        entries[path] = TreeEntry(mode, object_id)
    return entries, tags


def _wanted(git: Git, replay: Replay, entries: dict[str, TreeEntry]) -> Files:
    changed = {path: blob for path, blob in replay.now.items() if blob != replay.start.get(path)}
    staged = git.read({path: entries[path] for path in changed if path in entries})
    wanted: Files = {}
    for path, new in changed.items():
        old, theirs = replay.start.get(path), staged.get(path)
        if theirs == old or (old is None and theirs and not theirs.data):  # The second is `git add --intent-to-add`.
            wanted[path] = new
        elif old and new and theirs:
            with suppress(ItemError):  # They staged other text for the same lines, and it stays as it is.
                wanted[path] = combine(old, new, theirs)
    for path, origin in replay.origins.items():
        old, new, theirs = replay.start.get(origin), changed.get(path), staged.get(origin)
        if old and new and theirs and theirs != old and path not in staged and replay.now[origin] is None:
            with suppress(ItemError):  # What they staged follows the file to its new name.
                wanted[path], wanted[origin] = combine(old, new, theirs), None
    # Git would drop, without a word, a staged file that is in the way of a new folder, and the reverse.
    staying = {path for path in entries if wanted.get(path, True)}
    folders = {folder for path in staying for folder in folders_of(path)}
    return {
        path: blob
        for path, blob in wanted.items()
        if blob is None or (path not in folders and staying.isdisjoint(folders_of(path)))
    }


def _stage(git: Git, entries: dict[str, TreeEntry | None], tags: dict[str, str]) -> None:
    git.stage(entries)
    # A new entry loses these marks.
    for mark, letters in (("--skip-worktree", "Ss"), ("--assume-unchanged", "hs")):
        if paths := [path for path, entry in entries.items() if entry and tags.get(path, "H") in letters]:
            git.run("update-index", mark, "-z", "--stdin", feed=joined(paths))
