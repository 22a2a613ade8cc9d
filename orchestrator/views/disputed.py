"""Puts into words the patterns that a plan gives to the sub-agent instead of its script."""

import json
import re
from contextlib import suppress

from orchestrator.diff.labels import field_text, replacement

SIZE = "no lines|1 line|a few lines|many lines"
RELEASED_SIZES = re.compile(rf"({SIZE}) → ({SIZE})(| in a string| in a comment)")
RELEASED_EDIT = re.compile(r"`(.*?)` → `(.*?)`(?=, `| in a \w+$|$)", re.DOTALL)


def in_words(label: str) -> str:
    """A label from a plan's `disputed`, which may be a result, or be spelt as the first release did."""
    with suppress(ValueError):
        if isinstance(result := json.loads(label), dict) and result:
            return ", ".join(field_text(*pair) for pair in result.items())
    if sizes := RELEASED_SIZES.fullmatch(label):
        old, new, setting = sizes.groups()
        change = f"adds {new}" if old == "no lines" else f"removes {old}"
        return (change if "no lines" in (old, new) else f"replaces {old} with {new}") + setting
    return RELEASED_EDIT.sub(_released_edit, label) if label.startswith("`") else label


def _released_edit(found: re.Match[str]) -> str:
    old, new = (side.replace("⏎", " ").strip() for side in found.groups())
    return replacement(old, new) if old or new else "changes white space"
