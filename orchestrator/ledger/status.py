"""A run at a glance. The fields are those of `status --json`."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from orchestrator.core.plan import Strategy
from orchestrator.ledger.agreement import Agreement, read_agreement
from orchestrator.ledger.items import Tally
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.ledger.records import EngineName, RunState
from orchestrator.ledger.runs import is_alive
from orchestrator.ledger.scope import step_of
from orchestrator.ledger.verdicts import Accuracy, VerdictStore


@dataclass(frozen=True, slots=True)
class ContextUse:
    checkpoint_tokens: int
    peak_tokens: int
    dropped_tokens: int


@dataclass(frozen=True, slots=True)
class Spending:
    requests: int
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    usd: float | None
    planner_tokens: int
    unconfirmed_tokens: int
    unconfirmed_usd: float

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens


@dataclass(frozen=True, slots=True)
class Failure:
    id: str
    item: str
    reason: str
    step: str | None = None


@dataclass(frozen=True, slots=True)
class Flag:
    batch: int
    reason: str


@dataclass(frozen=True, slots=True)
class Submitted:
    id: str | None
    """The provider's id. It is None while it is unsure whether the submission arrived."""
    model: str
    sent: str
    requests: int
    done: int


@dataclass(frozen=True, slots=True)
class StepStatus:
    name: str | None
    """None for a recipe without `steps`."""
    state: Literal["waiting", "started", "finished"]
    """A step waits until it has listed its items, and is finished when none of them is pending."""
    strategy: Strategy | None
    items: Tally
    workers: dict[str, int]
    agreement: Agreement | None
    retired: int = 0
    findings: list[int] = field(default_factory=list)
    """With `items.findings`: how many there were at the start, and after each round."""
    accuracy: Accuracy | None = None


@dataclass(frozen=True, slots=True)
class Status:
    run: str
    state: RunState
    reason: str | None
    dry_run: bool
    started: str
    recipe: str
    root: str
    strategy: Strategy | None
    """The strategy of the step at work, or else of the last step with a plan."""
    batches: int
    items: Tally
    context: ContextUse
    usage: Spending
    failures: list[Failure]
    flagged: list[Flag]
    problems: list[str]
    """What is wrong apart from items: `verify_at_end`, the output file, missing changes or a changed rows file."""
    engine: EngineName
    submissions: list[Submitted]
    """The submissions that are at a provider's batch API, as last seen."""
    missing: list[str] = field(default_factory=list)
    """The files that lack work which `items` counts as done."""
    workers: dict[str, int] = field(default_factory=dict)
    """How many of the finished items each kind of worker did."""
    agreement: Agreement | None = None
    """The agreement of the step with the lowest bound."""
    steps: list[StepStatus] = field(default_factory=list)
    retired: int = 0
    """How many items a refresh found to have left the list. `items` does not count them."""
    accuracy: Accuracy | None = None
    """What the verdicts of `review --sample` show."""


def read_spending(ledger: Ledger) -> tuple[ContextUse, Spending]:
    total = ledger.requests.totals()
    has_no_bill_yet = total.unconfirmed_usd > 1e-9 and not total.tokens
    spending = Spending(
        requests=total.requests,
        input_tokens=total.input,
        cache_read_tokens=total.cache_read,
        cache_write_tokens=total.cache_write,
        output_tokens=total.output,
        usd=None if total.unpriced or has_no_bill_yet else round(total.usd, 9),
        planner_tokens=ledger.requests.totals("planner").tokens,
        unconfirmed_tokens=total.unconfirmed_tokens,
        unconfirmed_usd=abs(round(total.unconfirmed_usd, 9)),  # Rounding can leave -0.0.
    )
    checkpoint_tokens = max(step.step_state.checkpoint_tokens for step in ledger.steps)
    return ContextUse(checkpoint_tokens, total.peak, total.dropped), spending


def read_status(ledger: Ledger, *, failures: int | None = None) -> Status:
    """Reads the ledger alone, whereas `current_status` also looks at the workspace. `failures` limits their list."""
    # This is asked first. If the run ends in between, the state that is read below says how it ended.
    alive = is_alive(ledger.folder)
    with ledger.database.snapshot():
        setup, (state, reason) = ledger.setup, ledger.state
        steps = [_read_step(step) for step in ledger.steps]
        planned = [step for step in steps if step.strategy]
        at_work = [step for step in planned if step.state == "started"] or planned[-1:]
        workers = Counter[str]()
        for step in steps:
            workers.update(step.workers)
        context, usage = read_spending(ledger)
        return Status(
            run=ledger.name,
            state="interrupted" if state == "running" and not alive else state,
            reason=reason,
            dry_run=setup.dry,
            started=_as_text(setup.started),
            recipe=setup.recipe_path,
            root=setup.root,
            strategy=at_work[0].strategy if at_work else None,
            batches=ledger.batches.latest(),
            items=ledger.items.tally(),
            context=context,
            usage=usage,
            failures=[
                Failure(each.item.id, each.item.name, each.error or "", steps[step_of(each.item.number)].name)
                for each in ledger.items.failures(failures)
            ],
            flagged=[Flag(batch.number, batch.flag or "") for batch in ledger.batches.flagged()],
            problems=[problem for step in ledger.steps for problem in _problems(step)],
            engine=setup.engine,
            submissions=[
                Submitted(each.remote_id, each.model, _as_text(each.sent), each.requests, each.done)
                for each in ledger.submissions.open()
            ],
            workers=dict(workers),
            agreement=min((s.agreement for s in steps if s.agreement), key=lambda each: each.bound, default=None),
            steps=steps,
            retired=sum(step.retired for step in steps),
            accuracy=steps[0].accuracy if len(steps) == 1 else VerdictStore(ledger).accuracy(),
        )


def _read_step(step: StepLedger) -> StepStatus:
    tally, plan = step.items.tally(), step.plan()
    return StepStatus(
        name=step.step_name,
        state="waiting" if not step.is_listed else "started" if tally.pending else "finished",
        strategy=plan.strategy if plan else None,
        items=tally,
        workers=step.batches.count_by_worker(),
        agreement=read_agreement(step) if step.is_listed else None,
        retired=step.items.count_retired(),
        findings=step.step_state.findings.counts,
        accuracy=VerdictStore(step.run).accuracy(step.index),
    )


def _problems(step: StepLedger) -> list[str]:
    problems = step.step_state.verify_at_end_problem, step.step_state.output_problem
    return [step.labelled(problem) for problem in problems if problem]


def _as_text(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")
