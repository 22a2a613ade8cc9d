"""Decides how many new items go into a round. The first is small, and the bulk follows only if that goes well."""

import math

from orchestrator.core.errors import Paused
from orchestrator.core.proposal import commonest
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.state import Round

FIRST_ROUND, FEW_FAILURES = 40, 4
# While decisions are being made, a request that loses one is paid for again.
GROWTH = 4


class RoundSizer:
    def __init__(self, ledger: StepLedger, checkpoint: str, last: int) -> None:
        self._ledger, self._last = ledger, last
        if (stored := ledger.step_state.round) and stored.checkpoint == checkpoint:
            self._current = stored
        else:
            is_proven = ledger.batches.count_by("agent", ledger.plan_number) >= FIRST_ROUND
            size = FIRST_ROUND * GROWTH if ledger.notes.latest_decision() else None
            self._current = Round(checkpoint, size if is_proven else FIRST_ROUND)

    @property
    def is_first(self) -> bool:
        return self._current.size == FIRST_ROUND

    def next_size(self, *, any_out: bool) -> float:
        """Call this when all that has come back has landed. Raises `Paused`, once, if the first round went badly."""
        current, items = self._current, self._ledger.items
        if not (current.size and current.is_out):
            return current.size or math.inf
        failures, passed = items.first_tries(current.on_trial)
        half = len(current.on_trial) / 2
        # Most may have yet to answer: they are calling tools, say, or their submission expired.
        undecided = len(failures) <= half and passed < half
        if any_out or (
            undecided and not set(current.on_trial).isdisjoint(self._ledger.pending_requests.asked(self._last))
        ):
            return 0
        deciding = self._ledger.notes.latest_decision() > current.decision
        self._save(Round(current.checkpoint, current.size * GROWTH if deciding else None))
        if len(failures) > max(half, FEW_FAILURES) and items.count_pending(self._last) > len(current.on_trial):
            raise _went_badly(failures, len(current.on_trial))
        return self._current.size or math.inf

    def going_out(self) -> None:
        """Records that the round is being submitted. The first round's items are remembered, to be judged later."""
        current = self._current
        if current.size and not current.is_out:
            on_trial = self._ledger.pending_requests.asked(self._last) if self.is_first else []
            self._save(Round(current.checkpoint, current.size, True, on_trial, self._ledger.notes.latest_decision()))

    def _save(self, current: Round) -> None:
        self._current = current
        self._ledger.step_state.round = current


def _went_badly(failures: list[str], asked: int) -> Paused:
    return Paused(
        f"Stopped before the bulk is paid for: {len(failures)} of the first round's {asked} items failed, most often "
        f"with: {commonest(failures)}\n"
        "Mend the recipe and run `resume --retry --recipe FILE`, or go on as it is with `resume`."
    )
