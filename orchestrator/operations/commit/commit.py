"""`commit`. Either every commit is made, or none."""

import os
import posixpath
import re
import textwrap
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.core.errors import Conflict, InputError, Interrupted
from orchestrator.core.stop import interruptible
from orchestrator.core.wording import some
from orchestrator.git.command import Git
from orchestrator.ledger.database import storable
from orchestrator.ledger.ledger import Ledger
from orchestrator.operations.commit.changesets import Changeset, CommittedParts, changesets_left, spans
from orchestrator.operations.commit.index import following
from orchestrator.operations.commit.replay import Files, Replay
from orchestrator.operations.commit.target import CommitDraft, at_branch, at_head, move, write_commits
from orchestrator.operations.commit.uncommitted import left_uncommitted
from orchestrator.operations.consent import has_checks
from orchestrator.operations.open import locked_run, writing_to
from orchestrator.operations.options import Options, Watcher
from orchestrator.operations.status import what_is_missing
from orchestrator.sinks.output_file import has_output_file, output_file
from orchestrator.workspace.presence import returned_changes
from orchestrator.workspace.workspace import Workspace

SUBJECT_WIDTH = 72
SENTENCE_END = re.compile(r"(?<!\.\w)\. (?=[A-Z])")  # Not after "e.g."
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@dataclass(frozen=True, slots=True)
class Choices:
    squash: bool = False
    branch: str | None = None
    skip: Sequence[str] = ()
    """Paths from the workspace."""


@dataclass(frozen=True, slots=True)
class Commit:
    id: str
    subject: str


