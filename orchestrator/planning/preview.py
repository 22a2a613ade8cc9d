"""Gets a run its plan, from the recipe, the ledger, the cache or the planner, and a preview of it."""

import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import islice

from orchestrator.checks.command import Checker
from orchestrator.core.changes import digest
from orchestrator.core.errors import InputError
from orchestrator.core.events import Activity, Event
from orchestrator.core.plan import Plan, Strategy
from orchestrator.core.proposal import Proposal, Rejected, part
from orchestrator.core.stop import interruptible
from orchestrator.ledger.agreement import Agreement, read_agreement
from orchestrator.operations.job import Job
from orchestrator.planning.audit import Audit, try_agent
from orchestrator.planning.certification import Certifier
from orchestrator.planning.estimate import Estimate, estimate
from orchestrator.planning.planner import Candidate, Planner
from orchestrator.planning.references import read_context
from orchestrator.planning.reuse import basis_of, procedures_for
from orchestrator.planning.survey import MOST_SURVEYED, Survey, survey
from orchestrator.planning.trial import Trial, sources_of, sweep, wrong_examples
from orchestrator.recipe.schema import Recipe
from orchestrator.workers.agent.request import item_text
from orchestrator.workers.agent.worker import AgentWorker
from orchestrator.workers.pool import WorkerPool

# A user's own script changes no file in a job with results, so its trial need not read a million rows.
MOST_RESULTS_TRIED = 2_000
FEW_SURVEYED = 200
SAMPLE_DIFFS = 2
LOOKS_AT_NAME = re.compile(r"\.(path|id|target|values)\b")


@dataclass(frozen=True)
class Preview(Event):
    plan: Plan
    items: int
    trial: Trial | None
    audit: Audit
    samples: list[Proposal]
    agent_passed: int
    agent_failures: list[Rejected]
    """How the sub-agent did on its first batch, if that was tried."""
    worker: str | None
    batch_size: int | None
    estimate: Estimate
    agreement: Agreement | None


def recipe_plan(recipe: Recipe, context: dict[str, str]) -> Plan | None:
    """A recipe with a script or instructions is already planned."""
    if not (recipe.script or recipe.instructions):
        return None
    implied: Strategy = "agent" if not recipe.script else "hybrid" if recipe.instructions else "script"
    strategy = implied if recipe.strategy == "auto" else recipe.strategy
    script = None if strategy == "agent" else recipe.script
    return Plan(strategy, script, recipe.instructions, context, disputed=recipe.disputed)


async def prepare(job: Job, workers: WorkerPool, checker: Checker, last: int, *, thorough: bool) -> Preview:
    """Puts a plan in force. It is tried on all pending items, also beyond `last`, since a resume does not try it again.

    `thorough` runs `check` on a sample even for the recipe's own script.
    """
    context = read_context(job.recipe, job.workspace)
    plan = job.ledger.plan() or recipe_plan(job.recipe, context)
    if plan:
        await workers.follow(plan)
    # A plan's script is tried on every item anyway, so a small sample will do.
    with interruptible(job.stop):
        found = survey(job, FEW_SURVEYED if plan and plan.script else MOST_SURVEYED)
    certifier = Certifier(job, workers, checker, last)
    planner = Planner(job, workers, checker, certifier, found)
    if plan is None:
        candidate = await _new_plan(job, workers, planner, found, context)
    elif plan.script and plan.author == "recipe":
        candidate = await _try_own_script(job, workers, checker, planner, plan, found, thorough)
    else:
        candidate = await planner.try_out(plan, with_audit=False)
    if (settled := await certifier.settle(candidate.plan)) != candidate.plan:
        is_same_script = (settled.script, settled.disputed) == (candidate.plan.script, candidate.plan.disputed)
        candidate = (
            replace(candidate, plan=settled) if is_same_script else await planner.try_out(settled, with_audit=False)
        )
    if plan is None and settled.author == "planner":
        _to_cache(job, candidate)
    if candidate.plan != job.ledger.plan():
        job.ledger.step_state.basis = basis_of(job.recipe, context)
        job.ledger.adopt(candidate.plan)
    if plan is None and candidate.plan.disputed and not job.recipe.output:
        candidate = replace(await planner.try_out(candidate.plan, with_audit=False), audit=candidate.audit)
        if candidate.plan.strategy == "script" and candidate.trial and not candidate.trial.changed:
            raise InputError(
                "The sub-agent contradicts all that the planner's script does. Remove `strategy: script` to let the "
                "sub-agent do the job, or add examples. `orchestrator log` shows both sides."
            )
    await workers.follow(candidate.plan)
    return await _preview(job, workers, checker, candidate, found, last)


async def _new_plan(
    job: Job, workers: WorkerPool, planner: Planner, found: Survey, context: dict[str, str]
) -> Candidate:
    """By the cheapest way that works."""
    procedures = procedures_for(job)
    if job.recipe.procedure:
        if candidate := await planner.reuse(procedures[0], context):
            return candidate
        job.notice(f"Procedure {procedures[0].name} fails its trial on this job, so it goes to the planner.")
    for name in (workers.models.names.planner, workers.models.names.worker):
        await workers.models.require(name)
    if procedures and not job.recipe.procedure and (candidate := await planner.reuse(procedures[0], context)):
        return candidate
    return await _from_cache(job, workers, planner, found, context) or await planner.plan(context, procedures)


