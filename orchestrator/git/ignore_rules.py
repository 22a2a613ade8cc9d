"""Git's ignore rules, for where git cannot be asked: outside a repository, or in one that it refuses.

Each rule is tested against one path, never against the folders above it: the caller walks down from the top, as git
does. That is what keeps `!keep/` from bringing back the `*.log` files inside it.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from wcmatch import glob

ANY_NAME = "\x01"
"""A name that only a rule for all names matches."""
# Every escape has a character after it, and every bracket is closed.
_WELL_FORMED = re.compile(r"(?:[^\\\[]|\\.|\[[^\]]*\])+")


@dataclass(frozen=True, slots=True)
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
        if (is_dir or not rule.folders_only) and rule.pattern.match(absolute[len(rule.base) :] if rule.base else name):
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
        return None  # git lets such a pattern match nothing
    if line.endswith("/**"):
        line += "/*"  # what is inside the folder, not the folder
    try:
        expressions, _ = glob.translate(line, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX)
        return IgnoreRule(re.compile(expressions[0]), base if anchored else None, negated, folders_only)
    except (re.error, IndexError):
        return None
