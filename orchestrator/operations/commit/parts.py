"""`--by`: cuts a run's changes into parts, by top folder or by owners."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from orchestrator.core.events import Notify
from orchestrator.core.wording import some_lines
from orchestrator.git.codeowners import LOCATIONS, read_codeowners
from orchestrator.git.command import Git, records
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


@dataclass
class Part:
    title: str
    name: str
    """Fit for a branch and for a file. Two parts may have the same."""
    paths: set[str] = field(default_factory=set)
    """From the workspace."""
    is_mixed: bool = False
    """Whether it is of files that go together across areas."""
    builds_on: list[str] = field(default_factory=list)
    """The titles of the parts whose files its own import."""


def area_finder(by: By, git: Git, base: str | None, notice: Notify) -> Callable[[str], Area]:
    if by == "folder":
        return _folder_of
    owners = read_codeowners(git, base)
    if lines := [f"line {number}: {why}" for number, why in owners.skipped.items()]:
        notice(f"These lines of {owners.path} are skipped, as GitHub skips them:{some_lines(lines)}")
    status = ("--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    if records(git.run(*status, "--", *LOCATIONS[: LOCATIONS.index(owners.path) + 1])):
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


def cut(sets: Iterable[set[str]], area_of: Callable[[str], Area]) -> list[Part]:
    """Files that go together across areas get a part of their own, so that the rest of each area stays apart."""
    paths_by_areas: dict[tuple[Area, ...], set[str]] = defaultdict(set)
    for paths in sets:
        paths_by_areas[tuple(sorted(set(map(area_of, paths))))] |= paths
    return [
        Part(
            " + ".join(area.title for area in areas),
            as_name("-and-".join(area.words for area in areas)),
            paths_by_areas[areas],
            is_mixed=len(areas) > 1,
        )
        for areas in sorted(paths_by_areas, key=lambda areas: (len(areas), areas))
    ]


def as_name(words: str) -> str:
    """Letters, digits, dashes and underscores are safe in a ref, a file name and a shell."""
    return "-".join(re.findall(r"\w+", words))[:LONGEST_NAME].strip("-") or "part"


def imported_first(parts: Sequence[Part], changesets: Sequence[Changeset]) -> list[Part]:
    """With `order: imports`, a file was changed and checked after those that it imports. Fills in `builds_on`."""
    by_title = {part.title: part for part in parts}
    title_of = {path: part.title for part in parts for path in part.paths}
    needs: dict[str, set[str]] = {title: set() for title in by_title}
    for change in changes_in(changesets):
        if change.item and (title := title_of.get(change.file.path)):
            needs[title] |= {title_of[path] for path in change.item.after if path in title_of} - {title}
    if not any(needs.values()):
        return list(parts)
    for part in parts:
        part.builds_on = sorted(needs[part.title])
    return [
        by_title[title] for cycle in cycles({part.title: part.builds_on for part in parts}) for title in sorted(cycle)
    ]
