"""Runs the plan's script over items."""

import asyncio
import hashlib
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from typing import Protocol

from orchestrator.core.errors import ItemError, Misfit
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt
from orchestrator.core.proposal import Deferred, Draft, Proposal, Rejected, WorkerResult, reject
from orchestrator.core.protocols import Sink, Worker
from orchestrator.core.threads import off_loop
from orchestrator.core.wording import some
from orchestrator.ledger.samples import Covered
from orchestrator.process.scripts import ScriptInput, ScriptOutcome
from orchestrator.recipe.schema import Recipe
from orchestrator.workers.occurrences import candidate_text, is_disputed
from orchestrator.workspace.workspace import Moment, Workspace

SCRIPT_BATCH = 50
# A trial's outcomes are kept up to this many characters, so that the run need not work them out again.
MOST_REMEMBERED = 50_000_000


def script_input(given: Input) -> ScriptInput:
    item = given.item
    findings = [*map(asdict, item.findings)]
    return ScriptInput(item.id, item.path, given.text, given.row, item.values, item.target, findings, given.rows)


class ScriptRunner(Protocol):
    async def run(self, inputs: Sequence[ScriptInput]) -> list[ScriptOutcome]:
        """One outcome for each input, in order."""

    async def close(self) -> None: ...


class Script:
    """One script's results, which the trial and the run share."""

    def __init__(self, runner: ScriptRunner, recipe: Recipe, workspace: Workspace, sink: Sink) -> None:
        self._runner, self._recipe, self._workspace, self._sink = runner, recipe, workspace, sink
        self._remembered: dict[int, tuple[int, ScriptOutcome]] = {}
        self._room = MOST_REMEMBERED
        self._one_at_a_time = asyncio.Lock()
        """Keeps a trial in one process, where a script that counts or remembers sees the items in order."""
        self.disputed: frozenset[str] = frozenset()

    async def propose(self, inputs: Sequence[Input], *, remember: bool = False) -> list[WorkerResult]:
        """A script cannot see pictures, so it is not asked about an item that has any."""
        results = iter(await self._propose([given for given in inputs if not given.pictures], remember))
        return [_unseen(given) if given.pictures else next(results) for given in inputs]

    async def _propose(self, inputs: Sequence[Input], remember: bool) -> list[WorkerResult]:
        started = self._workspace.now()
        known = {given.item.number: found for given in inputs if (found := self._recall(given, remember))}
        unknown = [given for given in inputs if given.item.number not in known]
        async with self._one_at_a_time if remember else nullcontext():
            outcomes = await self.run([*map(script_input, unknown)])
        for given, outcome in zip(unknown, outcomes, strict=True):
            known[given.item.number] = outcome
            # One that writes other files, or waits for them, may have read them, and they can change.
            if remember and not (outcome.files or given.item.after) and self._room > 0:
                self._room -= len(outcome.text or "") + 1000
                self._remembered[given.item.number] = (hash(given.text), outcome)
        results = [self._result(given, known[given.item.number], started) for given in inputs]
        if not self.disputed:
            return results
        return await off_loop(lambda: [self._unless_disputed(result) for result in results])

    async def run(self, inputs: Sequence[ScriptInput]) -> list[ScriptOutcome]:
        return await self._runner.run(inputs)

    def _recall(self, given: Input, keep: bool) -> ScriptOutcome | None:
        found = self._remembered.get(given.item.number) if keep else self._remembered.pop(given.item.number, None)
        return found[1] if found and found[0] == hash(given.text) else None

    def _result(self, given: Input, outcome: ScriptOutcome, started: Moment) -> WorkerResult:
        if outcome.kind == "defer":
            return self._deferred(given, outcome)
        if outcome.kind == "error":
            return Rejected(given, "wrong", outcome.reason)
        draft = Draft(outcome.text, outcome.result, outcome.rename_to, outcome.delete, dict(outcome.files))
        draft.by_user = self._recipe.script is not None
        try:
            proposal = self._sink.validate(given, draft, "script")
        except ItemError as error:
            reason = f"the script's answer was refused: {error}"
            return Rejected(given, "wrong", reason, is_misfit=isinstance(error, Misfit))
        if outcome.kind == "text" and not (outcome.text or "").strip() and (given.text or "").strip():
            return reject(proposal, 'the script emptied the file; if that is meant, it must return Change(text="")')
        if outcome.files and self._others_moved(proposal, outcome, started):
            return reject(proposal, "a file changed while the script ran", "stale")
        return proposal

    def _deferred(self, given: Input, outcome: ScriptOutcome) -> Deferred | Rejected:
        reason = f"the script deferred it: {outcome.reason}"
        # With `output` the sub-agent is the standard that the script is held to, so it hears nothing from the script.
        if self._recipe.output:
            return Deferred(given, reason)
        attempt = replace(given.attempt, deferral=outcome.reason)
        if outcome.text is not None and not attempt.draft:
            try:
                partial = self._sink.validate(given, Draft(outcome.text, by_user=bool(self._recipe.script)), "script")
            except ItemError as error:
                return Rejected(given, "wrong", f"the script's draft was refused: {error}")
            attempt = replace(attempt, draft=partial.as_draft(""), passed=("script",))
        return Deferred(given.with_attempt(attempt), reason)

    def _unless_disputed(self, result: WorkerResult) -> WorkerResult:
        if isinstance(result, Proposal) and is_disputed(result, self._recipe, self.disputed):
            return Deferred(result.input, "the sub-agent contradicted the script on such a change")
        return result

    def _others_moved(self, proposal: Proposal, outcome: ScriptOutcome, started: Moment) -> bool:
        # A script reads other files from the disk, where a batch under `verify` may stand.
        workspace = self._workspace
        others = {workspace.resolve(path) for path in outcome.files} - proposal.input.basis.keys()
        return any(workspace.changed_since(path, started) or workspace.is_hidden(path) for path in others)

    async def close(self) -> None:
        await self._runner.close()


