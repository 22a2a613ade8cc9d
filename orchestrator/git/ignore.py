"""What is ignored in a workspace. Inside a repository git says; elsewhere the `.gitignore` files are read here."""

import os
import re
import threading
from dataclasses import dataclass, field
from pathlib import Path

from wcmatch import glob

from orchestrator.core.events import Notify
from orchestrator.core.frozen import frozen
from orchestrator.git.listing import GitUnusable, IgnoreCheck, tracked_paths

ANY_NAME = "\x01"
"""A name that only a rule for all names matches."""
# Every escape has a character after it, and every bracket is closed.
_WELL_FORMED = re.compile(r"(?:[^\\\[]|\\.|\[[^\]]*\])+")


@frozen
class IgnoreRule:
    pattern: re.Pattern[str]
    base: str | None
    """The absolute folder, ending in `/`, that the pattern starts from. None if it matches a name at any depth."""
    negated: bool
    folders_only: bool


IgnoreRules = tuple[IgnoreRule, ...]


def is_ignored(rules: IgnoreRules, absolute: str, is_dir: bool) -> bool:
    name = absolute.rpartition("/")[2]
    for rule in reversed(rules):
        path = absolute[len(rule.base) :] if rule.base else name
        if (is_dir or not rule.folders_only) and rule.pattern.fullmatch(path):
            return not rule.negated
    return False


def rules_in(folder: Path, inherited: IgnoreRules) -> IgnoreRules:
    """Returns the rules that hold for what is directly in a folder."""
    if os.path.lexists(folder / ".git"):
        inherited = _read(_git_folder(folder) / "info" / "exclude", folder)
    return inherited + _read(folder / ".gitignore", folder)


def repository_top(folder: Path) -> Path | None:
    return next((above for above in (folder, *folder.parents) if os.path.lexists(above / ".git")), None)


def rules_above(root: Path) -> IgnoreRules:
    """Returns the rules of the repository around a workspace, or none if it ignores the workspace as a whole."""
    top = repository_top(root) or root
    rules: IgnoreRules = ()
    folder = top
    for name in root.relative_to(top).parts:
        rules = rules_in(folder, rules)
        folder /= name
        if is_ignored(rules, str(folder), is_dir=True):
            return ()
    # `scratch/*` leaves the folder itself alone but hides any name in it.
    return () if is_ignored(rules, f"{root}/{ANY_NAME}", is_dir=False) else rules


def _git_folder(folder: Path) -> Path:
    """In a linked work tree or a submodule, `.git` is a file that says where the folder is."""
    git = folder / ".git"
    if pointer := _text(git).removeprefix("gitdir:").strip():
        git = folder / pointer
    return git / _text(git / "commondir").strip()


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes()).removeprefix("\ufeff") if path.is_file() else ""
    except OSError:
        return ""


def _read(path: Path, folder: Path) -> IgnoreRules:
    base = str(folder).rstrip("/") + "/"
    return tuple(rule for line in _text(path).split("\n") if (rule := _parse(line.removesuffix("\r"), base)))


def _parse(line: str, base: str) -> IgnoreRule | None:
    if line.startswith("#"):
        return None
    trimmed = line.rstrip(" ")
    line = trimmed + " " if trimmed != line and trimmed.endswith("\\") else trimmed
    negated, folders_only = line.startswith("!"), line.endswith("/")
    line = line.removeprefix("!").removesuffix("/")
    anchored = "/" in line
    line = line.removeprefix("/")
    if line.startswith("/") or "//" in line or not _WELL_FORMED.fullmatch(line):
        return None  # Git lets such a pattern match nothing.
    if line.endswith("/**"):
        line += "/*"  # It matches what is inside the folder, and not the folder itself.
    try:
        expressions, _ = glob.translate(line, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX)
        return IgnoreRule(re.compile(expressions[0]), base if anchored else None, negated, folders_only)
    except (re.error, IndexError):
        return None


@dataclass
class _Area:
    """The part of the workspace that is in one repository, or in none."""

    start: str
    """Its folder in the workspace: empty, or ending in `/`."""
    top: Path | None = None
    """The top of its work tree, if git is to be asked."""
    above: str = ""
    """The folders between the top and the workspace: empty, or ending in `/`."""
    tracked: set[str] = field(default_factory=set)


