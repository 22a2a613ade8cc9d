"""Gets a run its plan, from the recipe, the ledger, the cache or the planner, and a preview of it."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import islice

from orchestrator.billing.model_pool import ROLES
from orchestrator.core.changes import USER, digest
from orchestrator.core.errors import InputError
from orchestrator.core.events import Event, Events
from orchestrator.core.item import Attempt
from orchestrator.core.plan import Plan
from orchestrator.core.proposal import Deferred, Proposal, Rejected, partition
from orchestrator.core.protocols import load_all
from orchestrator.core.stop import Stop, interruptible
from orchestrator.ledger.agreement import Agreement, read_agreement
from orchestrator.models.cache import ResultCache
from orchestrator.planning.audit import Audit
from orchestrator.planning.certification import Certifier
from orchestrator.planning.estimate import Estimate, estimate
from orchestrator.planning.examples import wrong_examples
from orchestrator.planning.lost_answers import MOST_LOOKED_UP, find_lost_answers
from orchestrator.planning.planner import Candidate, Planner
from orchestrator.planning.references import read_context
from orchestrator.planning.reuse import basis_of, procedures_for
from orchestrator.planning.student.advice import advice
from orchestrator.planning.survey import MOST_SURVEYED, Survey, survey
from orchestrator.planning.trial import Trial, Trials
from orchestrator.recipe.schema import Recipe
from orchestrator.workers.agent.request import item_text
from orchestrator.workers.agent.worker import AgentWorker
from orchestrator.workers.pool import WorkerPool
from orchestrator.workspace.workspace import Workspace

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
    agent_failures: list[Rejected | Deferred]
    """How the sub-agent did on its first batch, if that was tried."""
    worker: str | None
    batch_size: int | None
    estimate: Estimate
    agreement: Agreement | None
    step: str | None = None
    """The step's name, in a recipe with `steps`."""
    command: str | None = None
    student: str | None = None
    """What a student will do, or could."""
    lost_answers: str | None = None
    """Says which paid answers will be asked for again."""


def recipe_plan(recipe: Recipe, context: dict[str, str]) -> Plan | None:
    """A recipe with a script, a command or instructions is already planned."""
    if (strategy := recipe.own_strategy) is None:
        return None
    script = None if strategy == "agent" else recipe.script
    return Plan(strategy, script, recipe.instructions, context, disputed=recipe.disputed)


