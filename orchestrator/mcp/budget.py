"""One budget for all that a server's plans and runs spend, from its start to its end."""

from dataclasses import replace

from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.requests import Charge, Totals
from orchestrator.operations.options import Caps


class ServerBudget:
    def __init__(self, caps: Caps) -> None:
        self.caps = caps
        self.spent = Charge()
        """Requests in flight, and those whose bill never came, count at their worst case."""
        self._counted: dict[str, Totals] = {}
        """Each run's totals as they were last read."""

    def adopt(self, ledger: Ledger) -> None:
        """Starts to count a run. What it has spent so far is left out, except for what it has out at a batch API.

        Those bills arrive here and replace a worst case. Had that not been counted, they would look like refunds.
        """
        totals = ledger.requests.totals()
        if ledger.submissions.open():
            known = self._counted.get(ledger.name, Totals())
            totals = replace(totals, unconfirmed_tokens=known.unconfirmed_tokens, unconfirmed_usd=known.unconfirmed_usd)
        self._counted[ledger.name] = totals
        self.count(ledger)

    def count(self, ledger: Ledger) -> None:
        """Adds what a run that was adopted has spent since it was last read."""
        totals = ledger.requests.totals()
        before, after = self._counted[ledger.name].at_most, totals.at_most
        self.spent += Charge(after.tokens - before.tokens, after.usd - before.usd)
        self._counted[ledger.name] = totals

    def for_run(self, wanted: Caps, so_far: Charge) -> Caps:
        """Returns the caps on a run's total, which are at most what it has spent plus what the server has left."""
        usd, tokens = wanted.usd, wanted.tokens
        if self.caps.usd is not None:
            most_usd = max(0.0, so_far.usd + self.caps.usd - self.spent.usd)
            usd = most_usd if usd is None else min(most_usd, usd)
        if self.caps.tokens is not None:
            most_tokens = max(0, so_far.tokens + self.caps.tokens - self.spent.tokens)
            tokens = most_tokens if tokens is None else min(most_tokens, tokens)
        return Caps(usd, tokens)