class Ignored:
    """Paths are normal, relative to the root, and need not exist. A nested repository has its own rules."""

    def __init__(self, root: Path, notice: Notify | None) -> None:
        self._root = root
        self._notice = notice
        self._areas: dict[str, _Area] = {}
        self._rules: dict[str, IgnoreRules] = {}
        self._answers: dict[tuple[str, bool], bool] = {}
        self._check: IgnoreCheck | None = None
        # Copies for checks are made in threads, and git takes one question at a time.
        self._lock = threading.RLock()

    def holds(self, path: str, is_dir: bool) -> bool:
        """Whether the path is ignored. A tracked file never is."""
        with self._lock:
            area = self._area(path.rpartition("/")[0])
            if area.start and self.holds(area.start[:-1], True):
                return True
            return path[len(area.start) :] not in area.tracked and self._matches_a_rule(area, path, is_dir)

    def _matches_a_rule(self, area: _Area, path: str, is_dir: bool) -> bool:
        if (path, is_dir) not in self._answers:
            self._answers[path, is_dir] = self._look_up(area, path, is_dir)
        return self._answers[path, is_dir]

    def _look_up(self, area: _Area, path: str, is_dir: bool) -> bool:
        if area.top:
            try:
                return self._ask(area.top, self._question(area, path, is_dir)) is not None
            except GitUnusable as error:
                self._do_without_git(area, error)
        folder = path.rpartition("/")[0]
        if len(folder) > len(area.start) and self._matches_a_rule(area, folder, True):
            return True
        rules = self._rules_in(folder)
        return bool(rules) and is_ignored(rules, os.path.join(self._root, path), is_dir)

    def _question(self, area: _Area, path: str, is_dir: bool) -> str:
        folder = f"{self._root}/"
        names = path.split("/")
        for place, name in enumerate(names[:-1]):
            # Git knows a link as a file, and refuses to speak of what is behind it.
            if os.path.islink(folder := folder + name):
                return area.above + "/".join(names[: place + 1])[len(area.start) :]
            folder += "/"
        unmade_folder = is_dir and not os.path.lexists(folder + names[-1])
        return area.above + path[len(area.start) :] + ("/" if unmade_folder else "")

    def _ask(self, top: Path, path: str) -> str | None:
        """Keeps one process at a time, since a workspace may hold hundreds of repositories."""
        if self._check is None or self._check.top != top:
            self._check = IgnoreCheck(top)
        return self._check.ignored_by(path)

    def _area(self, folder: str) -> _Area:
        if folder not in self._areas:
            if not folder:
                self._areas[folder] = self._open("", repository_top(self._root))
            elif os.path.lexists(f"{self._root}/{folder}/.git"):
                self._areas[folder] = self._open(f"{folder}/", self._root / folder)
            else:
                self._areas[folder] = self._area(folder.rpartition("/")[0])
        return self._areas[folder]

    def _open(self, start: str, top: Path | None) -> _Area:
        area = _Area(start, top)
        if top is None:
            return area
        try:
            area.tracked = tracked_paths(top, self._root / start)
            if top in self._root.parents:
                area.above = f"{self._root.relative_to(top).as_posix()}/"
                # Whoever works in a folder that is ignored as a whole means its files all the same.
                source = self._ask(top, area.above + ANY_NAME)
                if source not in (None, f"{area.above}.gitignore"):
                    area.top = None
        except GitUnusable as error:
            self._do_without_git(area, error)
        return area

    def _do_without_git(self, area: _Area, error: GitUnusable) -> None:
        if self._notice:
            self._notice(
                f"Git cannot say what is ignored in {area.top}, so its .gitignore files are read without regard to "
                f"tracked files or your global ignore file. The cause: {error}"
            )
        area.top = None

    def _rules_in(self, folder: str) -> IgnoreRules:
        if folder not in self._rules:
            inherited = self._rules_in(folder.rpartition("/")[0]) if folder else rules_above(self._root)
            self._rules[folder] = rules_in(self._root / folder, inherited)
        return self._rules[folder]
