"""`--by` with `--branch`: which branch each slice goes on, given those that earlier calls have made."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import reduce
from operator import or_, sub
from pathlib import Path

from orchestrator.core.errors import Conflict, InputError
from orchestrator.core.frozen import frozen
from orchestrator.core.wording import some
from orchestrator.git.command import Git
from orchestrator.operations.commit.changesets import (
    Changeset,
    PlannedChange,
    RunChanges,
    changes_in,
    narrowed,
    paths_in,
    within,
)
from orchestrator.operations.commit.lists import ChangeList
from orchestrator.operations.commit.slices import Area, Slice, as_name, cut, slice_of
from orchestrator.operations.commit.target import HEADS, Target, branches, require_name
from orchestrator.operations.commit.trailers import BranchContents

Chooser = Callable[[Sequence[Changeset]], list[Changeset]]


@frozen
class OpenBranch:
    """A slice's branch that has not been merged: it has commits of the run that HEAD lacks."""

    title: str
    """The title of its slice, as its latest commit has it."""
    held: BranchContents
    paths: set[str]
    """The files for which it has changes that HEAD lacks."""
    undone: list[Changeset]
    """Those of its changes that have been undone since they were committed."""
    behind: set[str]
    """The files that the run's commits on HEAD have changed since the branch left HEAD."""


