"""The batch loop."""

import asyncio
from collections.abc import Callable

from orchestrator.billing.budget import RequestTooExpensive
from orchestrator.checks.command import Checker
from orchestrator.core.proposal import Rejected, part
from orchestrator.loop.scheduler import Queue, Work
from orchestrator.notes.notebook import Ramp
from orchestrator.operations.job import Job
from orchestrator.sinks.files import Lander
from orchestrator.sinks.review import Gate, call_in_agent
from orchestrator.workers.pool import WorkerPool

Task = asyncio.Task[None]


class Runner:
    def __init__(self, job: Job, workers: WorkerPool, checker: Checker, lander: Lander) -> None:
        self._job, self._workers, self._checker = job, workers, checker
        self._gate, self._lander = Gate(job, workers, lander), lander
        self._in_flight: dict[Task, Work] = {}
        self._finished = asyncio.Queue[Task]()
        self._ramp = Ramp(job.ledger.notes)

    async def run(self, queue: Queue, enough: Callable[[], bool]) -> None:
        """Until the queue is empty or `enough` says so. After an error or a stop, batches in flight still land."""
        errors: list[BaseException] = []
        if self._job.ledger.reviews.has_redos():
            await call_in_agent(self._job, self._workers)
        try:
            while True:
                if not (errors or self._job.stop.asked):
                    self._start_batches(queue, enough)
                    if not self._in_flight and self._blame_suspects(queue):
                        continue
                if not self._in_flight:
                    break
                del self._in_flight[finished := await self._finished.get()]
                errors += filter(None, [finished.exception()])
        finally:
            for task in self._in_flight:
                task.cancel()
            await asyncio.gather(*self._in_flight, return_exceptions=True)
        if errors:
            raise errors[0]

    async def _batch(self, queue: Queue, work: Work, before: Task | None) -> None:
        """One fork of the checkpoint: propose, check, land. Nothing of it is kept but what the ledger records."""
        try:
            verdicts = await self._workers[work.worker].propose(work.sources)
        except RequestTooExpensive as pause:
            if len(work.sources) == 1:
                raise
            verdicts = [Rejected(source.attempt, "too_many", str(pause)) for source in work.sources]
        proposals, setbacks = part(await self._checker.sift(verdicts))
        if before:
            await asyncio.wait([before])
        failures = queue.set_back(work.worker, setbacks)
        not_landed = await self._gate.land(proposals)
        failures += queue.set_back(work.worker, not_landed)
        queue.count(len(proposals) - len(not_landed), failures)
        self._ramp.after_batch(self._workers.concurrency, overruled=any(s.kind == "overruled" for s in not_landed))

    def _blame_suspects(self, queue: Queue) -> bool:
        """Failures of `verify` that the lander held back count once nothing else is left to try."""
        held = self._lander.release()
        for worker, setbacks in held.items():
            queue.count(0, queue.set_back(worker, setbacks))
        return bool(held)

    def _start_batches(self, queue: Queue, enough: Callable[[], bool]) -> None:
        while len(self._in_flight) < self._ramp.limit(self._workers.concurrency):
            if not (work := queue.next(list(self._in_flight.values()), new_work=not enough())):
                return
            # A script's batches land in the order of their items, so that its runs repeat exactly.
            earlier = self._in_flight.items() if work.worker == "script" else ()
            scripts = [task for task, other in earlier if other.worker == "script"]
            task = asyncio.create_task(self._batch(queue, work, scripts[-1] if scripts else None))
            task.add_done_callback(self._finished.put_nowait)
            self._in_flight[task] = work
