"""Whether the rows file still has the rows that a run stored when it started."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.core.item import Item
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import Setup
from orchestrator.ledger.traces import file_digest, named_files

NEW_RUN = "`orchestrator run RECIPE --fresh` starts a run over the file as it is now"


@dataclass(frozen=True, slots=True)
class RowsChange:
    path: str
    gone: int
    """How many of the run's items are not in the file, or not as they were."""
    added: int

    def __str__(self) -> str:
        counts = {"of its items changed or gone": self.gone, "new to it": self.added}
        listed = ", ".join(f"{number:,} {what}" for what, number in counts.items() if number)
        return f"{self.path} has changed since the run read it ({listed})."


def rows_digest(setup: Setup) -> str | None:
    path, _ = named_files(setup)
    return file_digest(Path(setup.root, path)) if path else None


def rows_change(ledger: Ledger) -> RowsChange | None:
    """None also if the file is gone, or has the same rows in another order or spelling."""
    setup = ledger.setup
    path, _ = named_files(setup)
    if path is None or rows_digest(setup) in (None, ledger.step_state.rows_digest):
        return None
    if ledger.batches.has_ever_changed(path):
        return None
    # Imported here, so that `status` starts quickly when the file is as it was.
    from orchestrator.recipe.schema import Recipe
    from orchestrator.sources.listing import list_items

    balance = Counter(_identity(each.item) for each in ledger.items.standings())
    recipe = Recipe.model_validate_json(setup.recipe_json).model_copy(update={"output": None})
    try:
        balance.subtract(map(_identity, list_items(recipe, Path(setup.root), notice=lambda _: None)))
    except InputError:
        return RowsChange(path, ledger.items.tally().total, 0)
    gone, added = (+balance).total(), (-balance).total()
    return RowsChange(path, gone, added) if gone or added else None


def require_same_rows(ledger: Ledger, notice: Callable[[str], None]) -> None:
    """Before anything is paid for. New rows make none of the stored ones wrong, so they only get a notice."""
    setup = ledger.setup
    path, _ = named_files(setup)
    if path is None:
        return
    if (digest := rows_digest(setup)) is None:
        notice(f"{path} is gone or cannot be read. The run goes on with the rows that it stored at its start.")
    elif digest == ledger.step_state.rows_digest:
        return
    elif (change := rows_change(ledger)) is None:
        ledger.step_state.rows_digest = digest
    elif change.gone:
        raise InputError(
            f"{change} Nothing was paid for or changed. Either:\n"
            f"  {NEW_RUN}, and takes the answers for unchanged rows from the cache\n"
            f"  or put the old file back, or move {path} away, and `orchestrator resume` goes on with the old rows"
        )
    else:
        notice(f"{change} The run leaves the new rows out; {NEW_RUN}.")


def _identity(item: Item) -> int:
    return hash(json.dumps([item.row, item.values], sort_keys=True))