class SliceBranches:
    def __init__(self, git: Git, prefix: str, run_folder: Path, run: RunChanges, left: Sequence[Changeset]) -> None:
        """`left` is what HEAD lacks of the run."""
        require_name(git, prefix)
        self._git, self._prefix, self._run_folder, self._run = git, f"{prefix}/", run_folder, run
        self._base, everything = git.commit_at("HEAD"), branches(git)
        if blocker := next((name for name in everything if self._prefix.startswith(f"{name}/")), None):
            raise InputError(
                f"The slices' branches would be {prefix}/..., and git cannot have those beside the branch {blocker}. "
                f"Give --branch another name, such as {as_name(prefix)}-slices."
            )
        current = git.ask("symbolic-ref", "--quiet", "--short", "HEAD") or ""
        if current == prefix or current.startswith(self._prefix):
            raise InputError(
                f"Each slice's branch starts at HEAD, and that is {current} now. Switch to the branch that the pull "
                "requests are for, or give --branch another name."
            )
        self._tips = {name: tip for name, tip in everything.items() if _folded(name).startswith(_folded(self._prefix))}
        self._merged = set(branches(git, merged_into=self._base)) if self._base else set()
        ours = [name for name in self._tips if name.startswith(self._prefix) and name not in self._merged]
        self._left = left
        self.open = {name: branch for name in ours if (branch := self._open(name, left))}

    def _open(self, name: str, left: Sequence[Changeset]) -> OpenBranch | None:
        git, folder, tip = self._git, self._run_folder, self._tips[name]
        own = BranchContents(git, folder, tip, beyond=self._base)
        if own.unlisted or own.unlisted_skips:
            raise Conflict(
                f"Nothing was committed, because the run's folder does not say what {name} holds. Put back its "
                "commits/ folder, or delete that branch, or start afresh with another name for --branch."
            )
        if not own.commits:
            return None
        held, newer = BranchContents(git, folder, tip), BranchContents(git, folder, self._base, beyond=tip)
        undone = list(self._run.undone(held))
        paths = {path for change in changes_in(left) if _is_on_branch(change, own) for path in change.paths}
        for change in changes_in(undone):
            if change.undoes in own.commits and not change.is_in(newer):
                paths.update(change.paths)
        for each in left:
            if each.batch is None and own.results.get(each.step) not in (None, newer.results.get(each.step)):
                paths |= paths_in([each])
        if newer.commits and not paths:
            return None  # It has been squashed or rebased onto HEAD.
        return OpenBranch(own.slice_title, held, paths, undone, self._run.paths_held(newer))

    def undone(self) -> list[Changeset]:
        return [each for branch in self.open.values() for each in branch.undone]

    def skipped(self, on_head: ChangeList) -> ChangeList:
        """What HEAD or an open branch has skipped, and no branch has taken since."""
        held = [branch.held for branch in self.open.values()]
        skipped = reduce(or_, (each.skipped for each in held), on_head)
        return reduce(sub, (commit.listed for each in held for commit in each.commits.values()), skipped)

    def assign(self, sets: Sequence[set[str]], area_of: Callable[[str], Area]) -> dict[Slice, Target]:
        """Files stay on the branch that has earlier changes to them, or merging both branches would clash."""
        paths_on: dict[str, set[str]] = defaultdict(set)
        new = []
        for paths in sets:
            if name := self._branch_with(paths):
                paths_on[name] |= paths
            else:
                new.append(paths)
        # A slice that is called exactly like its folder has the first claim to that name.
        for piece in sorted(cut(new, area_of), key=lambda each: each.title != f"{each.name}/"):
            name = next((name for name, branch in self.open.items() if branch.title == piece.title), None)
            paths_on[name or self._free_name(piece.name, paths_on)] |= piece.paths
        placed = {}
        for name, paths in sorted(paths_on.items()):
            branch, tip = self.open.get(name), self._tips.get(name)
            piece = slice_of(paths, map(area_of, paths | branch.paths if branch else paths))
            placed[piece] = Target(HEADS + name, name, tip, tip if branch else self._base)
        return placed

    def _branch_with(self, paths: set[str]) -> str | None:
        names = [name for name, branch in self.open.items() if not branch.paths.isdisjoint(paths)]
        if len(names) > 1:
            raise Conflict(
                f"Nothing was committed, because these files go together, and {' and '.join(names)} each have "
                f"earlier changes to them: {some(sorted(paths))}.\n"
                "Merge or delete those branches first, or start afresh with another name for --branch."
            )
        return names[0] if names else None

    def _free_name(self, wanted: str, given: Collection[str]) -> str:
        """A branch that HEAD contains can be moved forward. Any other is someone else's, and is left alone."""
        depth, name, number = self._prefix.count("/") + 1, self._prefix + wanted, 1
        taken = {_folded("/".join(each.split("/")[:depth])) for each in (*self._tips, *given)}
        while _folded(name) in taken and not (name in self._merged and name not in given):
            number += 1
            name = f"{self._prefix}{wanted}-{number}"
        return name

    def lacking(self, name: str, wanted: list[Changeset], choose: Chooser) -> list[Changeset]:
        """What is to go on an open branch. `wanted` is what HEAD lacks of its slice."""
        branch = self.open[name]
        lacking = choose(self._run.left(branch.held))
        unknown = (change for change in changes_in(wanted) if change.undoes and not change.is_in(branch.held))
        if behind := sorted(branch.behind & paths_in(lacking).union(*(change.paths for change in unknown))):
            raise Conflict(
                f"Nothing was committed, because HEAD has changes of this run that {name} lacks, in "
                f"{some(behind)}.\nMerge HEAD into that branch first, or start afresh with another name for --branch."
            )
        return lacking

    def with_earlier(self, name: str, wanted: list[Changeset]) -> list[Changeset]:
        """All that an open branch will have and HEAD lacks."""
        branch, keys = self.open[name], {(change.key, change.file.path) for change in changes_in(wanted)}

        def is_on_it(change: PlannedChange) -> bool:
            is_earlier = change.file.path in branch.paths and (not change.item or _is_on_branch(change, branch.held))
            return is_earlier or (change.key, change.file.path) in keys

        return narrowed(within(self._left, branch.paths | paths_in(wanted)), is_on_it)


def _is_on_branch(change: PlannedChange, held: BranchContents) -> bool:
    if change.undoes and change.item:
        return held.takes_back(change.batch, change.item.number, change.key[1])
    return change.is_in(held)


def _folded(name: str) -> str:
    """Branches are files, and on macOS these would be the same one."""
    return unicodedata.normalize("NFC", name).casefold()
