"""Tries workers before they are trusted. The items go through the loop as in a run, but nothing lands."""

import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from orchestrator.core.changes import FileChange
from orchestrator.core.frozen import frozen
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt, Item
from orchestrator.core.proposal import Deferred, Draft, NotLanded, Proposal, Rejected, partition
from orchestrator.core.protocols import Check, Sink, Source, Step, Worker, check_all, load_all
from orchestrator.core.stop import Stop
from orchestrator.diff.occurrences import UNCHANGED
from orchestrator.diff.patterns import Pattern
from orchestrator.ledger.answers import AnswerStore
from orchestrator.ledger.ledger import StepLedger
from orchestrator.loop.backlog import Backlog
from orchestrator.loop.runner import Runner
from orchestrator.loop.scheduler import Scheduler
from orchestrator.planning.survey import is_trivial
from orchestrator.planning.trial_patterns import TrialPatterns
from orchestrator.planning.workload import Workload
from orchestrator.process.helper import Helper
from orchestrator.recipe.schema import Recipe
from orchestrator.workers.agent.worker import AgentWorker
from orchestrator.workers.script import Script, ScriptWorker, handed_on

AT_ONCE = 200
MOST_FAILURES_KEPT = 5
MOST_PATTERNS_CHECKED = 8
FIRST_LEFT = 100


