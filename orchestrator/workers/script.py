"""Runs the plan's script over items."""

import hashlib
from collections.abc import Sequence

from orchestrator.core.errors import ItemError
from orchestrator.core.proposal import Input, Proposal, Rejected, WorkerResult, reject
from orchestrator.core.threads import off_loop
from orchestrator.ledger.samples import Covered, SampleStore
from orchestrator.operations.job import Job
from orchestrator.process.scripts import ScriptInput, ScriptOutcome
from orchestrator.sinks.drafts import Draft, Drafter
from orchestrator.workers.occurrences import candidate_text, item_label, occurrences_of
from orchestrator.workspace.workspace import Moment

# A trial's outcomes are kept up to this many characters, so that the run need not work them out again.
MOST_REMEMBERED = 50_000_000


def script_input(source: Input) -> ScriptInput:
    item = source.item
    return ScriptInput(item.id, item.path, source.text, source.row, item.values, item.target)


class ScriptWorker:
    def __init__(self, job: Job, script: str) -> None:
        self._job, self._drafter = job, Drafter(job)
        self._pool = job.engine.scripts(script)
        self._remembered: dict[int, tuple[int, ScriptOutcome]] = {}
        self._room = MOST_REMEMBERED
        self.disputed: frozenset[str] = frozenset()

    async def propose(self, sources: Sequence[Input], *, remember: bool = False) -> list[WorkerResult]:
        started = self._job.workspace.now()
        known = {source.item.number: found for source in sources if (found := self._recall(source, remember))}
        unknown = [source for source in sources if source.item.number not in known]
        for source, outcome in zip(unknown, await self.run([*map(script_input, unknown)]), strict=True):
            known[source.item.number] = outcome
            # One that writes other files may have read them, and they can change.
            if remember and not outcome.files and self._room > 0:
                self._room -= len(outcome.text or "") + 1000
                self._remembered[source.item.number] = (hash(source.text), outcome)
        verdicts = [self._verdict(source, known[source.item.number], started) for source in sources]
        if not self.disputed:
            return verdicts
        return await off_loop(lambda: [self._unless_disputed(verdict) for verdict in verdicts])

    async def run(self, inputs: Sequence[ScriptInput]) -> list[ScriptOutcome]:
        return await self._pool.run(inputs)

    def _recall(self, source: Input, keep: bool) -> ScriptOutcome | None:
        found = self._remembered.get(source.item.number) if keep else self._remembered.pop(source.item.number, None)
        return found[1] if found and found[0] == hash(source.text) else None

    def _verdict(self, source: Input, outcome: ScriptOutcome, started: Moment) -> WorkerResult:
        if outcome.kind == "defer":
            return Rejected(source.attempt, "deferred", f"the script deferred it: {outcome.reason}")
        if outcome.kind == "error":
            return Rejected(source.attempt, "wrong", outcome.reason)
        draft = Draft(outcome.text, outcome.result, outcome.rename_to, outcome.delete, dict(outcome.files))
        try:
            proposal = self._drafter.proposal(source, draft, "script")
        except ItemError as error:
            return Rejected(source.attempt, "wrong", f"the script's answer was refused: {error}")
        if outcome.kind == "text" and not (outcome.text or "").strip() and (source.text or "").strip():
            return reject(proposal, 'the script emptied the file; if that is meant, it must return Change(text="")')
        if outcome.files and self._others_moved(proposal, outcome, started):
            return reject(proposal, "a file changed while the script ran", "moved")
        return proposal

    def _unless_disputed(self, verdict: WorkerResult) -> WorkerResult:
        if isinstance(verdict, Proposal) and not self.disputed.isdisjoint(self._labels(verdict)):
            return Rejected(verdict.attempt, "deferred", "the sub-agent contradicted the script on such a change")
        return verdict

    def _labels(self, proposal: Proposal) -> list[str]:
        spots = occurrences_of(proposal, self._job.recipe)
        return [item_label(proposal.item), *(label for spot in spots for label in spot.labels)]

    def _others_moved(self, proposal: Proposal, outcome: ScriptOutcome, started: Moment) -> bool:
        # A script reads other files from the disk, where a batch under `verify` may stand.
        workspace = self._job.workspace
        others = {workspace.resolve(path) for path in outcome.files} - proposal.source.basis.keys()
        return any(workspace.changed_since(path, started) or workspace.is_hidden(path) for path in others)

    async def close(self) -> None:
        await self._pool.close()


def as_covered(proposal: Proposal) -> Covered:
    """A certificate holds for this result on this text, and not for whatever the script may say another time."""
    said = f"{proposal.source.key}{candidate_text(proposal)}".encode(errors="surrogatepass")
    return proposal.item.number, hashlib.sha256(said).digest()[:12]


class CertifiedScript:
    def __init__(self, script: ScriptWorker, samples: SampleStore, certificates: Sequence[int]) -> None:
        self._script, self._samples, self._certificates = script, samples, certificates

    async def propose(self, sources: Sequence[Input]) -> list[WorkerResult]:
        verdicts = await self._script.propose(sources)
        covered = self._samples.covered(self._certificates, [source.item.number for source in sources])
        return [
            Rejected(verdict.attempt, "uncertified", "no sample covers the script's result")
            if isinstance(verdict, Proposal) and as_covered(verdict) not in covered
            else verdict
            for verdict in verdicts
        ]
