"""A script that the user did not write, in a job with `output`. It gives only the results that a sample covers."""

import hashlib
from collections.abc import Sequence

from orchestrator.ledger.samples import Covered, SampleStore
from orchestrator.running.proposal import Proposal, Setback, Source, Verdict
from orchestrator.running.script_worker import ScriptWorker
from orchestrator.running.spots import candidate_text


def as_covered(proposal: Proposal) -> Covered:
    """A certificate holds for this result on this text, and not for whatever the script may say another time."""
    said = f"{proposal.source.key}{candidate_text(proposal)}".encode(errors="surrogatepass")
    return proposal.item.number, hashlib.sha256(said).digest()[:12]


class CertifiedScript:
    def __init__(self, script: ScriptWorker, samples: SampleStore, certificates: Sequence[int]) -> None:
        self._script, self._samples, self._certificates = script, samples, certificates

    async def propose(self, sources: Sequence[Source]) -> list[Verdict]:
        verdicts = await self._script.propose(sources)
        covered = self._samples.covered(self._certificates, [source.item.number for source in sources])
        return [
            Setback(verdict.attempt, "uncertified", "no sample covers the script's result")
            if isinstance(verdict, Proposal) and as_covered(verdict) not in covered
            else verdict
            for verdict in verdicts
        ]
