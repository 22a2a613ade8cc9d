"""Judges the sub-agent's entries, and keeps the good ones so that none is paid for twice.

The ledger keeps an entry from its receipt until it lands. The cache keeps it after that, for other runs.
"""

import asyncio
import json
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from orchestrator.core.changes import digest, fingerprint
from orchestrator.core.errors import ItemError
from orchestrator.core.markup import as_json
from orchestrator.core.proposal import Input, Proposal, Rejected, WorkerResult
from orchestrator.models.conversation import Json
from orchestrator.notes.selection import NoteDraft
from orchestrator.operations.job import Job
from orchestrator.sinks.drafts import Drafter
from orchestrator.workers.agent.answers import NoMatch, read_entry
from orchestrator.workspace.tree import matches
from orchestrator.workspace.workspace import Moment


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


class AnswerCache:
    def __init__(self, job: Job, checkpoint: str, model: str) -> None:
        self._job, self._drafter = job, Drafter(job)
        self._scope = digest(json.dumps([checkpoint, model, job.recipe.script]).encode())[:24]

    def recall(self, sources: Sequence[Input]) -> dict[int, WorkerResult]:
        """By item number, for those that have an answer already."""
        kept, use_cache = self._job.ledger.items.answers([source.item for source in sources]), may_cache(self._job)
        found = {}
        for source in sources:
            attempt, stored = source.attempt, kept.get((source.item.number, self._key(source)))
            from_cache = not (stored or attempt.tries or attempt.also_show or attempt.comment) and use_cache
            verdict = self.reread(source, self._job.cache.get(self._key(source)) if from_cache else stored, from_cache)
            if verdict:
                found[source.item.number] = verdict
        return found

    def reread(self, source: Input, stored: str | bytes | None, from_cache: bool) -> WorkerResult | None:
        """None if the stored entry is missing or no longer fits."""
        if stored is None:
            return None
        try:
            data = json.loads(stored)
            entry, notes = dict(data["entry"]), tuple(NoteDraft(*note) for note in data["notes"])
            origin = Origin(dict(data["seen"]), data["cacheable"], notes, () if from_cache else tuple(data["told"]))
        except (ValueError, TypeError, KeyError):
            return None
        verdict = self.judge(source, {**entry, "id": source.item.id}, origin)
        if isinstance(verdict, Proposal):
            return replace(verdict, from_cache=from_cache)
        return verdict if verdict.kind == "unseen" else None

    def keep(self, verdicts: Iterable[WorkerResult]) -> None:
        if good := [verdict for verdict in verdicts if isinstance(verdict, Proposal) and not verdict.from_cache]:
            self._job.ledger.items.save_answers((each.item, self._key(each.source), each.stored) for each in good)

    def judge(self, source: Input, entry: Json, origin: Origin) -> WorkerResult:
        item, seen = source.item, origin.seen
        if problem := str(entry.get("problem") or "").strip():
            return Rejected(source.attempt, "gave_up", f"the model could not do it: {problem}", answer=as_json(entry))
        try:
            proposal = self._drafter.proposal(source, read_entry(entry, source, self._job.workspace), "agent")
            if item.target and item.target not in proposal.paths:
                raise ItemError(f"its target, {item.target}, was not written")
        except ItemError as error:
            if isinstance(error, NoMatch) and error.path and self._must_see(source, error.path, seen):
                return _unseen(source, [error.path], str(error), as_json(entry))
            return Rejected(source.attempt, "wrong", str(error), answer=as_json(entry))
        # An edit proves by its `old` that it fits the file. A whole text proves nothing.
        whole = {self._job.workspace.resolve(file["path"]) for file in entry.get("files", [])} - source.basis.keys()
        replaced = {change.path: fingerprint(change.before) for change in proposal.changes if change.path in whole}
        if blind := [path for path, now in replaced.items() if self._is_blind(path, now, origin)]:
            return _unseen(source, blind, f"{blind[0]} has changed; keep what it holds now", as_json(entry))
        if proposal.result is not None:
            entry = {**entry, "result": proposal.result}  # It has the schema's spelling.
        notes = [(note.text, note.key, note.relied_on) for note in origin.notes]
        stored = {"entry": entry, "seen": replaced, "cacheable": origin.cacheable, "notes": notes, "told": origin.told}
        # An answer to a comment is no answer for another run, which has not heard it.
        key = self._key(source) if origin.cacheable and not source.attempt.comment else None
        return Proposal(
            source,
            "agent",
            proposal.changes,
            proposal.result,
            json.dumps(stored),
            key,
            False,
            origin.notes,
            origin.told,
        )

    def _must_see(self, source: Input, path: str, seen: Mapping[str, str]) -> bool:
        workspace = self._job.workspace
        if not (matches(path, self._job.recipe.writable) and workspace.may_show(path)):
            return False
        return seen[path] != fingerprint(workspace.read(path)) if path in seen else path not in source.attempt.also_show

    def _is_blind(self, path: str, now: str, origin: Origin) -> bool:
        if path in origin.seen or not now:
            return origin.seen.get(path, now) != now
        workspace = self._job.workspace
        is_newer = origin.since is not None and workspace.changed_since(path, Moment(0, origin.since))
        return is_newer or self._job.ledger.batches.has_changed(path) or workspace.saved_by_others(path)

    def _key(self, source: Input) -> str:
        return self._scope + source.key


