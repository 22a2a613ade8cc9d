"""What the sources have in common. A new one is a subclass with `items`, and a line in `listing.SOURCES`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.core.changes import Content
from orchestrator.core.errors import InputError, ItemError
from orchestrator.core.events import Notify
from orchestrator.core.frozen import frozen
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt, Item
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.ledger.records import ErrorColumn, Setup
from orchestrator.process.shell import CommandResult
from orchestrator.recipe.paths import SAVED_INPUT
from orchestrator.recipe.schema import Recipe
from orchestrator.workspace.drafts import lost_files, without_files
from orchestrator.workspace.workspace import Workspace


class NoItems(InputError):
    """The recipe is sound, but there is nothing to work on."""

    def __init__(self, message: str, *, is_clean: bool) -> None:
        super().__init__(message)
        self.is_clean = is_clean
        """False if it may be a mistake, as when a glob matches no file at all."""


@frozen
class SourceSettings:
    """What a run, and not its recipe, decides about how items are read. The defaults are for a listing with no run."""

    piped_rows: Path | None = None
    """Where the run keeps what it read from standard input."""
    error_column: ErrorColumn = "of a file"
    """Says whether an `_error` column marks the rows that an earlier job did not finish, or is ordinary data."""
    converts_html: bool = True
    """False in a run that began without the packages that read HTML as text. Such a run goes on as it began."""

    @classmethod
    def of(cls, ledger: Ledger, setup: Setup) -> "SourceSettings":
        """The setup is given apart, because a new run has not stored it yet."""
        converts_html = not ledger.is_set_up or ledger.run_state.converts_html
        return cls(ledger.folder / SAVED_INPUT, setup.error_column, converts_html)


@dataclass
class BaseSource(ABC):
    recipe: Recipe
    workspace: Workspace
    settings: SourceSettings
    notice: Notify
    command_result: CommandResult | None = None
    """The result of the command that lists the items, if the recipe has one."""
    step: StepLedger | None = None
    """The step's own ledger, through which `items.from` finds the earlier step."""

    @abstractmethod
    def items(self) -> Iterator[Item]:
        """Each item has a `path`, a `row` or a `text`, and an `id` if the source has ids of its own.

        Listing adds numbers, `for_each` values and targets.
        """

    def load(self, attempt: Attempt) -> Input:
        item = attempt.item
        if item.problem:
            raise ItemError(item.problem)
        return Input(self.with_valid_draft(attempt), item.text, item.row, basis=self.read_target(item))

    def with_valid_draft(self, attempt: Attempt) -> Attempt:
        """Drops from an earlier try's draft the files that someone else has changed since."""
        lost = lost_files(attempt.draft, self.workspace)
        return replace(attempt, draft=without_files(attempt.draft, lost)) if lost else attempt

    def read_target(self, item: Item) -> dict[str, Content | None]:
        if not item.target:
            return {}
        if self.workspace.resolve(item.target) != item.target:
            raise ItemError(f"its target, {item.target}, is reached through a link")
        if self.workspace.saved_by_others(item.target):
            raise ItemError(target_was_saved(item))
        return {item.target: self.workspace.read(item.target)}


def target_was_saved(item: Item) -> str:
    return f"its target, {item.target}, was saved during the run and is left alone"


class ListSource(BaseSource):
    def items(self) -> Iterator[Item]:
        return (Item(text=entry) for entry in self.recipe.items.entries or [])
