"""Learns a script from what the sub-agent has done, and tests it on those results before it is trusted."""

import math
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace

from orchestrator.core.changes import Outcome
from orchestrator.core.errors import InputError, ItemError, Paused
from orchestrator.core.events import Events
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt
from orchestrator.core.markup import clip, element, size_of
from orchestrator.core.plan import Plan
from orchestrator.core.proposal import Proposal
from orchestrator.core.protocols import Chore, Source
from orchestrator.core.text import text_of
from orchestrator.core.threads import off_loop
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.samples import OWN_SCRIPT
from orchestrator.ledger.state import CONTRADICTED, Contradiction
from orchestrator.loop.scheduler import Scheduler
from orchestrator.models.conversation import estimate_tokens
from orchestrator.models.provider import Usage
from orchestrator.planning.audit import Disagreement, audit, choose
from orchestrator.planning.certification import Certifier, certified
from orchestrator.planning.dialogue import Dialogue
from orchestrator.planning.prompts import sample_text
from orchestrator.planning.retraction import Retraction
from orchestrator.planning.survey import varied
from orchestrator.planning.trial import Trials
from orchestrator.process.scripts import ScriptOutcome
from orchestrator.recipe.labels import has_student
from orchestrator.workers.occurrences import candidate_text, occurrences_of
from orchestrator.workers.pool import WorkerPool
from orchestrator.workers.script import script_input
from orchestrator.workspace.workspace import Workspace

MOST_CASES = 400
FIRST_LESSON, GROWTH = 20, 3
FEWEST_LEFT = 60
FEWEST_HELD_BACK = 5
MOST_SHOWN = 20
LONGEST_CASE = 1_200
# A script that defers nearly everything is not worth its risk.
LEAST_SHARE_MET = 0.25
PLANNER_SHARE = 0.1
FIRST_ANSWER_GUESS = 500
FIRST_WINDOW, LARGEST_WINDOW = 100, 1_000
EXTEND = "The script so far, which left these to the sub-agent. Extend it:"
ASK = (
    "Write a script that gives exactly these results for such items, and defers every item that it is not sure of. It "
    "will be tested on other finished items, and one wrong answer rules it out. "
    'If the work takes judgment that no script has, answer "agent".'
)


@dataclass(frozen=True, slots=True)
class Case:
    proposal: Proposal
    """What landed, with the item as it was before."""

    def is_met_by(self, outcome: ScriptOutcome) -> bool:
        given, item = self.proposal.input, self.proposal.item
        if outcome.kind in ("error", "defer"):
            return False
        files = {posixpath.normpath(path): text for path, text in outcome.files.items()}
        if own := item.target or item.path:
            text = given.text if outcome.text is None and not item.target else outcome.text
            if outcome.rename_to and posixpath.normpath(outcome.rename_to) != own:
                files |= {own: None, posixpath.normpath(outcome.rename_to): text}
            elif outcome.delete or (text is not None and (item.target or text != given.text)):
                files[own] = None if outcome.delete else text
        landed = {change.path: change.after and text_of(change.after) for change in self.proposal.changes}
        return outcome.result == self.proposal.result and files == landed


def latest_cases(ledger: StepLedger, source: Source) -> list[Case]:
    cases: list[Case] = []
    for batch in reversed(ledger.batches.all()):
        if batch.worker == "agent" and batch.kept and len(cases) < MOST_CASES:
            outcomes = [outcome for outcome in ledger.batches.outcomes(batch.number) if outcome.undone_after is None]
            cases += [case for outcome in outcomes if (case := _case(source, outcome))]
    return sorted(cases, key=lambda case: case.proposal.item.number)


