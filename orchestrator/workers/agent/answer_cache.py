"""Judges the sub-agent's entries, and keeps the good ones so that none is paid for twice.

The ledger keeps an entry from its receipt until it lands. The cache keeps it after that, for other runs.
"""

import asyncio
import json
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from orchestrator.core.changes import digest, fingerprint
from orchestrator.core.errors import ItemError, Misfit
from orchestrator.core.markup import as_json
from orchestrator.core.proposal import Input, Proposal, Rejected, WorkerResult
from orchestrator.core.protocols import Sink
from orchestrator.ledger.ledger import StepLedger
from orchestrator.models.cache import ResultCache
from orchestrator.models.conversation import Json
from orchestrator.notes.decisions import ProposalWithNotes
from orchestrator.notes.notebook import NoteDraft
from orchestrator.workers.agent.answers import NoMatch, read_entry
from orchestrator.workspace.tree import matches
from orchestrator.workspace.workspace import Moment, Workspace

NAME = "agent"
# Older answers are in the result cache by then.
MOST_KEPT = 10_000
Ask = Callable[[Sequence[Input]], Awaitable[list[WorkerResult]]]


@dataclass(frozen=True, slots=True)
class Origin:
    """What went into an entry, and what came with it."""

    seen: Mapping[str, str]
    """The fingerprints of other files as the model saw them."""
    cacheable: bool
    notes: tuple[NoteDraft, ...] = ()
    told: tuple[int, ...] = ()
    since: int | None = None
    """When the model was asked, which with a batch API was before this process began."""


@dataclass(frozen=True, slots=True)
class AgentProposal(ProposalWithNotes):
    stored: str = ""
    """The model's entry, in the form in which the ledger and the cache keep it."""
    from_cache: bool = False

    @property
    def entry_text(self) -> str:
        return as_json(json.loads(self.stored)["entry"])


class AnswerCache:
    def __init__(
        self, ledger: StepLedger, workspace: Workspace, sink: Sink, cache: ResultCache, checkpoint: str, model: str
    ) -> None:
        self._ledger, self._workspace, self._sink, self._cache = ledger, workspace, sink, cache
        self._scope = digest(json.dumps([checkpoint, model, ledger.recipe.script]).encode())[:24]

    def recall(self, inputs: Sequence[Input]) -> dict[int, WorkerResult]:
        """By item number, for those that have an answer already."""
        kept, use_cache = (
            self._ledger.items.answers([given.item for given in inputs]),
            may_cache(self._cache, self._ledger),
        )
        found: dict[int, WorkerResult] = {}
        for given in inputs:
            attempt, stored = given.attempt, kept.get((given.item.number, self._key(given)))
            from_cache = not (stored or attempt.tries or attempt.also_show or attempt.comment) and use_cache
            result = self.reread(given, self._cache.get(self._key(given)) if from_cache else stored, from_cache)
            if result:
                found[given.item.number] = result
        return found

    def count_known(self, inputs: Sequence[Input]) -> int:
        """How many have an answer from an earlier run."""
        if not may_cache(self._cache, self._ledger):
            return 0
        return sum(self._cache.get(self._key(given)) is not None for given in inputs)

    def reread(self, given: Input, stored: str | bytes | None, from_cache: bool) -> AgentProposal | Rejected | None:
        """None if the stored entry is missing or no longer fits."""
        if stored is None:
            return None
        try:
            data = json.loads(stored)
            entry, notes = dict(data["entry"]), tuple(NoteDraft(*note) for note in data["notes"])
            origin = Origin(dict(data["seen"]), data["cacheable"], notes, () if from_cache else tuple(data["told"]))
        except (ValueError, TypeError, KeyError):
            return None
        result = self.judge(given, {**entry, "id": given.item.id}, origin)
        if isinstance(result, AgentProposal):
            return replace(result, from_cache=from_cache)
        return result if result.kind == "needs_file" else None

    def keep(self, results: Iterable[WorkerResult]) -> None:
        if good := [result for result in results if isinstance(result, AgentProposal) and not result.from_cache]:
            self._ledger.items.save_answers((each.item, self._key(each.input), each.stored) for each in good)

    def share(self, landed: Iterable[Proposal]) -> None:
        """Puts verified answers in the cache, for other runs."""
        own = (each for each in landed if isinstance(each, AgentProposal) and not each.from_cache)
        fresh = {each.cache_key: each.stored.encode() for each in own if each.cache_key}
        if fresh and may_cache(self._cache, self._ledger):
            self._cache.put_many(fresh)

    def evict(self, proposal: Proposal) -> None:
        self._cache.evict(filter(None, [proposal.cache_key]))

    def judge(self, given: Input, entry: Json, origin: Origin) -> AgentProposal | Rejected:
        item, seen = given.item, origin.seen
        if problem := str(entry.get("problem") or "").strip():
            return Rejected(given, "gave_up", f"the model could not do it: {problem}", answer=as_json(entry))
        try:
            proposal = self._sink.validate(given, read_entry(entry, given, self._workspace), NAME)
            if item.target and item.target not in proposal.paths:
                raise ItemError(f"its target, {item.target}, was not written")
        except ItemError as error:
            if isinstance(error, NoMatch) and error.path and self._must_see(given, error.path, seen):
                return _needs_file(given, [error.path], str(error), as_json(entry))
            return Rejected(given, "wrong", str(error), answer=as_json(entry), is_misfit=isinstance(error, Misfit))
        # An edit proves by its `old` that it fits the file. A whole text proves nothing.
        whole = {self._workspace.resolve(file["path"]) for file in entry.get("files", [])} - given.basis.keys()
        replaced = {change.path: fingerprint(change.before) for change in proposal.changes if change.path in whole}
        if blind := [path for path, now in replaced.items() if self._is_blind(path, now, origin)]:
            return _needs_file(given, blind, f"{blind[0]} has changed; keep what it holds now", as_json(entry))
        if proposal.result is not None:
            entry = {**entry, "result": proposal.result}  # It has the schema's spelling.
        notes = [(note.text, note.key, note.relied_on) for note in origin.notes]
        stored = {"entry": entry, "seen": replaced, "cacheable": origin.cacheable, "notes": notes, "told": origin.told}
        # An answer to a comment is no answer for another run, which has not heard it.
        key = self._key(given) if origin.cacheable and not given.attempt.comment else None
        return AgentProposal(
            given, NAME, proposal.changes, proposal.result, key,
            notes=origin.notes, told=origin.told, stored=json.dumps(stored),
        )  # fmt: skip

    def _must_see(self, given: Input, path: str, seen: Mapping[str, str]) -> bool:
        workspace = self._workspace
        if not (matches(path, self._ledger.recipe.writable) and workspace.may_show(path)):
            return False
        return seen[path] != fingerprint(workspace.read(path)) if path in seen else path not in given.attempt.also_show

    def _is_blind(self, path: str, now: str, origin: Origin) -> bool:
        if path in origin.seen or not now:
            return origin.seen.get(path, now) != now
        workspace = self._workspace
        is_newer = origin.since is not None and workspace.changed_since(path, Moment(0, origin.since))
        return is_newer or self._ledger.run.batches.has_changed(path) or workspace.saved_by_others(path)

    def _key(self, given: Input) -> str:
        return self._scope + given.fingerprint


