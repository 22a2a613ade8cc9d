"""Lists a step's findings: at its start, and after each round until none is left or a round makes no progress."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from orchestrator.core.changes import digest
from orchestrator.core.events import Notify
from orchestrator.core.item import Attempt, Item
from orchestrator.core.protocols import Source
from orchestrator.core.wording import count
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.listing import KnownItem
from orchestrator.ledger.state import FindingRounds
from orchestrator.sources.findings import remaining_text
from orchestrator.sources.listing import Numbering, find_items
from orchestrator.workspace.workspace import Workspace

# Mending one finding often shows others, so a round may end with no fewer. This many such rounds end the step.
MOST_SETBACKS = 3


def list_findings(step: StepLedger, source: Source, workspace: Workspace, notice: Notify) -> None:
    """Records the findings as items in one transaction, and decides whether another round is worth making."""
    found, before = list(find_items(source, step.recipe, workspace.tree, notice)), step.step_state.findings
    now = [name for item in found for name in _finding_keys(item)]
    # A refresh, or an earlier step's new work, is a new start.
    ends_round = before.is_open and not step.is_outdated
    rounds, lowest, setbacks = before.rounds + ends_round, len(now), 0
    if ends_round and len(now) >= before.lowest:
        lowest, setbacks = before.lowest, before.setbacks + (len(now) >= len(before.latest))
    has_progress = not ends_round or bool(Counter(before.latest) - Counter(now))
    listing = _Listing(
        step, workspace, ends_round=ends_round, has_progress=has_progress, may_go_on=setbacks < MOST_SETBACKS
    )
    with step.transaction(durable=True):
        listing.record(found)
        pending = step.items.tally().pending
        step.step_state.findings = FindingRounds(
            [*before.counts, len(now)], now, rounds, lowest, setbacks if pending else 0
        )
        step.mark_listed()
    notice(step.labelled(_summary(rounds if ends_round else 0, len(now), len(found), pending)))


def _finding_keys(item: Item) -> list[str]:
    """A hash for each finding. It stays the same when lines are added above, or a time or an address differs."""
    gists = (re.sub(r"0x[0-9a-f]+|\d+", "", finding.message.partition("\n")[0]) for finding in item.findings)
    return [digest(f"{item.path}\0{gist}".encode(errors="replace"))[:10] for gist in gists]


def _summary(round_number: int, findings: int, files: int, pending: int) -> str:
    counted = f"{findings:,} in {count(files, 'file')}" if findings else "none"
    if not round_number:
        return f"Findings: {counted}."
    stop = " No further round is likely to help." if findings and not pending else ""
    return f"Findings after round {round_number}: {counted}.{stop}"


class _Listing:
    """Compares the findings with the items that the step has. A file in which findings remain ends as a failed item."""

    def __init__(
        self, step: StepLedger, workspace: Workspace, *, ends_round: bool, has_progress: bool, may_go_on: bool
    ) -> None:
        self._step, self._has_progress, self._may_go_on = step, has_progress and may_go_on, may_go_on
        self._ends_round = ends_round
        self._numbering = Numbering(step.recipe, workspace.tree, step.items.last_number())
        plan = step.plan()
        in_use = {"script": True, "command": step.recipe.command, "agent": plan and plan.has_agent}
        self._workers = tuple(name for name, is_used in in_use.items() if is_used)

    def record(self, found: Sequence[Item]) -> None:
        step, known = self._step, {each.item.path: each for each in self._step.listing.known()}
        for item in found:
            if (earlier := known.pop(item.path, None)) is None:
                self._add(self._numbering.complete(item), is_worth_a_try=self._has_progress)
            elif earlier.is_finished:
                self._replace(earlier, self._numbering.complete(item, earlier.item))
            else:
                self._update(earlier, self._numbering.complete(item, earlier.item))
        gone = [replace(each.item, group=None) for each in known.values() if not each.is_finished]
        for item in gone:
            step.listing.set_state(item.number, "retired")
        step.listing.update(gone)
        step.pending_requests.release_items(item.number for item in gone)

    def _add(self, item: Item, *, is_worth_a_try: bool) -> None:
        # A finding that is given up on must not hold up the rest of its group.
        self._step.items.add([item if is_worth_a_try else replace(item, group=None)])
        if not is_worth_a_try:
            self._fail(item)

    def _replace(self, earlier: KnownItem, item: Item) -> None:
        """An item has only one outcome, and diff, undo and commit still need it. So a new item takes over."""
        # At a new start, its change may be gone, as after a `git checkout`.
        step, is_new = self._step, _has_changed(earlier.item, item) or not self._ends_round
        step.listing.set_state(item.number, "replaced")
        item = replace(item, number=self._numbering.next_number())
        worker, cheaper = step.batches.get(earlier.batch).worker, self._workers[:-1]
        has_left_some = self._ends_round and not set(_finding_keys(earlier.item)).isdisjoint(_finding_keys(item))
        has_next_worker = has_left_some and worker in cheaper
        self._add(item, is_worth_a_try=(self._has_progress and is_new) or (has_next_worker and self._may_go_on))
        if has_left_some:
            step.items.keep_attempt(
                Attempt(item, passed=cheaper[: cheaper.index(worker) + 1] if has_next_worker else cheaper)
            )

    def _update(self, earlier: KnownItem, item: Item) -> None:
        """An item that the user has taken back stays so."""
        step, is_new = self._step, _has_changed(earlier.item, item)
        stays_failed = earlier.state == "failed" and not (is_new and self._has_progress)
        holds_up_group = earlier.item.group and step.recipe.items.together
        step.listing.update([replace(item, group=None) if stays_failed and not holds_up_group else item])
        step.listing.set_state(item.number, earlier.state)
        if earlier.state == "pending" and not self._may_go_on:
            self._fail(item)
        elif earlier.state == "failed" and is_new:
            if self._has_progress:
                step.items.reopen_one(item.number)
            else:
                self._fail(item)

    def _fail(self, item: Item) -> None:
        reason = "\n".join(filter(None, [item.problem, remaining_text(item.findings)]))
        self._step.items.mark([item.number], "failed", self._step.batches.latest(), reason)


def _has_changed(before: Item, now: Item) -> bool:
    return (before.found_in, _finding_keys(before), before.problem) != (now.found_in, _finding_keys(now), now.problem)
