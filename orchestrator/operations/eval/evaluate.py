"""Takes all candidates through planning, the user's consent and the sample, under one budget."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace

from orchestrator.billing.budget import OverBudget
from orchestrator.core.errors import InputError, Interrupted, Paused
from orchestrator.core.events import Activity, Events, Notice
from orchestrator.core.frozen import frozen
from orchestrator.core.intervals import exact_interval
from orchestrator.core.stop import interruptible
from orchestrator.ledger.requests import Charge
from orchestrator.ledger.runs import Runs
from orchestrator.operations.consent import agree_to_commands
from orchestrator.operations.eval.candidate_run import CandidateRun, open_candidate
from orchestrator.operations.eval.candidates import Candidate, EvalOptions, candidates_for
from orchestrator.operations.eval.projection import Projection
from orchestrator.operations.eval.scores import (
    AccuracyDifference,
    Confusion,
    FailedRow,
    Marks,
    cheapest,
    mark,
    paired_difference,
)
from orchestrator.operations.options import Options, Watcher
from orchestrator.operations.start import workspace_root

GOES_ON = "An eval is not resumed: give the command again, and it goes on from the answers that it has."


@frozen
class SampleCosts:
    """What is left to pay for the sample, by the candidate's name."""

    rows: int
    costs: dict[str, Projection]
    spent_usd: float | None
    spent_tokens: int
    """These two are what planning has cost already."""


ShowCosts = Callable[[SampleCosts], None]


@frozen
class Score:
    name: str
    recipe: str
    model: str | None
    """None for a recipe whose own script does all rows."""
    effort: str | None
    batch_size: int | None
    sampled: int
    right: int
    accuracy: float
    interval: tuple[float, float]
    usd: float | None
    """For the whole job. None if a price is unknown."""
    tokens: int
    measured: bool
    difference: AccuracyDifference | None
    """From the most accurate candidate, which has none itself."""
    confusions: list[Confusion]
    failures: list[FailedRow]
    script: str | None
    """`scored` for the recipe's own script, and `unused` for one that a planner wrote."""
    command: str
    edits: list[str]

    @property
    def is_good_enough(self) -> bool:
        return bool(self.right) and not (self.difference and self.difference.clearly_worse)


@frozen
class Evaluation:
    """As `eval --json` prints it."""

    candidates: list[Score]
    most_accurate: int
    recommended: int | None
    """These two are indexes into `candidates`."""
    gold: dict[str, str]
    """The column for each field."""
    rows: int
    without_gold: int
    seed: int
    warnings: list[str]
    spent_usd: float | None
    spent_tokens: int


async def evaluate(request: EvalOptions, options: Options, watcher: Watcher, show: ShowCosts) -> Evaluation:
    """`show` is called before the user is asked to go ahead."""
    notice = Events(watcher.emit).notice
    watcher.emit(Activity("Reading the rows"))
    with interruptible(watcher.stop):
        candidates = candidates_for(request, workspace_root(options.root), options, notice)
    options = _with_caps(replace(options, mode="dry"), candidates)
    warnings = list(dict.fromkeys(text for each in candidates for text in _warnings(each)))
    for text in warnings:
        notice(text)
    for recipe in {each.path: each.recipe for each in candidates}.values():
        agree_to_commands([recipe], [recipe], [], options, watcher)
    async with AsyncExitStack() as stack:
        folder, runs = Runs(options.runs_dir), list[CandidateRun]()
        for candidate in candidates:
            runs.append(await stack.enter_async_context(open_candidate(candidate, folder, options, watcher)))
        try:
            await _prepare(runs, options, watcher, show)
            marks = [await _answer(run, runs, options, watcher) for run in runs]
        except OverBudget:
            raise _over_budget(runs, options) from None
        except (Paused, Interrupted) as error:
            raise type(error)(f"{error}\n{GOES_ON}") from None
        return await _conclude(runs, marks, request.seed, warnings)


def _warnings(candidate: Candidate) -> Iterator[str]:
    yield from candidate.sample.warnings
    if candidate.pins:
        yield (
            f"The model is told your pinned notes ({len(candidate.pins):,}), as it will be in the next run. If they "
            "name the answers for rows with a gold value, the accuracy comes out too high."
        )
    size, sampled = candidate.recipe.batch.size or 0, len(candidate.sample.gold)
    if sampled < min(size, candidate.sample.rows):
        yield f"A sample of {sampled:,} does not fill a batch of {size:,}, so it says little about that batch size."


def _with_caps(options: Options, candidates: Sequence[Candidate]) -> Options:
    """Where no flag sets a cap, the lowest one in the recipes holds."""
    budgets = [each.recipe.budget for each in candidates]
    usd = min((each.usd for each in budgets if each.usd is not None), default=None)
    tokens = min((each.tokens for each in budgets if each.tokens is not None), default=None)
    return replace(
        options,
        budget_usd=usd if options.budget_usd is None else options.budget_usd,
        budget_tokens=tokens if options.budget_tokens is None else options.budget_tokens,
    )


