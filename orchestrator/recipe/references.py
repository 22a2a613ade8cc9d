"""Follows a JSON Schema's `$ref` within its own document."""

from typing import Any
from urllib.parse import unquote


def follow(reference: str, root: Any) -> Any:
    """Returns what the reference points at, or None if that is nothing, or in another document."""
    if reference != "#" and not reference.startswith("#/"):
        return None
    target = root
    try:
        for step in unquote(reference).split("/")[1:]:
            target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        return None
    return target
