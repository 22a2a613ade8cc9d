"""Learns a script from what the sub-agent has done, and tests it on those results before it is trusted."""

import math
from collections.abc import Sequence
from dataclasses import replace

from orchestrator.core.errors import InputError, Paused
from orchestrator.core.events import Events
from orchestrator.core.markup import clip, element, size_of
from orchestrator.core.plan import Plan
from orchestrator.core.protocols import Chore
from orchestrator.core.threads import off_loop
from orchestrator.ledger.samples import OWN_SCRIPT
from orchestrator.ledger.state import CONTRADICTED, Contradiction
from orchestrator.loop.scheduler import Scheduler
from orchestrator.models.conversation import estimate_tokens
from orchestrator.models.provider import Usage
from orchestrator.planning.audit import Disagreement, audit, choose
from orchestrator.planning.cases import Case, latest_cases
from orchestrator.planning.certification import Certifier, certified
from orchestrator.planning.dialogue import Dialogue
from orchestrator.planning.prompts import sample_text
from orchestrator.planning.retraction import Retraction
from orchestrator.planning.survey import varied
from orchestrator.planning.trial import Trials
from orchestrator.recipe.labels import has_student
from orchestrator.workers.occurrences import candidate_text, occurrences_of
from orchestrator.workers.pool import WorkerPool
from orchestrator.workers.script import script_input
from orchestrator.workspace.workspace import Workspace

# A script is first asked for when the sub-agent has done so many items, and again each time that count has tripled.
FIRST_TRY, GROWTH = 20, 3
FEWEST_LEFT = 60
FEWEST_HELD_BACK = 5
MOST_ANSWERS = 2
MOST_SHOWN, MOST_MISTAKES_SHOWN = 20, 3
LONGEST_CASE = 1_200
# A script that defers nearly everything is not worth its risk.
LEAST_SHARE_MET = 0.25
# The planner's part of the whole bill stays under this.
PLANNER_SHARE = 0.1
FIRST_ANSWER_GUESS = 500
# One spot check covers so many of the items to come.
FIRST_WINDOW, LARGEST_WINDOW = 100, 1_000
EXTEND = "The script so far, which left these to the sub-agent. Extend it:"
ASK = (
    "Write a script that gives exactly these results for such items, and defers every item that it is not sure of. It "
    "will be tested on other finished items, and one wrong answer rules it out. "
    'If the work takes judgment that no script has, answer "agent".'
)


