"""The chore that decides which rows the sub-agent gets next: a round of lessons, a sample, or all that are left.

Those rows go through the loop and land like any others. So no answer is lost to a kill, the budget holds, and the
batch engine sends them in rounds.
"""

import asyncio
import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from orchestrator.core.events import Events
from orchestrator.core.markup import as_json
from orchestrator.core.protocols import Chore
from orchestrator.core.stop import Stop
from orchestrator.core.threads import off_loop
from orchestrator.core.wording import some
from orchestrator.ledger.samples import Sample
from orchestrator.ledger.state import Lessons
from orchestrator.loop.backlog import LedgerBacklog
from orchestrator.loop.scheduler import Scheduler
from orchestrator.planning.acceptance import FEWEST, allowed_wrong
from orchestrator.planning.comparison import allowance_left
from orchestrator.planning.student import strategy
from orchestrator.planning.student.certificates import MOST_SAMPLES, StudentCertifier
from orchestrator.planning.student.rows import Fitted, Rows, undecided_rows
from orchestrator.planning.student.threshold import RankedSampling
from orchestrator.workers.pool import WorkerPool
from orchestrator.workers.student.encoder import Encoder
from orchestrator.workers.student.labels import LEFT_OUT, LabelSpace


class StandDown(Exception):
    """The student cannot help with the rows that are left."""


