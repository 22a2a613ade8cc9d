"""Which changes a diff shows, and what is said about their batch."""

import json
from collections.abc import Iterator

from orchestrator.core.changes import Batch, Outcome
from orchestrator.core.item import Item
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.reviews import Cost
from orchestrator.views.wording import by_worker, count, dollars
from orchestrator.workspace.history import as_it_stands


def chosen_batches(ledger: Ledger, number: int | None) -> Iterator[tuple[Batch, list[Outcome]]]:
    """All that is in place; or one batch, which is shown even if it has been taken back."""
    if number is None:
        yield from as_it_stands(ledger.batches)
        return
    batch = ledger.batches.get(number)
    yield batch, [each for each in ledger.batches.outcomes(number) if each.undone_after is None or not batch.kept]


def cost_text(cost: Cost) -> str:
    if not cost.requests:
        return "no requests"
    return f"{dollars(cost.usd)}, {count(cost.requests, 'request')}, {cost.tokens:,} tokens"


def batch_heading(batch: Batch) -> str:
    undone = "" if batch.kept == batch.items else f", {batch.items - batch.kept} taken back"
    flag = f", flagged: {' '.join(batch.flag.split())}" if batch.flag else ""
    return f"Batch {batch.number}: {batch_text(batch.items, batch.worker)}{undone}{flag}"


def batch_text(items: int, worker: str) -> str:
    return f"{count(items, 'item')} {by_worker(worker)}"


def result_patch(item: Item, result: object) -> str:
    """A result in the style of a patch. `git apply` passes over it."""
    if result is None:
        return ""
    given = "" if item.row is None else f" {json.dumps(item.row, ensure_ascii=False)}\n"
    return f"@@ {' '.join(item.name.splitlines())} @@\n{given}+{json.dumps(result, ensure_ascii=False)}\n"
