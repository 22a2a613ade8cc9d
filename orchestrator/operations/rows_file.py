"""Whether the rows file still has the rows that a step stored when it listed them."""

from collections import Counter
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.core.events import Notify
from orchestrator.core.frozen import frozen
from orchestrator.core.item import Item
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.traces import file_digest
from orchestrator.recipe.paths import STREAM

REFRESH = "`orchestrator resume --refresh` does the new and changed rows, and drops those that are gone"


@frozen
class RowsChange:
    path: str
    gone: int
    """How many of the run's items are not in the file, or not as they were."""
    added: int

    def __str__(self) -> str:
        counts = {"of its items changed or gone": self.gone, "new to it": self.added}
        listed = ", ".join(f"{number:,} {what}" for what, number in counts.items() if number)
        return f"{self.path} has changed since the run read it ({listed})."


def rows_digest(step: StepLedger) -> str | None:
    path = _file_of(step)
    return file_digest(Path(step.setup.root, path)) if path else None


def _file_of(step: StepLedger) -> str | None:
    """What a run has saved from standard input never changes."""
    return None if step.outline.rows == STREAM else step.outline.rows


def _listed_from(step: StepLedger) -> str | None:
    """The step's rows file. None also if the step will list its items anyway when the run reaches it."""
    return _file_of(step) if step.is_listed and not step.is_outdated else None


def rows_change(step: StepLedger) -> RowsChange | None:
    """None also if the file is gone, or has the same rows in another order or spelling."""
    path = _listed_from(step)
    if path is None or rows_digest(step) in (None, step.step_state.rows_digest):
        return None
    if step.batches.has_ever_changed(path, since_step=step.index):
        return None
    # Imported here, so that `status` starts quickly when the file is as it was.
    from orchestrator.sources.listing import list_items

    balance = Counter(_content_hash(each.item) for each in step.items.statuses())
    items = list_items(step.recipe.model_copy(update={"output": None}), Path(step.setup.root), notice=lambda _: None)
    try:
        balance.subtract(_content_hash(item) for item in items)
        gone, added = (+balance).total(), (-balance).total()
    except InputError:
        gone, added = step.items.tally().total, 0
    return RowsChange(path, gone, added) if gone or added else None


def _content_hash(item: Item) -> int:
    return hash((item.key(by_id=False), repr(item.rows)))


def require_same_rows(step: StepLedger, notice: Notify) -> None:
    """Before anything is paid for. New rows make none of the stored ones wrong, so they only get a notice."""
    if (path := _listed_from(step)) is None:
        return
    if (digest := rows_digest(step)) is None:
        notice(f"{path} is gone or cannot be read. The run goes on with the rows that it stored at its start.")
    elif digest == step.step_state.rows_digest:
        return
    elif (change := rows_change(step)) is None:
        step.step_state.rows_digest = digest
    elif change.gone:
        raise InputError(
            f"{change} Nothing was paid for or changed. Either:\n"
            f"  {REFRESH}\n"
            "  or `orchestrator run RECIPE --fresh` starts a new run over the file as it is now\n"
            f"  or put the old file back, or move {path} away, and `orchestrator resume` goes on with the old rows"
        )
    else:
        notice(f"{change} The run leaves the new rows out; {REFRESH}.")
