"""Works out which commits go on which branches. Nothing in the repository is written yet."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from orchestrator.core.errors import Conflict
from orchestrator.core.events import Notify
from orchestrator.core.frozen import frozen
from orchestrator.core.wording import some
from orchestrator.git.command import Git
from orchestrator.ledger.ledger import Ledger
from orchestrator.operations.commit.branches import SliceBranches
from orchestrator.operations.commit.changesets import Changeset, RunChanges, changes_in, list_of, within
from orchestrator.operations.commit.lists import ChangeList, load_skipped
from orchestrator.operations.commit.messages import batch_message, slice_message, squashed_message
from orchestrator.operations.commit.replay import Files, Replay
from orchestrator.operations.commit.selection import Selection, files_named
from orchestrator.operations.commit.slices import By, Slice, area_finder, as_name, cut, imported_first
from orchestrator.operations.commit.target import CommitDraft, Target, at_branch, at_head
from orchestrator.operations.commit.trailers import BranchContents, CommitContents
from orchestrator.sinks.output.file import has_output_file, output_file
from orchestrator.workspace.workspace import Workspace


@frozen
class Choices:
    """The flags of `commit`."""

    squash: bool = False
    branch: str | None = None
    skip: Sequence[str] = ()
    only: Sequence[str] = ()
    """Like `skip`: paths, folders or globs."""
    by: By | None = None
    verify: bool = False

    @property
    def has_slices(self) -> bool:
        return bool(self.by or self.only or self.verify)

    @property
    def has_slice_branches(self) -> bool:
        return self.by is not None and self.branch is not None


@dataclass
class PlannedSlice:
    """Without `--by`, all that is chosen is one slice."""

    slice: Slice
    target: Target
    base: str | None
    """The commit that a pull request would compare it with."""
    whole: list[Changeset]
    """What it has that the base lacks."""
    lacking: list[Changeset]
    """What its branch lacks. An earlier call may have put the rest there."""
    drafts: list[CommitDraft] = field(default_factory=list)

    @property
    def files(self) -> Files:
        return {path: blob for draft in self.drafts for path, blob in draft.files.items()}

    @property
    def is_empty(self) -> bool:
        return not self.drafts and self.base == self.target.tip


class CommitPlan:
    def __init__(self, git: Git, ledger: Ledger, choices: Choices, notice: Notify) -> None:
        self._git, self._ledger, self._choices, self._notice = git, ledger, choices, notice
        self.target = self._target()
        """If each slice gets a branch, this is the commit at which those start."""
        self.outputs = _outputs(ledger)
        self.slices, self.selection = self._cut()
        self.replays = {tip: self._replay_at(tip) for tip in {each.target.tip for each in self.slices if each.lacking}}
        """Slices share no file, so those that start at one commit share its replay."""
        for planned in self.slices:
            if planned.lacking:
                planned.drafts = self._drafts(planned, self.replays[planned.target.tip])

    def whole_change(self) -> Files:
        """All that the run would change on the target, whatever is chosen."""
        changes = list(changes_in(self._left))
        return Replay(self._git, self.target.tip, changes).apply(changes)

    def _replay_at(self, tip: str | None) -> Replay:
        lacking = (changeset for each in self.slices if each.target.tip == tip for changeset in each.lacking)
        return Replay(self._git, tip, list(changes_in(lacking)))

    def _target(self) -> Target:
        git, branch = self._git, self._choices.branch
        if branch is None:
            return at_head(git)
        if self._choices.by:
            return Target("", f"{branch}/*", None, git.commit_at("HEAD"))
        return at_branch(git, branch)

    def _cut(self) -> tuple[list[PlannedSlice], Selection]:
        git, ledger, choices, target = self._git, self._ledger, self._choices, self.target
        skip = files_named("--skip", choices.skip, ledger, self.outputs.values())
        only = files_named("--only", choices.only, ledger, self.outputs.values())
        area_of = area_finder(choices.by, git, target.tip, self._notice) if choices.by else None
        run, held = RunChanges(ledger, self.outputs), BranchContents(git, ledger.folder, target.tip)
        self._require_lists(held)
        self._left = left = run.left(held)
        branches = (
            SliceBranches(git, choices.branch or "", ledger.folder, run, left) if choices.has_slice_branches else None
        )
        undone, earlier = [], held.skipped | load_skipped(ledger.folder, target.label)
        if branches:
            undone, earlier = branches.undone(), branches.skipped(earlier)
        selection = Selection([*undone, *left], only, skip, earlier - self._committed_by_hand(earlier))
        selection.tell(self._notice)
        chosen = selection.of(left)
        if area_of is None:
            piece = Slice(", ".join(choices.only) or "all changes", as_name(" ".join(choices.only)))
            return [PlannedSlice(piece, target, target.tip, chosen, chosen)], selection
        sets, slices = selection.sets, []
        targets = branches.assign(sets, area_of) if branches else dict.fromkeys(cut(sets, area_of), target)
        for piece in imported_first(list(targets), chosen):
            branch, wanted = targets[piece], within(chosen, piece.paths)
            if branches and branch.label in branches.open:
                lacking = branches.lacking(branch.label, wanted, partial(_chosen_in, selection, piece))
                base = git.ask("merge-base", "HEAD", branch.ref)
                slices.append(PlannedSlice(piece, branch, base, branches.with_earlier(branch.label, wanted), lacking))
            else:
                slices.append(PlannedSlice(piece, branch, target.tip, wanted, wanted))
        return slices, selection

    def _committed_by_hand(self, skipped: ChangeList) -> ChangeList:
        """A skipped change that the user has committed since no longer holds its file back."""
        if not (changes := [change for change in changes_in(self._left) if change.is_on(skipped)]):
            return ChangeList()
        replay = Replay(self._git, self.target.tip, changes)
        lacking = {*replay.apply(changes), *replay.conflicts, *replay.left_out}
        return list_of([each for each in changes if lacking.isdisjoint(self._git.prefix + it for it in each.paths)])

    def _require_lists(self, held: BranchContents) -> None:
        if held.unlisted_skips and not self._choices.only:
            raise Conflict(
                f"Nothing was committed, because the run's folder does not say what --skip left out of "
                f"{some(held.unlisted_skips)}. Put back its commits/ folder, or name the files to commit with --only."
            )
        if held.unlisted:
            self._notice(
                f"The run's folder does not say what these commits hold: {some(held.unlisted)}. It may be an older "
                "copy. Their changes count as committed by hand, so an undo of them is yours to commit."
            )

    def _drafts(self, planned: PlannedSlice, replay: Replay) -> list[CommitDraft]:
        ledger, changesets, skipped = self._ledger, planned.lacking, self.selection.to_remember
        if self._choices.by or self._choices.squash:
            if not (files := replay.apply(changes_in(changesets))):
                return []
            if self._choices.by:
                return [CommitDraft(slice_message(ledger, changesets, planned.slice, skipped), files)]
            return [CommitDraft(squashed_message(ledger, changesets, skipped), files)]
        contents, drafts = CommitContents(skipped=skipped), []
        for each in changesets:
            # A changeset that changes nothing is named in the next commit, so that it is not tried again.
            contents.add(each.contents)
            if files := replay.apply(each.changes):
                drafts.append(CommitDraft(batch_message(ledger, each, contents), files))
                contents = CommitContents()
        return drafts


def _chosen_in(selection: Selection, piece: Slice, changesets: Sequence[Changeset]) -> list[Changeset]:
    return selection.of(within(changesets, piece.paths))


def _outputs(ledger: Ledger) -> dict[int, str]:
    workspace, outputs = Workspace(Path(ledger.setup.root)), {}
    for step in ledger.steps:
        if not has_output_file(step.recipe):
            continue
        if problem := step.step_state.output_problem:
            raise Conflict(f"Nothing was committed. {problem}")
        outputs[step.index] = output_file(step.recipe, workspace).relative_to(workspace.root).as_posix()
    return outputs
