"""What every part of a running job shares."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from orchestrator.isolation.children import Children
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import Outcome, WorkerKind
from orchestrator.ledger.verdicts import Cost
from orchestrator.models.cache import ResultCache
from orchestrator.recipe.schema import Recipe
from orchestrator.running.engines.engine import Engine
from orchestrator.running.events import Emit, Notice
from orchestrator.running.hidden_columns import files_with_hidden_columns
from orchestrator.workspace.workspace import Workspace


@dataclass
class Stop:
    """Set from outside, such as by the first Ctrl-C: batches in flight land, and no more start."""

    asked: bool = False
    on_asked: Callable[[], None] | None = None
    """For whoever asks to call. None while there is nothing to let finish, and the run may be cancelled at once."""

    @contextmanager
    def gently(self, on_asked: Callable[[], None]) -> Iterator[None]:
        outer = self.on_asked

        def both() -> None:
            on_asked()
            if outer:
                outer()

        self.on_asked = both
        try:
            yield
        finally:
            self.on_asked = outer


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
