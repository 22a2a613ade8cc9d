"""`diff`: what batches did, in colour on a terminal and as a patch in a pipe."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Annotated

from rich.cells import cell_len
from rich.text import Text
from typer import Option

from orchestrator.cli import flags
from orchestrator.cli.changes import change_lines, title_of
from orchestrator.cli.pager import print_lines, write_out
from orchestrator.cli.text import console, remark, safe, styled, warn
from orchestrator.core.changes import pair_renames
from orchestrator.core.wording import count
from orchestrator.diff.patch import patch
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.runs import Runs
from orchestrator.operations.naming import items_named
from orchestrator.operations.status import what_is_missing
from orchestrator.views.changes import (
    ShownBatches,
    batch_heading,
    chosen_batches,
    count_files,
    for_git_apply,
    result_patch,
)
from orchestrator.views.diff_lines import (
    line_counts,
)

WIDEST_BAR, WIDEST_NAME = 20, 50


def diff(
    name: flags.RunName = None,
    batch: Annotated[int | None, Option("--batch", metavar="N", help="Only this batch.")] = None,
    items: flags.Items = None,
    stat: Annotated[bool, Option("--stat", help="Count the changed lines of each file.")] = False,
    no_pager: Annotated[bool, Option("--no-pager", help="Do not use $PAGER on a terminal.")] = False,
    runs_dir: flags.RunsDir = flags.RUNS,
) -> None:
    """Show what a run has changed, batch by batch.

    In a pipe or a file, the output is a patch for `git apply`.
    """
    with Ledger(Runs(runs_dir).find(name)) as ledger, ledger.database.snapshot():
        if not print_diff(ledger, batch, items=items or (), stat=stat, paged=not no_pager):
            what = f"Run {ledger.name}" if batch is None else f"Batch {batch}"
            remark(f"{what} has no changes in place{' for ' + ', '.join(items) if items else ''}.")
        elif not ledger.setup.dry:
            for problem in what_is_missing(ledger)[1]:
                warn(problem)


def print_diff(
    ledger: Ledger, number: int | None, *, items: Sequence[str] = (), stat: bool = False, paged: bool = False
) -> bool:
    """Prints batch `number`, or all that are in place. Returns False if there was no batch to show."""
    chosen, removed_by = chosen_batches(ledger, number), ledger.batches.removals() if number is None else {}
    if items:
        numbers = items_named(ledger, items).items
        chosen = _only(chosen, numbers)
        removed_by = {path: place for path, place in removed_by.items() if place[1] in numbers}
    if (first := next(chosen, None)) is None:
        return False
    batches = chain([first], chosen)
    if stat or console().is_terminal:
        print_lines(_stat_lines(ledger, batches) if stat else _coloured_batches(ledger, batches), paged=paged)
    else:
        write_out(_patches(ledger, for_git_apply(batches, removed_by)))
    return True


def _only(batches: ShownBatches, numbers: set[int]) -> ShownBatches:
    for batch, outcomes in batches:
        if found := [outcome for outcome in outcomes if outcome.item.number in numbers]:
            yield batch, found


def _patches(ledger: Ledger, batches: ShownBatches) -> Iterator[bytes]:
    for batch, outcomes in batches:
        if body := b"".join(
            patch(each.changes) + result_patch(each.item, each.result).encode(errors="replace") for each in outcomes
        ):
            yield f"# {safe(batch_heading(ledger, batch))}\n".encode() + body


def _coloured_batches(ledger: Ledger, batches: ShownBatches) -> Iterator[Text]:
    for batch, outcomes in batches:
        yield styled(batch_heading(ledger, batch), "bold reverse")
        for outcome in outcomes:
            yield from change_lines(outcome.item, outcome.changes, outcome.result)
        yield Text()


def _stat_lines(ledger: Ledger, batches: ShownBatches) -> Iterator[Text]:
    paths, total = list[tuple[str | None, str]](), Counter[str]()
    for batch, outcomes in batches:
        changes = [change for outcome in outcomes for change in pair_renames(outcome.changes)]
        rows = [(title_of(change), *line_counts(change)) for change in changes]
        results = sum(outcome.result is not None for outcome in outcomes)
        yield styled(batch_heading(ledger, batch), "bold")
        width = min(WIDEST_NAME, max((cell_len(title) for title, _, _ in rows), default=0))
        for title, added, removed in rows:
            scale = min(1, WIDEST_BAR / max(1, added + removed))
            plus, minus = (max(bool(lines), round(lines * scale)) for lines in (added, removed))
            name = f" {title}{' ' * (width - cell_len(title))} | {added + removed:>4} "
            yield Text.assemble(name, ("+" * plus, "green"), ("-" * minus, "red"))
            total.update(added=added, removed=removed)
        if results:
            yield Text(f" {count(results, 'result')}")
        paths += [(change.renamed_from, change.path) for change in changes]
        total.update(results=results)
    files, added_lines = count(count_files(paths), "file"), count(total["added"], "line")
    parts = (
        [f"{files} changed, {added_lines} added, {total['removed']:,} removed"] if paths or not total["results"] else []
    )
    if total["results"]:
        parts.append(count(total["results"], "result"))
    yield Text(", ".join(parts), "bold")
