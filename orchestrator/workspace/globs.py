"""The globs of a recipe: `*`, `**`, `?`, `[a-z]` and `{a,b}`, relative to the workspace."""

import os
import posixpath
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import bracex
from wcmatch import glob

from orchestrator.core.errors import InputError

_WILDCARD = re.compile(r"[*?\[{\\]")


def matches(path: str, globs: Iterable[str]) -> bool:
    """A glob also matches the path that it spells, such as `[id].js`, and all that is in a folder that it spells."""
    return any(_compiled(pattern).fullmatch(path) for written in globs for pattern in spellings(written))


@lru_cache(maxsize=4096)
def spellings(pattern: str) -> tuple[str, ...]:
    """In a locale that is not UTF-8, a name is on disk in its encoding or, as after a git checkout, in UTF-8."""
    in_utf8 = os.fsdecode(pattern.encode(errors="surrogateescape"))
    return (pattern, in_utf8) if pattern != in_utf8 and fits_locale(pattern) else (in_utf8,)


def fits_locale(path: str) -> bool:
    try:
        os.fsencode(path)
    except UnicodeError:
        return False
    return True


@lru_cache(maxsize=4096)
def _compiled(pattern: str) -> re.Pattern[str]:
    clean = posixpath.normpath(pattern)
    wild = "**" if clean == "." else f"{clean}/**" if pattern.endswith("/") else clean
    try:
        expressions, _ = glob.translate(wild, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX | glob.BRACE)
        return re.compile("|".join([f"{re.escape(clean)}(?s:/.*)?", *expressions]))
    except Exception as error:  # wcmatch's error for too many alternatives is not public
        raise InputError(f"The glob '{pattern}' cannot be used: {error}. Simplify it.") from None


def is_literal(pattern: str) -> bool:
    return not _WILDCARD.search(pattern)


def fixed_start(pattern: str) -> str:
    """Returns the folders, or the whole path, before the first wildcard."""
    clean = posixpath.normpath(pattern)
    found = _WILDCARD.search(clean)
    return clean[: found.start()].rpartition("/")[0] if found else "" if clean == "." else clean


def has_folder(pattern: str, root: Path) -> bool:
    """Whether the folder that the glob looks in exists, or the path that it spells, for any choice in braces."""
    return any((root / fixed_start(each)).exists() for each in bracex.iexpand(pattern))


def deepest_match(pattern: str) -> int | None:
    """Returns how many levels below its fixed start the glob can match, or None if there is no bound."""
    if "**" in pattern or pattern.endswith("/") or is_literal(pattern):
        return None
    start = fixed_start(pattern)
    fixed_levels = start.count("/") + 1 if start else 0
    return pattern.count("/") + 1 - fixed_levels
