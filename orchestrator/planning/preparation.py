"""Puts a plan in force for a step. It comes from the ledger, the recipe, a procedure, the cache or the planner."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict, replace

from orchestrator.billing.model_pool import ROLES
from orchestrator.core.changes import USER, digest
from orchestrator.core.errors import InputError
from orchestrator.core.events import Events
from orchestrator.core.plan import Plan
from orchestrator.core.stop import Stop, interruptible
from orchestrator.models.cache import ResultCache
from orchestrator.planning.certification import Certifier
from orchestrator.planning.examples import wrong_examples
from orchestrator.planning.lost_answers import MOST_LOOKED_UP, find_lost_answers
from orchestrator.planning.planner import Planner, TriedPlan
from orchestrator.planning.preview import Preview, Previewer
from orchestrator.planning.references import read_context
from orchestrator.planning.reuse import basis_of, procedures_for
from orchestrator.planning.survey import MOST_SURVEYED, Survey, survey
from orchestrator.planning.trial import Trials
from orchestrator.recipe.schema import Recipe
from orchestrator.workers.agent.request import item_text
from orchestrator.workers.pool import WorkerPool
from orchestrator.workspace.workspace import Workspace

# A user's own script changes no file in a job with results, so its trial need not read a million rows.
MOST_RESULTS_TRIED = 2_000
FEW_SURVEYED = 200
LOOKS_AT_NAME = re.compile(r"\.(path|id|target|values)\b")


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
        candidate = await self._certified(planner, candidate)
        if plan is None and candidate.plan.author == "planner":
            self._to_cache(candidate)
        if candidate.plan != self._ledger.plan():
            self._ledger.step_state.basis = basis_of(self._recipe, context)
            self._ledger.adopt(candidate.plan)
        if plan is None and candidate.plan.disputed and not self._recipe.output:
            candidate = await self._without_disputed(planner, candidate)
        await self._workers.follow(candidate.plan)
        return await Previewer(self._workers, self._trials, self._cache, self._events, last).preview(candidate, found)

    async def _certified(self, planner: Planner, candidate: TriedPlan) -> TriedPlan:
        """Keeps as much of the script as earns a certificate. If that is less than all, the trial is made again."""
        plan, settled = candidate.plan, await self._certifier.settle(candidate.plan)
        if (settled.script, settled.disputed) == (plan.script, plan.disputed):
            return replace(candidate, plan=settled)
        return await planner.try_out(settled, with_audit=False)

    async def _without_disputed(self, planner: Planner, audited: TriedPlan) -> TriedPlan:
        """Makes the trial again, so that it counts as deferred what the audit has taken from the script."""
        candidate = replace(await planner.try_out(audited.plan, with_audit=False), audit=audited.audit)
        if candidate.plan.strategy == "script" and candidate.trial and not candidate.trial.changed:
            raise InputError(
                "The sub-agent contradicts all that the planner's script does. Remove `strategy: script` to let "
                "the sub-agent do the job, or add examples. `orchestrator log` shows both sides."
            )
        return candidate

    async def _new_plan(self, planner: Planner, found: Survey, context: dict[str, str], last: int) -> TriedPlan:
        """Tries the cheapest ways first: a procedure, a cached plan, and then the planner."""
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

    async def _try_own_script(self, planner: Planner, plan: Plan, found: Survey, thorough: bool) -> TriedPlan:
        script = self._workers.script_for(plan)
        if thorough:
            candidate = await planner.try_out(plan, with_audit=False)
        else:
            self._events.activity("Trying the script")
            trial = await self._trials.sweep(script, most=MOST_RESULTS_TRIED if self._recipe.output else found.total)
            trial.wrong_examples = await wrong_examples(self._recipe.examples, script, next(iter(found.shown), None))
            candidate = TriedPlan(plan, trial)
        assert candidate.trial and plan.script
        # An example has no name, so it cannot judge a script that looks at one.
        if (wrong := candidate.trial.wrong_examples) and not LOOKS_AT_NAME.search(plan.script):
            raise InputError(
                "\n".join(["The recipe's script contradicts its examples. Mend one or the other.", *wrong])
            )
        return candidate

    async def _from_cache(self, planner: Planner, found: Survey, context: dict[str, str]) -> TriedPlan | None:
        """Lets `plan` and then `run` pay for one plan. Its script is tried again, and stands if it does nothing new."""
        key = self._ledger.step_state.plan_key = self._plan_key(found, context)
        try:
            stored = json.loads((self._cache.reuse and self._cache.get(key)) or "null")
            plan, patterns = Plan(**stored["plan"]), set(stored["shapes"])
        except (ValueError, TypeError, KeyError):
            return None  # There is no such plan, or it is damaged.
        candidate = await planner.try_out(plan, with_audit=False)
        if (trial := candidate.trial) and not (trial.is_usable and {each.label for each in trial.patterns} <= patterns):
            return None
        self._events.notice("Using the plan that was made earlier for this job. --no-cache plans afresh.")
        return candidate

    def _plan_key(self, found: Survey, context: dict[str, str]) -> str:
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
        return digest(json.dumps(["plan", recipe, *labels, context, shown, found.total]).encode())

    def _to_cache(self, candidate: TriedPlan) -> None:
        plan, trial = candidate.plan, candidate.trial
        if self._cache.reuse and (plan.script or plan.instructions):
            patterns = [pattern.label for pattern in trial.patterns] if trial else []
            stored = json.dumps({"plan": asdict(replace(plan, certificates=None)), "shapes": patterns})
            self._cache.put_many({self._ledger.step_state.plan_key or "": stored.encode()})
