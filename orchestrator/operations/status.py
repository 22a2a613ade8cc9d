"""A run's status, held against its workspace. The ledger alone would report work that is no longer there."""

import os
from dataclasses import replace

from orchestrator.core.wording import some
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.status import Status, read_status
from orchestrator.operations.rows_file import NEW_RUN, rows_change
from orchestrator.workspace.presence import missing_changes, missing_output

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
    if change := rows_change(ledger):
        problems.append(f"{change} The results are for the old rows; {NEW_RUN}.")
    return replace(status, missing=missing, problems=[*status.problems, *problems])


def what_is_missing(ledger: Ledger, *, with_output: bool = True) -> tuple[list[str], list[str]]:
    """The files that lack the run's work, and what to tell the user about them."""
    with ledger.database.snapshot():
        changes, output = missing_changes(ledger), missing_output(ledger) if with_output else None
    paths, problems = list(changes), []
    if changes:
        problems.append(
            f"Counted as done, but the changes are missing from {some(paths)}.\n{BRING_BACK} To do them again: "
            f"`orchestrator rewind --to {min(changes.values()) - 1} --force`, then `resume`. "
            "To give one up: `orchestrator undo --item PATH --force`."
        )
    if output:
        paths.append(output)
        problems.append(
            f"Counted as done, but results are missing from {output}: the file is gone, or is an older version.\n"
            f"{BRING_BACK} Or move any older version away, and `orchestrator resume` writes them again for free."
        )
    return paths, problems
