"""Tells items that break `verify` from a `verify` that turns every change down for one outside reason."""

import re
from collections import defaultdict
from collections.abc import Sequence

from orchestrator.errors import Paused
from orchestrator.ledger.ledger import Ledger
from orchestrator.running.proposal import Proposal, Setback, reject
from orchestrator.workspace.shapes import text_of

# The run pauses when this many items have failed alike and none has passed.
MOST_ALIKE = 6
_WORD = re.compile(r"[^\W\d_]+")
_VARYING = re.compile(r"\b[0-9a-f]{7,}\b|/(?:tmp|var/folders)/\S+")


class Suspects:
    """The items that have failed `verify` alone while no change has passed it yet."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._in_doubt = not ledger.get("blame_items")
        self._alike: dict[frozenset[str], set[int]] = defaultdict(set)
        self._held: dict[int, Setback] = {}

    @property
    def are_open(self) -> bool:
        """Whether `verify` has just been seen to pass with no change, and to fail with each since."""
        return self._in_doubt and bool(self._held)

    def passed(self) -> None:
        """A change has passed, so `verify` can tell one from another."""
        self._in_doubt = False

    def sample(self, failed_together: Sequence[Proposal]) -> list[Proposal]:
        """Those to verify alone before halving. They lie far apart, since true culprits are often neighbours."""
        count = len(failed_together)
        if not self._in_doubt or count <= MOST_ALIKE:
            return []
        return [failed_together[step * (count - 1) // (MOST_ALIKE - 1)] for step in range(MOST_ALIKE)]

    def accuse(self, proposal: Proposal, reason: str) -> Setback:
        """While there is doubt, the item's failure is held back, so that no retry is paid for."""
        setback = reject(proposal, reason)
        if not self._in_doubt:
            return setback
        alike = self._alike[_gist(proposal, reason)]
        alike.add(proposal.item.number)
        if len(alike) >= MOST_ALIKE and self._ledger.items.tally().pending > len(alike):
            raise Paused(
                f"`verify` passes with no change, but it failed alike for each of {len(alike)} items tried alone, and "
                f"no item has passed. The cause may lie outside them, so they stay pending. For {proposal.item.name}, "
                f"{reason}\nMend the cause and run `orchestrator resume`. If the items themselves are at fault, "
                "`orchestrator resume --retry` judges each one."
            )
        self._held[proposal.item.number] = setback
        return reject(proposal, reason, "withheld")

    def forget(self, proposal: Proposal) -> bool:
        """For an item that is to be verified again with others. Whether its failure was held back."""
        return self._held.pop(proposal.item.number, None) is not None

    def release(self) -> list[Setback]:
        """The failures that were held back. They count once there is no other item left to try."""
        held, self._held = self._held, {}
        return list(held.values())


def _gist(proposal: Proposal, reason: str) -> frozenset[str]:
    """The failure's words, without those that differ by item or by run: the item's own, numbers and temporary names."""
    texts = [text_of(side) for change in proposal.changes for side in (change.before, change.after) if side]
    own = set(_WORD.findall(" ".join([*texts, *(change.path for change in proposal.changes)])))
    return frozenset(_WORD.findall(_VARYING.sub("", reason))) - own