def _case(source: Source, outcome: Outcome) -> Case | None:
    attempt = Attempt(outcome.item)
    own = next((change for change in outcome.changes if change.path == outcome.item.path), None)
    try:
        given = Input(attempt, text_of(own.before)) if own else source.load(attempt)
    except ItemError:
        return None
    return Case(Proposal(given, "agent", outcome.changes, outcome.result))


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
        self._next_lesson: float = (
            (self._ledger.step_state.next_lesson or FIRST_LESSON) if self._enabled() else math.inf
        )
        # With `output`, the script's sample was drawn from all the rows to come, and no spot check could add to it.
        is_checked = self._plan.author == "distillation" and not self._recipe.output
        self._next_spot_check: float = 0 if is_checked else math.inf
        self._window = FIRST_WINDOW
        self._cleared: set[str] = set()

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
        is_time = self._done_before + handed_out["agent"] >= self._next_lesson
        return (is_time or handed_out["script"] >= self._next_spot_check) and self._ledger.items.count_pending(
            self._last
        ) > 0

    async def run(self) -> None:
        done = self._done_before + self._scheduler.handed_out["agent"]
        if done >= self._next_lesson:
            try:
                await self._lesson(done)
            except (Paused, InputError) as error:
                self._events.notice(f"No script is learnt this time, and the sub-agent goes on. {error}")
            self._next_lesson = done * GROWTH
            self._ledger.step_state.next_lesson = self._next_lesson
        if self._scheduler.handed_out["script"] >= self._next_spot_check:
            await self._spot_check()

    async def _lesson(self, done: int) -> None:
        plan = self._plan
        if self._recipe.output and (plan.has_unproven_script or self._certifier.is_put_off):
            return
        left = self._left_to_agent(done)
        if (
            left < max(FEWEST_LEFT, done)
            or len(cases := latest_cases(self._ledger, self._trials.source)) < 2 * FEWEST_HELD_BACK
        ):
            return
        dialogue = Dialogue(
            self._recipe,
            self._workspace,
            await self._workers.models.planner(),
            plan.context,
            f"lesson{self._next_lesson}",
        )
        features = await off_loop(
            lambda: {
                n: {s.labels[-1] for s in occurrences_of(case.proposal, self._recipe)} for n, case in enumerate(cases)
            }
        )
        shown = set(varied(features, min(MOST_SHOWN, len(cases) // 2)))
        current = [f"{EXTEND}\n{plan.script}"] if plan.script else []
        intro = f"The sub-agent has finished these items, and about {left:,.0f} more are to come."
        message = "\n\n".join(
            [intro, *self._cases_text([cases[n] for n in sorted(shown)], dialogue.room), *current, ASK]
        )
        for _ in range(2):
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
            held_back = set(range(len(cases))) - shown
            if not wrong:
                if len(held_back) >= FEWEST_HELD_BACK and len(met & held_back) >= LEAST_SHARE_MET * len(held_back):
                    await self._adopt(
                        learnt, f"it reproduces {len(met & held_back)} of {len(held_back)} held-back results"
                    )
                return
            shown.update(wrong[:3])
            mistakes = self._cases_text([cases[n] for n in wrong[:3]], dialogue.room)
            message = "\n\n".join(
                [f"The script is wrong on {len(wrong)} finished items, such as these.", *mistakes, ASK]
            )

    def _left_to_agent(self, done: int) -> float:
        ledger = self._ledger
        if (certificates := self._plan.certificates) is not None:
            return ledger.samples.count_uncovered(certificates, self._last)
        # The sub-agent's share of what is left is taken to be its share so far.
        by_script = ledger.batches.count_by("script") if self._plan.script else 0
        return ledger.items.count_pending(self._last) * done / (done + by_script)

    def _scripts_so_far(self) -> list[str | None]:
        """Those that were dropped among them."""
        return [plan.script for _, plan in self._ledger.plans()]

    def _cases_text(self, cases: Sequence[Case], room: int) -> list[str]:
        size = min(LONGEST_CASE, room // 4 // len(cases))
        return [
            f"{sample_text(self._recipe, case.proposal.input, size)}\n"
            + element("becomes", clip(candidate_text(case.proposal), size))
            for case in cases
        ]

    def _can_afford(self, size: int, still_to_come: float) -> bool:
        """Even if no script ever comes of it, the planner's part of the whole bill stays under its share."""
        models, requests = self._workers.models, self._ledger.requests
        planner, worker = requests.totals("planner"), requests.totals("worker")
        assert self._workers.agent
        # The lesson is counted as this server counts, which may be not at all, or far below the bytes.
        checkpoints = worker.requests * estimate_tokens(self._workers.agent.checkpoint.size)
        scale = min(1.0, worker.at_most.tokens / max(1, checkpoints))
        output = max(round(FIRST_ANSWER_GUESS * scale), planner.output // max(1, planner.requests))
        usage = Usage(input=round(estimate_tokens(size) * scale), output=output)
        spent, working = float(planner.at_most.tokens + usage.total), float(worker.at_most.tokens)
        if (pricing := models.pricing(models.names.planner)) and worker.usd and not worker.unpriced:
            spent, working = planner.usd + pricing.cost(usage), worker.usd
        return spent < PLANNER_SHARE * (spent + working * (1 + still_to_come))

    async def _test(self, plan: Plan, cases: Sequence[Case]) -> tuple[set[int], list[int]]:
        """Which cases the script meets, and which it gets wrong. It may defer the others."""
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
