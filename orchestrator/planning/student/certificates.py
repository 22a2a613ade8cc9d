"""The student's samples: drawing one, judging it by the sub-agent's answers, and handing it on to the next run."""

import hashlib
import json
import random
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import islice
from typing import Any

from orchestrator.core.events import Events
from orchestrator.core.frozen import frozen
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt
from orchestrator.core.markup import as_json, clip
from orchestrator.core.protocols import Source, load_all
from orchestrator.core.threads import off_loop
from orchestrator.ledger.agreement import most_wrong
from orchestrator.ledger.items import ItemStatus
from orchestrator.ledger.predictions import Prediction
from orchestrator.ledger.samples import LONGEST_GIVEN, MOST_DIFFERENCES, STUDENT, Difference, LabelFigures, Sample
from orchestrator.ledger.state import Lessons
from orchestrator.planning.student.rows import TEACHERS, Rows
from orchestrator.planning.student.strategy import SampleForecast, falls_short, loses_label
from orchestrator.planning.student.threshold import RankedSampling
from orchestrator.workers.pool import WorkerPool
from orchestrator.workers.student.classifier import Classifier
from orchestrator.workers.student.labels import LEFT_OUT, LabelSpace

# The student stands down when it has failed so many samples in a row.
MOST_SAMPLES = 3


@frozen
class Compared:
    row: ItemStatus
    prediction: Prediction

    @property
    def answer(self) -> dict[str, Any] | None:
        """A row without the sub-agent's answer counts against the student. Leaving it out would bias the sample."""
        return self.row.result if self.row.worker in TEACHERS else None

    @property
    def agrees(self) -> bool:
        return self.answer == self.prediction.result


