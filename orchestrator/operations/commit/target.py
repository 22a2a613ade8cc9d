"""The branch that commits go on, and the writing of them."""

from collections.abc import Iterator, Mapping, Sequence

from orchestrator.core.errors import InputError
from orchestrator.core.frozen import frozen
from orchestrator.git.command import Git, joined
from orchestrator.operations.commit.replay import Files

UNDER_WAY = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
HEADS = "refs/heads/"
ELSEWHERE = "or commit to another branch with --branch NAME"


@frozen
class Target:
    ref: str
    label: str
    old: str | None
    """Where the ref points now."""
    tip: str | None
    """The parent of the first new commit."""


@frozen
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
    require_name(git, name)
    require_free(git, [name])
    old = git.commit_at(HEADS + name)
    others = (each for each in branches(git) if each.startswith(f"{name}/") or name.startswith(f"{each}/"))
    if blocker := next(others, None):
        raise InputError(f"Git cannot have a branch {name} beside the branch {blocker}. Give --branch another name.")
    return Target(HEADS + name, name, old, old or git.commit_at("HEAD"))


def require_name(git: Git, name: str) -> None:
    if name.startswith("-") or name in ("HEAD", "@") or git.ask("check-ref-format", HEADS + name) is None:
        raise InputError(f"{name!r} cannot be the name of a git branch. Use one like orchestrator/rename.")


def require_free(git: Git, names: Sequence[str]) -> None:
    lines = git.line("worktree", "list", "--porcelain").split("\n")
    if name := next((name for name in names if f"branch {HEADS}{name}" in lines), None):
        raise InputError(f"Branch {name} is checked out. Leave out --branch to commit on HEAD, or name another one.")


def branches(git: Git, merged_into: str | None = None) -> dict[str, str]:
    """Each one's tip, by its name."""
    options = [f"--merged={merged_into}"] if merged_into else []
    lines = git.line("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", *options, HEADS).split("\n")
    return {name: tip for name, _, tip in (line.partition(" ") for line in lines if line)}


def require_identity(git: Git) -> None:
    if not (git.ask("var", "GIT_AUTHOR_IDENT") and git.ask("var", "GIT_COMMITTER_IDENT")):
        raise InputError(
            'git does not know who you are. Run `git config user.name "Your Name"` and '
            "`git config user.email you@example.com`, and try again."
        )


def write_trees(git: Git, start: str | None, steps: Sequence[Files]) -> Iterator[str]:
    """Gives the tree after each of these changes to `start`, made one upon the other."""
    stored = git.store(blob for files in steps for blob in files.values())
    with git.private_index(start) as index:
        for files in steps:
            git.stage({path: stored[blob] if blob else None for path, blob in files.items()}, index)
            yield git.line("write-tree", index=index)


def write_commits(git: Git, parent: str | None, drafts: Sequence[CommitDraft]) -> Iterator[str]:
    """Gives each commit's id. No ref points to them yet."""
    # Unlike `git commit`, commit-tree does not read this setting.
    signing = ["--gpg-sign"] if git.is_on("commit.gpgSign") else []
    for draft, tree in zip(drafts, write_trees(git, parent, [draft.files for draft in drafts]), strict=True):
        parents = ["-p", parent] if parent else []
        parent = git.line("commit-tree", *signing, *parents, tree, feed=draft.message.encode())
        yield parent


def move(git: Git, tips: Mapping[Target, str], reason: str) -> None:
    """The one step that makes the commits count. Git refuses all of it if any branch has moved meanwhile."""
    fields = (
        field
        for target, commit in tips.items()
        for field in ((f"update {target.ref}", commit, target.old) if target.old else (f"create {target.ref}", commit))
    )
    git.run("update-ref", "-m", reason, "-z", "--stdin", feed=joined(fields))
