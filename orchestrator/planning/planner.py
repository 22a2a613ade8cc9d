"""Asks the planner for a plan, tries its script, audits it and asks for repairs. Only the plan reaches the workers."""

from dataclasses import dataclass, field, replace
from itertools import islice

from orchestrator.core.errors import InputError
from orchestrator.core.events import Events
from orchestrator.core.plan import Plan, Strategy
from orchestrator.core.wording import some
from orchestrator.ledger.samples import Sample
from orchestrator.planning.audit import Audit, audit, choose, disputed_in
from orchestrator.planning.certification import Certifier
from orchestrator.planning.dialogue import Dialogue, PlannerAnswer
from orchestrator.planning.examples import verified_examples, wrong_examples
from orchestrator.planning.procedures import Procedure
from orchestrator.planning.prompts import opening, report
from orchestrator.planning.references import picked_context
from orchestrator.planning.reuse import basis_of, hand_on_lessons, offer_text, plan_of
from orchestrator.planning.shown_items import matching_outside, needing_work
from orchestrator.planning.survey import Survey
from orchestrator.planning.trial import Trial, Trials
from orchestrator.workers.pool import WorkerPool
from orchestrator.workspace.workspace import Workspace

# The planner gives a first plan, and at most three repairs.
MOST_ANSWERS = 4


@dataclass
class TriedPlan:
    """A plan, and how it did."""

    plan: Plan
    trial: Trial | None = None
    audit: Audit = field(default_factory=Audit)
    sample: Sample | None = None
    """In a job with `output`, it takes the audit's place."""

    @property
    def is_contradicted(self) -> bool:
        return bool(self.audit.disagreements) or bool(self.sample and self.sample.state == "failed")