def may_cache(cache: ResultCache, ledger: StepLedger) -> bool:
    """The user's own notes change the job, and the cache's key knows nothing of them."""
    return cache.reuse and not ledger.notes.has_users()


def _needs_file(given: Input, paths: list[str], reason: str, answer: str) -> Rejected:
    attempt = replace(given.attempt, also_show=tuple(dict.fromkeys([*given.attempt.also_show, *paths])))
    return Rejected(given.with_attempt(attempt), "needs_file", reason, answer=answer)


class Deduplicator:
    """Equal rows are different items, but only one of them needs to be asked about."""

    def __init__(self, answers: AnswerCache, ask: Ask) -> None:
        self._cache, self._ask = answers, ask
        self._answers = OrderedDict[str, str]()
        self._in_flight: dict[str, asyncio.Event] = {}

    async def ask(self, inputs: Sequence[Input]) -> list[WorkerResult]:
        """A twin's answer is a proposal like any other, and is checked for itself."""
        finished, own, twins = asyncio.Event(), dict[int, Input](), list[Input]()
        led = []
        for given in inputs:
            if not given.attempt.is_fresh:
                own[given.item.number] = given
            elif given.fingerprint in self._answers or given.fingerprint in self._in_flight:
                twins.append(given)
            else:
                own[given.item.number], self._in_flight[given.fingerprint] = given, finished
                led.append(given.fingerprint)
        try:
            results = await self._ask(list(own.values())) if own else []
            self._keep(results)
        finally:
            finished.set()
            for key in led:
                del self._in_flight[key]
        return [*results, *[await self._follow(twin) for twin in twins]]

    def _keep(self, results: Sequence[WorkerResult]) -> None:
        for result in results:
            if isinstance(result, AgentProposal) and not result.attempt.comment:
                self._answers[result.input.fingerprint] = result.stored
        while len(self._answers) > MOST_KEPT:
            self._answers.popitem(last=False)

    async def _follow(self, given: Input) -> WorkerResult:
        if event := self._in_flight.get(given.fingerprint):
            await event.wait()
        result = self._cache.reread(given, self._answers.get(given.fingerprint), from_cache=True)
        return result or Rejected(given, "batch_too_large", "an equal item got no answer")