class StudentCertifier:
    def __init__(self, workers: WorkerPool, source: Source, events: Events) -> None:
        self._workers, self._source, self._events = workers, source, events
        self._ledger, self._space = workers.ledger, LabelSpace(workers.ledger.recipe)

    @property
    def next_number(self) -> int:
        return len(self._ledger.samples.all()) + 1

    async def draw(self, student: Classifier, rows: Rows, ahead: SampleForecast, allowance: int) -> Sample:
        """Every prediction, and then the draw, is stored before a row of the sample is asked about."""
        ledger, number, candidates, seen = self._ledger, self.next_number, array("q"), 0
        for inputs in rows.pages():
            self._events.activity(f"The student is labelling the rows: {seen:,} so far")
            predictions = await self._predict(student, rows, inputs)
            ledger.predictions.add(number, predictions)
            candidates.extend(each.item for each in predictions if each.confidence > 0)
            seen += len(inputs)
        size = RankedSampling(len(candidates), allowance, number).size(ahead.tolerated)
        drawn = sorted(random.SystemRandom().sample(candidates, size))
        taught = zip(self._space.columns, student.examples.tolist(), strict=True)
        labels = [LabelFigures(field, value, count) for (field, value), count in taught if value is not LEFT_OUT]
        assert self._workers.agent
        sample = Sample(
            number, STUDENT, self._workers.agent.model.label, ledger.recipe.agreement, len(candidates), allowance,
            drawn, {}, worker=STUDENT, labels=labels,
        )  # fmt: skip
        with ledger.transaction():
            ledger.samples.save(sample)
            ledger.step_state.lessons = replace(ledger.step_state.lessons, expected=ahead.taken)
        return sample

    async def _predict(self, student: Classifier, rows: Rows, inputs: Sequence[Input]) -> list[Prediction]:
        vectors = await rows.vectors(inputs)
        said = await off_loop(lambda: student.predict(vectors))
        return [
            Prediction(given.item.number, given.fingerprint, self._space.result(indexes), confidence)
            for given, indexes, confidence in zip(inputs, said.labels.tolist(), said.confidence.tolist(), strict=True)
        ]

    def judge(self, sample: Sample, allowance: int) -> Sample:
        """Decides a sample whose rows have all landed or failed. Rows that a refresh has retired are left out."""
        ledger, lessons = self._ledger, self._ledger.step_state.lessons
        rows = [row for row in ledger.items.statuses_among(sample.rows) if row.state not in ("retired", "replaced")]
        predictions = ledger.predictions.among(sample.rows)
        compared = [Compared(row, predictions[row.item.number]) for row in rows]
        wrong = sorted((each for each in compared if not each.agrees), key=lambda each: -each.prediction.confidence)
        population = sum(count for _, count in ledger.predictions.count_above(sample.number, 0, []))
        lessons = replace(lessons, expected=lessons.expected * population // max(1, sample.population))
        sampling = RankedSampling(population, min(allowance, sample.allowance), sample.number)
        threshold = sampling.threshold(len(compared), (each.prediction.confidence for each in wrong))
        taken = ledger.predictions.count_above(sample.number, threshold.confidence, sample.rows)
        missed = [each for each in wrong if each.prediction.confidence > threshold.confidence]
        sample = replace(
            sample,
            population=population,
            agreed={STUDENT: len(compared) - len(wrong)},
            differed={STUDENT: len(wrong)},
            differences=list(islice(self._differences(wrong), MOST_DIFFERENCES)),
            taken=sum(count for _, count in taken),
            labels=[_with_counts(label, taken, compared, missed) for label in sample.labels],
        )
        with ledger.transaction():
            if is_failure := _is_refused(sample, lessons):
                sample = replace(sample, state="failed", taken=0, labels=[])
                ledger.predictions.forget(sample.number)
            else:
                sample = replace(sample, state="passed", most_wrong=min(sample.taken, threshold.most_wrong))
                ledger.predictions.certify(sample.number, threshold.confidence, sample.rows)
            ledger.samples.save(sample)
            failures = lessons.failures + 1 if is_failure else 0
            ledger.step_state.lessons = Lessons(
                lessons.after_batch, random=sample.rows, latest=sample.rows, failures=failures
            )
        return sample

    def _differences(self, wrong: Iterable[Compared]) -> Iterator[Difference]:
        for each in wrong:
            for given in load_all(self._source, [Attempt(each.row.item)])[0]:
                yield Difference(given.item.name, clip(given.body, LONGEST_GIVEN), each.prediction.result, each.answer)

    def share(self) -> None:
        """Puts the certificate in the cache, under the rows that the student has done.

        A later run finds the sub-agent's answers in the cache too, and so is left with exactly those rows.
        """
        ledger, passed = self._ledger, self._ledger.samples.of_student("passed")
        if passed and self._workers.cache.reuse:
            results = dict[str, int]()
            order = [results.setdefault(as_json(each.result), len(results)) for each in ledger.predictions.landed()]
            # The bounds of several certificates add up, and the largest stands for them all.
            largest = max(passed, key=lambda sample: sample.taken)
            stored = {
                "sample": asdict(replace(largest, rows=[], most_wrong=most_wrong(ledger, None))),
                "results": list(results),
                "order": order,
            }
            key = self._key(each.fingerprint for each in ledger.predictions.landed())
            self._workers.cache.put_many({key: json.dumps(stored).encode()})

    def inherit(self, numbers: Sequence[int], allowance: int) -> bool:
        """Takes over an earlier run's certificate if it is for exactly these rows, and says whether there was one."""
        ledger = self._ledger
        if not self._workers.cache.reuse:
            return False

        def inputs() -> Iterator[Input]:
            return (given for page in ledger.items.pages_among(numbers) for given in load_all(self._source, page)[0])

        entry = self._workers.cache.get(self._key(given.fingerprint for given in inputs()))
        found = _read_certificate(entry, sum(1 for _ in inputs())) if entry else None
        if found is None or found.sample.most_wrong > allowance:
            return False
        with ledger.transaction():
            sample = replace(found.sample, number=self.next_number, taken=len(numbers))
            rows = zip(inputs(), found.results, strict=True)
            predictions = (Prediction(row.item.number, row.fingerprint, result, 1) for row, result in rows)
            ledger.predictions.add(sample.number, predictions)
            ledger.predictions.certify(sample.number, 0, [])
            ledger.samples.save(sample)
        return True

    def _key(self, fingerprints: Iterable[str]) -> str:
        agent, recipe = self._workers.agent, self._ledger.recipe
        assert agent and recipe.student
        said = [STUDENT, agent.full_checkpoint.hash, agent.model.label, recipe.agreement, recipe.student.encoder]
        key = hashlib.sha256(json.dumps([*said, self._ledger.notes.users_mark()]).encode())
        for fingerprint in fingerprints:
            key.update(fingerprint.encode())
        return key.hexdigest()


@frozen
class _SharedCertificate:
    sample: Sample
    results: list[dict[str, Any]]
    """One for each row, in the rows' order."""


def _read_certificate(entry: bytes, rows: int) -> _SharedCertificate | None:
    """Reads what `share` stored. An entry that is damaged, or in another release's form, counts as none."""
    try:
        stored = json.loads(entry)
        sample, distinct = Sample.from_data(stored["sample"]), [*map(json.loads, stored["results"])]
        results = [distinct[index] for index in stored["order"]]
    except (ValueError, TypeError, LookupError):
        return None
    return _SharedCertificate(sample, results) if len(results) == rows and type(sample.most_wrong) is int else None


def _with_counts(
    label: LabelFigures, taken: Sequence[tuple[dict[str, Any], int]], compared: list[Compared], missed: list[Compared]
) -> LabelFigures:
    def has_it(result: dict[str, Any] | None) -> bool:
        return bool((result or {}).get(label.field, LEFT_OUT) == label.label)

    return replace(
        label,
        taken=sum(count for result, count in taken if has_it(result)),
        sampled=sum(has_it(each.answer) for each in compared),
        missed=sum(has_it(each.answer) and not has_it(each.prediction.result) for each in missed),
    )


def _is_refused(sample: Sample, lessons: Lessons) -> bool:
    """A certificate may be valid and still not worth having."""
    scale = sample.population / max(1, sample.size)
    if not sample.taken or any(loses_label(each.taught, each.taken, each.missed, scale) for each in sample.labels):
        return True
    return lessons.failures + 1 < MOST_SAMPLES and falls_short(sample.taken, lessons.expected, sample.size)
