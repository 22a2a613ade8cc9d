"""One candidate at work: a dry run that is planned over all rows, as a run would be, and does only the sampled ones."""

from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import aclosing, asynccontextmanager, closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from orchestrator.core.errors import InputError, Interrupted
from orchestrator.core.events import Event, Events
from orchestrator.core.input import Input
from orchestrator.core.item import Item
from orchestrator.core.plan import Plan
from orchestrator.core.proposal import partition
from orchestrator.core.protocols import Step, Worker
from orchestrator.engines.local import LocalEngine
from orchestrator.ledger.items import ItemStatus
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.runs import Runs, writing
from orchestrator.ledger.samples import Sample
from orchestrator.loop.backlog import LedgerBacklog
from orchestrator.loop.runner import Runner
from orchestrator.loop.scheduler import Scheduler
from orchestrator.models.conversation import BYTES_PER_TOKEN
from orchestrator.notes.editing import copy_pinned_note
from orchestrator.operations.eval.cache import CandidateCache
from orchestrator.operations.eval.candidates import Candidate
from orchestrator.operations.eval.gold import GoldField
from orchestrator.operations.eval.projection import Projection, find_bills, project
from orchestrator.operations.eval.sample import without_gold
from orchestrator.operations.listing import record_items
from orchestrator.operations.open import Job, open_job
from orchestrator.operations.options import Opened, Options, Watcher, Working
from orchestrator.operations.step import OpenStep
from orchestrator.planning.certification import Certifier
from orchestrator.planning.preview import Preview
from orchestrator.planning.survey import Workload
from orchestrator.planning.trial import AT_ONCE
from orchestrator.sinks.verify import Verifier
from orchestrator.sources.rows import RowSource
from orchestrator.workspace.in_place import Shell


@asynccontextmanager
async def open_candidate(
    candidate: Candidate, runs: Runs, options: Options, watcher: Watcher
) -> AsyncIterator["CandidateRun"]:
    """Goes on in the ledger of an earlier eval of this candidate, so that what that has paid for is kept."""

    def emit(event: Event) -> None:
        if not isinstance(event, Preview):  # Its figures are those of a run.
            watcher.emit(event)

    root, recipe = Path(candidate.setup.root), candidate.recipe
    earlier = None if options.fresh else _earlier_ledger(runs, candidate)
    with (
        writing(earlier, root) if earlier else runs.create(f"eval-{candidate.path.stem}", keep_blank=False) as ledger,
        closing(CandidateCache(recipe.batch.size, reuse=options.use_cache, may_borrow=candidate.may_borrow)) as cache,
    ):
        async with open_job(ledger, candidate.setup, None, options, watcher) as job:
            shell = job.shell_for(recipe)
            shell.workspace.withheld = candidate.withheld
            _set_up(job, candidate, shell, options)
            run = CandidateRun(replace(job, events=Events(emit)), candidate, shell, cache, options)
            try:
                async with aclosing(run.workers):
                    yield run
            except BaseException:
                ledger.set_state("interrupted")
                raise
            ledger.set_state("finished")


def _earlier_ledger(runs: Runs, candidate: Candidate) -> Path | None:
    for ledger in runs.working_on(Path(candidate.setup.root)):
        if ledger.run_state.candidate == candidate.key:
            # Under --no-cache, only an eval that was cut off goes on.
            return ledger.folder if candidate.setup.use_cache or ledger.state[0] != "finished" else None
    return None


def _set_up(job: Job, candidate: Candidate, shell: Shell, options: Options) -> None:
    ledger, setup = job.ledger, replace(candidate.setup, budget_usd=options.budget_usd)
    with ledger.transaction(durable=True):
        if ledger.is_set_up:
            # The prices and the budget may have changed.
            ledger.save_setup(replace(setup, started=ledger.setup.started, agreed_plan=ledger.setup.agreed_plan))
        else:
            ledger.save_setup(setup)
            ledger.run_state.candidate = candidate.key
            source = _RowsWithoutGold(
                candidate.recipe, shell.workspace, job.source_settings, lambda _: None, fields=candidate.sample.fields
            )
            record_items(job, step := ledger.steps[0], source, shell, options)
            step.step_state.notes_room = candidate.recipe.budget.notes_tokens * BYTES_PER_TOKEN
            for note in candidate.pins:
                try:
                    copy_pinned_note(note, step)
                except InputError:
                    job.notice(f"{candidate.name} has no room for this pinned note, and goes without: {note.text}")
            step.step_state.first_notes = step.notes.users_mark()
        ledger.set_state("running")


@dataclass(kw_only=True)
class _RowsWithoutGold(RowSource):
    """`check` is given hidden columns too, and its verdict would lead the model to the gold. So the ledger has none."""

    fields: list[GoldField]

    def items(self) -> Iterator[Item]:
        return (without_gold(item, self.fields) for item in super().items())


