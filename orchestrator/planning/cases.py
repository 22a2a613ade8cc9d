"""The sub-agent's finished items, as test cases for a script that is learnt from them."""

import posixpath

from orchestrator.core.changes import Outcome
from orchestrator.core.errors import ItemError
from orchestrator.core.frozen import frozen
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt
from orchestrator.core.proposal import Proposal
from orchestrator.core.protocols import Source
from orchestrator.core.text import text_of
from orchestrator.ledger.ledger import StepLedger
from orchestrator.process.scripts import ScriptOutcome

MOST_CASES = 400


@frozen
class Case:
    proposal: Proposal
    """What landed, with the item as it was before."""

    def is_met_by(self, outcome: ScriptOutcome) -> bool:
        """Says whether the script has come to exactly the same files and the same result."""
        given, item = self.proposal.input, self.proposal.item
        if outcome.kind in ("error", "defer"):
            return False
        files = {posixpath.normpath(path): text for path, text in outcome.files.items()}
        if own := item.target or item.path:
            text = given.text if outcome.text is None and not item.target else outcome.text
            if outcome.rename_to and posixpath.normpath(outcome.rename_to) != own:
                files |= {own: None, posixpath.normpath(outcome.rename_to): text}
            elif outcome.delete or (text is not None and (item.target or text != given.text)):
                files[own] = None if outcome.delete else text
        landed = {change.path: change.after and text_of(change.after) for change in self.proposal.changes}
        return outcome.result == self.proposal.result and files == landed


def latest_cases(ledger: StepLedger, source: Source) -> list[Case]:
    cases: list[Case] = []
    for batch in reversed(ledger.batches.all()):
        if batch.worker == "agent" and batch.kept and len(cases) < MOST_CASES:
            outcomes = [outcome for outcome in ledger.batches.outcomes(batch.number) if outcome.undone_after is None]
            cases += [case for outcome in outcomes if (case := _case(source, outcome))]
    return sorted(cases, key=lambda case: case.proposal.item.number)


def _case(source: Source, outcome: Outcome) -> Case | None:
    attempt = Attempt(outcome.item)
    own = next((change for change in outcome.changes if change.path == outcome.item.path), None)
    try:
        given = Input(attempt, text_of(own.before)) if own else source.load(attempt)
    except ItemError:
        return None
    return Case(Proposal(given, "agent", outcome.changes, outcome.result))
