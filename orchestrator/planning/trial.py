"""Tries a script on the examples and on every pending item. It is free, and nothing lands."""

import posixpath
import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from orchestrator.checks.command import Checker
from orchestrator.core.changes import FileChange
from orchestrator.core.item import Attempt
from orchestrator.core.markup import as_json, clip
from orchestrator.core.proposal import Input, Proposal, Rejected, WorkerResult, part, read_sources
from orchestrator.core.threads import off_loop
from orchestrator.diff.patterns import Pattern, Patterns
from orchestrator.operations.job import Job
from orchestrator.planning.survey import Workload
from orchestrator.process.scripts import ScriptInput, ScriptOutcome
from orchestrator.recipe.schema import Example, Recipe
from orchestrator.workers.agent.checkpoint import example_input
from orchestrator.workers.agent.request import item_text
from orchestrator.workers.occurrences import UNCHANGED, occurrences_of
from orchestrator.workers.script import ScriptWorker

AT_ONCE = 200
MOST_FAILURES_KEPT = 5
MOST_SHAPES_CHECKED = 8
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
    failures: list[Rejected] = field(default_factory=list)
    """The first of each kind."""
    shapes: list[Pattern] = field(default_factory=list)
    sizes: dict[int, int] = field(default_factory=dict)
    """Of each item that the script answered."""
    left: Workload = field(default_factory=Workload)
    first_left: list[int] = field(default_factory=list)
    """What it leaves to the sub-agent, and the numbers of the first such items."""
    seconds: float = 0
    seconds_per_check: float = 0

    @property
    def items(self) -> int:
        return self.changed + self.unchanged + self.deferred + self.failed

    @property
    def is_clean(self) -> bool:
        return self.changed > 0 and not (self.wrong_examples or self.failures or self.lost_newlines)

    @property
    def is_usable(self) -> bool:
        """Right on the examples and on most items. The sub-agent can take the rest."""
        mostly_right = self.failed < self.changed + self.unchanged and self.failed_check * 2 <= self.checked
        return self.changed > 0 and not self.wrong_examples and mostly_right

    def smallest(self, shape: Pattern) -> int:
        return min(shape.items, key=lambda number: (self.sizes[number], number))

    def keep_failure(self, setback: Rejected) -> None:
        kinds = {_kind(failure) for failure in self.failures}
        if len(self.failures) < MOST_FAILURES_KEPT and _kind(setback) not in kinds:
            self.failures.append(setback)


def _kind(setback: Rejected) -> str:
    return "".join(filter(str.isalpha, setback.reason.replace(setback.attempt.item.name, "")))[:80]


def sources_of(job: Job, numbers: Sequence[int]) -> list[Input]:
    return read_sources(job, (Attempt(job.ledger.items.get(number)) for number in dict.fromkeys(numbers)))[0]


async def sweep(
    job: Job, script: ScriptWorker, checker: Checker, last: int = sys.maxsize, most: int = sys.maxsize
) -> Trial:
    """Over the first `most` pending items. `check` is left out, since it may be slow."""
    trial, shapes, started = Trial(), Patterns(), time.monotonic()
    # Once the plan is agreed, the script will never be given what is parked for the sub-agent.
    pending = islice(job.ledger.items.pending(last, parked=not job.ledger.setup.agreed_plan), most)
    while attempts := list(islice(pending, AT_ONCE)):
        sources, _ = read_sources(job, attempts)
        verdicts = [checker.parses(verdict) for verdict in await script.propose(sources, remember=True)]
        for source, verdict in zip(sources, verdicts, strict=True):
            _count(job, trial, source, verdict)
        await off_loop(partial(_add_shapes, shapes, part(verdicts)[0], job.recipe))
    trial.shapes, trial.seconds = shapes.rare_first(), time.monotonic() - started
    return trial


def _add_shapes(shapes: Patterns, proposals: Sequence[Proposal], recipe: Recipe) -> None:
    for proposal in proposals:
        shapes.add(proposal.item.number, proposal.item.name, occurrences_of(proposal, recipe))


def _count(job: Job, trial: Trial, source: Input, verdict: WorkerResult) -> None:
    item = source.item
    if isinstance(verdict, Proposal):
        did_something = bool(verdict.changes) or verdict.result is not None
        trial.changed += did_something
        trial.unchanged += not did_something
        trial.sizes[item.number] = len(source.text or "")
        if any(map(_loses_final_newline, verdict.changes)):
            trial.lost_newlines += 1
        return
    trial.left.add(job.recipe, item_text(source))
    if len(trial.first_left) < FIRST_LEFT:
        trial.first_left.append(item.number)
    if verdict.kind == "deferred":
        trial.deferred += 1
        if verdict.reason in trial.deferrals or len(trial.deferrals) < MOST_FAILURES_KEPT:
            trial.deferrals[verdict.reason] += 1
    else:
        trial.failed += 1
        trial.keep_failure(verdict)


def _loses_final_newline(change: FileChange) -> bool:
    before, after = (side.data[-1:] if side else b"" for side in (change.before, change.after))
    return before == b"\n" and after not in (b"", b"\n")


async def check_some(job: Job, script: ScriptWorker, checker: Checker, trial: Trial, sample: Sequence[Input]) -> None:
    """Runs `check` on the sample, and on one item of each of the rarest shapes."""
    if job.recipe.check is None:
        return
    rare = [trial.smallest(shape) for shape in trial.shapes if shape.label != UNCHANGED][:MOST_SHAPES_CHECKED]
    numbers = [source.item.number for source in sample] + rare
    proposals, _ = part(await script.propose(sources_of(job, [n for n in numbers if n in trial.sizes]), remember=True))
    started = time.monotonic()
    _, failures = part(await checker.sift(proposals))
    trial.seconds_per_check = (time.monotonic() - started) / max(1, len(proposals))
    trial.checked, trial.failed_check = len(proposals), len(failures)
    for failure in failures:
        trial.keep_failure(failure)


async def wrong_examples(job: Job, script: ScriptWorker, like: Input | None) -> list[str]:
    """An example has no path or `for_each` values of its own, so it borrows from a real item."""
    examples = job.recipe.examples
    outcomes = await script.run([_as_input(example, like) for example in examples])
    return [
        f"Example {number}, {clip(example_input(example), 600)!r}: {problem}"
        for number, (example, outcome) in enumerate(zip(examples, outcomes, strict=True), 1)
        if (problem := _example_problem(example, outcome))
    ]


def _as_input(example: Example, like: Input | None) -> ScriptInput:
    given, item = example.before if example.input is None else example.input, like.item if like else None
    path = f"example{posixpath.splitext(item.path)[1]}" if item and item.path else None
    text, row = (None, given) if isinstance(given, dict) else (given, None)
    return ScriptInput("example", path, text, row, item.values if item else {}, item.target if item else None)


def _example_problem(example: Example, outcome: ScriptOutcome) -> str | None:
    if outcome.kind == "defer":
        return None
    if outcome.kind == "error":
        return outcome.reason
    if example.result is not None:
        got, wanted = as_json(outcome.result), as_json(example.result)
        return None if outcome.result == example.result else f"the script gives {got}, not {wanted}"
    text = (example.before or "") if outcome.text is None else outcome.text
    if text == example.after:
        return None
    return f"the script gives {clip(text, 600)!r}, not {clip(example.after or '', 600)!r}"
