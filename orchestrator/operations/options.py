"""What a caller says about a run, and how the run reaches the caller."""

from collections.abc import Callable, Sequence
from dataclasses import field
from pathlib import Path
from typing import Literal, Protocol

from orchestrator.core.events import Event
from orchestrator.core.frozen import frozen
from orchestrator.core.proposal import CheckResult
from orchestrator.core.stop import Stop
from orchestrator.ledger.records import EngineName, ErrorColumn
from orchestrator.models.conversation import Checkpoint
from orchestrator.sinks.review import Reviewer


@frozen
class Caps:
    """Limits on what is spent. None is no cap."""

    usd: float | None
    tokens: int | None


@frozen
class Options:
    runs_dir: Path = Path("runs")
    root: Path = Path()
    settings: dict[str, str] = field(default_factory=dict)
    model: str | None = None
    planner_model: str | None = None
    model_flags: dict[str, str | float] = field(default_factory=dict)
    """Keys of a model's long form, for all roles."""
    planner_effort: str | None = None
    limit: int | None = None
    budget_usd: float | None = None
    budget_tokens: int | None = None
    mode: Literal["run", "dry", "plan"] = "run"
    use_cache: bool = True
    fresh: bool = False
    pass_env: Sequence[str] = ()
    """The names of the keys that the recipe's `command` may have."""
    sandboxed: bool = True
    yes: bool = False
    has_streams: bool = False
    """Whether standard input and output are free for rows. Only the command line says so."""
    conversation: Checkpoint | None = None
    reviewer: Reviewer | None = None
    """It is asked before each batch lands."""
    engine: EngineName | None = None
    """None keeps the engine that the run has."""
    detach: bool = False
    resubmit: bool = False
    force: bool = False
    """An undo also counts changes that are not in the workspace as taken back."""
    keep_going: bool = False
    """The next step starts even if the one before it has failed items."""
    refresh: bool = False
    exit_code: bool = False
    """A dry run ends with exit code 1 if it would change anything."""
    cap_budget: Callable[[Path], Caps] | None = None
    """Called with the run's folder before any request. The caps that it gives replace the run's own."""
    check_result: CheckResult | None = None
    error_column: ErrorColumn = "of a file"


@frozen
class Opened(Event):
    """From now on, a watcher can open the ledger in this folder for reading."""

    folder: Path
    resumed: bool


@frozen
class Commands(Event):
    """The recipe's shell commands by their keys, before any of them has run."""

    commands: dict[str, str]
    params: dict[str, str]


@frozen
class Working(Event):
    """The batches begin."""

    items: int


@frozen
class StepStarted(Event):
    """Only a recipe with `steps` has this event."""

    number: int
    count: int
    name: str


class Watcher(Protocol):
    """The front end, as a run sees it: it gets the events, answers questions and may ask for a stop."""

    stop: Stop
    can_ask: bool

    def emit(self, event: Event) -> None: ...

    def confirm(self, question: str) -> bool:
        """Asks a yes-or-no question about the event that was emitted last."""
