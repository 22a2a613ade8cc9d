"""The rows that the student learns from and those that are left to it, with their vectors."""

import random
from array import array
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from orchestrator.core.changes import USER
from orchestrator.core.errors import Interrupted
from orchestrator.core.events import Events
from orchestrator.core.frozen import frozen
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt
from orchestrator.core.proposal import Deferred
from orchestrator.core.protocols import Source, load_all
from orchestrator.core.stop import Stop
from orchestrator.core.threads import off_loop
from orchestrator.ledger.items import PAGE
from orchestrator.ledger.ledger import StepLedger
from orchestrator.workers.agent.judge import NAME as AGENT
from orchestrator.workers.pool import WorkerPool
from orchestrator.workers.student.classifier import MOST_EXAMPLES, Classifier, Vectors
from orchestrator.workers.student.encoder import Encoder
from orchestrator.workers.student.labels import LabelSpace, text_to_encode

# Lessons are chosen among at most so many rows, which keeps the memory flat.
LARGEST_POOL = 15_000
TEACHERS = (AGENT, USER)
"""The workers whose results the student learns from, and is held to."""


@frozen
class Undecided:
    """The numbers of the pending rows for which the student has made no prediction."""

    for_others: Sequence[int]
    """The script does these, or the sub-agent has answered or begun them."""
    for_student: Sequence[int]


@frozen
class Fitted:
    student: Classifier
    examples: list[int]
    pool: list[int]
    """The numbers of the classifier's rows, in its order."""


async def undecided_rows(workers: WorkerPool, source: Source, last: int, stop: Stop) -> Undecided:
    ledger, for_others, for_student = workers.ledger, array("q"), array("q")
    pending = ledger.items.pending(last, parked=False)
    assert workers.agent
    while page := list(islice(pending, PAGE)):
        _raise_if_stopped(stop)
        predicted = ledger.predictions.among([attempt.item.number for attempt in page])
        attempts = [attempt for attempt in page if attempt.item.number not in predicted]
        inputs, _ = load_all(source, (attempt for attempt in attempts if attempt.is_fresh))
        if workers.script:
            inputs = [each.input for each in await workers.script.propose(inputs) if isinstance(each, Deferred)]
        left = {given.item.number for given in inputs} - workers.agent.answers.recall(inputs).keys()
        for attempt in attempts:
            (for_student if attempt.item.number in left else for_others).append(attempt.item.number)
    return Undecided(for_others, for_student)


class Rows:
    def __init__(
        self, ledger: StepLedger, source: Source, encoder: Encoder, numbers: Sequence[int], events: Events, stop: Stop
    ) -> None:
        """`numbers` are the rows that are left to the student."""
        self._ledger, self._source, self._encoder, self._events, self._stop = ledger, source, encoder, events, stop
        self._numbers, self._space = numbers, LabelSpace(ledger.recipe)
        self._pool = sorted(random.SystemRandom().sample(numbers, min(len(numbers), LARGEST_POOL)))
        self._vectors: dict[int, Vectors] = {}
        self.names = encoder.encode(self._space.names())

    def pages(self, numbers: Sequence[int] | None = None) -> Iterator[list[Input]]:
        """Loads those of the rows that are still pending. By default, these are all that are left to the student."""
        for attempts in self._ledger.items.pages_among(self._numbers if numbers is None else numbers):
            _raise_if_stopped(self._stop)
            if inputs := load_all(self._source, attempts)[0]:
                yield inputs

    async def vectors(self, inputs: Sequence[Input]) -> Vectors:
        new = [given for given in inputs if given.item.number not in self._vectors]
        texts = [text_to_encode(given, self._ledger.recipe.items.id) for given in new]
        encoded = iter(await off_loop(lambda: self._encoder.encode(texts)) if texts else ())
        return np.array(
            [self._vectors[n] if (n := each.item.number) in self._vectors else next(encoded) for each in inputs]
        )

    async def fit(self) -> Fitted | None:
        """Trains the classifier. Returns None if there is no example, or no row left."""
        examples, labels, pool = list[int](), list[list[int]](), list[int]()
        for inputs, indexes in self._examples():
            examples += await self._remember_vectors(inputs)
            labels += indexes
        for inputs in self.pages(self._pool):
            pool += await self._remember_vectors(inputs)
        if not (examples and pool):
            return None
        self._events.activity(f"Teaching the student from {len(examples):,} answers")
        known, left = (np.array([self._vectors[number] for number in numbers]) for numbers in (examples, pool))
        return Fitted(
            await off_loop(lambda: Classifier(self._space.sizes, known, np.array(labels), left)), examples, pool
        )

    async def _remember_vectors(self, inputs: Sequence[Input]) -> list[int]:
        numbers = [given.item.number for given in inputs]
        if not all(number in self._vectors for number in numbers):
            self._events.activity(f"Reading rows for the student: {len(self._vectors):,} so far")
            self._vectors.update(zip(numbers, await self.vectors(inputs), strict=True))
        return numbers

    def _examples(self) -> Iterator[tuple[list[Input], list[list[int]]]]:
        """If there are too many, the user's corrections go first, then the latest lessons, then the first ones."""
        ledger, lessons = self._ledger, self._ledger.step_state.lessons
        by_agent = ledger.batches.items_by(AGENT, lessons.after_batch)[:MOST_EXAMPLES]
        by_user = ledger.batches.items_by(USER)[-MOST_EXAMPLES // 2 :]
        numbers = list(dict.fromkeys([*by_user, *lessons.random, *lessons.latest, *by_agent]))[:MOST_EXAMPLES]
        answered = (each for each in ledger.items.statuses_among(numbers) if each.worker in TEACHERS)
        fitting = [(each.item, found) for each in answered if (found := self._space.indexes(each.result or {}))]
        for start in range(0, len(fitting), PAGE):
            _raise_if_stopped(self._stop)
            labels = {item.number: indexes for item, indexes in fitting[start : start + PAGE]}
            inputs, _ = load_all(self._source, (Attempt(item) for item, _ in fitting[start : start + PAGE]))
            yield inputs, [labels[given.item.number] for given in inputs]


def _raise_if_stopped(stop: Stop) -> None:
    if stop.asked:
        raise Interrupted("Stopped while the student was at work. The sub-agent's answers are kept.")
