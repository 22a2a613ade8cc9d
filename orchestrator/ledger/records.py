"""What the ledger stores, as the rest of the program sees it."""

import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal

from orchestrator.items.item import Item

ItemState = Literal["pending", "done", "unchanged", "failed", "undone"]
RunState = Literal["running", "interrupted", "paused", "finished"]
Strategy = Literal["script", "agent", "hybrid"]
EngineName = Literal["local", "batch", "ray"]
WorkerKind = Literal["script", "agent"]


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True, slots=True)
class Content:
    data: bytes
    mode: int
    encoding: str | None = field(default=None, compare=False)
    """The recipe's `items.encoding`, which whoever shows the bytes as text needs."""


def fingerprint(content: Content | None) -> str:
    """Names a file's bytes, or its absence."""
    return digest(content.data) if content else ""


@dataclass(frozen=True, slots=True)
class FileChange:
    """None means that there is no such file. A rename is a deletion and a creation."""

    path: str
    before: Content | None
    after: Content | None
    renamed_from: str | None = None


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a batch did for one item."""

    item: Item
    changes: tuple[FileChange, ...] = ()
    result: dict[str, Any] | None = None
    tries: int = 1
    cache_key: str | None = None
    undone_after: int | None = None
    """If it was taken back: the number of the latest batch at that time."""
    check_output: str = ""
    """What `check` printed as it passed."""
    comment: str = ""
    """What the user asked for, if this is a redo."""
    approved: bool = False
    """Whether the user has kept it in a review."""

    @property
    def state(self) -> ItemState:
        return "done" if self.changes or self.result is not None else "unchanged"


@dataclass(frozen=True, slots=True)
class Batch:
    number: int
    worker: WorkerKind
    plan: int
    items: int
    kept: int
    """How many of its items have not been taken back."""
    flag: str | None
    """Why it deserves a second look."""


@dataclass(frozen=True, slots=True)
class Attempt:
    """An item on its way, with what its next try needs to know."""

    item: Item
    tries: int = 0
    """How many of the sub-agent's answers have failed."""
    failure: str = ""
    candidate: str = ""
    """The answer that failed."""
    also_show: tuple[str, ...] = ()
    """Other files that the last answer changed without having seen them."""
    restarts: int = 0
    """How often its files changed under it."""
    comment: str = ""
    """What the user said on sending it back. Only the sub-agent may do such an item."""
    rejected: str = ""
    """The answer that the user sent back."""

    @property
    def is_fresh(self) -> bool:
        """Whether the item itself is all that a request would say of it."""
        return not (self.tries or self.failure or self.also_show or self.comment)


@dataclass(frozen=True)
class Plan:
    strategy: Strategy
    script: str | None = None
    instructions: str | None = None
    context: dict[str, str] = field(default_factory=dict)
    """The reference files' text by path, as read when the plan was made."""
    examples: list[dict[str, Any]] = field(default_factory=list)
    """Worked examples that the planner added, in the recipe's form."""
    batch_size: int | None = None
    author: Literal["recipe", "planner", "procedure", "distillation"] = "recipe"
    disputed: list[str] = field(default_factory=list)
    """Shapes of change on which the sub-agent contradicted the script. The script may not make them."""
    certificates: list[int] | None = None
    """The numbers of the samples that cover the script's results. None if it has had none."""

    @property
    def has_unproven_script(self) -> bool:
        """In a job with `output`, such a script may not run yet. The user's own script is the user's choice."""
        return bool(self.script) and self.author != "recipe" and self.certificates is None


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
