"""The student as a worker. It only hands out the stored predictions that a certificate covers."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.core.errors import ItemError
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt
from orchestrator.core.proposal import Deferred, Draft, Rejected, WorkerResult
from orchestrator.core.protocols import Sink, Worker
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.predictions import Prediction
from orchestrator.ledger.samples import STUDENT
from orchestrator.workers.agent.answer_cache import AnswerCache

STUDENT_BATCH = 200


@dataclass
class StudentWorker(Worker):
    ledger: StepLedger
    sink: Sink
    answers: AnswerCache
    name = STUDENT

    @property
    def batch_size(self) -> int:
        return STUDENT_BATCH

    def accepts(self, attempt: Attempt) -> bool:
        return attempt.is_fresh

    async def propose(self, inputs: Sequence[Input]) -> list[WorkerResult]:
        certified = self.ledger.predictions.certified([given.item.number for given in inputs])
        # An answer of the sub-agent's that is already paid for beats a prediction.
        for number in self.answers.recall([given for given in inputs if given.item.number in certified]):
            del certified[number]
        return [self._result(given, certified.get(given.item.number)) for given in inputs]

    def _result(self, given: Input, prediction: Prediction | None) -> WorkerResult:
        if prediction is None or prediction.fingerprint != given.fingerprint:
            return Deferred(given, "no certificate covers a prediction for it")
        try:
            return self.sink.validate(given, Draft(result=prediction.result), self.name)
        except ItemError as error:
            return Rejected(given, "wrong", f"the student's answer was refused: {error}")
