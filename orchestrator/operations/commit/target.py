"""The branch that commits go on, and the writing of them."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.git.command import Git
from orchestrator.operations.commit.replay import Files

UNDER_WAY = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
ELSEWHERE = "or commit to another branch with --branch NAME"


@dataclass(frozen=True, slots=True)
class Target:
    ref: str
    label: str
    old: str | None
    """Where the ref points now."""
    tip: str | None
    """The parent of the first new commit."""


@dataclass(frozen=True, slots=True)
class CommitDraft:
    message: str
    files: Files


def at_head(git: Git) -> Target:
    for marker, what in UNDER_WAY.items():
        if (git.top / git.line("rev-parse", "--git-path", marker)).exists():
            raise InputError(f"A {what} is in progress in {git.top}. Finish or abort it, {ELSEWHERE}.")
    if git.run("ls-files", "--unmerged"):
        raise InputError(f"{git.top} has unresolved conflicts, which `git status` lists. Resolve them, {ELSEWHERE}.")
    head = git.commit_at("HEAD")
    return Target("HEAD", git.ask("symbolic-ref", "--quiet", "--short", "HEAD") or "the detached HEAD", head, head)


def at_branch(git: Git, name: str) -> Target:
    ref = f"refs/heads/{name}"
    if name.startswith("-") or name in ("HEAD", "@") or git.ask("check-ref-format", ref) is None:
        raise InputError(f"{name!r} cannot be the name of a git branch. Use one like orchestrator/rename.")
    if f"branch {ref}" in git.line("worktree", "list", "--porcelain").split("\n"):
        raise InputError(f"Branch {name} is checked out. Leave out --branch to commit on HEAD, or name another one.")
    old = git.commit_at(ref)
    return Target(ref, name, old, old or git.commit_at("HEAD"))


def write_commits(git: Git, parent: str | None, drafts: Sequence[CommitDraft]) -> Iterator[str]:
    """Gives each commit's id. No ref points to them yet."""
    if not (git.ask("var", "GIT_AUTHOR_IDENT") and git.ask("var", "GIT_COMMITTER_IDENT")):
        raise InputError(
            'git does not know who you are. Run `git config user.name "Your Name"` and '
            "`git config user.email you@example.com`, and try again."
        )
    # Unlike `git commit`, commit-tree does not read this setting.
    signing = ["--gpg-sign"] if git.is_on("commit.gpgSign") else []
    stored = git.store(blob for draft in drafts for blob in draft.files.values())
    with tempfile.TemporaryDirectory(prefix="orchestrator-") as folder:
        index = Path(folder, "index")
        git.run("read-tree", parent or "--empty", index=index)
        for draft in drafts:
            git.stage({path: stored[blob] if blob else None for path, blob in draft.files.items()}, index)
            tree, parents = git.line("write-tree", index=index), ["-p", parent] if parent else []
            parent = git.line("commit-tree", *signing, *parents, tree, feed=draft.message.encode())
            yield parent


def move(git: Git, target: Target, commit: str, reason: str) -> None:
    """The one step that makes the commits count. Git refuses it if the branch has moved meanwhile."""
    git.run("update-ref", "-m", reason, target.ref, commit, target.old or "")
