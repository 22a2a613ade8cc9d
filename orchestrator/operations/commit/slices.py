"""`--by`: cuts a run's changes by top folder or by owners into slices, each of which can be reviewed alone."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from orchestrator.core.events import Notify
from orchestrator.core.wording import some_lines
from orchestrator.git.codeowners import LOCATIONS, read_codeowners
from orchestrator.git.command import Git
from orchestrator.operations.commit.changesets import Changeset, changes_in
from orchestrator.sources.order import cycles

By = Literal["folder", "owner"]
LONGEST_NAME = 50


@dataclass(frozen=True, slots=True, order=True)
class Area:
    """The files of one top folder, or of one set of owners."""

    title: str
    words: str
    """What a branch is named after."""


TOP_LEVEL, NO_OWNER = Area("top-level files", "top-level"), Area("no owner", "no-owner")


@dataclass(eq=False)
class Slice:
    title: str
    name: str
    """The title in a form that suits a branch or a file. Two slices may have the same."""
    paths: set[str] = field(default_factory=set)
    """From the workspace."""
    is_mixed: bool = False
    """Whether it has files of several areas."""
    builds_on: list[str] = field(default_factory=list)
    """The titles of the slices whose files its own import."""


def area_finder(by: By, git: Git, base: str | None, notice: Notify) -> Callable[[str], Area]:
    if by == "folder":
        return _folder_of
    owners = read_codeowners(git, base)
    if lines := [f"line {number}: {why}" for number, why in owners.skipped.items()]:
        notice(f"These lines of {owners.path} are skipped, as GitHub skips them:{some_lines(lines)}")
    if git.uncommitted(*LOCATIONS[: LOCATIONS.index(owners.path) + 1]):
        notice(f"The owners are those of the committed {owners.path}. What you have not committed does not count.")

    def owners_of(path: str) -> Area:
        found = owners.of(git.prefix + path)
        return Area(" ".join(found), "-".join(map(_short_name, found))) if found else NO_OWNER

    return owners_of


def _folder_of(path: str) -> Area:
    folder, slash, _ = path.partition("/")
    return Area(f"{folder}/", folder) if slash else TOP_LEVEL


def _short_name(owner: str) -> str:
    """A team without its organisation, or an address without its host."""
    return owner.removeprefix("@").partition("@")[0].rpartition("/")[2].lower()


def cut(sets: Iterable[set[str]], area_of: Callable[[str], Area]) -> list[Slice]:
    """Files that go together across areas get a slice of their own, so that the rest of each area stays apart."""
    paths_by_areas: dict[tuple[Area, ...], set[str]] = defaultdict(set)
    for paths in sets:
        paths_by_areas[tuple(sorted(set(map(area_of, paths))))] |= paths
    return [slice_of(paths_by_areas[each], each) for each in sorted(paths_by_areas, key=lambda each: (len(each), each))]


def slice_of(paths: set[str], areas: Iterable[Area]) -> Slice:
    ordered = sorted(set(areas))
    title, words = " + ".join(area.title for area in ordered), "-and-".join(area.words for area in ordered)
    return Slice(title, as_name(words), paths, is_mixed=len(ordered) > 1)


def as_name(words: str) -> str:
    """Letters, digits, dashes and underscores are safe in a ref, a file name and a shell."""
    return "-".join(re.findall(r"\w+", words))[:LONGEST_NAME].strip("-") or "slice"


def imported_first(slices: Sequence[Slice], changesets: Sequence[Changeset]) -> list[Slice]:
    """With `order: imports`, a file was changed and checked after those that it imports. Fills in `builds_on`."""
    by_key = {f"{number:09}": piece for number, piece in enumerate(slices)}
    key_of = {path: key for key, piece in by_key.items() for path in piece.paths}
    needs: dict[str, set[str]] = {key: set() for key in by_key}
    for change in changes_in(changesets):
        if change.item and (key := key_of.get(change.file.path)):
            needs[key] |= {key_of[path] for path in change.item.after if path in key_of} - {key}
    if not any(needs.values()):
        return list(slices)
    for key, piece in by_key.items():
        piece.builds_on = [by_key[other].title for other in sorted(needs[key])]
    return [by_key[key] for cycle in cycles({key: sorted(needs[key]) for key in needs}) for key in sorted(cycle)]
