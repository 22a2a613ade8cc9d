"""Reads settings from environment variables."""

import math
import os
from contextlib import suppress

from orchestrator.core.errors import InputError


def setting(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def number_setting(variable: str, default: float, expected: str, *, may_be_zero: bool = True) -> float:
    """Returns a number that is not negative. `expected` tells the user what to write in place of anything else."""
    text = setting(variable)
    with suppress(ValueError):
        number = float(text or default)
        if 0 < number < math.inf or (number == 0 and may_be_zero):
            return number
    raise InputError(f"{variable} is {text!r}. Set it to {expected}.")
