"""Takes back what a script or the student did once it is no longer trusted, so that those items are done again."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from orchestrator.core.changes import USER, FileChange, Outcome
from orchestrator.core.errors import ItemError
from orchestrator.core.events import Notify
from orchestrator.core.frozen import frozen
from orchestrator.core.plan import Plan
from orchestrator.core.proposal import CheckResult
from orchestrator.ledger.intents import Intent
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.samples import STUDENT, Sample
from orchestrator.ledger.state import Lessons
from orchestrator.workspace.files import Moved
from orchestrator.workspace.journal import Journal
from orchestrator.workspace.workspace import Workspace


@frozen
class Retraction:
    ledger: StepLedger
    workspace: Workspace
    notice: Notify

    def flagged(self) -> None:
        """Takes back the batches of a learnt script that has been dropped."""
        self._retract([batch.number for batch in self.ledger.batches.flagged()], "the script was dropped")

    def uncertified(self) -> None:
        """Only a run from before scripts needed a certificate has such rows."""
        if self.ledger.recipe.output:
            self._retract(self._batches_of(lambda plan: plan.has_unproven_script), "the script had no certificate")

    def lapsed(self) -> None:
        """After an edit to the recipe, a certificate may be for another job, or for a looser promise."""
        ledger, plan = self.ledger, self.ledger.plan()
        samples = ledger.samples.among(plan.certificates if plan else None)
        is_too_loose = any(sample.promised < self.ledger.recipe.agreement for sample in samples)
        if plan is None or is_too_loose:
            self._retract(self._batches_of(lambda each: each.certificates is not None), "the recipe was edited")
        if plan and is_too_loose:
            ledger.adopt(replace(plan, certificates=None))
        self._student_lapsed(is_new_job=plan is None)

    def rejected_by(self, check: CheckResult) -> None:
        """The check may have changed since a result landed, or the command that landed it may not have had one."""
        count = 0
        for batch in (each.number for each in self.ledger.batches.all() if each.kept and each.worker != USER):
            outcomes = [each for each in self.ledger.batches.outcomes(batch) if self._may_go(each)]
            if (rejected := [each for each in outcomes if _fails(each, check)]) and self._take_back(batch, rejected):
                count += len(rejected)
        if count:
            self.notice(f"Items are done again, because the schema's class rejects their results: {count:,}.")

    def _student_lapsed(self, *, is_new_job: bool) -> None:
        ledger, state = self.ledger, self.ledger.step_state
        samples = ledger.samples.of_student("open", "passed")
        if is_new_job and ledger.recipe.output and ledger.batches.has_landed():
            state.lessons = Lessons(after_batch=ledger.batches.latest())
        if samples and (is_new_job or any(sample.promised < ledger.recipe.agreement for sample in samples)):
            batches = (batch.number for batch in ledger.batches.all() if batch.worker == STUDENT)
            with ledger.transaction():
                self._retract(batches, "the recipe was edited", "the student")
                _lapse(ledger, samples)
            if is_new_job and (kept := ledger.batches.count_by("agent")):
                self.notice(
                    f"Rows that the sub-agent did before the edit keep their results ({kept:,}), and the promise "
                    "counts them as right. To have all rows done under the edited recipe, use `run --fresh`."
                )

    def _batches_of(self, wanted: Callable[[Plan], bool]) -> list[int]:
        plans = [number for number, plan in self.ledger.plans() if wanted(plan)]
        return [batch for number in plans for batch in self.ledger.batches.unreviewed_by_script(number)]

    def _retract(self, batches: Iterable[int], why: str, who: str = "a script") -> None:
        """What the user has kept in a review stays, and so does a change to a file that has changed since."""
        count = 0
        for batch in sorted(batches, reverse=True):
            outcomes = [each for each in self.ledger.batches.outcomes(batch) if self._may_go(each)]
            if outcomes and self._take_back(batch, outcomes):
                count += len(outcomes)
        if count:
            self.notice(f"Items that {who} did are done again, because {why}: {count:,}.")

    def _may_go(self, outcome: Outcome) -> bool:
        if outcome.undone_after is not None or outcome.approved:
            return False
        try:
            undoing = _inverse(outcome)
            return all(self.workspace.read(c.path) == c.before and not self.workspace.read_only(c) for c in undoing)
        except ItemError:
            return False

    def _take_back(self, batch: int, outcomes: list[Outcome]) -> bool:
        """Returns False if someone has just saved one of the files. The batch then stays as it is."""
        ledger, journal = self.ledger, Journal(self.workspace, self.ledger.run)
        changes, numbers = [c for each in outcomes for c in _inverse(each)], [each.item.number for each in outcomes]
        if is_pretended := ledger.setup.dry or not changes:
            self.workspace.pretend(changes)
        else:
            try:
                journal.write(Intent(changes))
            except Moved:
                return False
        with ledger.transaction() if is_pretended else journal.committing(changes):
            ledger.batches.mark_undone(batch, numbers)
            ledger.items.mark(numbers, "pending", None)
            if self.ledger.recipe.output and not ledger.setup.dry:
                ledger.step_state.results_due = True
        return True


def withdraw_predictions(step: StepLedger, items: Sequence[int], *, is_rewind: bool) -> None:
    """What the user has taken back must not return. After a rewind, the student may earn those rows anew."""
    if not (samples := step.samples.of_student("open", "passed")):
        return
    step.predictions.leave_to_agent(items)
    if is_rewind:
        step.predictions.forget_pending()
        _lapse(step, [sample for sample in samples if not step.predictions.count_certified(sample.number, most=1)])
        step.step_state.lessons = Lessons(step.step_state.lessons.after_batch)


def _lapse(step: StepLedger, samples: Iterable[Sample]) -> None:
    for sample in samples:
        step.samples.save(replace(sample, state="lapsed"))
        step.predictions.forget(sample.number)


def _fails(outcome: Outcome, check: CheckResult) -> bool:
    try:
        check(outcome.result or {})
    except ItemError:
        return True
    return False


def _inverse(outcome: Outcome) -> list[FileChange]:
    return [FileChange(change.path, change.after, change.before) for change in outcome.changes]
