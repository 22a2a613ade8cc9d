"""`commit`. Either every commit is made, or none."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import field
from pathlib import Path

from orchestrator.core.errors import Conflict, Interrupted
from orchestrator.core.events import Events
from orchestrator.core.frozen import frozen
from orchestrator.core.stop import Stop, interruptible
from orchestrator.core.wording import some
from orchestrator.git.command import FileStat, Git, GitFailed
from orchestrator.ledger.ledger import Ledger
from orchestrator.operations.commit.changesets import Changeset, paths_in
from orchestrator.operations.commit.index import following
from orchestrator.operations.commit.lists import store_skipped
from orchestrator.operations.commit.plan import Choices, CommitPlan, PlannedSlice
from orchestrator.operations.commit.slices import Slice
from orchestrator.operations.commit.target import (
    Target,
    move,
    require_free,
    require_identity,
    write_commits,
    write_trees,
)
from orchestrator.operations.commit.uncommitted import left_uncommitted
from orchestrator.operations.commit.verify import Judgement, verifications, verify_slices
from orchestrator.operations.consent import has_checks
from orchestrator.operations.open import locked_run, open_job, writing_to
from orchestrator.operations.options import Options, Watcher
from orchestrator.operations.status import what_is_missing
from orchestrator.workspace import files
from orchestrator.workspace.presence import returned_changes

DESCRIPTIONS = "pull-requests"
"""The folder, inside a run's folder, that has each slice's description."""


@frozen
class Commit:
    id: str
    subject: str


@frozen
class CommittedSlice:
    slice: Slice
    branch: str
    commits: list[Commit]
    """Those that this command has made."""
    changesets: list[Changeset]
    files: list[FileStat]
    """Both cover all that the slice has beyond its base, also from earlier commands. Paths start at git's top."""
    judgement: Judgement | None
    description: Path


@frozen
class Committed:
    run: str
    branch: str
    commits: list[Commit]
    files: int
    slices: list[CommittedSlice]
    """Empty without `--by`, `--only` or `--verify`."""
    left_out: dict[str, str]
    """The reason, by path from the workspace."""
    still_skipped: list[str]
    """The files that an earlier `--skip` keeps out."""
    later: list[str]
    """The files that `--only` has left."""
    missing: list[str]
    """Files whose committed change the workspace lacks."""
    uncommitted: list[str] = field(default_factory=list)
    """The user's edited files, which the run's checks saw and the commits lack."""


Describe = Callable[[Ledger, Choices, Sequence[CommittedSlice], str], list[str]]
"""Gives each slice's description. The last argument is the workspace's path from the repository's top."""


async def commit_run(
    name: str | None, choices: Choices, options: Options, watcher: Watcher, describe: Describe
) -> Committed:
    async with locked_run(name, options, watcher) as (folder, lock):
        with writing_to(folder, lock, watcher) as ledger, ExitStack() as until_moved:
            until_moved.enter_context(_nothing_committed_if_git_fails())
            git = Git(lock.root)
            commands = verifications(ledger, options, watcher) if choices.verify else []
            # The lists that planning stores are named by their content, so a stop leaves nothing half done.
            with interruptible(watcher.stop):
                plan = CommitPlan(git, ledger, choices, Events(watcher.emit).notice)
                missing = _require_committable(git, ledger, plan, choices)
            planned = [each for each in plan.slices if each.drafts or (choices.verify and not each.is_empty)]
            judgements: Sequence[Judgement | None] = [None] * len(planned)
            if commands and planned:
                async with open_job(ledger, ledger.setup, lock, options, watcher) as job:
                    judgements = await verify_slices(job, git, commands, plan, planned)
            slices = _write(git, ledger, choices, planned, judgements, watcher.stop)
            described = slices if choices.has_slices else []
            with interruptible(watcher.stop):
                texts = describe(ledger, choices, described, git.prefix) if described else []
            _save_descriptions(described, texts)
            tips = {each.target: it.commits[-1].id for each, it in zip(planned, slices, strict=True) if it.commits}
            if tips:
                with following(git, plan.replays[plan.target.tip]) if choices.branch is None else nullcontext():
                    move(git, tips, f"orchestrator commit {ledger.name}")
                    until_moved.close()
            elif plan.selection.to_remember:
                store_skipped(ledger.folder, plan.target.label, plan.selection.to_remember)
            return Committed(
                run=ledger.name,
                branch=plan.target.label,
                commits=[commit for each in slices for commit in each.commits],
                files=len({path for each in planned for path in each.files}),
                slices=described,
                left_out=_left_out(git, plan),
                still_skipped=sorted(plan.selection.still_skipped),
                later=sorted(plan.selection.later),
                missing=missing,
                uncommitted=_uncommitted(git, ledger, plan, tips.get(plan.target), missing) if tips else [],
            )


