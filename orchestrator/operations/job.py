"""A run that is open for writing. Only operations hold one: the parts of a step get what they need of it."""

from dataclasses import dataclass

from orchestrator.core.events import Events
from orchestrator.core.stop import Stop
from orchestrator.ledger.ledger import Ledger
from orchestrator.models.cache import ResultCache
from orchestrator.process.children import Children
from orchestrator.recipe.schema import Recipe
from orchestrator.sources.hidden_columns import files_with_hidden_columns
from orchestrator.sources.inspection import file_encoding
from orchestrator.workspace.copies import Copies
from orchestrator.workspace.in_place import Shell
from orchestrator.workspace.journal import Journal
from orchestrator.workspace.workspace import Workspace


@dataclass(frozen=True)
class Job:
    ledger: Ledger
    workspace: Workspace
    children: Children
    cache: ResultCache
    events: Events
    stop: Stop

    def notice(self, text: str) -> None:
        self.events.notice(text)

    def shell_for(self, recipe: Recipe) -> Shell:
        """It has a workspace of its own, which reads and hides files as this step's recipe says."""
        workspace = Workspace(self.workspace.root, file_encoding(recipe))
        workspace.withheld = files_with_hidden_columns(recipe, workspace.root)
        journal, copies = Journal(workspace, self.ledger), Copies(workspace, self.children)
        return Shell(workspace, journal, copies, self.children, recipe.params, self.ledger.folder, self.events)