async def _try_own_script(
    job: Job, workers: WorkerPool, checker: Checker, planner: Planner, plan: Plan, found: Survey, thorough: bool
) -> Candidate:
    script = workers.script_for(plan)
    if thorough:
        candidate = await planner.try_out(plan, with_audit=False)
    else:
        job.emit(Activity("Trying the script"))
        trial = await sweep(job, script, checker, most=MOST_RESULTS_TRIED if job.recipe.output else found.total)
        trial.wrong_examples = await wrong_examples(job, script, next(iter(found.shown), None))
        candidate = Candidate(plan, trial)
    assert candidate.trial and plan.script
    # An example has no name, so it cannot judge a script that looks at one.
    if (wrong := candidate.trial.wrong_examples) and not LOOKS_AT_NAME.search(plan.script):
        raise InputError("\n".join(["The recipe's script contradicts its examples. Mend one or the other.", *wrong]))
    return candidate


async def _from_cache(
    job: Job, workers: WorkerPool, planner: Planner, found: Survey, context: dict[str, str]
) -> Candidate | None:
    """So that `plan` and then `run` pay for one plan. It is tried again, and stands if it does nothing new."""
    names, shown = workers.models.names, [item_text(source) for source in found.shown]
    recipe = job.recipe.model_dump(exclude={"budget": True, "prices": True, "output": {"provenance"}})
    key = digest(json.dumps(["plan", recipe, names.planner, names.worker, context, shown, found.total]).encode())
    job.ledger.step_state.plan_key = key
    with suppress(ValueError, TypeError, KeyError):
        stored = json.loads((job.use_cache and job.cache.get(key)) or "null")
        plan, shapes = Plan(**stored["plan"]), set(stored["shapes"])
        trial = (candidate := await planner.try_out(plan, with_audit=False)).trial
        if trial is None or (trial.is_usable and {shape.label for shape in trial.shapes} <= shapes):
            job.notice("Using the plan that was made earlier for this job. --no-cache plans afresh.")
            return candidate
    return None


def _to_cache(job: Job, candidate: Candidate) -> None:
    plan, shapes = candidate.plan, [shape.label for shape in candidate.trial.shapes] if candidate.trial else []
    if job.use_cache and (plan.script or plan.instructions):
        stored = json.dumps({"plan": asdict(replace(plan, certificates=None)), "shapes": shapes})
        job.cache.put_many({job.ledger.step_state.plan_key or "": stored.encode()})


async def _preview(
    job: Job, workers: WorkerPool, checker: Checker, candidate: Candidate, found: Survey, last: int
) -> Preview:
    plan, agent = candidate.plan, workers.agent
    trial = candidate.trial if workers.script else None  # A script that waits for its sample does nothing yet.
    items = job.ledger.items.count_pending(last)
    samples, passed, failures, rest = list[Proposal](), list[Proposal](), list[Rejected](), Estimate()
    if trial and workers.script:
        numbers = [trial.smallest(shape) for shape in (*trial.shapes[-1:], *trial.shapes[:SAMPLE_DIFFS])]
        samples = part(await workers.script.propose(sources_of(job, numbers), remember=True))[0]
    if agent:
        work = (
            trial.left.times(items / trial.items)
            if trial and trial.items
            else found.workload.times(items / found.total)
        )
        if plan.author != "recipe" and round(work.items):
            passed, failures = await _try_first_batch(job, agent, checker, trial, last)
            for proposal in passed:
                work.add(job.recipe, item_text(proposal.source), sign=-1)
        rest = estimate(job, agent, work, workers.concurrency)
    seconds = trial.seconds + trial.seconds_per_check * items if trial else 0
    shown = _worth_showing(samples) + _worth_showing(passed)
    worker, size = (agent.model.name, agent.size) if agent else (None, None)
    rest = replace(rest, seconds=rest.seconds + seconds)
    agreement = read_agreement(job.ledger.steps[0])
    return Preview(plan, items, trial, candidate.audit, shown, len(passed), failures, worker, size, rest, agreement)


async def _try_first_batch(
    job: Job, agent: AgentWorker, checker: Checker, trial: Trial | None, last: int
) -> tuple[list[Proposal], list[Rejected]]:
    job.emit(Activity("Trying the sub-agent on its first batch"))
    first = trial.first_left if trial else (attempt.item.number for attempt in job.ledger.items.pending(last))
    sources = sources_of(job, [number for number in islice(first, agent.size) if number <= last])
    return part(await try_agent(job, agent, checker, sources[: agent.fitting(sources)]))


def _worth_showing(proposals: list[Proposal]) -> list[Proposal]:
    return [proposal for proposal in proposals if proposal.changes or proposal.result][:SAMPLE_DIFFS]
