"""Which changes a diff shows, in any view."""

from collections.abc import Iterator

from orchestrator.core.changes import Batch, Outcome
from orchestrator.ledger.ledger import Ledger
from orchestrator.workspace.history import as_it_stands


def chosen_batches(ledger: Ledger, number: int | None) -> Iterator[tuple[Batch, list[Outcome]]]:
    """All that is in place; or one batch, which is shown even if it has been taken back."""
    if number is None:
        yield from as_it_stands(ledger.batches)
        return
    batch = ledger.batches.get(number)
    yield batch, [each for each in ledger.batches.outcomes(number) if each.undone_after is None or not batch.kept]
