"""A run's status, compared with its workspace. The ledger alone would report work that is no longer there."""

import os
from dataclasses import replace

from orchestrator.core.wording import some
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.status import Status, read_status
from orchestrator.operations.rows_file import REFRESH, rows_change
from orchestrator.sinks.output.versions import missing_output
from orchestrator.workspace.presence import missing_changes

BRING_BACK = "After a stash or a change of branch, `git stash pop` or switching back brings them back."


def current_status(ledger: Ledger, *, failures: int | None = None) -> Status:
    return with_workspace(read_status(ledger, failures=failures), ledger)


def with_workspace(status: Status, ledger: Ledger) -> Status:
    if status.dry_run:
        return status
    if not os.path.isdir(status.root):
        gone = "The run's workspace is gone. If it was moved, run this from its new place."
        return replace(status, problems=[*status.problems, gone])
    missing, problems = what_is_missing(ledger, with_output=status.state != "running")
    for change in filter(None, map(rows_change, ledger.steps)):
        problems.append(f"{change} The results are for the old rows; {REFRESH}.")
    return replace(status, missing=missing, problems=[*status.problems, *problems])


def what_is_missing(ledger: Ledger, *, with_output: bool = True) -> tuple[list[str], list[str]]:
    """The files that lack the run's work, and what to tell the user about them."""
    with ledger.database.snapshot():
        changes = missing_changes(ledger)
        outputs = [output for step in ledger.steps if with_output and (output := missing_output(step))]
    paths, problems = list(changes), []
    if changes:
        first = min(versions[0].batch for versions in changes.values())
        problems.append(
            f"Counted as done, but the changes are missing from {some(paths)}.\n{BRING_BACK} To do them again: "
            f"`orchestrator resume --refresh`, or `orchestrator rewind --to {first - 1} --force`, then `resume`. "
            "To give one up: `orchestrator undo --item PATH --force`."
        )
    for output in outputs:
        paths.append(output)
        problems.append(
            f"Counted as done, but results are missing from {output}: the file is gone, or is an older version.\n"
            f"{BRING_BACK} Or move any older version away, and `orchestrator resume` writes them again for free."
        )
    return paths, problems
