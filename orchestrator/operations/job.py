"""What every part of a running job shares."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from orchestrator.core.changes import Outcome
from orchestrator.core.events import Emit, Notice
from orchestrator.core.item import WorkerKind
from orchestrator.core.stop import Stop
from orchestrator.engines.engine import Engine
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.reviews import Cost
from orchestrator.models.cache import ResultCache
from orchestrator.process.children import Children
from orchestrator.recipe.schema import Recipe
from orchestrator.sources.hidden_columns import files_with_hidden_columns
from orchestrator.workspace.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Offer:
    """A batch that has passed its checks and is about to land."""

    number: int
    worker: WorkerKind
    outcomes: Sequence[Outcome]
    cost: Cost
    refusal: str = ""
    """Why the last decision on it could not be carried out."""


@dataclass(frozen=True, slots=True)
class Decision:
    """`keep` and `stop` settle the whole offer. After `drop` or `redo`, the other items are offered again."""

    action: Literal["keep", "keep_all", "drop", "redo", "stop"]
    items: frozenset[int] = frozenset()
    comment: str = ""
    pin: bool = False


Reviewer = Callable[[Offer], Awaitable[Decision]]


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    ledger: Ledger
    workspace: Workspace
    children: Children
    cache: ResultCache
    engine: Engine
    emit: Emit
    use_cache: bool = True
    stop: Stop = field(default_factory=Stop)
    reviewer: Reviewer | None = None

    def __post_init__(self) -> None:
        self.workspace.withheld = files_with_hidden_columns(self.recipe, self.workspace.root)

    def notice(self, text: str) -> None:
        self.emit(Notice(text))