@contextmanager
def _nothing_committed_if_git_fails() -> Iterator[None]:
    try:
        yield
    except GitFailed as error:
        raise GitFailed(f"Nothing was committed, because {error}") from None


def _require_committable(git: Git, ledger: Ledger, plan: CommitPlan, choices: Choices) -> list[str]:
    """Raises if the plan cannot be committed. Returns the files whose planned change the workspace lacks."""
    conflicts = {path: why for replay in plan.replays.values() for path, why in replay.conflicts.items()}
    touched = {path for each in plan.slices for path in each.files}
    wanted = {path.removeprefix(git.prefix) for path in touched.union(conflicts)}
    missing = [path for path in what_is_missing(ledger)[0] if path in wanted]
    if choices.branch is None:
        _require_in_work_tree(missing, [path for path in returned_changes(ledger) if path in wanted])
    if conflicts:
        listed = "".join(f"\n  {path.removeprefix(git.prefix)}: {why}" for path, why in sorted(conflicts.items()))
        raise Conflict(
            f"Nothing was committed, because the run's changes do not fit onto {plan.target.label}:{listed}\n"
            "Commit those files yourself first, or leave each out with --skip PATH."
        )
    if choices.has_slice_branches:
        require_free(git, [each.target.label for each in plan.slices if each.drafts])
    if touched:
        require_identity(git)
    return missing


def _require_in_work_tree(missing: list[str], returned: list[str]) -> None:
    """Otherwise HEAD would move away from the files, and they would look like the user's edits."""
    ways = (
        "If it is on another branch or in a stash, go back to it and try again. "
        "Or leave each file out with --skip PATH, or commit to another branch with --branch NAME."
    )
    if missing:
        raise Conflict(f"Nothing was committed, because the run's change is not here: {some(missing)}.\n{ways}")
    if returned:
        raise Conflict(f"Nothing was committed, because the undo is not here: {some(returned)}.\n{ways}")


def _write(
    git: Git,
    ledger: Ledger,
    choices: Choices,
    planned: Sequence[PlannedSlice],
    judgements: Sequence[Judgement | None],
    stop: Stop,
) -> list[CommittedSlice]:
    """Writes the commits, one upon the other where slices share a branch. No ref points to them yet."""
    tips: dict[Target, str | None] = {each.target: each.target.tip for each in planned}
    slices = []
    for each, judgement in zip(planned, judgements, strict=True):
        parent, commits = tips[each.target], []
        for draft, name in zip(each.drafts, write_commits(git, parent, each.drafts), strict=True):
            if stop.asked:
                raise Interrupted("Stopped. Nothing was committed.")
            commits.append(Commit(name, draft.message.partition("\n")[0]))
            tips[each.target] = name
        tip = tips[each.target] or ""
        stats = git.differences(each.base if choices.has_slice_branches else parent, tip) if choices.has_slices else []
        name = each.target.label if choices.has_slice_branches else f"{each.slice.name}-{tip[:10]}"
        description = ledger.folder / DESCRIPTIONS / f"{name}.md"
        slices.append(CommittedSlice(each.slice, each.target.label, commits, each.whole, stats, judgement, description))
    return slices


def _save_descriptions(slices: Sequence[CommittedSlice], texts: Sequence[str]) -> None:
    for each, text in zip(slices, texts, strict=True):
        each.description.parent.mkdir(parents=True, exist_ok=True)
        with files.replacing(each.description) as stream:
            stream.write(text)


def _left_out(git: Git, plan: CommitPlan) -> dict[str, str]:
    reasons = {path.removeprefix(git.prefix): why for it in plan.replays.values() for path, why in it.left_out.items()}
    return dict(sorted((reasons | dict.fromkeys(plan.selection.skipped, "skipped")).items()))


def _uncommitted(git: Git, ledger: Ledger, plan: CommitPlan, commit: str | None, missing: list[str]) -> list[str]:
    """The user's edited files that the checks saw and `commit` lacks. That is None if each slice has a branch."""
    setup = ledger.setup
    if not any(has_checks(step.recipe) for step in ledger.steps):
        return []
    ours = {*missing, *plan.outputs.values(), *plan.selection.later, os.path.relpath(setup.recipe_path, setup.root)}
    if commit is None:
        everything = {path: blob for each in plan.slices for path, blob in each.files.items()}
        (commit,) = write_trees(git, plan.target.tip, [everything])
        ours |= {path for each in plan.slices for path in paths_in(each.whole) - paths_in(each.lacking)}
    paths = (os.path.relpath(git.top / path, setup.root) for path in left_uncommitted(git, ledger, commit))
    return [path for path in paths if path not in ours]