def _allow(run: CandidateRun, runs: Sequence[CandidateRun], options: Options) -> None:
    """Candidates work one at a time, and each may spend what the others have left."""
    budget, spent = run.workers.models.budget, _charged([other for other in runs if other is not run])
    budget.usd = None if options.budget_usd is None else options.budget_usd - spent.usd
    budget.tokens = None if options.budget_tokens is None else options.budget_tokens - spent.tokens


def _charged(runs: Sequence[CandidateRun]) -> Charge:
    return sum((run.ledger.requests.totals().at_most for run in runs), Charge())


def _spent(runs: Sequence[CandidateRun]) -> tuple[float | None, int]:
    """The dollars and tokens that this command has spent so far. The dollars are None if a price is unknown."""
    totals = [(run.ledger.requests.totals(), run.before) for run in runs]
    is_priced = all(now.unpriced == before.unpriced for now, before in totals)
    usd = round(sum(now.usd - before.usd for now, before in totals), 9) if is_priced else None
    return usd, sum(now.tokens - before.tokens for now, before in totals)


def _over_budget(runs: Sequence[CandidateRun], options: Options) -> Paused:
    spent, caps = _charged(runs), []
    if options.budget_usd is not None:
        caps.append(f"${spent.usd:.4f} of ${options.budget_usd:g} is spent; raise it with --budget-usd.")
    if options.budget_tokens is not None:
        caps.append(f"{spent.tokens:,} of {options.budget_tokens:,} tokens are spent; raise it with --budget-tokens.")
    return Paused(f"The next request could pass the budget, which is for all candidates. {' '.join(caps)}\n{GOES_ON}")


async def _prepare(runs: Sequence[CandidateRun], options: Options, watcher: Watcher, show: ShowCosts) -> None:
    """A missing key or price is refused before any candidate is paid for."""
    for run in runs:
        if names := run.candidate.setup.models:
            await run.workers.models.require(names[1])
    for run in runs:
        _allow(run, runs, options)
        await run.make_plan(watcher)
    costs = {run.candidate.name: await run.cost_of_sample() for run in runs}
    if any(each.tokens for each in costs.values()):
        show(SampleCosts(len(runs[0].candidate.sample.gold), costs, *_spent(runs)))
        if not (options.yes or watcher.confirm("Go ahead?")):
            raise InputError("The eval was declined. A smaller --sample or fewer candidates would cost less.")


async def _answer(run: CandidateRun, runs: Sequence[CandidateRun], options: Options, watcher: Watcher) -> Marks:
    watcher.emit(Activity(f"Scoring {run.candidate.name}"))
    _allow(run, runs, options)
    answers = await run.answer_sample()
    if borrowed := len(run.cache.borrowed):
        watcher.emit(
            Notice(
                f"{run.candidate.name}: {borrowed:,} of the answers are from an earlier run, whatever its batch size "
                "was. --no-cache asks for them again."
            )
        )
    return mark(run.candidate.sample, answers)


async def _conclude(runs: Sequence[CandidateRun], marks: Sequence[Marks], seed: int, warnings: list[str]) -> Evaluation:
    ranking = sorted(range(len(runs)), key=lambda index: -len(marks[index].right))
    # Where candidates differ only in their batch size, the later run gets the answers of the more accurate one.
    for index in reversed(ranking):
        runs[index].hand_on_answers()
    scores = [await _score(run, own, marks[ranking[0]]) for run, own in zip(runs, marks, strict=True)]
    good = {index: scores[index].usd for index in ranking if scores[index].is_good_enough}
    sample, (spent_usd, spent_tokens) = runs[0].candidate.sample, _spent(runs)
    return Evaluation(
        candidates=scores,
        most_accurate=ranking[0],
        recommended=cheapest(good),
        gold={field.name: field.column for field in sample.fields},
        rows=sample.rows,
        without_gold=sample.without_gold,
        seed=seed,
        warnings=warnings,
        spent_usd=spent_usd,
        spent_tokens=spent_tokens,
    )


async def _score(run: CandidateRun, marks: Marks, best: Marks) -> Score:
    candidate, agent, plan = run.candidate, run.workers.agent, run.ledger.steps[0].plan()
    size, right, cost = len(candidate.sample.gold), len(marks.right), await run.cost_of_job()
    wins, losses = len(marks.right - best.right), len(best.right - marks.right)
    return Score(
        name=candidate.name,
        recipe=str(candidate.path),
        model=agent.model.name if agent else None,
        effort=agent.model.wanted.effort if agent else None,
        batch_size=run.cache.batch_size,
        sampled=size,
        right=right,
        accuracy=right / size,
        interval=exact_interval(right, size),
        usd=cost.usd,
        tokens=cost.tokens,
        measured=cost.measured,
        difference=None if marks is best else paired_difference(wins, losses, size),
        confusions=marks.confusions,
        failures=marks.failures,
        script="scored" if run.workers.script else "unused" if plan and plan.script else None,
        command=candidate.command,
        edits=candidate.edits,
    )