@dataclass(frozen=True, slots=True)
class Committed:
    run: str
    branch: str
    commits: list[Commit] = field(default_factory=list)
    files: int = 0
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason, by path from the workspace."""
    missing: list[str] = field(default_factory=list)
    """Files whose committed change the workspace lacks."""
    uncommitted: list[str] = field(default_factory=list)
    """The user's edited files, which the run's checks saw and the commits lack."""


async def commit_run(name: str | None, choices: Choices, options: Options, watcher: Watcher) -> Committed:
    async with locked_run(name, options, watcher) as (folder, lock):
        with writing_to(folder, lock, watcher) as ledger:
            return _commit(Git(lock.root), ledger, choices, watcher)


def _commit(git: Git, ledger: Ledger, choices: Choices, watcher: Watcher) -> Committed:
    target = at_head(git) if choices.branch is None else at_branch(git, choices.branch)
    outputs = _outputs(ledger)
    skipped = {git.prefix + _known(ledger, path, outputs.values()) for path in choices.skip}
    changesets = changesets_left(git, target.tip, ledger, outputs)
    replay = Replay(git, target.tip, changesets, skipped)
    with interruptible(watcher.stop):
        drafts = _drafts(ledger, changesets, replay, choices.squash)
        lacking = what_is_missing(ledger)[0]
    touched = {path for draft in drafts for path in draft.files}
    wanted = {path.removeprefix(git.prefix) for path in touched.union(replay.conflicts)}
    missing = [path for path in lacking if path in wanted]
    if choices.branch is None:
        _require_in_work_tree(missing, [path for path in returned_changes(ledger) if path in wanted])
    if replay.conflicts:
        listed = "".join(
            f"\n  {path.removeprefix(git.prefix)}: {why}" for path, why in sorted(replay.conflicts.items())
        )
        raise Conflict(
            f"Nothing was committed, because the run's changes do not fit onto {target.label}:{listed}\n"
            "Commit those files yourself first, or leave each out with --skip PATH."
        )
    commits = []
    for draft, name in zip(drafts, write_commits(git, target.tip, drafts) if drafts else (), strict=True):
        if watcher.stop.asked:
            raise Interrupted("Stopped. Nothing was committed.")
        commits.append(Commit(name, draft.message.partition("\n")[0]))
    if commits:
        with following(git, replay) if choices.branch is None else nullcontext():
            move(git, target, commits[-1].id, f"orchestrator commit {ledger.name}")
    left_out = {path.removeprefix(git.prefix): why for path, why in sorted(replay.left_out.items())}
    uncommitted = _uncommitted(git, ledger, commits[-1].id, [*missing, *outputs.values()]) if commits else []
    return Committed(ledger.name, target.label, commits, len(touched), left_out, missing, uncommitted)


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


def _uncommitted(git: Git, ledger: Ledger, commit: str, known: list[str]) -> list[str]:
    setup = ledger.setup
    if not any(has_checks(step.recipe) for step in ledger.steps):
        return []
    paths = (os.path.relpath(git.top / path, setup.root) for path in left_uncommitted(git, ledger, commit))
    ours = {*known, os.path.relpath(setup.recipe_path, setup.root)}
    return [path for path in paths if path not in ours]


def _outputs(ledger: Ledger) -> dict[int, str]:
    workspace, outputs = Workspace(Path(ledger.setup.root)), {}
    for step in ledger.steps:
        if not has_output_file(step.recipe):
            continue
        if problem := step.step_state.output_problem:
            raise Conflict(f"Nothing was committed. {problem}")
        outputs[step.index] = output_file(step.recipe, workspace).relative_to(workspace.root).as_posix()
    return outputs


def _known(ledger: Ledger, given: str, outputs: Collection[str]) -> str:
    path = posixpath.normpath(given)
    if not ledger.batches.has_ever_changed(path) and path not in outputs:
        raise InputError(f"--skip {given}: the run has not changed such a file. Give its path from the workspace.")
    return path


def _drafts(ledger: Ledger, changesets: Sequence[Changeset], replay: Replay, squash: bool) -> list[CommitDraft]:
    holding, drafts = CommittedParts(), []
    for each in changesets:
        # A changeset that changes nothing is named in the next commit, so that it is not tried again.
        holding.add(each.holding)
        if (files := replay.apply(each)) and not squash:
            task = ledger.steps[each.step].recipe.task
            drafts.append(CommitDraft(_message(task, each.title, [each.note], holding.trailers(ledger.name)), files))
            holding = CommittedParts()
    net: Files = {path: blob for path, blob in replay.now.items() if blob != replay.start.get(path)}
    if not (squash and net):
        return drafts
    return [CommitDraft(_squashed_message(ledger, changesets, holding), net)]


def _squashed_message(ledger: Ledger, changesets: Sequence[Changeset], holding: CommittedParts) -> str:
    titles = list(dict.fromkeys(each.title for each in changesets if not each.holding.batches))
    if holding.batches:
        titles.append(f"{'batches' if len(holding.batches) > 1 else 'batch'} {spans(holding.batches)}")
    notes = [f"In one commit: {'; '.join(titles)}."]
    steps = [ledger.steps[index] for index in sorted({each.step for each in changesets})]
    task = steps[0].recipe.task
    if len(steps) > 1:
        task = f"Steps {', '.join(step.step_name or '' for step in steps)}"
        notes[:0] = [f"{step.step_name}: {' '.join(step.recipe.task.split())}" for step in steps]
    return _message(task, "", notes, holding.trailers(ledger.name))


def _message(task: str, title: str, notes: list[str], trailers: str) -> str:
    task = " ".join(CONTROLS.sub(" ", storable(task)).split())
    ending = f" ({title})" if title else ""
    subject, room = SENTENCE_END.split(task)[0].removesuffix("."), SUBJECT_WIDTH - len(ending)
    if len(subject) > room:
        subject = subject[: room - 3].rsplit(" ", 1)[0] + "..."
    body = [CONTROLS.sub(" ", note) for note in notes]
    if subject != task.removesuffix("."):
        body.insert(0, task)
    paragraphs = [textwrap.fill(text, SUBJECT_WIDTH, break_long_words=False, break_on_hyphens=False) for text in body]
    return storable("\n\n".join([subject + ending, *paragraphs, trailers]))