@dataclass
class Trial:
    changed: int = 0
    unchanged: int = 0
    deferred: int = 0
    failed: int = 0
    lost_newlines: int = 0
    """Files whose final newline the script drops, which `splitlines` and `join` do unasked."""
    checked: int = 0
    failed_check: int = 0
    wrong_examples: list[str] = field(default_factory=list)
    deferrals: Counter[str] = field(default_factory=Counter)
    """How often each of the first few reasons was given."""
    first_deferred: dict[str, Item] = field(default_factory=dict)
    """An item for each of those reasons."""
    drafted: int = 0
    """How many of the deferred items come with a draft."""
    may_only_sort: bool = False
    """Whether a script that changes nothing can be of use, by telling which items need no work."""
    failures: list[Rejected] = field(default_factory=list)
    """The first of each kind."""
    patterns: list[Pattern] = field(default_factory=list)
    sizes: dict[int, int] = field(default_factory=dict)
    """Of each item that the script answered."""
    trivial: set[int] = field(default_factory=set)
    """The unchanged files that hold nothing to change."""
    left: Workload = field(default_factory=Workload)
    first_left: dict[int, Attempt] = field(default_factory=dict)
    """What it leaves to the sub-agent, and the first such items by their numbers."""
    seconds: float = 0
    seconds_per_check: float = 0

    @property
    def items(self) -> int:
        return self.changed + self.unchanged + self.deferred + self.failed

    @property
    def does_nothing(self) -> bool:
        sorts = self.may_only_sort and self.unchanged and self.deferred
        return not (self.changed or self.drafted or sorts)

    @property
    def is_clean(self) -> bool:
        return not self.does_nothing and not (self.wrong_examples or self.failures or self.lost_newlines)

    @property
    def is_usable(self) -> bool:
        """Right on the examples and on most items. The sub-agent can take the rest."""
        mostly_right = (
            self.failed < self.changed + self.unchanged + self.drafted and self.failed_check * 2 <= self.checked
        )
        return not self.does_nothing and not self.wrong_examples and mostly_right

    def smallest(self, pattern: Pattern) -> int:
        return min(pattern.items, key=lambda number: (self.sizes[number], number))

    def control(self, pattern: Pattern, seen: Container[int] = ()) -> int:
        """An item on which to test the pattern. The smallest file that was left alone would prove nothing."""
        by_size = sorted(pattern.items, key=lambda number: (self.sizes[number], number))
        fresh = [number for number in by_size if number not in seen] or by_size
        if not pattern.label.startswith(UNCHANGED):
            return fresh[0]
        fresh = [number for number in fresh if number not in self.trivial] or fresh
        return fresh[len(fresh) // 2]

    def count_passed(self, proposals: Sequence[Proposal]) -> None:
        for proposal in proposals:
            if proposal.changes or proposal.result is not None:
                self.changed += 1
            else:
                self.unchanged += 1
                if is_trivial(proposal.input.text or ""):
                    self.trivial.add(proposal.item.number)
            self.sizes[proposal.item.number] = len(proposal.input.text or "")
            self.lost_newlines += any(map(_loses_final_newline, proposal.changes))

    def count_left(self, recipe: Recipe, result: Rejected | Deferred) -> None:
        if isinstance(result, Rejected) and result.kind in ("permanent", "outdated"):
            return  # The item cannot be read, which says nothing about the script.
        self.left.add_item(recipe, result.input)
        if len(self.first_left) < FIRST_LEFT:
            self.first_left[result.item.number] = handed_on(result) if isinstance(result, Rejected) else result.attempt
        if isinstance(result, Rejected):
            self.failed += 1
            self.keep_failure(result)
            return
        self.deferred += 1
        self.drafted += result.attempt.draft is not None
        if result.reason in self.deferrals or len(self.deferrals) < MOST_FAILURES_KEPT:
            self.deferrals[result.reason] += 1
            self.first_deferred.setdefault(result.reason, result.item)

    def keep_failure(self, rejected: Rejected) -> None:
        kinds = {_kind(failure) for failure in self.failures}
        if len(self.failures) < MOST_FAILURES_KEPT and _kind(rejected) not in kinds:
            self.failures.append(rejected)


def _kind(rejected: Rejected) -> str:
    return "".join(filter(str.isalpha, rejected.reason.replace(rejected.attempt.item.name, "")))[:80]


@dataclass
class _Observer(Sink, Backlog):
    """Takes the place of the sink and the ledger, and only tells what becomes of each item."""

    sink: Sink
    answers: AnswerStore
    attempts: Iterable[Attempt]
    on_passed: Callable[[Sequence[Proposal]], Awaitable[None]]
    on_failed: Callable[[Rejected | Deferred], None]

    def pending(self) -> Iterator[Attempt]:
        return iter(self.attempts)

    def validate(self, given: Input, draft: Draft, worker: str) -> Proposal:
        return self.sink.validate(given, draft, worker)

    async def land(self, proposals: Sequence[Proposal]) -> list[NotLanded]:
        await self.on_passed(proposals)
        return []

    def retry(self, attempt: Attempt) -> None:
        """Only the spent answer is forgotten, so the run gives the item all its tries again."""
        self.answers.forget(attempt.item.number)

    def fail(self, result: Rejected | Deferred) -> None:
        self.on_failed(result)


@frozen
class Trials:
    ledger: StepLedger
    source: Source
    sink: Sink
    checks: Sequence[Check]
    quick_checks: Sequence[Check]
    """Those that can be afforded for every item."""
    helper: Helper

    def inputs(self, numbers: Iterable[int]) -> list[Input]:
        return load_all(self.source, (Attempt(self.ledger.items.get(number)) for number in dict.fromkeys(numbers)))[0]

    async def _run(self, worker: Worker, checks: Sequence[Check], most: int, seen: _Observer, one_try: bool) -> None:
        scheduler = Scheduler(Step(self.source, [worker], checks, seen, most), seen, stops_early=False, one_try=one_try)
        # A trial that ended gently would pass for a whole one, so only cancelling stops it.
        await Runner(scheduler, Stop()).run()

    async def ask_agent(
        self, agent: AgentWorker, inputs: Sequence[Input], *, one_try: bool = True
    ) -> tuple[list[Proposal], list[Rejected | Deferred]]:
        """The answers are kept, so the run does not pay for them again."""
        passed, failed = list[Proposal](), list[Rejected | Deferred]()

        async def keep(proposals: Sequence[Proposal]) -> None:
            passed.extend(proposals)

        observer = _Observer(self.sink, self.ledger.answers, [given.attempt for given in inputs], keep, failed.append)
        await self._run(agent, self.checks, agent.most_in_flight, observer, one_try)
        return partition(passed)[0], sorted(failed, key=lambda each: each.item.number)

    async def sweep(self, script: Script, last: int = sys.maxsize, most: int = sys.maxsize) -> Trial:
        """Runs the script over the first `most` pending items."""
        ledger, started = self.ledger, time.monotonic()
        trial, patterns = Trial(may_only_sort=not ledger.recipe.output), TrialPatterns(ledger.recipe, self.helper)

        async def count(proposals: Sequence[Proposal]) -> None:
            trial.count_passed(proposals)
            await patterns.add(proposals)

        # Once the plan is agreed, the script will never be given what is parked for the sub-agent.
        pending = islice(ledger.items.pending(last, parked=not ledger.agreed_plan), most)
        observer = _Observer(self.sink, self.ledger.answers, pending, count, partial(trial.count_left, ledger.recipe))
        # With two batches in flight, one is read or judged while the script works on the other.
        await self._run(ScriptWorker(script, AT_ONCE, is_on_trial=True), self.quick_checks, 2, observer, True)
        trial.patterns = await patterns.unusual_first()
        trial.seconds = time.monotonic() - started
        return trial

    async def check_some(self, script: Script, trial: Trial, sample: Sequence[Input]) -> None:
        """Runs `check` on the sample, and on one item of each of the rarest patterns."""
        if self.ledger.recipe.check is None:
            return
        rare = [trial.control(each) for each in trial.patterns][:MOST_PATTERNS_CHECKED]
        numbers = [number for number in (*(given.item.number for given in sample), *rare) if number in trial.sizes]
        proposals, _ = partition(await script.propose(self.inputs(numbers), remember=True))
        # Such a file can only pass with the changes of those that it goes together with or waits for.
        proposals = [proposal for proposal in proposals if not (proposal.item.group or proposal.item.after)]
        started = time.monotonic()
        _, failures = await check_all(self.checks, proposals)
        trial.seconds_per_check = (time.monotonic() - started) / max(1, len(proposals))
        trial.checked, trial.failed_check = len(proposals), len(failures)
        for failure in failures:
            assert isinstance(failure, Rejected)
            trial.keep_failure(failure)


def _loses_final_newline(change: FileChange) -> bool:
    before, after = (side.data[-1:] if side else b"" for side in (change.before, change.after))
    return before == b"\n" and after not in (b"", b"\n")
