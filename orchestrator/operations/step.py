"""Puts one step together from its source, workers, checks and sink, gets it a plan, and hands it to the loop."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

from orchestrator.billing.model_pool import ModelPool
from orchestrator.checks.command import CommandCheck
from orchestrator.checks.silencing import SilencingCheck
from orchestrator.checks.syntax import SyntaxCheck
from orchestrator.core.errors import InputError, Interrupted, Paused
from orchestrator.core.plan import Plan
from orchestrator.core.protocols import Check, Chore, Sink, Step
from orchestrator.core.wording import some
from orchestrator.engines.engine import BatchOptions, Engine
from orchestrator.engines.local import LocalEngine
from orchestrator.ledger.ledger import StepLedger
from orchestrator.loop.backlog import LedgerBacklog
from orchestrator.loop.groups import GroupSink, HeldProposals
from orchestrator.loop.runner import Runner
from orchestrator.loop.scheduler import Scheduler
from orchestrator.models.conversation import estimate_tokens
from orchestrator.notes.consolidation import Consolidator
from orchestrator.notes.decisions import NoteKeeper
from orchestrator.notes.editing import require_pins_to_fit
from orchestrator.operations.consent import plan_needs_consent
from orchestrator.operations.open import Job
from orchestrator.operations.options import Options, Watcher, Working
from orchestrator.planning.certification import Certifier
from orchestrator.planning.distillation import Distiller
from orchestrator.planning.preparation import Preparation
from orchestrator.planning.retraction import Retraction
from orchestrator.planning.trial import Trials
from orchestrator.process.sandbox import sandbox_problem
from orchestrator.sinks.files import FileSink
from orchestrator.sinks.review import ReviewedSink, Reviewer
from orchestrator.sinks.rows import RowSink
from orchestrator.sinks.verify import Verifier
from orchestrator.sources.listing import source_for
from orchestrator.workers.agent.checkpoint import briefing
from orchestrator.workers.pool import WorkerPool
from orchestrator.workspace.in_place import Shell


@asynccontextmanager
async def open_step(
    job: Job, ledger: StepLedger, shell: Shell, verifier: Verifier, options: Options
) -> AsyncIterator["OpenStep"]:
    """The batch engine runs scripts and checks on this machine, so only Ray needs another place for them."""
    local = LocalEngine(ledger.recipe, shell.workspace, shell.copies, job.children, options.sandboxed, job.notice)
    async with AsyncExitStack() as stack:
        engine: Engine = local
        if ledger.setup.engine == "ray":
            from orchestrator.engines.ray.cluster import ray_engine

            engine = stack.enter_context(ray_engine(local, job.ledger.batches.changed_paths(), job.events))
        stack.callback(shell.helper.end)
        step = OpenStep(job, ledger, shell, verifier, engine, options)
        await stack.enter_async_context(aclosing(step.workers))
        yield step


class OpenStep:
    """A step whose parts are put together, so that it can get a plan and do items."""

    def __init__(
        self, job: Job, ledger: StepLedger, shell: Shell, verifier: Verifier, engine: Engine, options: Options
    ) -> None:
        self._job, self._ledger, self._workspace, self._options = job, ledger, shell.workspace, options
        recipe, workspace, hooks = ledger.recipe, shell.workspace, [NoteKeeper(ledger.notes, ledger.recipe.facts)]
        source = source_for(recipe, workspace, job.source_settings, job.notice)
        sink = (
            RowSink(ledger, workspace, job.events.emit, hooks, options.check_result)
            if recipe.output
            else FileSink(ledger, shell, verifier, hooks)
        )
        if not recipe.output:
            shell.helper.start_for(ledger.items.count_pending())
        self._held, models = HeldProposals(), ModelPool(ledger, engine, job.notice)
        self.workers = WorkerPool(ledger, shell, sink, job.cache, models, engine.scripts, self._held.beside)
        # A script's trial runs the quick checks on every item, and the others on a few.
        quick_checks: list[Check] = [SyntaxCheck()] if recipe.check_syntax else []
        quick_checks += [SilencingCheck()] if recipe.refuses_silencing else []
        checks = [CommandCheck(recipe.check, ledger, shell, engine), *quick_checks] if recipe.check else quick_checks
        self._trials = Trials(ledger, source, sink, checks, quick_checks, shell.helper)
        self._sink: Sink = sink
        if options.reviewer:
            self._sink = ReviewedSink(sink, options.reviewer, ledger, job.cache, job.stop, self.workers.prepare_redo)

    @property
    def reviewer(self) -> Reviewer | None:
        """None once the user has said to keep all, which holds for later steps too."""
        return self._sink.reviewer if isinstance(self._sink, ReviewedSink) else None

    async def agree_on_plan(self, last: int, watcher: Watcher) -> None:
        """`last` is the number of the last item that this command is to do."""
        job, ledger, options, certifier = self._job, self._ledger, self._options, self._certifier(last)
        if ledger.agreed_plan and (plan := ledger.plan()):
            await self.workers.follow(await self._with_certificate(certifier, plan))
            return
        asking = plan_needs_consent(ledger.recipe, options) and not (ledger.agreed_plan or options.yes)
        preparation = Preparation(
            self.workers,
            self._trials,
            certifier,
            self._workspace,
            job.cache,
            job.events,
            job.stop,
            self._sandbox_problem,
        )
        job.events.emit(await preparation.prepare(last, thorough=asking or options.mode == "plan"))
        if asking and not watcher.confirm("Go ahead?"):
            job.cache.evict(filter(None, [ledger.step_state.plan_key]))
            if ledger.index:
                raise InputError("The plan was declined. `orchestrator resume` asks again, also with --recipe FILE.")
            raise InputError(
                "The plan was declined, and nothing was changed. For another, edit the recipe or pass --fresh."
            )
        ledger.agreed_plan = True

    def _sandbox_problem(self) -> str | None:
        """Under Ray, scripts run on other machines."""
        return sandbox_problem() if self._options.sandboxed and self._ledger.setup.engine != "ray" else None

    def _certifier(self, last: int) -> Certifier:
        return Certifier(self.workers, self._trials, self._job.cache, self._job.events, self._job.stop, last)

    async def _with_certificate(self, certifier: Certifier, plan: Plan) -> Plan:
        """An agreed plan's script may still lack a sample, such as after a small --limit or a refresh."""
        if (settled := await certifier.settle(await certifier.cover_new_rows(plan))) == plan:
            return plan
        with self._ledger.transaction():
            self._ledger.adopt(settled)
            if (settled.script, settled.disputed) != (plan.script, plan.disputed):
                Retraction(self._ledger, self._workspace, self._job.notice).uncertified()
        return settled

    async def do_pending(self, last: int, batch_options: BatchOptions) -> None:
        """Does the pending items up to number `last`. It raises if any are left, unless the user has detached."""
        job, ledger, workers = self._job, self._ledger, self.workers
        keeps_going = self._options.keep_going or ledger.run.run_state.keeps_going
        backlog = LedgerBacklog(ledger, job.events.emit, last, held=self._held, keeps_going=keeps_going)
        scheduler = self._scheduler(backlog)
        chores: list[Chore] = [
            Distiller(workers, self._trials, self._certifier(last), scheduler, self._workspace, job.events, last)
        ]
        if agent := workers.agent:
            state = ledger.step_state
            state.checkpoint_tokens = state.checkpoint_tokens or estimate_tokens(agent.checkpoint.size)
            state.notes_room = agent.room.for_notes
            require_pins_to_fit(ledger)
            chores.append(
                Consolidator(ledger, agent.model, "\n\n".join(briefing(ledger.recipe, {})), job.events, backlog.count)
            )
        if workers.student:
            # Imported here, since its packages are an extra.
            from orchestrator.planning.student.teacher import Teacher

            chores.append(Teacher(workers, backlog, scheduler, job.events, job.stop))
        if ledger.reviews.has_redos():
            await workers.prepare_redo()
        job.events.emit(Working(backlog.count()))
        with job.stop.gently(workers.models.stop):
            # Another engine needs rounds too, while anything is left from the batch engine.
            if (agent and workers.models.in_rounds) or not ledger.pending_requests.is_empty():
                # Imported here, so that a run with a script alone does not load the HTTP clients.
                from orchestrator.engines.batch_api.rounds import Rounds

                rounds = Rounds(
                    ledger, workers, scheduler, last, batch_options, job.events, job.stop, job.children.scratch
                )
                async with rounds.started():
                    await Runner(scheduler, job.stop, [*map(rounds.sharing_budget_with, chores), rounds]).run()
                if rounds.has_detached:
                    return
            else:
                await Runner(scheduler, job.stop, chores).run()
        # What goes together with an item that was put off waits for the next listing too.
        is_stuck = scheduler.stopped_early or scheduler.blocked or not ledger.step_state.findings.has_put_off
        if backlog.count() and (is_stuck or job.stop.asked):
            raise Interrupted("Stopped after the batches in flight.") if job.stop.asked else _why_stuck(scheduler)

    async def do_again(self, numbers: list[int]) -> None:
        """Does these items, which the user has sent back, and no other."""
        job = self._job
        scheduler = self._scheduler(LedgerBacklog(self._ledger, job.events.emit, max(numbers), numbers))
        job.events.emit(Working(len(numbers)))
        with job.stop.gently(self.workers.models.stop):
            await Runner(scheduler, job.stop).run()
        if job.stop.asked:
            raise Interrupted("Stopped. `orchestrator resume` does what is left, with your comment.")
        if scheduler.stopped_early or scheduler.blocked:
            raise _why_stuck(scheduler)

    def _scheduler(self, backlog: LedgerBacklog) -> Scheduler:
        trials, workers, sink, items = self._trials, self.workers, self._sink, self._ledger.recipe.items
        if items.is_arranged:
            sink = GroupSink(sink, trials.checks, workers.in_order, self._held, self._ledger)
        return Scheduler(Step(trials.source, workers.in_order, trials.checks, sink, workers.concurrency), backlog)


def _why_stuck(scheduler: Scheduler) -> Paused:
    blocked = f"Read-only: {some(scheduler.blocked)}. Allow writing (chmod u+w), then resume."
    waiting = "The items that are left wait for others. `orchestrator resume --refresh` works out their order again."
    return Paused(scheduler.stopped_early or (blocked if scheduler.blocked else waiting))