def may_cache(job: Job) -> bool:
    """The user's own notes change the job, and the cache's key knows nothing of them."""
    return job.use_cache and not job.ledger.notes.has_users()


def cache_verified(job: Job, proposals: Iterable[Proposal]) -> None:
    fresh = {each.cache_key: each.stored.encode() for each in proposals if each.cache_key and not each.from_cache}
    if fresh and may_cache(job):
        job.cache.put_many(fresh)


def _unseen(source: Input, paths: list[str], reason: str, answer: str) -> Rejected:
    attempt = replace(source.attempt, also_show=tuple(dict.fromkeys([*source.attempt.also_show, *paths])))
    return Rejected(attempt, "unseen", reason, answer=answer)


# Older answers are in the result cache by then.
MOST_KEPT = 10_000
Ask = Callable[[Sequence[Input]], Awaitable[list[WorkerResult]]]


class Deduplicator:
    def __init__(self, book: AnswerCache, ask: Ask) -> None:
        self._book, self._ask = book, ask
        self._answers = OrderedDict[str, str]()
        self._in_flight: dict[str, asyncio.Event] = {}

    async def ask(self, sources: Sequence[Input]) -> list[WorkerResult]:
        """A twin's answer is a proposal like any other, and is checked for itself."""
        finished, own, twins = asyncio.Event(), dict[int, Input](), list[Input]()
        led = []
        for source in sources:
            if not source.attempt.is_fresh:
                own[source.item.number] = source
            elif source.key in self._answers or source.key in self._in_flight:
                twins.append(source)
            else:
                own[source.item.number], self._in_flight[source.key] = source, finished
                led.append(source.key)
        try:
            verdicts = await self._ask(list(own.values())) if own else []
            self._keep(verdicts)
        finally:
            finished.set()
            for key in led:
                del self._in_flight[key]
        return [*verdicts, *[await self._follow(twin) for twin in twins]]

    def _keep(self, verdicts: Sequence[WorkerResult]) -> None:
        for verdict in verdicts:
            if isinstance(verdict, Proposal) and not verdict.attempt.comment:
                self._answers[verdict.source.key] = verdict.stored
        while len(self._answers) > MOST_KEPT:
            self._answers.popitem(last=False)

    async def _follow(self, source: Input) -> WorkerResult:
        if event := self._in_flight.get(source.key):
            await event.wait()
        verdict = self._book.reread(source, self._answers.get(source.key), from_cache=True)
        return verdict or Rejected(source.attempt, "too_many", "an equal item got no answer")