class Preparation:
    def __init__(
        self,
        workers: WorkerPool,
        trials: Trials,
        certifier: Certifier,
        workspace: Workspace,
        cache: ResultCache,
        events: Events,
        stop: Stop,
        sandbox_problem: Callable[[], str | None],
    ) -> None:
        self._sandbox_problem = sandbox_problem
        self._workers, self._trials, self._certifier, self._workspace = workers, trials, certifier, workspace
        self._ledger, self._recipe = trials.ledger, trials.ledger.recipe
        self._cache, self._events, self._stop = cache, events, stop

    async def prepare(self, last: int, *, thorough: bool) -> Preview:
        """Puts a plan in force. It is tried on all pending items, also beyond `last`, as no resume tries it again.

        `thorough` runs `check` on a sample even for the recipe's own script.
        """
        context = read_context(self._recipe, self._workspace)
        plan = self._ledger.plan() or recipe_plan(self._recipe, context)
        if plan:
            await self._workers.follow(plan)
        # A plan's script is tried on every item anyway, so a small sample will do.
        with interruptible(self._stop):
            found = survey(self._ledger, self._trials.source, FEW_SURVEYED if plan and plan.script else MOST_SURVEYED)
        planner = Planner(self._workers, self._trials, self._certifier, self._workspace, self._events, found)
        if plan is None:
            candidate = await self._new_plan(planner, found, context, last)
        elif plan.script and plan.author == "recipe":
            candidate = await self._try_own_script(planner, plan, found, thorough)
        else:
            candidate = await planner.try_out(plan, with_audit=False)
        if (settled := await self._certifier.settle(candidate.plan)) != candidate.plan:
            is_same_script = (settled.script, settled.disputed) == (candidate.plan.script, candidate.plan.disputed)
            candidate = (
                replace(candidate, plan=settled) if is_same_script else await planner.try_out(settled, with_audit=False)
            )
        if plan is None and settled.author == "planner":
            self._to_cache(candidate)
        if candidate.plan != self._ledger.plan():
            self._ledger.step_state.basis = basis_of(self._recipe, context)
            self._ledger.adopt(candidate.plan)
        if plan is None and candidate.plan.disputed and not self._recipe.output:
            candidate = replace(await planner.try_out(candidate.plan, with_audit=False), audit=candidate.audit)
            if candidate.plan.strategy == "script" and candidate.trial and not candidate.trial.changed:
                raise InputError(
                    "The sub-agent contradicts all that the planner's script does. Remove `strategy: script` to let "
                    "the sub-agent do the job, or add examples. `orchestrator log` shows both sides."
                )
        await self._workers.follow(candidate.plan)
        return await self._preview(candidate, found, last)

    async def _new_plan(self, planner: Planner, found: Survey, context: dict[str, str], last: int) -> Candidate:
        """By the cheapest way that works."""
        procedures = procedures_for(self._recipe, self._events.notice, reuse=self._cache.reuse)
        if self._recipe.procedure:
            if candidate := await planner.reuse(procedures[0], context):
                return candidate
            self._events.notice(
                f"Procedure {procedures[0].name} fails its trial on this job, so it goes to the planner."
            )
        for name in (self._workers.models.names.planner, self._workers.models.names.worker):
            await self._workers.models.require(name)
        self._tell_of_sandbox()
        self._tell_of_lost_answers(context, last)
        if procedures and not self._recipe.procedure and (candidate := await planner.reuse(procedures[0], context)):
            return candidate
        return await self._from_cache(planner, found, context) or await planner.plan(context, procedures)

    def _tell_of_lost_answers(self, context: dict[str, str], last: int) -> None:
        """The preview has a better figure, but by then the planner, a first batch and any sample are paid for."""
        ledger, source = self._ledger, self._trials.source
        attempts, items = ledger.items.spread(MOST_LOOKED_UP, last), ledger.items.count_pending(last)
        if lost := find_lost_answers(ledger, source, self._cache, attempts, items, lambda _: (), context):
            self._events.notice(ledger.labelled(lost.text(lost.usd_before, at_most=True)))

    def _tell_of_sandbox(self) -> None:
        """A plan with no script needs no sandbox, so only a recipe that insists on a script is refused."""
        if self._recipe.strategy == "agent" or not (problem := self._sandbox_problem()):
            return
        ways = "Install bubblewrap, or pass --no-sandbox to run a model's script with your own rights"
        if self._recipe.strategy != "auto":
            raise InputError(f"{problem} {ways}. No model has been asked.")
        self._events.notice(
            f"{problem} If the planner writes a script, the run stops before running it, and keeps the plan. {ways}. "
            "With `strategy: agent` no script is written."
        )

    async def _try_own_script(self, planner: Planner, plan: Plan, found: Survey, thorough: bool) -> Candidate:
        script = self._workers.script_for(plan)
        if thorough:
            candidate = await planner.try_out(plan, with_audit=False)
        else:
            self._events.activity("Trying the script")
            trial = await self._trials.sweep(script, most=MOST_RESULTS_TRIED if self._recipe.output else found.total)
            trial.wrong_examples = await wrong_examples(self._recipe.examples, script, next(iter(found.shown), None))
            candidate = Candidate(plan, trial)
        assert candidate.trial and plan.script
        # An example has no name, so it cannot judge a script that looks at one.
        if (wrong := candidate.trial.wrong_examples) and not LOOKS_AT_NAME.search(plan.script):
            raise InputError(
                "\n".join(["The recipe's script contradicts its examples. Mend one or the other.", *wrong])
            )
        return candidate

    async def _from_cache(self, planner: Planner, found: Survey, context: dict[str, str]) -> Candidate | None:
        """So that `plan` and then `run` pay for one plan. It is tried again, and stands if it does nothing new."""
        if corrected := self._ledger.batches.items_by(USER):
            # Otherwise one correction would call for a new plan, whose instructions void every answer.
            found = survey(self._ledger, self._trials.source, MOST_SURVEYED, corrected)
        models, shown = self._workers.models, [item_text(given) for given in found.shown]
        recipe = self._recipe.model_dump(
            exclude={"name": True, "budget": True, "prices": True, "student": True, "output": {"provenance"}}
        )
        # Of a model's settings, only those that can change an answer count. They are in its label.
        recipe["models"] = dict(zip(ROLES, self._recipe.models.names, strict=True))
        labels = [models.settings(role).label(getattr(models.names, role)) for role in ROLES]
        key = digest(json.dumps(["plan", recipe, *labels, context, shown, found.total]).encode())
        self._ledger.step_state.plan_key = key
        with suppress(ValueError, TypeError, KeyError):
            stored = json.loads((self._cache.reuse and self._cache.get(key)) or "null")
            plan, patterns = Plan(**stored["plan"]), set(stored["shapes"])
            trial = (candidate := await planner.try_out(plan, with_audit=False)).trial
            if trial is None or (trial.is_usable and {pattern.label for pattern in trial.patterns} <= patterns):
                self._events.notice("Using the plan that was made earlier for this job. --no-cache plans afresh.")
                return candidate
        return None

    def _to_cache(self, candidate: Candidate) -> None:
        plan, patterns = (
            candidate.plan,
            [pattern.label for pattern in candidate.trial.patterns] if candidate.trial else [],
        )
        if self._cache.reuse and (plan.script or plan.instructions):
            stored = json.dumps({"plan": asdict(replace(plan, certificates=None)), "shapes": patterns})
            self._cache.put_many({self._ledger.step_state.plan_key or "": stored.encode()})

    async def _preview(self, candidate: Candidate, found: Survey, last: int) -> Preview:
        plan, agent = candidate.plan, self._workers.agent
        trial = (
            candidate.trial if self._workers.script else None
        )  # A script that waits for its sample does nothing yet.
        items = self._ledger.items.count_pending(last)
        samples, passed, failures, rest = list[Proposal](), list[Proposal](), list[Rejected | Deferred](), Estimate()
        if trial and self._workers.script:
            numbers = [trial.smallest(pattern) for pattern in (*trial.patterns[-1:], *trial.patterns[:SAMPLE_DIFFS])]
            samples = partition(await self._workers.script.script.propose(self._trials.inputs(numbers), remember=True))[
                0
            ]
        lost_answers = None
        if agent:
            work = (
                trial.left.times(items / trial.items)
                if trial and trial.items
                else found.workload.times(items / found.total)
            )
            attempts, source = self._looked_up(trial, last), self._trials.source
            lost = find_lost_answers(self._ledger, source, self._cache, attempts, work.items, agent.answers.recall)
            if plan.author != "recipe" and round(work.items):
                passed, failures = await self._try_first_batch(agent, trial, last)
                for proposal in passed:
                    work.add_item(self._recipe, proposal.input, sign=-1)
            cached = round(work.items * self._share_cached(agent, attempts, passed))
            work = work.times(1 - cached / work.items) if cached else work
            rest = replace(estimate(self._ledger, agent, work, self._workers.concurrency), cached=cached)
            lost_answers = lost.text(estimate(self._ledger, agent, lost.work, 1).usd) if lost else None
        seconds = trial.seconds + trial.seconds_per_check * items if trial else 0
        shown = _worth_showing(samples) + _worth_showing(passed)
        worker, size = (agent.model.label, agent.batch_size) if agent else (None, None)
        rest = replace(rest, seconds=rest.seconds + seconds)
        agreement = read_agreement(self._ledger)
        return Preview(
            plan,
            items,
            trial,
            candidate.audit,
            shown,
            len(passed),
            failures,
            worker,
            size,
            rest,
            agreement,
            self._recipe.name,
            self._recipe.command.run.strip() if self._recipe.command else None,
            advice(self._recipe, plan, rest.items),
            lost_answers,
        )

    def _looked_up(self, trial: Trial | None, last: int) -> list[Attempt]:
        """A sample of the sub-agent's items."""
        if trial:
            return [Attempt(each.item) for number, each in trial.first_left.items() if number <= last]
        return self._ledger.items.spread(MOST_LOOKED_UP, last)

    def _share_cached(self, agent: AgentWorker, attempts: list[Attempt], done: list[Proposal]) -> float:
        """Of the sub-agent's items that are left, going by a sample."""
        if not self._cache.reuse:
            return 0
        numbers = {attempt.item.number for attempt in attempts} - {proposal.item.number for proposal in done}
        # One at a time, since the items may be large.
        known = sum(agent.answers.count_known(self._trials.inputs([number])) for number in sorted(numbers))
        return known / max(1, len(numbers))

    async def _try_first_batch(
        self, agent: AgentWorker, trial: Trial | None, last: int
    ) -> tuple[list[Proposal], list[Rejected | Deferred]]:
        self._events.activity("Trying the sub-agent on its first batch")
        first = trial.first_left.values() if trial else self._ledger.items.pending(last)
        # The answer is kept for the run, so it must not come before what the item waits for.
        free = (attempt for attempt in first if attempt.item.number <= last and not attempt.item.after)
        inputs, _ = load_all(self._trials.source, islice(free, agent.batch_size))
        # An item in parts may be most of the job, which the user has yet to agree to.
        inputs = [given for given in inputs if not agent.needs_parts(given, agent.model)]
        return await self._trials.ask_agent(agent, inputs[: agent.capacity(inputs)])


def _worth_showing(proposals: list[Proposal]) -> list[Proposal]:
    return [proposal for proposal in proposals if proposal.changes or proposal.result][:SAMPLE_DIFFS]
