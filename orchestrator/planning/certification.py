"""In a job with `output`, a script that the user did not write earns its rows on a random sample."""

import json
import random
import shlex
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from orchestrator.core.changes import digest
from orchestrator.core.errors import InputError, Interrupted, Paused
from orchestrator.core.events import Events
from orchestrator.core.keys import mask
from orchestrator.core.markup import as_json
from orchestrator.core.plan import Plan
from orchestrator.core.stop import Stop
from orchestrator.ledger.samples import OWN_SCRIPT, STUDENT, Sample
from orchestrator.models.cache import ResultCache
from orchestrator.planning.acceptance import FEWEST_TO_GIVE_UP, SamplingPlan, allowed_wrong
from orchestrator.planning.comparison import Comparison, NoAnswers, Population, allowance_left, population_of
from orchestrator.planning.saving import as_recipe
from orchestrator.planning.trial import Trials
from orchestrator.workers.pool import WorkerPool
from orchestrator.workers.script import Script

MOST_NARROWINGS = 3
# A narrowed script keeps a kind of result only if the sub-agent has agreed with it this often.
FEWEST_TO_TRUST = 2
MOST_SHOWN = 5


class Certifier:
    def __init__(
        self, workers: WorkerPool, trials: Trials, cache: ResultCache, events: Events, stop: Stop, last: int
    ) -> None:
        """`last` is the number of the last item that this command is to do."""
        self._workers, self._trials, self._cache, self._events, self._stop = workers, trials, cache, events, stop
        self._ledger, self._recipe, self._store = trials.ledger, trials.ledger.recipe, trials.ledger.samples
        self._last = last

    @property
    def is_put_off(self) -> bool:
        """Whether --limit lets fewer rows through than a sample has. The sub-agent then does them for less."""
        items = self._ledger.items
        wanted, tally = items.count_pending(self._last), items.tally()
        sampling = SamplingPlan(tally.pending, allowed_wrong(self._recipe.agreement, tally.total), 1)
        return wanted < tally.pending and wanted < sampling.stages[0].size

    async def settle(self, plan: Plan) -> Plan:
        """Returns the plan with as much of its script as has earned a certificate, which may be none."""
        if not (self._recipe.output and plan.has_unproven_script):
            return plan
        if self._names_a_procedure_and_no_model(plan):
            self._events.notice(
                f"No model is set, so the script of procedure {self._recipe.procedure} cannot be compared with a "
                "sub-agent. It runs as your own choice, and no agreement is promised."
            )
            return replace(plan, author="recipe")
        sample = await self.sample(plan)
        if sample is None and self.is_put_off:
            self._events.notice(
                "The sub-agent does these few rows. The script needs a larger sample, which `resume` takes."
            )
            return plan
        if sample and sample.state == "passed":
            return certified(plan, sample)
        if self._recipe.strategy == "script":
            if sample is None:
                return replace(plan, certificates=[])  # It has no row left to earn.
            raise InputError(self._refusal(plan, sample))
        if sample and (narrowed := await self.narrow(plan, sample)):
            self._events.notice("The script is certified for some of its results. The sub-agent does the other rows.")
            return narrowed
        if sample:
            self._events.notice("The script has not earned its rows, so the sub-agent does them.")
        if self._recipe.script:  # A learnt script had taken the place of the user's own.
            return replace(plan, script=self._recipe.script, author="recipe")
        return replace(plan, strategy="agent", script=None, disputed=[])

    async def cover_new_rows(self, plan: Plan) -> Plan:
        """No certificate covers the rows that a refresh has added. They get a sample if that leaves some to save."""
        if not plan.certificates or not plan.script or plan.author == "recipe":
            return plan
        rows, samples = self._store.count_uncovered(plan.certificates, self._last), self._store.all()
        allowance = allowance_left(self._ledger, plan.certificates)
        is_worth_it = SamplingPlan(rows, allowance, len(samples) + 1).stages[0].size < rows
        if not (is_worth_it or any(each.state == "open" and each.worker != STUDENT for each in samples)):
            return plan
        sample = await self.sample(plan)
        if sample and sample.state == "failed":
            self._events.notice("The script has not earned the new rows on a sample, so the sub-agent does them.")
        return certified(plan, sample) if sample and sample.state == "passed" else plan

    async def narrow(self, plan: Plan, failed: Sample) -> Plan | None:
        """Leaves to the sub-agent the results that went badly. What was chosen on one sample is judged on the next."""
        agreed, differed = Counter[str](), Counter[str]()
        for _ in range(MOST_NARROWINGS):
            agreed.update(failed.agreed)
            differed.update(failed.differed)
            doubtful = doubtful_kinds(failed, agreed, differed)
            if len(doubtful) in (0, len(failed.kinds)):
                return None
            plan = replace(plan, strategy="hybrid", disputed=sorted({*plan.disputed, *doubtful}))
            if (sample := await self.sample(plan)) is None:
                return None
            if sample.state == "passed":
                return certified(plan, sample) if sample.size < sample.population else None
            failed = sample
        return None

    async def sample(self, plan: Plan) -> Sample | None:
        """Draws this script's sample and has it answered. Returns None if it has no rows to earn, or is put off."""
        script, agent = self._workers.script_for(plan), await self._workers.agent_for(plan)
        said = [plan.script, plan.disputed, plan.certificates, agent.full_checkpoint.hash, self._recipe.agreement]
        subject = digest(json.dumps(said).encode())
        taken = (each for each in self._store.all() if each.subject == subject)
        # One model does not finish, or inherit the failure of, a sample that another has answered.
        sample = next((each for each in taken if each.model == agent.model.label or each.state == "passed"), None)
        if sample is None:
            self._events.activity("Running the script on every pending item")
            sample = self._draw(subject, agent.model.label, await self._population(script, plan))
        if sample is None or sample.state != "open":
            return sample
        return await self._decide(plan, sample, Comparison(self._trials, script, agent))

    async def _decide(self, plan: Plan, sample: Sample, comparison: Comparison) -> Sample:
        """Has the sub-agent answer more and more of the drawn rows, until the sample has passed or failed."""
        sampling = SamplingPlan(sample.population, sample.allowance, sample.number)
        while (size := sampling.next_size(sample.size, sample.disagreed)) > sample.size:
            if self._stop.asked:
                raise Interrupted("Stopped while the sub-agent was answering a sample. Its answers are kept.")
            self._events.activity(f"Comparing the script with the sub-agent on {size:,} random rows")
            try:
                self._store.save(sample := await comparison.extend(sample, size))
            except NoAnswers as trouble:
                raise Paused(
                    f"{trouble}\nMend the cause and run `orchestrator resume`, or read the script and make it your "
                    f"own, which needs no sample: orchestrator run {shlex.quote(str(self._offer_as_own(plan, sample)))}"
                ) from None
        if sample.differences:
            self._offer_as_own(plan, sample)
        if (most_wrong := sampling.most_wrong(sample.size, sample.disagreed)) is None:
            sample = replace(sample, rows=sample.asked, state="failed")
        else:
            sample = replace(sample, rows=sample.asked, state="passed", most_wrong=most_wrong)
        self._store.save(sample)
        return sample

    async def cover_own_script(self, learnt: Plan) -> bool:
        """A script that is learnt from the user's own must keep all its results. Those need no sample."""
        own = replace(learnt, script=self._recipe.script, disputed=self._recipe.disputed, certificates=None)
        by_own = await self._population(self._workers.script_for(own), own)
        by_learnt = await self._population(self._workers.script_for(learnt), replace(learnt, certificates=None))
        self._store.cover(OWN_SCRIPT, by_own.results)
        return set(by_own.results) <= set(by_learnt.results)

    async def _population(self, script: Script, plan: Plan) -> Population:
        return await population_of(self._ledger, self._trials.source, script, plan)

    def _draw(self, subject: str, model: str, population: Population) -> Sample | None:
        """The draw is stored before any row is asked about, so neither a kill nor a new run gets to draw again."""
        earlier = self._store.all()
        key = digest(json.dumps(["sample", subject, model, population.name]).encode()) + self._ledger.notes.users_mark()
        if sample := self._from_cache(key, earlier, population):
            return sample
        if not population.results or self.is_put_off:
            return None
        count, number = len(population.results), len(earlier) + 1
        most = max(SamplingPlan(count, population.allowance, number).stages[-1].size, min(count, FEWEST_TO_GIVE_UP))
        rows = [item for item, _ in random.SystemRandom().sample(population.results, most)]
        sample = Sample(
            number, subject, model, self._recipe.agreement, count, population.allowance, rows, population.kinds
        )
        with self._ledger.transaction():
            self._store.save(sample)
            self._store.cover(number, population.results)
        if self._cache.reuse:
            self._cache.put_many({key: json.dumps([asdict(each) for each in (*earlier, sample)]).encode()})
        return sample

    def _from_cache(self, key: str, earlier: list[Sample], population: Population) -> Sample | None:
        """Lets `plan` and then `run` pay for one sample. The failed ones before it come along, and still count."""
        history: list[Sample] = []
        with suppress(ValueError, TypeError, KeyError):
            stored = self._cache.get(key) if self._cache.reuse else None
            history = [Sample.from_data(each) for each in json.loads(stored or "[]")]
        if len(history) <= len(earlier) or history[: len(earlier)] != earlier:
            return None
        *missing, sample = history[len(earlier) :]
        taken = {item for each in missing for item in each.asked}
        results = [result for result in population.results if result[0] not in taken]
        if len(results) != sample.population or any(each.state != "failed" for each in missing):
            return None
        with self._ledger.transaction():
            for each in (*missing, sample):
                self._store.save(each)
            self._store.cover(sample.number, results)
        return sample

    def _names_a_procedure_and_no_model(self, plan: Plan) -> bool:
        """Such a recipe has always run without a model. One that sets `agreement` asks for a sample."""
        recipe, setup = self._recipe, self._ledger.setup
        asks_for_one = recipe.model_fields_set & {"agreement"} or setup.model or setup.planner_model
        if plan.strategy != "script" or not recipe.procedure or asks_for_one or any(recipe.models.names):
            return False
        with suppress(InputError):
            return not self._workers.models.names
        return True

    def _offer_as_own(self, plan: Plan, sample: Sample) -> Path:
        """Writes a recipe with this script as the user's own, since it may be the sub-agent that errs."""
        setup, whole = self._ledger.setup, replace(plan, disputed=self._recipe.disputed)
        text = as_recipe(setup.recipe_text, setup.settings, whole, self._recipe.name)
        file = self._store.recipe_with_script(sample.number)
        file.write_text(mask(text), encoding="utf-8")
        return file

    def _refusal(self, plan: Plan, sample: Sample) -> str:
        shown = "".join(
            f"\n  {each.item}: the script gives {as_json(each.script)}, and the sub-agent {as_json(each.agent)}"
            for each in sample.differences[:MOST_SHOWN]
        )
        return (
            f"The sub-agent disagrees with the script on {sample.disagreed:,} of {sample.size:,} random rows, so the "
            f"script cannot keep `agreement: {self._recipe.agreement:g}`.{shown}\n"
            "Remove `strategy: script` to let the sub-agent do these rows. If it is the sub-agent that errs, make the "
            f"script your own by putting it under `script:` in the recipe:\n\n{plan.script}"
        )


def certified(plan: Plan, sample: Sample) -> Plan:
    return replace(plan, certificates=[*(plan.certificates or ()), sample.number])


def doubtful_kinds(failed: Sample, agreed: Mapping[str, int], differed: Mapping[str, int]) -> list[str]:
    """Lists the results that were seldom seen, or were wrong more than half as often as the allowance permits."""
    tolerable = failed.allowance / failed.population / 2
    return [
        kind
        for kind in failed.kinds
        if (right := agreed.get(kind, 0)) < FEWEST_TO_TRUST or differed.get(kind, 0) > tolerable * right
    ]
