"""Before a refresh: reopens the items whose change has left the workspace, as after a stash or a rebase."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from orchestrator.core.changes import Outcome
from orchestrator.core.errors import Conflict
from orchestrator.ledger.batches import Version
from orchestrator.ledger.intents import Intent
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.scope import step_of
from orchestrator.workspace.files import Moved
from orchestrator.workspace.history import FileHistory
from orchestrator.workspace.in_place import Shell
from orchestrator.workspace.presence import missing_changes
from orchestrator.workspace.undo import Reversal


def take_back_partly_missing(step: StepLedger, shell: Shell) -> None:
    """An item that has lost one of several changes is taken back whole, so that doing it again repeats nothing.

    A stash leaves a renamed file behind under its new name, for example. Where later edits are in the way, all stays.
    """
    if not (missing := _missing_by_item(step)):
        return
    history, retired, count = FileHistory(step), step.items.retired(), 0
    for batch in sorted({versions[0].batch for versions in missing.values()}, reverse=True):
        for outcome in step.batches.outcomes(batch):
            number, path = outcome.item.number, outcome.item.path
            is_partly_gone = outcome.undone_after is None and 0 < len(missing.get(number, ())) < len(outcome.changes)
            if is_partly_gone and number not in retired and not (path and history.has_vanished(path, batch)):
                count += _take_back_whole(step, shell, batch, outcome)
    if count:
        shell.events.notice(step.labelled(f"Items that had lost part of their change are taken back whole: {count:,}."))


def _take_back_whole(step: StepLedger, shell: Shell, batch: int, outcome: Outcome) -> bool:
    reversal = Reversal(shell.workspace.root)
    reversal.take_back([outcome], force=True)
    try:
        changes = reversal.changes()
        if any(map(shell.workspace.read_only, changes)):
            return False
        shell.journal.write(Intent(changes))
    except (Conflict, Moved):
        return False
    with shell.journal.committing(changes):
        step.batches.mark_undone(batch, [outcome.item.number])
        step.items.mark([outcome.item.number], "pending", None)
    return True


def reopen_missing(step: StepLedger) -> tuple[set[int], set[int]]:
    """Reopens the items whose change is gone, and touches no file.

    Returns the numbers of those items, and of the items that have lost only some of their changes.
    """
    missing = _missing_by_item(step)
    gone, partly = set[int](), set[int]()
    if not missing:
        return gone, partly
    history = FileHistory(step)
    edits = _count_edits([each for _, versions in step.batches.histories() for each in versions])
    for number, versions in missing.items():
        path, batch = step.items.get(number).path, versions[0].batch
        if path and not history.exists(path) and history.has_vanished(path, batch):
            continue  # The item is retired as it is, and may come back with its file.
        # Only edits are counted, since a stash leaves a new file where it is.
        if _count_edits(versions)[number] < edits[number]:
            partly.add(number)
        else:
            step.batches.mark_undone(batch, [number])
            gone.add(number)
    step.items.mark(list(gone), "pending", None)
    return gone, partly


def _missing_by_item(step: StepLedger) -> dict[int, list[Version]]:
    missing: dict[int, list[Version]] = defaultdict(list)
    for versions in missing_changes(step.run).values():
        for version in versions:
            if step_of(version.item) == step.index:
                missing[version.item].append(version)
    return missing


def _count_edits(versions: Sequence[Version]) -> Counter[int]:
    return Counter(each.item for each in versions if each.before and each.after and not each.is_undone)
