"""Decides what the next batch is, and what becomes of an item that did not land."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Self

from orchestrator.core.events import ItemFailed
from orchestrator.core.item import Attempt, WorkerKind
from orchestrator.core.markup import clip
from orchestrator.core.proposal import Input, Rejected, read_sources
from orchestrator.operations.job import Job
from orchestrator.workers.agent.request import LONGEST_FEEDBACK
from orchestrator.workers.occurrences import candidate_text
from orchestrator.workers.pool import WorkerPool

SCRIPT_BATCH = 50
MOST_RESTARTS = 25
FRAME_BYTES = 300
# A run stops early when nine in ten of its latest items have failed.
FEWEST_TO_JUDGE, MOST_TO_JUDGE, FAILING_SHARE = 20, 200, 0.9


@dataclass(frozen=True, slots=True)
class Work:
    worker: WorkerKind
    sources: Sequence[Input]

    @property
    def contested(self) -> bool:
        return self.sources[0].attempt.restarts > 0


class Queue:
    def __init__(self, job: Job, workers: WorkerPool, last: int) -> None:
        self._job, self._workers, self.last = job, workers, last
        self._taken_up: Iterator[Work] = iter(())
        self._is_taking_up = False
        self._pending: Iterator[Attempt] = job.ledger.items.pending(last, parked=False)
        self._for_agent: deque[Attempt] = deque()
        self._again: deque[tuple[WorkerKind, list[Attempt]]] = deque()
        self._latest_failures: deque[str | None] = deque(maxlen=MOST_TO_JUDGE)
        self.blocked: list[str] = []
        """Files that may not be written. Their items stay pending."""
        self.stopped_early: str | None = None
        self.handed_out = Counter[WorkerKind]()

    @classmethod
    def of(cls, job: Job, workers: WorkerPool, attempts: Sequence[Attempt]) -> Self:
        """These attempts, and no other pending item."""
        queue = cls(job, workers, 0)
        queue._pending = iter(attempts)
        return queue

    def take_up(self, works: Iterator[Work]) -> None:
        """These parked forks, and no other pending item until `start_over`."""
        self._taken_up, self._pending, self._is_taking_up = works, iter(()), True
        self._for_agent.clear()
        self._again.clear()

    def start_over(self) -> None:
        self._pending = self._job.ledger.items.pending(self.last, parked=False)
        self._is_taking_up = False
        self._for_agent.clear()
        self.blocked.clear()

    def look_for_reopened(self) -> None:
        """For when finished items have become pending again. A round finds them when it starts over."""
        if not self._is_taking_up:
            self.start_over()

    def next(self, in_flight: Sequence[Work], new_work: bool) -> Work | None:
        """None if there is nothing to start at present."""
        while not self.stopped_early:
            if self._again:
                # An item whose files changed under it waits its turn, or it would only lose the race again.
                if self._again[0][1][0].restarts and any(work.contested for work in in_flight):
                    break
                worker, attempts = self._again.popleft()
            elif new_work and (taken_up := next(self._taken_up, None)):
                self.handed_out["agent"] += len(taken_up.sources)
                return taken_up
            elif new_work and (found := self._new_work({work.worker for work in in_flight})):
                worker, attempts = found
            else:
                break
            if work := self._read(worker, attempts):
                return work
        return None

    def _new_work(self, busy: set[WorkerKind]) -> tuple[WorkerKind, list[Attempt]] | None:
        script, agent = self._workers.script, self._workers.agent
        # One request puts the checkpoint in the provider's cache before the rest fan out.
        agent_is_free = agent is not None and (agent.warm or "agent" not in busy)
        while agent is None or len(self._for_agent) < agent.size:
            size = (self._job.recipe.batch.size or SCRIPT_BATCH) if script or agent is None else agent.size
            if not (attempts := list(islice(self._pending, size))):
                # What the script batches in flight defer may yet fill a batch.
                agent_is_free = agent_is_free and "script" not in busy
                break
            self._for_agent += [each for each in attempts if agent and (_is_agents(each) or not script)]
            if fresh := [each for each in attempts if script and not (agent and _is_agents(each))]:
                self.handed_out["script"] += len(fresh)
                return "script", fresh
        if agent is None or not agent_is_free or not self._for_agent:
            return None
        attempts = [self._for_agent.popleft() for _ in range(min(agent.size, len(self._for_agent)))]
        self.handed_out["agent"] += len(attempts)
        return "agent", attempts

    def _read(self, worker: WorkerKind, attempts: list[Attempt]) -> Work | None:
        sources, unreadable = read_sources(self._job, attempts)
        for setback in unreadable:
            self._fail(setback)
        if worker == "agent" and self._workers.agent:
            count = self._workers.agent.fitting([*map(_with_rejected, sources)])
            self._for_agent.extendleft(source.attempt for source in reversed(sources[count:]))
            self.handed_out["agent"] -= len(sources) - count
            sources = sources[:count]
        return Work(worker, sources) if sources else None

    def has_more(self) -> bool:
        """Asked with no batch in flight."""
        upcoming, forks = list(islice(self._pending, 1)), list(islice(self._taken_up, 1))
        self._pending, self._taken_up = chain(upcoming, self._pending), chain(forks, self._taken_up)
        return not self.stopped_early and bool(upcoming or forks or self._for_agent or self._again)

    def offer_to_script_again(self) -> None:
        """For when the script has changed."""
        self._pending = chain(list(self._for_agent), self._pending)
        self._for_agent.clear()

    def set_back(self, worker: WorkerKind, setbacks: Sequence[Rejected]) -> list[str]:
        """Gives the reason for each item that has now failed for good."""
        failures: list[str] = []
        too_many = [setback.attempt for setback in setbacks if setback.kind == "too_many"]
        retries = [attempt for setback in setbacks if (attempt := self._route(worker, setback, failures))]
        last_try = self._job.recipe.batch.attempts - 1
        # A last try goes alone, so that no neighbour can spoil it.
        groups = [too_many[: len(too_many) // 2], too_many[len(too_many) // 2 :]]
        groups += [
            [each for each in retries if each.tries < last_try],
            *([each] for each in retries if each.tries >= last_try),
        ]
        self._again += [("agent", group) for group in groups if group]
        return failures

    def _route(self, worker: WorkerKind, setback: Rejected, failures: list[str]) -> Attempt | None:
        """Gives the next attempt if the sub-agent is to try again at once."""
        attempt, kind = setback.attempt, setback.kind
        if kind in ("too_many", "withheld"):
            return None
        if kind == "parked":
            self.handed_out["agent"] -= 1  # It counts when it is back.
        elif kind == "blocked":
            self.blocked.append(setback.reason)
        elif kind in ("sent_back", "uncertified"):
            self._for_agent.append(attempt)
        elif kind == "overruled" and attempt.restarts < MOST_RESTARTS:
            # Shown its own losing answer, a model tends to repeat it.
            told = self._with_feedback(setback, 0, show_answer=False)
            return replace(told, restarts=attempt.restarts + 1)
        elif kind in ("moved", "unseen") and attempt.restarts < MOST_RESTARTS:
            attempt = self._with_feedback(setback, 0) if kind == "unseen" else attempt
            self._again.append((worker, [replace(attempt, restarts=attempt.restarts + 1)]))
        elif worker == "script" and kind in ("wrong", "deferred") and self._is_hybrid():
            self._for_agent.append(attempt if kind == "deferred" else _told(setback, 0))
        elif (
            worker == "agent" and (used := self._tries_used(setback)) + attempt.tries < self._job.recipe.batch.attempts
        ):
            return self._with_feedback(setback, used)
        else:
            self._fail(setback)
            failures.append(setback.reason)
        return None

    def _is_hybrid(self) -> bool:
        """A sub-agent that was called in for a redo takes nothing else from a script-only plan."""
        return bool(self._workers.agent and (plan := self._job.ledger.plan()) and plan.strategy != "script")

    def _tries_used(self, setback: Rejected) -> int:
        left, agent = self._job.recipe.batch.attempts - setback.attempt.tries, self._workers.agent
        if setback.kind == "wrong":
            return 0 if setback.proposal and setback.proposal.from_cache else 1
        # A model that gave up would do so again, but a stronger one may not.
        return left - 1 if setback.kind == "gave_up" and left > 1 and agent and agent.has_stronger_model else left

    def _with_feedback(self, setback: Rejected, used: int, *, show_answer: bool = True) -> Attempt:
        if setback.proposal and setback.proposal.cache_key:
            self._job.cache.evict([setback.proposal.cache_key])
        attempt = _told(setback if show_answer else replace(setback, answer="", proposal=None), used)
        self._job.ledger.items.save_attempt(attempt)
        return attempt

    def _fail(self, setback: Rejected) -> None:
        ledger, item = self._job.ledger, setback.attempt.item
        ledger.items.mark([item.number], "failed", ledger.batches.latest(), setback.reason)
        self._job.emit(ItemFailed(item.name, setback.reason))

    def count(self, landed: int, failures: Sequence[str]) -> None:
        """A batch is judged whole: its failures are known first, and alone they would look like a hopeless run."""
        self._latest_failures += [*failures, *[None] * landed]
        if failures:
            self._stop_if_hopeless()

    def _stop_if_hopeless(self) -> None:
        reasons = [reason for reason in self._latest_failures if reason]
        judged = len(self._latest_failures)
        if judged >= FEWEST_TO_JUDGE and len(reasons) >= FAILING_SHARE * judged:
            self.stopped_early = (
                f"Stopped early: {len(reasons)} of the last {judged} items failed, most often with: "
                f"{commonest(reasons)}\nMend the recipe and run `resume --retry --recipe FILE`, "
                "or try the next items as it is with `resume`."
            )


def commonest(reasons: Sequence[str]) -> str:
    """By their first lines."""
    return Counter(reason.partition("\n")[0][:200] for reason in reasons).most_common(1)[0][0]


def _is_agents(attempt: Attempt) -> bool:
    return bool(attempt.tries or attempt.comment)


def _with_rejected(source: Input) -> Input:
    """For measuring only: an item that was sent back needs room for its last answer too."""
    attempt = source.attempt
    if not attempt.comment:
        return source
    return replace(source, attempt=replace(attempt, comment=attempt.comment + attempt.rejected + " " * FRAME_BYTES))


def _told(setback: Rejected, used: int) -> Attempt:
    candidate = setback.answer or (candidate_text(setback.proposal) if setback.proposal else "")
    tries = setback.attempt.tries + used
    return replace(setback.attempt, tries=tries, failure=setback.reason, candidate=clip(candidate, LONGEST_FEEDBACK))