class Distiller(Chore):
    def __init__(
        self,
        workers: WorkerPool,
        trials: Trials,
        certifier: Certifier,
        scheduler: Scheduler,
        workspace: Workspace,
        events: Events,
        last: int,
    ) -> None:
        self._workers, self._trials, self._certifier, self._scheduler = workers, trials, certifier, scheduler
        self._ledger, self._recipe, self._workspace = trials.ledger, trials.ledger.recipe, workspace
        self._events, self._last = events, last
        self._done_before = self._ledger.batches.count_by("agent")
        self._next_try: float = (self._ledger.step_state.next_lesson or FIRST_TRY) if self._enabled() else math.inf
        # With `output`, the script's sample was drawn from all the rows to come, and no spot check could add to it.
        is_checked = self._plan.author == "distillation" and not self._recipe.output
        self._next_spot_check: float = 0 if is_checked else math.inf
        self._window = FIRST_WINDOW
        self._cleared: set[str] = set()
        """The patterns on which the sub-agent has agreed in a spot check."""

    @property
    def _plan(self) -> Plan:
        plan = self._ledger.plan()
        assert plan
        return plan

    def _enabled(self) -> bool:
        recipe = self._recipe
        if recipe.distil is not None:
            return recipe.distil
        if recipe.strategy not in ("auto", "hybrid") or recipe.command or has_student(recipe):
            return False
        # A recipe that brings its own plan calls no planner, unless it says so.
        return not (recipe.script or recipe.instructions) or "strategy" in recipe.model_fields_set

    def is_due(self, *, is_idle: bool) -> bool:
        handed_out = self._scheduler.handed_out
        is_time_to_learn = self._done_before + handed_out["agent"] >= self._next_try
        is_time_to_check = handed_out["script"] >= self._next_spot_check
        return (is_time_to_learn or is_time_to_check) and self._ledger.items.count_pending(self._last) > 0

    async def run(self) -> None:
        done = self._done_before + self._scheduler.handed_out["agent"]
        if done >= self._next_try:
            try:
                await self._try_to_learn(done)
            except (Paused, InputError) as error:
                self._events.notice(f"No script is learnt this time, and the sub-agent goes on. {error}")
            self._next_try = done * GROWTH
            self._ledger.step_state.next_lesson = self._next_try
        if self._scheduler.handed_out["script"] >= self._next_spot_check:
            await self._spot_check()

    async def _try_to_learn(self, done: int) -> None:
        """Does nothing unless enough items are left for a script to pay off, and enough are done to test it."""
        if self._recipe.output and (self._plan.has_unproven_script or self._certifier.is_put_off):
            return
        if (left := self._left_to_agent(done)) < max(FEWEST_LEFT, done):
            return
        if len(cases := latest_cases(self._ledger, self._trials.source)) >= 2 * FEWEST_HELD_BACK:
            await self._learn(cases, done, left)

    async def _learn(self, cases: Sequence[Case], done: int, left: float) -> None:
        """The planner is shown some of the cases, and its script must also do well on those that are held back."""
        plan, model = self._plan, await self._workers.models.planner()
        dialogue = Dialogue(self._recipe, self._workspace, model, plan.context, f"lesson{self._next_try}")
        shown = await off_loop(lambda: self._cases_to_show(cases))
        current = [f"{EXTEND}\n{plan.script}"] if plan.script else []
        intro = f"The sub-agent has finished these items, and about {left:,.0f} more are to come."
        sections = [intro, *self._cases_text([cases[n] for n in sorted(shown)], dialogue.room), *current]
        for _ in range(MOST_ANSWERS):
            message = "\n\n".join([*sections, ASK])
            if not self._can_afford(dialogue.size + size_of(message), left / done):
                return
            self._events.activity("Learning a script from the sub-agent's results")
            answer = await dialogue.ask(message)
            if answer.problem or not answer.script or answer.script in self._scripts_so_far():
                return
            learnt = replace(plan, strategy="hybrid", script=answer.script, author="distillation")
            if self._recipe.output and plan.author != "recipe":
                learnt = replace(learnt, disputed=[])  # What the old script got wrong is for the new one to earn.
            met, wrong = await self._test(learnt, cases)
            if not wrong:
                held_back, reproduced = len(cases) - len(shown), len(met - shown)
                if held_back >= FEWEST_HELD_BACK and reproduced >= LEAST_SHARE_MET * held_back:
                    await self._adopt(learnt, f"it reproduces {reproduced} of {held_back} held-back results")
                return
            shown.update(wrong[:MOST_MISTAKES_SHOWN])
            mistakes = self._cases_text([cases[n] for n in wrong[:MOST_MISTAKES_SHOWN]], dialogue.room)
            sections = [f"The script is wrong on {len(wrong)} finished items, such as these.", *mistakes]

    def _cases_to_show(self, cases: Sequence[Case]) -> set[int]:
        """Picks at most half of the cases, with as many different patterns as can be had."""
        patterns = {
            index: {occurrence.labels[-1] for occurrence in occurrences_of(case.proposal, self._recipe)}
            for index, case in enumerate(cases)
        }
        return set(varied(patterns, min(MOST_SHOWN, len(cases) // 2)))

    def _left_to_agent(self, done: int) -> float:
        ledger = self._ledger
        if (certificates := self._plan.certificates) is not None:
            return ledger.samples.count_uncovered(certificates, self._last)
        # The sub-agent's share of what is left is taken to be its share so far.
        by_script = ledger.batches.count_by("script") if self._plan.script else 0
        return ledger.items.count_pending(self._last) * done / (done + by_script)

    def _scripts_so_far(self) -> list[str | None]:
        """Lists every script that the step has had, including those that were dropped."""
        return [plan.script for _, plan in self._ledger.plans()]

    def _cases_text(self, cases: Sequence[Case], room: int) -> list[str]:
        size = min(LONGEST_CASE, room // 4 // len(cases))
        return [
            f"{sample_text(self._recipe, case.proposal.input, size)}\n"
            + element("becomes", clip(candidate_text(case.proposal), size))
            for case in cases
        ]

    def _can_afford(self, size: int, still_to_come: float) -> bool:
        """Says whether the planner's part of the whole bill stays under its share, even if no script comes of it."""
        models, requests = self._workers.models, self._ledger.requests
        planner, worker = requests.totals("planner"), requests.totals("worker")
        assert self._workers.agent
        # The request is counted as this server counts, which may be not at all, or far below the bytes.
        checkpoints = worker.requests * estimate_tokens(self._workers.agent.checkpoint.size)
        scale = min(1.0, worker.at_most.tokens / max(1, checkpoints))
        output = max(round(FIRST_ANSWER_GUESS * scale), planner.output // max(1, planner.requests))
        usage = Usage(input=round(estimate_tokens(size) * scale), output=output)
        spent, working = float(planner.at_most.tokens + usage.total), float(worker.at_most.tokens)
        if (pricing := models.pricing(models.names.planner)) and worker.usd and not worker.unpriced:
            spent, working = planner.usd + pricing.cost(usage), worker.usd
        return spent < PLANNER_SHARE * (spent + working * (1 + still_to_come))

    async def _test(self, plan: Plan, cases: Sequence[Case]) -> tuple[set[int], list[int]]:
        """Returns the cases that the script meets, and those that it gets wrong. It has deferred the others."""
        outcomes = await self._workers.script_for(plan).run([script_input(case.proposal.input) for case in cases])
        met = {n for n, outcome in enumerate(outcomes) if cases[n].is_met_by(outcome)}
        return met, [n for n, outcome in enumerate(outcomes) if n not in met and outcome.kind != "defer"]

    async def _adopt(self, learnt: Plan, evidence: str) -> None:
        if (plan := await self._certified(learnt) if self._recipe.output else learnt) is None:
            self._events.notice("A learnt script has not earned its rows on a random sample, so the sub-agent goes on.")
            return
        self._ledger.adopt(plan)
        await self._workers.follow(plan)
        self._scheduler.reload_pending()
        self._events.notice(f"Learnt a script: {evidence} and defers the rest. It now goes first.")
        if not self._recipe.output:
            self._next_spot_check, self._window, self._cleared = 0, FIRST_WINDOW, set()

    async def _certified(self, learnt: Plan) -> Plan | None:
        """The earlier script's certificates hold for every row on which the learnt one gives the same result."""
        earlier = self._plan
        if self._recipe.script and not await self._certifier.cover_own_script(learnt):
            return None
        if earlier.script and earlier.author == "recipe":
            learnt = replace(learnt, certificates=[OWN_SCRIPT])
        if (sample := await self._certifier.sample(learnt)) is None:
            return None
        if sample.state == "passed":
            return certified(learnt, sample)
        # Narrowing would also take from the script the results that the earlier one has earned.
        return None if earlier.script else await self._certifier.narrow(learnt, sample)

    async def _spot_check(self) -> None:
        """Audits the script on the stretch of items that comes next, before any of it lands."""
        worker, agent = self._workers.script, self._workers.agent
        assert worker and agent
        overshoot = worker.batch_size  # Items are handed out by the batch.
        trial = await self._trials.sweep(worker.script, self._last, self._window + overshoot)
        found = await audit(self._trials, worker.script, agent, trial, choose(trial, self._cleared))
        self._cleared |= {pattern.label for pattern in trial.patterns if not pattern.items.isdisjoint(found.agreed)}
        self._next_spot_check = self._scheduler.handed_out["script"] + self._window
        self._window = min(2 * self._window, LARGEST_WINDOW)
        if found.disagreements:
            await self._drop(found.disagreements[0])

    async def _drop(self, disagreement: Disagreement) -> None:
        """Goes back to the last plan whose script was not learnt, and has the learnt scripts' items done again."""
        ledger, name, both = self._ledger, disagreement.script.item.name, (disagreement.script, disagreement.agent)
        paths = [change.path for proposal in both for change in proposal.changes]
        kept = Contradiction(name, paths, *map(candidate_text, both))
        with ledger.transaction():
            ledger.step_state.contradictions = (kept, *ledger.step_state.contradictions)
            number = ledger.plan_number
            while (plan := ledger.plan(number)) and plan.author == "distillation":
                ledger.batches.flag(number, CONTRADICTED + name)
                number -= 1
            assert plan
            ledger.adopt(plan)
        await self._workers.follow(plan)
        self._next_spot_check = math.inf
        self._events.notice(f"The learnt script is dropped: the sub-agent disagrees with it on {name}.")
        Retraction(self._ledger, self._workspace, self._events.notice).flagged()
        self._scheduler.reload_pending()
