"""`plan --save`: a plan as a recipe."""

import os
from collections.abc import Mapping
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.core.plan import Plan
from orchestrator.planning.saving import as_recipe
from orchestrator.workspace.files import replacing


def require_savable(path: Path) -> None:
    """This is asked before the planner is paid."""
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"--save {path}: no file can be written there. Name one in a folder that exists.")


def save_plan(path: Path, recipe_text: str, settings: Mapping[str, str], plan: Plan, step: str | None = None) -> None:
    with replacing(path) as stream:
        stream.write(as_recipe(recipe_text, settings, plan, step))
