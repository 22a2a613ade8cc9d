"""What a run was started with, as the ledger stores it."""

import json
from dataclasses import field
from typing import Literal

from orchestrator.core.frozen import frozen

RunState = Literal["running", "interrupted", "paused", "finished"]
EngineName = Literal["local", "batch", "ray"]
ErrorColumn = Literal["of a file", "of a frame", "data"]
"""What `_error` is in a run's rows. In a file or a frame it marks those that an earlier job did not finish."""


@frozen
class StepOutline:
    """What `status` needs of a step's recipe. It is read without the recipe's classes, which are slow to import."""

    name: str | None
    rows: str | None
    output: str | None
    encoding: str | None
    from_step: str | None


@frozen
class Setup:
    """What a run was started with, so that it can go on without the recipe file or the command line."""

    root: str
    recipe_path: str
    recipe_text: str
    recipe_json: str
    settings: dict[str, str]
    started: float
    dry: bool = False
    use_cache: bool = True
    model: str | None = None
    planner_model: str | None = None
    models: list[str] | None = None
    """The planner's model and the worker's, once they are chosen. This and `agreed_plan` are the first step's."""
    model_flags: dict[str, str | float] = field(default_factory=dict)
    """The model settings that were given as flags, such as the temperature. They hold for all roles."""
    planner_effort: str | None = None
    budget_usd: float | None = None
    budget_tokens: int | None = None
    agreed_commands: list[str] = field(default_factory=list)
    agreed_plan: bool = False
    engine: EngineName = "local"
    conversation: str | None = None
    """A caller's own checkpoint, as JSON, with which the run's checkpoint begins."""
    pass_env: list[str] = field(default_factory=list)
    """The names of the keys that the recipe's `command` may have."""
    error_column: ErrorColumn = "of a file"

    @property
    def outlines(self) -> list[StepOutline]:
        stored, outlines = json.loads(self.recipe_json), []
        for recipe in stored if isinstance(stored, list) else [stored]:
            items, output = recipe["items"], recipe.get("output") or {}
            rows, encoding, from_step = map(items.get, ("rows", "encoding", "from"))
            outlines.append(StepOutline(recipe.get("name"), rows, output.get("path"), encoding, from_step))
        return outlines


@frozen
class Uncommitted:
    """What differed from a commit when a run began or went on. Paths are from the top of the repository."""

    commit: str | None
    paths: list[str]
