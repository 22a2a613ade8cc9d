"""Checks what a caller passes, and puts it in the engine's terms."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import get_args

from orchestrator.core.changes import digest
from orchestrator.core.errors import InputError
from orchestrator.ledger.records import EngineName
from orchestrator.operations.options import Options

AnyPath = str | os.PathLike[str]


def checked_json(value: object, name: str, indent: int | None = None) -> str:
    try:
        return json.dumps(value, indent=indent, allow_nan=False, default=_plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{name} is not plain data: {error}. Use text, numbers, lists and dicts.") from None


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a value of type {type(value).__name__}")


def name_for(text: str) -> Path:
    """Stands for the file of a recipe that has none. Another text is another job, not an edit of this one."""
    return Path(f"recipe-{digest(text.encode(errors='replace'))[:8]}")


def checked_options(options: Options) -> Options:
    if options.limit is not None and options.limit < 1:
        raise InputError(f"limit is {options.limit}. Give 1 or more, or None for all items.")
    if options.engine not in (None, *get_args(EngineName)):
        raise InputError(f'engine is {options.engine!r}. Give "local", "batch" or "ray".')
    for name, cap in (("budget_usd", options.budget_usd), ("budget_tokens", options.budget_tokens)):
        # Nothing compares as more than NaN, so it would cap nothing.
        if cap is not None and not (math.isfinite(cap) and cap >= 0):
            raise InputError(f"{name} is {cap}. Give 0 or more, or None for the recipe's own budget.")
    return options
