"""`--by` with `--branch`: which branch each part goes on, given those that earlier calls have made."""

import itertools
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.core.errors import Conflict, InputError
from orchestrator.core.wording import some
from orchestrator.git.command import Git
from orchestrator.operations.commit.changesets import Change, Changeset, RunChanges, changes_in, paths_in
from orchestrator.operations.commit.parts import Area, Part, as_name, cut
from orchestrator.operations.commit.target import HEADS, Target, branches, require_name
from orchestrator.operations.commit.trailers import Holdings

Chooser = Callable[[Sequence[Changeset]], list[Changeset]]


@dataclass(frozen=True, slots=True)
class OpenBranch:
    """It has commits of the run that HEAD lacks."""

    target: Target
    title: str
    held: Holdings
    paths: set[str]
    """The files for which it has changes that HEAD lacks."""
    undone: list[Changeset]
    """What of that has been undone since."""
    behind: set[str]
    """The files that the run's commits on HEAD have changed since the two parted."""


class PartBranches:
    def __init__(self, git: Git, prefix: str, run_folder: Path, run: RunChanges, left: Sequence[Changeset]) -> None:
        """`left` is what HEAD lacks."""
        require_name(git, prefix)
        self._git, self._prefix, self._run_folder, self._run = git, f"{prefix}/", run_folder, run
        self._base, everything = git.commit_at("HEAD"), branches(git)
        if blocker := next((name for name in everything if self._prefix.startswith(f"{name}/")), None):
            raise InputError(
                f"The parts' branches would be {prefix}/..., and git cannot have those beside the branch {blocker}. "
                f"Give --branch another name, such as {as_name(prefix)}-parts."
            )
        current = git.ask("symbolic-ref", "--quiet", "--short", "HEAD") or ""
        if current == prefix or current.startswith(self._prefix):
            raise InputError(
                f"Each part's branch starts at HEAD, and that is {current} now. Switch to the branch that the pull "
                "requests are for, or give --branch another name."
            )
        self._tips = {name: tip for name, tip in everything.items() if _folded(name).startswith(_folded(self._prefix))}
        self._merged = set(branches(git, merged_into=self._base)) if self._base else set()
        ours = [name for name in self._tips if name.startswith(self._prefix) and name not in self._merged]
        self.open = [branch for name in ours if (branch := self._open(name, left))]

    def _open(self, name: str, left: Sequence[Changeset]) -> OpenBranch | None:
        git, folder, tip = self._git, self._run_folder, self._tips[name]
        own = Holdings(git, folder, tip, beyond=self._base)
        if not own.commits:
            return None
        held, newer = Holdings(git, folder, tip), Holdings(git, folder, self._base, beyond=tip)
        undone = list(self._run.undone(held))
        paths = {path for change in changes_in(left) if _is_done(change, own) for path in change.paths}
        for change in changes_in(undone):
            if change.undoes in own.commits and not change.is_in(newer):
                paths.update(change.paths)
        for each in left:
            if each.batch is None and own.results.get(each.step) not in (None, newer.results.get(each.step)):
                paths |= paths_in([each])
        if newer.commits and not paths:
            return None  # It has been squashed or rebased onto HEAD.
        title = own.part or name
        return OpenBranch(Target(HEADS + name, name, tip, tip), title, held, paths, undone, self._run.paths_held(newer))

    def assign(self, sets: Sequence[set[str]], area_of: Callable[[str], Area]) -> list[tuple[Part, Target]]:
        """Files stay on the branch that has earlier changes to them, or merging both branches would clash."""
        parts = {each.target.label: Part(each.title, as_name(each.target.label)) for each in self.open}
        branch_of: dict[str, set[str]] = {}
        for branch in self.open:
            for path in branch.paths:
                branch_of.setdefault(path, set()).add(branch.target.label)
        new = []
        for paths in sets:
            names = sorted({name for path in paths for name in branch_of.get(path, ())})
            if len(names) > 1:
                raise Conflict(
                    f"Nothing was committed, because these files go together, and {' and '.join(names)} each have "
                    f"earlier changes to them: {some(sorted(paths))}.\n"
                    "Merge or delete those branches first, or start afresh with another name for --branch."
                )
            if names:
                parts[names[0]].paths |= paths
            else:
                new.append(paths)
        # A part that is called exactly like its folder has the first claim to that name.
        for part in sorted(cut(new, area_of), key=lambda part: part.title != f"{part.name}/"):
            name = next((name for name, each in parts.items() if each.title == part.title), None)
            if name:
                parts[name].paths |= part.paths
            else:
                parts[self._free_name(part, list(parts))] = part
        targets = {each.target.label: each.target for each in self.open}
        return [
            (part, targets.get(name) or Target(HEADS + name, name, self._tips.get(name), self._base))
            for name, part in sorted(parts.items())
            if part.paths
        ]

    def _free_name(self, part: Part, given: list[str]) -> str:
        """A branch that HEAD contains can be moved forward. Any other is someone else's, and is left alone."""
        depth = self._prefix.count("/") + 1
        for number in itertools.count(1):
            name = self._prefix + part.name + (f"-{number}" if number > 1 else "")
            others = (
                each for each in (*self._tips, *given) if each != name or each in given or each not in self._merged
            )
            if all(_folded("/".join(each.split("/")[:depth])) != _folded(name) for each in others):
                break
        return name

    def lacking(self, target: Target, wanted: list[Changeset], choose: Chooser) -> list[Changeset]:
        """What is to go on a part's branch. `wanted` is what HEAD lacks of that part."""
        branch = next((each for each in self.open if each.target == target), None)
        if branch is None:
            return wanted
        lacking = choose(self._run.left(branch.held))
        undone = {
            path for each in changes_in(wanted) if each.undoes and not each.is_in(branch.held) for path in each.paths
        }
        if behind := sorted(branch.behind & (paths_in(lacking) | undone)):
            raise Conflict(
                f"Nothing was committed, because HEAD has changes of this run that {target.label} lacks, in "
                f"{some(behind)}.\nMerge HEAD into that branch first, or start afresh with another name for --branch."
            )
        return lacking


def _is_done(change: Change, held: Holdings) -> bool:
    if change.undoes and change.item:
        return held.takes_back(change.batch, change.item.number, change.key[1])
    return change.is_in(held)


def _folded(name: str) -> str:
    """Branches are files, and on macOS these would be the same one."""
    return unicodedata.normalize("NFC", name).casefold()
