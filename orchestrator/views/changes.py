"""Which changes a diff shows, and what is said about their batch."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from orchestrator.core.changes import Batch, Content, Outcome
from orchestrator.core.item import Item
from orchestrator.core.wording import by_worker, count
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.reviews import Cost
from orchestrator.views.wording import dollars, in_step
from orchestrator.workspace.history import as_it_stands

ShownBatches = Iterator[tuple[Batch, list[Outcome]]]


def chosen_batches(ledger: Ledger, number: int | None) -> ShownBatches:
    """Yields all the work that is in place, or else batch `number`, even if that has been taken back."""
    if number is None:
        yield from as_it_stands(ledger.batches)
        return
    batch = ledger.batches.get(number)
    yield batch, [each for each in ledger.batches.outcomes(number) if each.undone_after is None or not batch.kept]


def for_git_apply(batches: ShownBatches, removed_by: Mapping[str, tuple[int, int]]) -> ShownBatches:
    """Folds the earlier changes to a file into the change that deletes or renames it.

    `git apply` takes a renamed file from the disk and does all deletions first, so it would pass over those changes.
    """
    originals: dict[str, Content | None] = {}

    def fold(batch: Batch, outcome: Outcome) -> Outcome:
        place, kept = (batch.number, outcome.item.number), []
        for change in outcome.changes:
            if place < removed_by.get(change.path, place):
                originals.setdefault(change.path, change.before)
            elif (before := originals.pop(change.path, change.before)) or change.after:
                kept.append(replace(change, before=before))
        paths = {change.path for change in kept}
        changes = (each if each.renamed_from in paths else replace(each, renamed_from=None) for each in kept)
        return replace(outcome, changes=tuple(changes))

    return ((batch, [fold(batch, outcome) for outcome in outcomes]) for batch, outcomes in batches)


def count_files(changes: Iterable[tuple[str | None, str]]) -> int:
    """Counts a file once, however often it was changed or renamed.

    Each change is the file's old name, if it was renamed, and its path. They must be in the order of their batches.
    """
    names, files = set[str](), 0
    for renamed_from, path in changes:
        if (earlier := renamed_from or path) not in names:
            files += 1
        names.discard(earlier)
        names.add(path)
    return files


def cost_text(cost: Cost) -> str:
    if not cost.requests:
        return "no requests"
    return f"{dollars(cost.usd)}, {count(cost.requests, 'request')}, {cost.tokens:,} tokens"


def batch_name(ledger: Ledger, batch: Batch) -> str:
    return in_step(f"Batch {batch.number}", ledger.steps[batch.step].step_name)


def batch_heading(ledger: Ledger, batch: Batch) -> str:
    undone = "" if batch.kept == batch.items else f", {batch.items - batch.kept} taken back"
    flag = f", flagged: {' '.join(batch.flag.split())}" if batch.flag else ""
    return f"{batch_name(ledger, batch)}: {batch_text(batch.items, batch.worker)}{undone}{flag}"


def batch_text(items: int, worker: str) -> str:
    return f"{count(items, 'item')} {by_worker(worker)}"


def result_patch(item: Item, result: object) -> str:
    """A result in the style of a patch. `git apply` passes over it."""
    if result is None:
        return ""
    given = "" if item.row is None else f" {json.dumps(item.row, ensure_ascii=False)}\n"
    return f"@@ {' '.join(item.name.splitlines())} @@\n{given}+{json.dumps(result, ensure_ascii=False)}\n"