class Planner:
    def __init__(
        self,
        workers: WorkerPool,
        trials: Trials,
        certifier: Certifier,
        workspace: Workspace,
        events: Events,
        found: Survey,
    ) -> None:
        self._workers, self._trials, self._certifier, self._workspace = workers, trials, certifier, workspace
        self._ledger, self._recipe, self._events, self._survey = trials.ledger, trials.ledger.recipe, events, found

    async def plan(self, context: dict[str, str], offers: list[Procedure]) -> TriedPlan:
        dialogue = Dialogue(self._recipe, self._workspace, await self._workers.models.planner(), context, "plan")
        offered = offer_text(offers, dialogue.room // 4) if offers else ""
        samples = await needing_work(self._trials, self._survey)
        self._survey = replace(self._survey, shown=samples.shown, held_back=samples.held_back)
        if outside := matching_outside(self._ledger, self._workspace):
            self._events.notice(f"items.matching is also found in files that are no items: {some(outside)}.")
        message = opening(self._recipe, self._survey, samples, outside, dialogue.room - len(offered), offered)
        candidate, reviewed = TriedPlan(Plan("agent", context=context, author="planner")), set[str]()
        has_sampled = False
        for _ in range(MOST_ANSWERS):
            self._events.activity("Planning" if candidate.trial is None else "Showing the planner how its script did")
            answer = self._with_procedure(await dialogue.ask(message), offers)
            if candidate.trial and self._stands_by(answer, candidate):
                return self._settle(candidate, overruled=answer.script_is_right)
            if problem := answer.problem or self._lacks_script(answer):
                self._events.notice(f"The planner's answer cannot be used. {problem}")
                message = f"{problem} Give the whole plan again."
                continue
            if has_sampled:
                # New instructions could talk the sub-agent into the script's mistakes, and would waste its answers.
                answer = replace(answer, instructions=None, context=[], examples=[])
            candidate = await self.try_out(await self._plan_from(answer, candidate.plan, context), with_audit=True)
            if (trial := candidate.trial) is None:
                return candidate
            if self._is_final(candidate, trial, reviewed):
                break
            has_sampled |= candidate.sample is not None
            reviewed |= {pattern.label for pattern in trial.patterns if trial.is_usable}
            message = report(self._trials, trial, candidate.audit, candidate.sample, dialogue.room)
        return self._settle(candidate, overruled=False)

    def _is_final(self, candidate: TriedPlan, trial: Trial, reviewed: set[str]) -> bool:
        """Says whether there is nothing new to show the planner, or no row left that a repair could win."""
        if sample := candidate.sample:
            return sample.state == "passed" or sample.size == sample.population == trial.items
        patterns = {pattern.label for pattern in trial.patterns}
        return trial.is_clean and not candidate.is_contradicted and (len(patterns) == 1 or patterns <= reviewed)

    async def try_out(self, plan: Plan, *, with_audit: bool) -> TriedPlan:
        """The trial is free. The audit, or the sample that takes its place, is paid for."""
        if not plan.script:
            return TriedPlan(plan)
        found, script = self._survey, self._workers.script_for(plan)
        self._events.activity("Trying the script on every item")
        trial = await self._trials.sweep(script)
        trial.wrong_examples = await wrong_examples(self._recipe.examples, script, next(iter(found.shown), None))
        await self._trials.check_some(script, trial, [*found.held_back, *found.shown[:2]])
        if not (with_audit and trial.is_usable):
            return TriedPlan(plan, trial)
        if self._recipe.output:
            return TriedPlan(plan, trial, sample=await self._certifier.sample(plan) if trial.is_clean else None)
        self._events.activity("Auditing the script against the sub-agent")
        numbers = choose(trial, seen={given.item.number for given in found.shown})
        agent = await self._workers.agent_for(plan)
        return TriedPlan(plan, trial, await audit(self._trials, script, agent, trial, numbers))

    async def reuse(self, procedure: Procedure, context: dict[str, str]) -> TriedPlan | None:
        """Tries a stored procedure on this job. Returns None if the planner has to judge it or mend it."""
        plan = plan_of(self._recipe, self._workspace, procedure, context)
        named, same_task = bool(self._recipe.procedure), procedure.basis == basis_of(self._recipe, context)
        if not plan.script and (plan.strategy == "script" or not (named or same_task)):
            return None
        if named or same_task:
            hand_on_lessons(self._ledger, procedure, with_decisions=True)
        self._events.activity(f"Trying procedure {procedure.name}")
        # For another task, the sub-agent that audits must not be led by the old one's instructions.
        bare = plan if named or same_task else replace(plan, instructions=None, examples=[])
        # With `output`, the script that the job starts from gets its sample afterwards in any case.
        candidate = await self.try_out(bare, with_audit=not (named or (same_task and self._recipe.output)))
        if trial := candidate.trial:
            audited = all(not pattern.items.isdisjoint(candidate.audit.agreed) for pattern in trial.patterns)
            is_vouched_for = named or same_task or audited or candidate.sample
            if not trial.is_clean or candidate.is_contradicted or not is_vouched_for:
                return None
        elif not await self._agent_passes_first_batch(plan):
            return None
        self._events.notice(f"Starting from procedure {procedure.name}, which has passed its trial on this job.")
        return self._settle(candidate, overruled=False) if trial else candidate

    async def _agent_passes_first_batch(self, plan: Plan) -> bool:
        agent = await self._workers.agent_for(plan)
        first = [attempt.item.number for attempt in islice(self._ledger.items.pending(), agent.batch_size)]
        passed, failed = await self._trials.ask_agent(agent, self._trials.inputs(first))
        return len(passed) >= len(failed)

    def _with_procedure(self, answer: PlannerAnswer, offers: list[Procedure]) -> PlannerAnswer:
        if not (taken := next((each for each in offers if each.name == answer.procedure), None)):
            return answer
        hand_on_lessons(self._ledger, taken, with_decisions=False)
        script = answer.script or (None if answer.strategy == "agent" else taken.script)
        return replace(answer, script=script, instructions=answer.instructions or taken.instructions)

    def _stands_by(self, answer: PlannerAnswer, candidate: TriedPlan) -> bool:
        """Says whether the planner, having seen how its script did, keeps it as it is."""
        if answer.problem or (answer.strategy == "agent" and not answer.script_is_right):
            return False
        return answer.script is None or answer.script.strip() == (candidate.plan.script or "").strip()

    def _lacks_script(self, answer: PlannerAnswer) -> str | None:
        needed = answer.strategy == "script" or self._recipe.strategy == "script"
        return "It has no script." if needed and not answer.script and self._recipe.strategy != "agent" else None

    async def _plan_from(self, answer: PlannerAnswer, earlier: Plan, context: dict[str, str]) -> Plan:
        """What a repair leaves out stays as it was."""
        required = self._recipe.strategy
        script = None if required == "agent" else answer.script
        chosen: Strategy = "agent" if not script else "script" if answer.strategy == "script" else "hybrid"
        plan = replace(
            earlier,
            strategy=chosen if required == "auto" else required,
            script=script,
            instructions=answer.instructions or earlier.instructions,
            batch_size=answer.batch_size or earlier.batch_size,
        )
        if not (answer.context or answer.examples):
            return plan
        agent = await self._workers.agent_for(replace(plan, context=context, examples=[]))
        room = agent.room.for_items() // 4
        examples = await verified_examples(
            self._trials, self._workspace, answer.examples, self._survey.shown, room // 2
        )
        picked = picked_context(self._workspace, answer.context, room)
        return replace(plan, context={**context, **picked}, examples=examples)

    def _settle(self, candidate: TriedPlan, *, overruled: bool) -> TriedPlan:
        """Keeps as much of the script as the evidence allows. The sub-agent gets the rest."""
        plan, trial, found, required = candidate.plan, candidate.trial, candidate.audit, self._recipe.strategy
        if trial is None or not trial.is_usable or (required == "script" and not trial.changed):
            why = _why_not(trial)
            if required == "script":
                raise InputError(
                    f"The planner wrote no script that works: {why}\nRemove `strategy: script` to let a sub-agent do "
                    "the job, add examples, or name a stronger model with --planner-model."
                )
            self._events.notice(
                f"The plan falls back to the sub-agent, since the planner wrote no script that works: {why}"
            )
            return TriedPlan(replace(plan, strategy="agent", script=None))
        # A sub-agent that changes nothing anywhere has not understood the job.
        in_doubt = found.disagreements if found.agent_changed_any and not overruled else []
        # A procedure's doubtful results stay the sub-agent's, since no audit has looked at them again.
        disputed = plan.disputed if self._recipe.output else disputed_in(trial, in_doubt, found.agreed)
        leaves_some = disputed or trial.deferred or trial.failures
        strategy = "hybrid" if required == "auto" and leaves_some else plan.strategy
        return TriedPlan(replace(plan, strategy=strategy, disputed=disputed), trial, found)


def _why_not(trial: Trial | None) -> str:
    if trial is None:
        return "none of its answers could be used."
    reasons = [*trial.wrong_examples, *(f"{each.attempt.item.name}: {each.reason}" for each in trial.failures)]
    return reasons[0] if reasons else "it changes nothing."