def _unseen(given: Input) -> Deferred:
    captions = some([picture.caption for picture in given.pictures])
    return Deferred(given, f"a script cannot see its pictures ({captions}); only a sub-agent can")


def as_covered(proposal: Proposal) -> Covered:
    """A certificate holds for this result on this text, and not for whatever the script may say another time."""
    said = f"{proposal.input.fingerprint}{candidate_text(proposal)}".encode(errors="surrogatepass")
    return proposal.item.number, hashlib.sha256(said).digest()[:12]


@dataclass
class ScriptWorker(Worker):
    script: Script
    size: int = SCRIPT_BATCH
    hands_on: bool = True
    """Whether what the script defers or gets wrong goes to the next worker. Otherwise those items fail."""
    covered: Callable[[Sequence[int]], set[Covered]] | None = None
    """For a script that needs a certificate: which results for these items a sample covers."""
    is_on_trial: bool = False
    name = "script"
    keeps_order = True  # So that its runs repeat exactly.

    @property
    def batch_size(self) -> int:
        return self.size

    async def propose(self, inputs: Sequence[Input]) -> list[WorkerResult]:
        results = await self.script.propose(inputs, remember=self.is_on_trial)
        covered = self.covered([given.item.number for given in inputs]) if self.covered else None
        return [self._as_planned(result, covered) for result in results]

    def _as_planned(self, result: WorkerResult, covered: set[Covered] | None) -> WorkerResult:
        if isinstance(result, Deferred) and not self.hands_on:
            return Rejected(result.input, "permanent", result.reason)
        if isinstance(result, Proposal) and covered is not None and as_covered(result) not in covered:
            return Deferred(result.input, "no sample covers the script's result")
        return result

    def after_failure(self, rejected: Rejected) -> Deferred | None:
        if rejected.kind != "wrong" or not self.hands_on:
            return None
        return Deferred(rejected.input.with_attempt(handed_on(rejected)), rejected.reason)


def handed_on(rejected: Rejected) -> Attempt:
    """What the next worker gets of an item on which the script has failed."""
    attempt = rejected.next_attempt(candidate_text(rejected.proposal) if rejected.proposal else "")
    return replace(attempt, passed=(ScriptWorker.name,)) if attempt.item.own_file or attempt.draft else attempt
