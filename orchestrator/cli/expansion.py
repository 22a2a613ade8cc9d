"""Notices a glob that the shell has expanded. Its second word would otherwise be taken for the name of a run."""

import os
from collections.abc import Sequence
from itertools import takewhile

from orchestrator.core.errors import InputError
from orchestrator.recipe.paths import LEDGER_FILE, suffix

TAKE_GLOBS = ("--item", "--only", "--skip")


def refuse_expanded_glob(words: Sequence[str]) -> None:
    for position, flag in enumerate(words):
        if flag in TAKE_GLOBS and _look_expanded(paths := list(takewhile(_is_path, words[position + 1 :]))):
            raise InputError(
                f"{flag} is followed by {len(paths):,} paths ({paths[0]}, {paths[1]}), as if the shell had expanded a "
                f"glob. Nothing was done. Put the glob in quotes, as in {flag} 'src/*.py', or repeat {flag}. "
                f"A run's name can go before {flag}."
            )


def _is_path(word: str) -> bool:
    return os.path.lexists(word) and not os.path.exists(os.path.join(word, LEDGER_FILE))


def _look_expanded(paths: Sequence[str]) -> bool:
    """In `--item a.py docs`, the last word may well be a part of a run's name although there is such a folder."""
    if len(paths) != 2:
        return len(paths) > 2
    first, second = paths
    return os.path.isdir(first) or "/" in second or suffix(first) == suffix(second)
