"""The loop: start batches, and take each through propose, check and land. Between batches, run the chores."""

import asyncio
from collections.abc import Sequence

from orchestrator.core.protocols import Chore, check_all
from orchestrator.core.stop import Stop
from orchestrator.loop.scheduler import Assignment, Scheduler

Task = asyncio.Task[None]


class Runner:
    def __init__(self, scheduler: Scheduler, stop: Stop, chores: Sequence[Chore] = ()) -> None:
        self._step, self._scheduler, self._stop, self._chores = scheduler.step, scheduler, stop, chores
        self._in_flight: dict[Task, Assignment] = {}
        self._finished = asyncio.Queue[Task]()

    async def run(self) -> None:
        """Goes on until nothing is left to do. After an error or a stop, the batches in flight still land."""
        errors: list[BaseException] = []
        try:
            while True:
                may_go_on = not (errors or self._stop.asked)
                if may_go_on:
                    self._start_batches()
                if self._in_flight:
                    batch = self._in_flight.pop(finished := await self._finished.get())
                    errors += filter(None, [finished.exception()])
                    if batch.worker.keeps_order:
                        await asyncio.sleep(0)  # The batch that waited for this one lands before another is loaded.
                elif may_go_on and (held_back := self._step.sink.release()):
                    self._scheduler.route_held_back(held_back)
                elif may_go_on and (chore := self._due_chore(is_idle=True)):
                    await chore.run()
                else:
                    break
        finally:
            for task in self._in_flight:
                task.cancel()
            await asyncio.gather(*self._in_flight, return_exceptions=True)
        if errors:
            raise errors[0]

    async def _batch(self, batch: Assignment, earlier: Task | None) -> None:
        """Nothing of a batch is kept but what the sink records."""
        worker, scheduler = batch.worker, self._scheduler
        proposals, others = await check_all(self._step.checks, await worker.propose(batch.inputs))
        if earlier:
            self._step.sink.expect(proposals)
            await asyncio.wait([earlier])
        failures = scheduler.route(worker, others)
        not_landed = await self._step.sink.land(proposals)
        left = {each.item.number for each in not_landed}
        landed = [proposal for proposal in proposals if proposal.item.number not in left]
        worker.settled(landed, not_landed)
        scheduler.judge(len(landed), failures + scheduler.route(worker, not_landed))

    def _start_batches(self) -> None:
        while len(self._in_flight) < self._step.concurrency:
            retries_only = self._due_chore(is_idle=False) is not None
            if not (batch := self._scheduler.next(list(self._in_flight.values()), retries_only=retries_only)):
                return
            own = [task for task, other in self._in_flight.items() if other.worker is batch.worker]
            task = asyncio.create_task(self._batch(batch, own[-1] if own and batch.worker.keeps_order else None))
            task.add_done_callback(self._finished.put_nowait)
            self._in_flight[task] = batch

    def _due_chore(self, *, is_idle: bool) -> Chore | None:
        if self._scheduler.stopped_early:
            return None
        return next((chore for chore in self._chores if chore.is_due(is_idle=is_idle)), None)
