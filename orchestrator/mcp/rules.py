"""The limits that the user sets when starting the server. Nothing that a client sends changes them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from orchestrator.api.permission import refuse_commands, refuse_commands_in_recovery
from orchestrator.core.errors import InputError
from orchestrator.core.keys import holds_secrets
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.runs import Runs
from orchestrator.recipe.load import parse_steps
from orchestrator.recipe.schema import DEFAULT_ENCODER, BudgetSection, Recipe

ASK_FOR_COMMANDS = "ask the user to start the server with --allow-commands."
RUNS_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class ServerRules:
    root: Path
    """With links resolved."""
    runs_dir: Path
    budget_usd: float | None = None
    budget_tokens: int | None = None
    allow_commands: bool = False
    sandboxed: bool = True
    model: str | None = None
    planner_model: str | None = None

    def admit_recipe(self, text: str) -> BudgetSection:
        """Refuses a recipe that breaks a rule. Returns the recipe's own budget, which all its steps share."""
        steps = parse_steps(text, "recipe", {})
        for step in steps:
            self._admit_step(step)
        if not self.allow_commands:
            refuse_commands(steps, f"Remove them, or {ASK_FOR_COMMANDS}")
        return steps[0].budget

    def _admit_step(self, recipe: Recipe) -> None:
        if recipe.prices:
            raise InputError("`prices` would change what counts against the server's budget. Remove it.")
        # A name can also make this machine download a model, or open a file outside the workspace.
        if any(recipe.models.names):
            raise InputError("The models are chosen by whoever starts the server, with --model. Remove `models`.")
        if recipe.student and recipe.student.encoder != DEFAULT_ENCODER:
            raise InputError("Only the default encoder can be used here. Write `student: true`.")
        for named in filter(None, (*(recipe.items.files or ()), recipe.items.rows)):
            if holds_secrets(Path(named).name) or holds_secrets((self.root / named).resolve().name):
                raise InputError(f"{named} may hold secrets, so it cannot be an item here. Remove it.")

    def admit_run(self, folder: Path) -> BudgetSection:
        """Does the same for a run to resume, which may have been started from the command line under other rules."""
        with Ledger(folder) as ledger:
            steps = [step.recipe for step in ledger.steps]
        if any(step.prices for step in steps) and self.budget_usd is not None:
            raise InputError(
                f"Run {folder.name} has `prices` of its own, so the server's budget cannot hold it. "
                "Ask the user to run `orchestrator resume`."
            )
        if not self.allow_commands:
            refuse_commands(steps, f"To go on, {ASK_FOR_COMMANDS}")
        return steps[0].budget

    def admit_writing(self) -> None:
        if not self.allow_commands:
            refuse_commands_in_recovery(self.root, Runs(self.runs_dir), "Ask the user to run `orchestrator resume`.")

    def find(self, name: str | None) -> Path:
        """Finds a run of this workspace, since the runs folder may be shared. The default is the latest real run."""
        others = []
        for folder, dry in self._own_runs():
            if folder.name == name or not (name or dry):
                return folder
            if not dry:
                others.append(folder.name)
        hint = f"The latest are: {', '.join(others[:RUNS_NAMED])}." if others else "Begin one with `start`."
        raise InputError(f"This workspace has no run {f'called {name!r:.80}' if name else 'yet'}. {hint}")

    def _own_runs(self) -> Iterator[tuple[Path, bool]]:
        return ((each.folder, each.setup.dry) for each in Runs(self.runs_dir).working_on(self.root))