class Teacher(Chore):
    def __init__(
        self, workers: WorkerPool, backlog: LedgerBacklog, scheduler: Scheduler, events: Events, stop: Stop
    ) -> None:
        self._workers, self._ledger = workers, workers.ledger
        self._backlog, self._scheduler, self._source = backlog, scheduler, scheduler.step.source
        self._events, self._stop = events, stop
        self._space = LabelSpace(workers.ledger.recipe)
        self._certifier = StudentCertifier(workers, self._source, events)
        self._phase: Literal["teaching", "finishing", "over"] = "teaching"
        self._left: Sequence[int] | None = None
        """The rows that are left to the student, once they have been looked for."""
        self._rows: Rows | None = None
        """The encoder is loaded only if there is something to teach."""
        self._hand_out(())

    def is_due(self, *, is_idle: bool) -> bool:
        if not is_idle or self._phase == "over":
            return False
        if self._phase == "finishing":
            return not self._backlog.count()
        return not self._ledger.items.numbers_pending(self._backlog.for_now or ())

    async def run(self) -> None:
        if self._phase == "finishing":
            self._certifier.share()
            self._phase = "over"
            return
        try:
            rows = await self._next_rows()
        except StandDown as reason:
            rows = None
            self._events.notice(f"The student stands down, and takes no row that it has yet to earn: {reason}")
        if rows is None:
            self._phase, self._rows, self._left = "finishing", None, None
        self._hand_out(rows)

    def _hand_out(self, rows: Sequence[int] | None) -> None:
        """Limits the loop to these rows. None lets it have all that are pending."""
        self._backlog.for_now = rows
        self._scheduler.reload_pending()

    async def _next_rows(self) -> Sequence[int] | None:
        """Returns the rows that the sub-agent is to do next, or None once there is nothing more to teach."""
        ledger = self._ledger
        sample = next(iter(ledger.samples.of_student("open")), None)
        if out := ledger.items.numbers_pending(sample.rows if sample else ledger.step_state.lessons.latest):
            if max(out) > self._backlog.last:
                raise StandDown("--limit leaves out rows that it is waiting for.")
            return out
        if sample:
            self._tell_of(self._certifier.judge(sample, self._allowance(besides=sample)))
            self._left = None
        if self._left is None and (for_others := await self._look_for_rows()):
            return for_others
        self._left = left = ledger.items.numbers_pending(self._left or ())
        if not left:
            return None
        allowance = self._allowance()
        if not self._rows and self._certifier.inherit(left, allowance):
            self._events.notice("The student's certificate from an earlier run is for these rows, and is used again.")
            return None
        self._require_room(len(left), allowance)
        if not self._rows:
            self._rows = Rows(ledger, self._source, await self._encoder(), left, self._events, self._stop)
        return await self._teach(self._rows, left, allowance)

    async def _look_for_rows(self) -> Sequence[int]:
        """Finds the rows that are left to the student. Returns the others, which go first."""
        self._ledger.predictions.forget(self._certifier.next_number)  # A kill came before their sample was drawn.
        rows = await undecided_rows(self._workers, self._source, self._backlog.last, self._stop)
        self._left = rows.for_student
        return rows.for_others

    def _allowance(self, besides: Sample | None = None) -> int:
        """Rows beyond --limit may never be done, so they add nothing to it."""
        ledger, plan = self._ledger, self._ledger.plan()
        put_off = ledger.items.tally().pending - self._backlog.count()
        return allowance_left(ledger, plan.certificates if plan else None, put_off, besides)

    def _require_room(self, left: int, allowance: int) -> None:
        """Stands down unless the lessons and the sample would leave the student enough rows to take."""
        lessons, agreement = self._ledger.step_state.lessons, self._ledger.recipe.agreement
        if lessons.failures >= MOST_SAMPLES:
            raise StandDown(f"it has failed {MOST_SAMPLES} samples in a row.")

        def has_room(may_differ: int) -> bool:
            first = 0 if lessons.random else strategy.first_round(len(self._space.columns))
            sample = RankedSampling(left, may_differ, self._certifier.next_number).size(0)
            return first + sample <= (1 - strategy.LEAST_SHARE_TAKEN) * left

        if has_room(allowance):
            return
        if has_room(allowed_wrong(agreement, left)):
            raise StandDown(
                f"earlier certificates have used what `agreement: {agreement:g}` allows. A new `run` would certify all "
                "rows together, and find the sub-agent's answers in the cache."
            )
        raise StandDown(f"too few rows are left ({left:,}) to learn from and to sample at `agreement: {agreement:g}`.")

    async def _teach(self, rows: Rows, left: Sequence[int], allowance: int) -> Sequence[int]:
        """Gives the next round of lessons, or else the sample."""
        state, number = self._ledger.step_state, self._certifier.next_number
        lessons = state.lessons
        fitted = await rows.fit() if lessons.random else None
        if not fitted or len(at_random := _indexes(fitted, lessons.random)) < FEWEST // 2:
            return self._first_round(left)
        student, latest = fitted.student, _indexes(fitted, lessons.latest)
        ahead = await off_loop(lambda: strategy.forecast(student, at_random, len(left), allowance, number))
        chosen = await off_loop(lambda: strategy.next_round(student, ahead, lessons.rounds, latest, rows.names))
        if len(chosen):
            state.lessons = replace(lessons, latest=[fitted.pool[n] for n in chosen], rounds=lessons.rounds + 1)
            return state.lessons.latest
        await self._require_help(fitted, ahead, len(left))
        # The lessons have also answered every row that equals one of theirs.
        if equal_rows := await self._look_for_rows():
            return equal_rows
        return (await self._certifier.draw(student, rows, ahead, allowance)).rows

    def _first_round(self, left: Sequence[int]) -> list[int]:
        """Draws random rows to start from. This is done again if a refresh has retired the earlier ones."""
        state = self._ledger.step_state
        if state.lessons.rounds and any(row.error for row in self._ledger.items.statuses_among(state.lessons.random)):
            state.lessons = Lessons(state.lessons.after_batch)
            raise StandDown("the sub-agent has failed on nearly all of its first rows.")
        size = min(len(left), strategy.first_round(len(self._space.columns)))
        drawn = sorted(random.SystemRandom().sample(left, size))
        state.lessons = replace(state.lessons, random=drawn, latest=drawn, rounds=1)
        return drawn

    async def _require_help(self, fitted: Fitted, ahead: strategy.SampleForecast, left: int) -> None:
        student, examples = fitted.student, len(fitted.examples)
        if len(lost := await off_loop(lambda: strategy.lost_labels(student, ahead, left))):
            names = [_name(*self._space.columns[column]) for column in lost]
            raise StandDown(f"after {examples:,} answers it would still lose many rows that have {some(names)}.")
        if strategy.is_no_help(student, ahead, left):
            raise StandDown(f"after {examples:,} answers it cannot tell the labels apart well enough.")

    async def _encoder(self) -> Encoder:
        assert self._ledger.recipe.student
        name, root = self._ledger.recipe.student.encoder, self._workers.workspace.root
        loop, notice = asyncio.get_running_loop(), self._events.notice
        self._events.activity("Loading the student's encoder")
        return await off_loop(lambda: Encoder.load(name, root, lambda text: loop.call_soon_threadsafe(notice, text)))

    def _tell_of(self, sample: Sample) -> None:
        if sample.state != "passed":
            self._events.notice(f"The student has not earned its rows on a random sample of {sample.size:,}.")
            return
        self._events.notice(f"On a random sample of {sample.size:,}, the student has earned {sample.taken:,} rows.")
        if unseen := [_name(each.field, each.label) for each in sample.labels if not each.taught]:
            self._events.notice(
                f"It has seen no row with {some(unseen)}. Any such row that it takes gets another label."
            )


def _indexes(fitted: Fitted, numbers: Sequence[int]) -> strategy.Indexes:
    return np.flatnonzero(np.isin(fitted.examples, numbers))


def _name(field: str, label: object) -> str:
    return f"no {field}" if label is LEFT_OUT else f"{field}: {as_json(label)}"
