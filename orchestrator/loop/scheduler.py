"""Decides what the next batch is, and what becomes of an item that did not land."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice

from orchestrator.core.frozen import frozen
from orchestrator.core.input import Input
from orchestrator.core.item import MOST_RESTARTS, Attempt
from orchestrator.core.proposal import Deferred, NotLanded, Rejected, Waiting, commonest
from orchestrator.core.protocols import Retry, Step, Worker, load_all
from orchestrator.loop.backlog import Backlog

# A step stops early when this share of the last 20 to 200 items that workers finished in this command have failed.
FEWEST_TO_JUDGE, MOST_TO_JUDGE, FAILING_SHARE = 20, 200, 0.9


@frozen
class Assignment:
    """A batch on its way: some items, and the worker that has them."""

    worker: Worker
    inputs: Sequence[Input]

    @cached_property
    def names_other_files(self) -> bool:
        return _name_other_files(given.attempt for given in self.inputs)


class Scheduler:
    def __init__(self, step: Step, backlog: Backlog, *, stops_early: bool = True, one_try: bool = False) -> None:
        self.step, self._backlog, self._stops_early, self._one_try = step, backlog, stops_early, one_try
        self._pending = backlog.pending()
        self._resumed: Iterator[Assignment] = iter(())
        self._is_resuming = False
        self._queues = defaultdict[str, deque[Attempt]](deque)
        """The items that wait for each worker, by its name."""
        self._retries: deque[tuple[Worker, list[Attempt]]] = deque()
        self._recent_results: deque[str | None] = deque(maxlen=MOST_TO_JUDGE)
        self.blocked: list[str] = []
        """The files that may not be written. Their items stay pending."""
        self.stopped_early: str | None = None
        self.handed_out = Counter[str]()
        """How many items each worker has been given, by its name."""

    def next(self, in_flight: Sequence[Assignment], *, retries_only: bool) -> Assignment | None:
        """None if there is nothing to start at present."""
        busy = Counter(batch.worker.name for batch in in_flight)
        while not self.stopped_early:
            if self._retries:
                worker, attempts = self._retries[0]
                # An item whose files changed under it waits its turn, or it would only lose the race again.
                is_contested = attempts[0].restarts and any(batch.inputs[0].attempt.restarts for batch in in_flight)
                if is_contested or busy[worker.name] >= worker.concurrency:
                    return None
                self._retries.popleft()
            elif retries_only:
                return None
            elif self._is_resuming and (resumed := self._next_resumed(busy)):
                return resumed
            elif (ready := self._next_worker(busy)) and busy[ready.name] < ready.concurrency:
                worker, queue = ready, self._queues[ready.name]
                attempts = [queue.popleft() for _ in range(min(worker.batch_size, len(queue)))]
                self.handed_out[worker.name] += len(attempts)
            else:
                return None
            if _share_a_file(attempts, in_flight):
                self._retries.appendleft((worker, attempts))
                return None
            if inputs := self._load(worker, attempts):
                return Assignment(worker, inputs)
        return None

    def _next_resumed(self, busy: Counter[str]) -> Assignment | None:
        if any(busy[worker.name] >= worker.concurrency for worker in self.step.workers):
            return None
        if batch := next(self._resumed, None):
            self.handed_out[batch.worker.name] += len(batch.inputs)
        return batch

    def _next_worker(self, busy: Counter[str]) -> Worker | None:
        """The dearest worker that has a full batch goes first, so that deferred items do not pile up."""
        workers, queues = self.step.workers, self._queues
        while not (full := [worker for worker in workers if len(queues[worker.name]) >= worker.batch_size]):
            attempts = list(islice(self._pending, workers[0].batch_size))
            if not ((free := self._backlog.whose_turn(attempts)) or attempts):
                # What a cheaper worker has in flight may be deferred, and fill the batch of a later one.
                first = next((worker for worker in workers if queues[worker.name] or busy[worker.name]), None)
                return first if first and queues[first.name] else None
            for attempt in free:
                self._enqueue(attempt, workers)
        return full[-1]

    def _enqueue(self, attempt: Attempt, workers: Sequence[Worker]) -> None:
        worker = next((worker for worker in workers if worker.accepts(attempt)), workers[-1])
        self._queues[worker.name].append(attempt)

    def _load(self, worker: Worker, attempts: list[Attempt]) -> list[Input]:
        inputs, unreadable = load_all(self.step.source, attempts)
        for rejected in unreadable:
            self._backlog.fail(rejected)
        count = worker.capacity(inputs) if inputs else 0
        self._queues[worker.name].extendleft(given.attempt for given in reversed(inputs[count:]))
        self.handed_out[worker.name] -= len(inputs) - count
        return inputs[:count]

    def route(self, worker: Worker, results: Sequence[NotLanded]) -> list[str]:
        """Sends each item on to its next try. Gives the reason for each one that has now failed for good."""
        failures, crowded, retries = list[str](), list[Attempt](), list[Retry]()
        for result in results:
            match result:
                case Waiting():
                    self.handed_out[worker.name] -= 1  # It counts when it is back.
                case Rejected(kind="batch_too_large"):
                    crowded.append(result.attempt)
                case Rejected(kind="blocked"):
                    self.blocked.append(result.reason)
                case Rejected(kind="sent_back"):
                    self._enqueue(result.attempt, self.step.workers)
                case Rejected(kind="asked"):
                    self._backlog.retry(result.attempt)
                    retries.append(Retry(result.attempt))
                case Rejected(kind="stale") if result.attempt.restarts < MOST_RESTARTS:
                    self._retries.append((worker, [replace(result.attempt, restarts=result.attempt.restarts + 1)]))
                case Rejected(kind="unseen"):
                    self._backlog.fail(result)  # It is no reason to stop early.
                case _ if self._one_try or not self._pass_on(worker, result, retries):
                    self._backlog.fail(result)
                    failures.append(result.reason)
        groups = [crowded[: len(crowded) // 2], crowded[len(crowded) // 2 :]]
        groups += [[each.attempt for each in retries if not each.alone], *([e.attempt] for e in retries if e.alone)]
        self._retries += [(worker, group) for group in groups if group]
        return failures

    def _pass_on(self, worker: Worker, result: Rejected | Deferred, retries: list[Retry]) -> bool:
        """Gives whether the item has another try, by this worker or by a later one."""
        following = worker.after_failure(result) if isinstance(result, Rejected) else result
        if isinstance(following, Retry):
            self._backlog.retry(following.attempt)
            retries.append(following)
            return True
        names = [each.name for each in self.step.workers]
        if following and (later := self.step.workers[names.index(worker.name) + 1 :]):
            self._backlog.hand_on(following.attempt)
            self._enqueue(following.attempt, later)
            return True
        return False

    def route_held_back(self, rejections: Sequence[Rejected]) -> None:
        """For rejected proposals that the sink has held back."""
        for worker in self.step.workers:
            own = [each for each in rejections if each.proposal and each.proposal.worker == worker.name]
            self.judge(0, self.route(worker, own))

    def judge(self, landed: int, failures: Sequence[str]) -> None:
        """Stops the step if too many recent items have failed. A batch counts whole, or its failures would mislead."""
        self._recent_results += [*failures, *[None] * landed]
        if not (failures and self._stops_early):
            return
        reasons, judged = [reason for reason in self._recent_results if reason], len(self._recent_results)
        if judged >= FEWEST_TO_JUDGE and len(reasons) >= FAILING_SHARE * judged:
            self.stopped_early = (
                f"Stopped early: {len(reasons)} of the last {judged} items failed, most often with: "
                f"{commonest(reasons)}\nMend the recipe and run `resume --retry --recipe FILE`, "
                "or try the next items as it is with `resume`."
            )

    # Chores call what follows, with no batch in flight.

    def resume_waiting(self, batches: Iterator[Assignment]) -> None:
        """Hands out these batches, whose items were waiting, and no other item until `start_over`."""
        self._resumed, self._pending, self._is_resuming = batches, iter(()), True
        self._queues.clear()
        self._retries.clear()

    def start_over(self) -> None:
        self._pending, self._is_resuming = self._backlog.pending(), False
        self._queues.clear()
        self.blocked.clear()

    def reload_pending(self) -> None:
        """For when the workers have changed, or finished items are pending again."""
        if not self._is_resuming:
            self.start_over()

    def has_more(self) -> bool:
        upcoming, resumed = list(islice(self._pending, 1)), list(islice(self._resumed, 1))
        self._pending, self._resumed = chain(upcoming, self._pending), chain(resumed, self._resumed)
        return not self.stopped_early and bool(upcoming or resumed or self._retries or any(self._queues.values()))


def _share_a_file(attempts: Sequence[Attempt], in_flight: Sequence[Assignment]) -> bool:
    """Items with the same own file never meet, so only their other files can be shared."""
    if not (_name_other_files(attempts) or any(batch.names_other_files for batch in in_flight)):
        return False
    others = [given.attempt for batch in in_flight for given in batch.inputs]
    ours, theirs = ({path for each in side for path in each.files} for side in (attempts, others))
    return not ours.isdisjoint(theirs)


def _name_other_files(attempts: Iterable[Attempt]) -> bool:
    """Only an earlier try can show which files an item changes besides its own."""
    return any(each.draft or each.also_show for each in attempts)
