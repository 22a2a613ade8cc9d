"""Compares a new listing with the items that a step has, and adds, reopens, retires or keeps each of them."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

from orchestrator.core.errors import InputError
from orchestrator.core.events import Notify
from orchestrator.core.item import Item
from orchestrator.core.wording import some
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.listing import KnownItem
from orchestrator.operations.missing_changes import reopen_missing
from orchestrator.sources.listing import Numbering
from orchestrator.sources.output_rows import ERROR
from orchestrator.sources.rows import shown_part, without_empty_error
from orchestrator.sources.source import NoItems
from orchestrator.workspace.history import FileHistory
from orchestrator.workspace.workspace import Workspace


@dataclass
class RefreshCounts:
    """How many items a listing has added, reopened, retired, and kept as they were."""

    added: int = 0
    reopened: int = 0
    retired: int = 0
    kept: int = 0

    def __str__(self) -> str:
        return f"{self.added:,} new, {self.reopened:,} reopened, {self.retired:,} retired, {self.kept:,} as before"


def refresh_items(
    step: StepLedger, listing: Iterator[Item], numbering: Numbering, workspace: Workspace, notice: Notify
) -> RefreshCounts:
    found, suspicious = [], None
    try:
        found = list(listing)
    except NoItems as nothing:
        suspicious = None if nothing.is_clean else nothing
    refresh = _Refresh(step, numbering, workspace)
    refresh.apply(found)
    if suspicious and not all(refresh.history.was_made_or_deleted(item.path or "") for item in refresh.retired):
        raise InputError(
            f"{step.labelled(str(suspicious))}\nThe refresh would retire every item, so it was not made. "
            "Put the files back, or start a new run with `orchestrator run RECIPE --fresh`."
        )
    if refresh.edited_again:
        notice(step.labelled(f"Worked on again, on top of the earlier change: {some(refresh.edited_again)}."))
    if refresh.edited_targets:
        notice(
            f"Edited since the run wrote them, and written anew because their source has changed: "
            f"{some(refresh.edited_targets)}. `orchestrator undo --batch N` brings the edited text back."
        )
    if step.source_step and (left := refresh.left_targets()):
        notice(
            step.labelled(
                f"These files stay, but the rows that they were made from are gone: {some(left)}. "
                f"`orchestrator undo --item {step.step_name}:ID` takes one back."
            )
        )
    if step.recipe.output:
        step.step_state.results_due = True
    # Their lists may follow from this one, even if no item is done here.
    for later in step.run.steps[step.index + 1 :]:
        later.step_state.refresh_due = later.is_listed
    return refresh.counts


class _Refresh:
    """Decides what becomes of each item, and records it in the caller's transaction."""

    def __init__(self, step: StepLedger, numbering: Numbering, workspace: Workspace) -> None:
        self._step, self._numbering, self._root = step, numbering, workspace.root
        self._started = step.setup.started
        self._taken_back, self._partly_gone = reopen_missing(step)
        self._inputs = step.listing.inputs()
        self.history = FileHistory(step)
        self._outputs = {
            workspace.tree.resolve(each.outline.output) for each in step.run.steps[step.index :] if each.outline.output
        }
        self._new: list[Item] = []
        self._updated: list[Item] = []
        self.retired: list[Item] = []
        self.edited_targets: list[str] = []
        self.edited_again: list[str] = []
        self.counts = RefreshCounts()

    def apply(self, found: list[Item]) -> None:
        step, order = self._step, []
        unlisted = {each.item.number: each for each in step.listing.known()}
        for item, known in zip(found, self._match(found, list(unlisted.values())), strict=True):
            if known and not self._is_listed_but_gone(item, known):
                order.append(self._listed_again(unlisted.pop(known.item.number), item))
            elif not (known or self._is_own_file(item)):
                self._new.append(self._numbering.complete(item))
                order.append(self._new[-1].number)
                self.counts.added += 1
        for known in unlisted.values():
            if self._left_by_being_done(known):
                self._keep(known)
            elif not known.is_retired:
                step.listing.set_state(known.item.number, "retired")
                self.retired.append(known.item)
        self.counts.retired = len(self.retired)
        step.pending_requests.release_items(item.number for item in self.retired)
        step.listing.update(self._updated)
        step.items.add(self._new)
        if step.recipe.output:
            step.listing.set_order(order)

    def left_targets(self) -> list[str]:
        """The files of the items that have just been retired, each with its item's id."""
        taken = {item.target for item in (*self._new, *self._updated)}
        left = (item for item in self.retired if item.target and item.target not in taken)
        return [f"{item.target} (id {item.id})" for item in left if self.history.exists(item.target or "")]

    def _match(self, found: list[Item], known: list[KnownItem]) -> list[KnownItem | None]:
        """For each item that was found, the known one with the same key. Equal rows are paired in their order."""
        by_id = any(item.id for item in found)
        keys: list[Callable[[Item], str]] = [lambda item: item.key(by_id=by_id)]
        everything = chain(found, (each.item for each in known))
        if not by_id and (self._step.recipe.items.columns or any(map(_has_columns_to_ignore, everything))):
            keys.append(self._shown)
        matches: list[KnownItem | None] = [None] * len(found)
        for key in keys:
            taken = {each.item.number for each in matches if each}
            waiting: dict[str, deque[KnownItem]] = defaultdict(deque)
            for each in known:
                if each.item.number not in taken:
                    waiting[key(self._renamed(each))].append(each)
            for index, item in enumerate(found):
                if matches[index] is None and (equal := waiting.get(key(item))):
                    matches[index] = equal.popleft()
        return matches

    def _shown(self, item: Item) -> str:
        """The item's key if its hidden columns are left out."""
        if item.row and item.rows is None:
            item = replace(item, row=without_empty_error(shown_part(item, self._step.recipe.items)))
        return item.key(by_id=False)

    def _renamed(self, known: KnownItem) -> Item:
        path = known.item.path
        if path is None or (known.state == "pending" and self.history.exists(path)):
            return known.item
        return replace(known.item, path=self.history.renames.name_now(path, known.batch))

    def _is_listed_but_gone(self, found: Item, known: KnownItem) -> bool:
        """A file that the recipe or its command names is listed even when it is gone."""
        is_gone = found.problem and found.path and not self.history.exists(found.path)
        return bool(is_gone) and (known.is_finished or found.problem != known.item.problem)

    def _is_own_file(self, found: Item) -> bool:
        """Whether the run itself has made or deleted the file. Such a file does not become a new item."""
        if found.path is None:
            return False
        if not self.history.exists(found.path):
            return self.history.was_made_or_deleted(found.path)
        return found.path in self._outputs or self.history.is_own_work(found.path)

    def _listed_again(self, known: KnownItem, found: Item) -> int:
        """Reopens or keeps a known item, and returns the number that it has from now on."""
        step, item = self._step, self._numbering.complete(found, known.item)
        has_changed = self._has_changed(known, item)
        if has_changed and known.is_finished:
            # An item has only one outcome, and diff, undo and commit still need it. So a new item takes over.
            step.listing.set_state(item.number, "replaced")
            self._new.append(replace(item, number=self._numbering.next_number()))
            self.counts.reopened += 1
            if self._has_edited_target(known):
                self.edited_targets.append(known.item.target or "")
            elif known.state == "done" and item.path and not (item.target or step.recipe.output):
                self.edited_again.append(item.path)
            return self._new[-1].number
        # A file that is done keeps the name under which it was done. A row takes on its new hidden columns.
        if item.path is None or has_changed or known.state == "pending":
            self._updated.append(item)
        elif not known.is_finished and (item.group, item.after) != (known.item.group, known.item.after):
            self._updated.append(replace(known.item, group=item.group, after=item.after))
        if has_changed:
            step.listing.set_state(item.number, "pending")
            step.items.mark([item.number], "pending", None)
            self.counts.reopened += 1
        else:
            self._keep(known)
        return item.number

    def _has_edited_target(self, known: KnownItem) -> bool:
        target = known.item.target
        if not (target and self.history.exists(target)):
            return False
        return not self.history.is_as_left(target, self._inputs.get(known.item.number, {}).get(target, ""), known.batch)

    def _keep(self, known: KnownItem) -> None:
        if known.is_retired:
            self._step.listing.set_state(known.item.number, known.state)
        if known.item.number in self._taken_back or (known.is_retired and known.state == "pending"):
            self.counts.reopened += 1
        else:
            self.counts.kept += 1

    def _has_changed(self, known: KnownItem, now: Item) -> bool:
        item, inputs = known.item, self._inputs.get(known.item.number, {})
        if item.number in self._partly_gone:
            return True
        had_target = known.is_finished and item.target and inputs.get(item.target)
        if had_target and self.history.has_vanished(item.target or "", known.batch):
            return True
        # While it was off the list, another item may have had the same target.
        if known.is_retired and known.is_finished and self.history.was_written_over(item.target or "", known.batch):
            return True
        if item.path is None:
            was, is_now = ((self._shown(each), each.rows, each.target, each.problem) for each in (item, now))
            return was != is_now
        if now.target and not item.target:
            return True  # It could not be read when it was listed.
        if known.state == "pending":
            return False  # The file is read when its turn comes.
        if item.path in inputs:
            return not self.history.is_as_left(item.path, inputs[item.path], known.batch)
        if now.problem and known.state == "failed":
            return now.problem != item.problem
        return not self._is_older_than_run(item.path)

    def _is_older_than_run(self, path: str) -> bool:
        """For an item without a fingerprint, as in a ledger of format 1. No program can set a ctime."""
        with suppress(OSError):
            return os.stat(self._root / path).st_ctime < self._started
        return False

    def _left_by_being_done(self, known: KnownItem) -> bool:
        """Whether the run's own work is why the source no longer lists the file, as with `matching`."""
        path, history = known.item.path, self.history
        if path is None or known.state == "pending" or history.has_vanished(path, known.batch):
            return False
        if known.state == "done" and not self._step.recipe.output:
            return True
        if (seen := self._inputs.get(known.item.number, {}).get(path)) is None:
            return False
        return history.fingerprint(path) != seen and history.is_as_left(path, seen, known.batch)


def _has_columns_to_ignore(item: Item) -> bool:
    return bool(item.hidden) or any(name.startswith(ERROR) for name in item.row or ())
