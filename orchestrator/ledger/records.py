"""What the ledger stores, as the rest of the program sees it."""

from dataclasses import dataclass, field
from typing import Literal

RunState = Literal["running", "interrupted", "paused", "finished"]
EngineName = Literal["local", "batch", "ray"]


@dataclass(frozen=True)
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
    """The planner's and the worker's, once they have been chosen."""
    budget_usd: float | None = None
    budget_tokens: int | None = None
    agreed_commands: list[str] = field(default_factory=list)
    agreed_plan: bool = False
    engine: EngineName = "local"
    conversation: str | None = None
    """A caller's own checkpoint, as JSON, with which the run's checkpoint begins."""


@dataclass(frozen=True, slots=True)
class Uncommitted:
    """What differed from a commit when a run began or went on. Paths are from the top of the repository."""

    commit: str | None
    paths: list[str]
