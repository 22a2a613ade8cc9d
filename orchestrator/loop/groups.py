"""Items that go together: their proposals are held until each has one, and are then checked and landed as one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from orchestrator.core.changes import Content, FileChange
from orchestrator.core.input import Input
from orchestrator.core.item import Item
from orchestrator.core.proposal import Draft, NotLanded, Proposal, Rejected, Waiting, partition, reject
from orchestrator.core.protocols import Check, Sink, Worker, check_all
from orchestrator.diff.merge import merge
from orchestrator.ledger.ledger import StepLedger


class HeldProposals:
    """Those that wait for the rest of their group. After a kill they come back from the answers in the ledger."""

    def __init__(self) -> None:
        self.by_group = defaultdict[str, dict[int, Proposal]](dict)

    def __contains__(self, item: Item) -> bool:
        return item.number in self.by_group.get(item.group or "", ())

    def beside(self, item: Item) -> list[FileChange]:
        """What the other items of its group want so far."""
        held = self.by_group.get(item.group or "", {})
        return [change for number, each in held.items() if number != item.number for change in each.changes]


class GroupSink(Sink):
    """Stands before a sink. An item that is in no group passes straight through."""

    def __init__(
        self, sink: Sink, checks: Sequence[Check], workers: Sequence[Worker], held: HeldProposals, ledger: StepLedger
    ) -> None:
        self._sink, self._checks, self._workers, self._ledger = sink, checks, workers, ledger
        self._held = held.by_group
        self._rejected: list[Rejected] = []

    @cached_property
    def _members(self) -> dict[str, dict[int, Item]]:
        members = defaultdict[str, dict[int, Item]](dict)
        for known in self._ledger.listing.known():
            # An item with findings is also retired while it waits for the next listing, and its group waits with it.
            if known.item.group and not known.is_finished and (known.item.findings or not known.is_retired):
                members[known.item.group][known.item.number] = known.item
        return members

    def validate(self, given: Input, draft: Draft, worker: str) -> Proposal:
        return self._sink.validate(given, draft, worker)

    async def land(self, proposals: Sequence[Proposal]) -> list[NotLanded]:
        grouped, landed = [proposal for proposal in proposals if proposal.item.group], set[int]()
        not_landed = await self._sink.land([proposal for proposal in proposals if not proposal.item.group])
        for proposal in grouped:
            held = self._held[group := proposal.item.group or ""]
            held[proposal.item.number] = proposal
            if len(held) >= len(self._members[group]):
                landed |= await self._land_group(group)
        return [*not_landed, *(Waiting(each.input) for each in grouped if each.item.number not in landed)]

    async def _land_group(self, group: str) -> set[int]:
        """Gives the items that have landed. Of the others, those that are not to blame are held again."""
        proposals = self._held.pop(group)
        together = frozenset(proposals)
        ready, not_landed = partition(_without_overlap([replace(p, together=together) for p in proposals.values()]))
        if not not_landed:
            ready, not_landed = await check_all(self._checks, ready)
        if not (not_landed or (not_landed := await self._sink.land(ready))):
            for worker in self._workers:
                worker.settled([proposal for proposal in ready if proposal.worker == worker.name], [])
            return set(together)
        # The next try goes on from the item's own proposal, and not from what was merged into it.
        for rejected in _to_blame([each for each in not_landed if isinstance(each, Rejected)]):
            self._rejected.append(replace(rejected, proposal=proposals.pop(rejected.item.number)))
        self._held[group] |= proposals
        return set()

    def release(self) -> list[Rejected]:
        """A group fails with any of its items."""
        rejected, self._rejected = self._rejected, []
        for group in list(self._held):
            states = self._ledger.items.states(self._members[group])
            if lost := [number for number, state in states.items() if state in ("failed", "undone")]:
                reason = goes_with(self._members[group][lost[0]], states[lost[0]])
                held = self._held.pop(group)
                rejected += [reject(each, reason, "dependent") for n, each in held.items() if n not in lost]
        return rejected + self._sink.release()


def goes_with(other: Item, state: str) -> str:
    return f"it goes together with {other.name}, which {'has failed' if state == 'failed' else 'was taken back'}"


def _to_blame(rejected: list[Rejected]) -> list[Rejected]:
    """When all have failed alike, those that the failure names go first. If that does not help, all go."""
    if len({(each.kind, each.reason) for each in rejected}) != 1 or rejected[0].kind != "wrong":
        return rejected
    named = [each for each in rejected if each.proposal and any(path in each.reason for path in each.proposal.paths)]
    return named if named and not any(each.attempt.failure for each in named) else rejected


def _without_overlap(proposals: list[Proposal]) -> list[Proposal | Rejected]:
    """Where several change one file, their changes are merged into the item that owns it, or else into the first."""
    owners = {change.path: each.item.number for each in reversed(proposals) for change in each.changes}
    owners |= {each.item.own_file or "": each.item.number for each in proposals}
    changes = {p.item.number: {c.path: c for c in p.changes if owners[c.path] == p.item.number} for p in proposals}
    for proposal in proposals:
        for change in (each for each in proposal.changes if owners[each.path] != proposal.item.number):
            theirs = changes[owners[change.path]]
            if (merged := _merged(theirs.get(change.path, change), change)) is None:
                reason = f"another item of its group changes the same lines of {change.path}; leave those to it"
                return [reject(proposal, reason)]
            theirs[change.path] = merged
    return [replace(proposal, changes=tuple(changes[proposal.item.number].values())) for proposal in proposals]


def _merged(one: FileChange, other: FileChange) -> FileChange | None:
    if one == other:
        return one
    if not (one.before and one.after and other.after and one.before == other.before):
        return None
    data = merge(one.before.data, one.after.data, other.after.data)
    return None if data is None else replace(one, after=Content(data, one.after.mode, one.after.encoding))