class _NoCertificates(Certifier):
    """A planner's script only stands in for the model, and the model is what is scored. The run takes its sample."""

    async def sample(self, plan: Plan) -> Sample | None:
        return None

    async def settle(self, plan: Plan) -> Plan:
        return plan


class CandidateRun(OpenStep):
    def __init__(self, job: Job, candidate: Candidate, shell: Shell, cache: CandidateCache, options: Options) -> None:
        ledger = job.ledger.steps[0]
        # The engine lets the recipe's own script open withheld files, so it is not told whose script this is.
        unowned = ledger.recipe.model_copy(update={"script": None})
        engine = LocalEngine(unowned, shell.workspace, shell.copies, job.children, options.sandboxed, job.notice)
        super().__init__(job, ledger, shell, Verifier(ledger, shell), engine, replace(options, yes=True))
        self.candidate, self.cache, self.workers.cache = candidate, cache, cache
        self.ledger: Ledger = job.ledger
        self.before = self.ledger.requests.totals()
        """What earlier evals have spent on this candidate."""
        self._numbers = list(candidate.sample.gold)

    def _certifier(self, last: int) -> Certifier:
        return _NoCertificates(self.workers, self._trials, self._job.cache, self._job.events, self._job.stop, last)

    async def make_plan(self, watcher: Watcher) -> None:
        """With no row to do, the plan's preview asks the sub-agent nothing."""
        await self.agree_on_plan(0, watcher)
        self.cache.batch_size = self.workers.agent.batch_size if self.workers.agent else None

    async def cost_of_sample(self) -> Projection:
        """Of the sampled rows that have no answer yet."""
        if (agent := self.workers.agent) is None:
            return Projection(0.0, 0)
        inputs = self._trials.inputs(each.item.number for each in self._ledger.items.pending_among(self._numbers))
        known = agent.answers.recall(inputs)
        return await self._cost_of(given.item.number for given in inputs if given.item.number not in known)

    async def cost_of_job(self) -> Projection:
        """Of all rows, as if none had an answer."""
        return await self._cost_of(range(1, self.candidate.sample.rows + 1))

    async def _cost_of(self, numbers: Iterable[int]) -> Projection:
        if not (self.workers.agent and (plan := self._ledger.plan())):
            return Projection(0.0, 0)
        # A new one, since the sub-agent at work may have cut its batches down.
        agent = await self.workers.agent_for(plan)
        work, seen, batches, position = Workload(), set[int](), set[int](), 0
        async for given in self._left_by_script(iter(numbers)):
            # Equal rows are asked about once, but each takes a place in a batch.
            if (fingerprint := hash(given.fingerprint)) not in seen:
                seen.add(fingerprint)
                batches.add(position // agent.batch_size)
                work.add_item(self._ledger.recipe, given)
            position += 1
        work.items = len(batches) * agent.batch_size
        enough_rows = len(self._numbers) / 2 if self.candidate.may_borrow else 0
        return project(self._ledger, agent, work, find_bills(self._ledger, agent, self._job.cache, enough_rows))

    async def _left_by_script(self, numbers: Iterator[int]) -> AsyncIterator[Input]:
        while inputs := self._trials.inputs(islice(numbers, AT_ONCE)):
            self._raise_if_stopped()
            script = self.workers.script
            answered = partition(await script.script.propose(inputs))[0] if script else []
            done = {proposal.item.number for proposal in answered}
            for given in inputs:
                if given.item.number not in done:
                    yield given

    async def answer_sample(self) -> list[ItemStatus]:
        """Gives each sampled row, with its result or with why it has none."""
        job, trials, workers = self._job, self._trials, self.workers
        backlog = LedgerBacklog(self._ledger, job.events.emit, max(self._numbers), self._numbers)
        if backlog.count():
            job.events.emit(Opened(self.ledger.folder, resumed=bool(self.ledger.batches.latest())))
            job.events.emit(Working(backlog.count()))
            scored: list[Worker] = [worker for worker in (workers.script, workers.agent) if worker]
            step = Step(trials.source, scored, trials.checks, trials.sink, workers.concurrency)
            with job.stop.gently(workers.models.stop):
                await Runner(Scheduler(step, backlog, stops_early=False), job.stop).run()
            self._raise_if_stopped()
        finished = (*self._ledger.items.statuses("done"), *self._ledger.items.statuses("failed"))
        by_number = {status.item.number: status for status in finished}
        return [by_number[number] for number in self._numbers]

    def _raise_if_stopped(self) -> None:
        if self._job.stop.asked:
            raise Interrupted("Stopped.")

    def hand_on_answers(self) -> None:
        outcomes = (outcome for _, batch in self._ledger.batches.kept() for outcome in batch)
        self.cache.prefer(outcome.cache_key for outcome in outcomes if outcome.cache_key)
