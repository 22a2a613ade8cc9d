"""Refuses whatever would run a shell command, for callers who have not allowed that.

What an earlier caller agreed to does not count.
"""

from contextlib import suppress
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.runs import Runs, is_alive
from orchestrator.operations.consent import commands_of
from orchestrator.recipe.schema import Recipe
from orchestrator.views.wording import in_step
from orchestrator.workspace.lock import last_writers

PASS_THE_FLAG = "Pass allow_commands=True if they may run with your own rights."


def refuse_commands(steps: list[Recipe], fix: str = PASS_THE_FLAG, *, dry: bool = False) -> None:
    if keys := [in_step(key, step.name) for step in steps for key in commands_of(step, dry=dry)]:
        raise InputError(f"The recipe has shell commands ({', '.join(keys)}), which are not allowed. {fix}")


def refuse_commands_in_recovery(root: Path, runs: Runs, fix: str = PASS_THE_FLAG) -> None:
    """Any writer first rolls back a batch that was cut off under `verify`, which may take running it again."""
    for folder in (*last_writers(root), *runs.folders()):
        if _cut_off_under_verify(folder, root):
            raise InputError(
                f"Run {folder.name} was cut off under `verify`, and recovery may run its shell commands. {fix}"
            )


def _cut_off_under_verify(folder: Path, root: Path) -> bool:
    with suppress(InputError), Ledger(folder, near=root) as ledger:
        if ledger.is_set_up and Path(ledger.setup.root).is_relative_to(root) and not is_alive(folder):
            intent = ledger.intents.open()
            return intent is not None and intent.verify_paths is not None
    return False
