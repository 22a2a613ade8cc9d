"""The workers that a plan calls for, cheapest first. A new kind of worker is a class, and a line in `WORKERS`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from orchestrator.billing.model_pool import ModelPool
from orchestrator.core.changes import FileChange
from orchestrator.core.errors import InputError
from orchestrator.core.item import Item
from orchestrator.core.plan import Plan
from orchestrator.core.protocols import Sink, Worker
from orchestrator.ledger.ledger import StepLedger
from orchestrator.models.cache import ResultCache
from orchestrator.recipe.labels import has_student
from orchestrator.workers.agent.draft_tools import ToolCommands
from orchestrator.workers.agent.worker import AgentWorker
from orchestrator.workers.command import CommandWorker
from orchestrator.workers.copy_runner import CopyRunner
from orchestrator.workers.script import SCRIPT_BATCH, Script, ScriptRunner, ScriptWorker
from orchestrator.workers.student.worker import StudentWorker
from orchestrator.workspace.in_place import Shell

WORKERS: list[Callable[["WorkerPool"], Worker | None]] = [
    lambda pool: pool.script,
    lambda pool: pool.command,
    lambda pool: pool.student,
    lambda pool: pool.stand_in or pool.agent,
]
"""Each gives its worker if the step has one. They are asked again whenever the plan changes."""


@dataclass
class WorkerPool:
    ledger: StepLedger
    shell: Shell
    sink: Sink
    cache: ResultCache
    models: ModelPool
    script_runner: Callable[[str], ScriptRunner]
    beside: Callable[[Item], list[FileChange]]
    """What the other items of an item's group want so far."""

    def __post_init__(self) -> None:
        self.in_order: list[Worker] = []
        """The step's workers. The list is changed in place, so the loop follows a new plan."""
        self.workspace = self.shell.workspace
        self.script: ScriptWorker | None = None
        self.command: CommandWorker | None = None
        self.student: StudentWorker | None = None
        self.agent: AgentWorker | None = None
        self.stand_in: Worker | None = None
        self._commands = ToolCommands(self.ledger.recipe.tools, CopyRunner(self.shell, "tools"), self.beside)
        self._scripts: dict[str, Script] = {}
        self._agents: dict[str, AgentWorker] = {}

    def _arrange(self) -> None:
        self.in_order[:] = filter(None, (worker_of(self) for worker_of in WORKERS))

    async def follow(self, plan: Plan) -> None:
        recipe, self.script = self.ledger.recipe, None
        is_sampled = bool(recipe.output and plan.script and plan.author != "recipe")
        if plan.script and not (is_sampled and plan.has_unproven_script):
            covered = partial(self.ledger.samples.covered, plan.certificates or ()) if is_sampled else None
            size = recipe.batch.size or SCRIPT_BATCH
            self.script = ScriptWorker(self.script_for(plan), size, plan.strategy != "script", covered)
        self.command = CommandWorker(plan, self.ledger, self.shell, self.sink) if recipe.command else None
        # The rows of a sample keep the sub-agent's answers, even where the plan is a script alone.
        self.agent = await self.agent_for(plan) if plan.has_agent or is_sampled else None
        teacher = self.agent if plan.has_agent and has_student(recipe) else None
        self.student = StudentWorker(self.ledger, self.sink, teacher.answers) if teacher else None
        self._arrange()
        for text, script in list(self._scripts.items()):
            if not (self.script and script is self.script.script):
                await self._scripts.pop(text).close()

    async def prepare_redo(self) -> None:
        """Items that were sent back need a worker that can read, even where the plan has none."""
        if self.agent or (plan := self.ledger.plan()) is None:
            return
        if self.ledger.recipe.command and not plan.has_agent:
            self.command = self.command or CommandWorker(plan, self.ledger, self.shell, self.sink)
            if self.command.reads_prompt:
                self._arrange()
                return
        try:
            self.agent = await self.agent_for(plan)
        except InputError as error:
            why = f"This run's plan is a {plan.strategy} alone, and a {plan.strategy} cannot follow a comment. "
            why = "" if plan.has_agent else why
            raise InputError(f"{why}A redo needs a model, so nothing was changed.\n{error}") from None
        self._arrange()
        self.ledger.step_state.notes_room = self.agent.room.for_notes

    def stand_in_for_agent(self, worker: Worker | None) -> None:
        self.stand_in = worker
        self._arrange()

    def script_for(self, plan: Plan) -> Script:
        """It is the same one each time, so that the run can use what the trial worked out."""
        assert plan.script
        if plan.script not in self._scripts:
            runner = self.script_runner(plan.script)
            self._scripts[plan.script] = Script(runner, self.ledger.recipe, self.workspace, self.sink)
        self._scripts[plan.script].disputed = frozenset(plan.disputed)
        return self._scripts[plan.script]

    async def agent_for(self, plan: Plan) -> AgentWorker:
        model = await self.models.worker()
        agent = AgentWorker(
            plan, model, self.models, self.ledger, self.workspace, self.sink, self.cache, self._commands
        )
        if self.ledger.recipe.tools and not self._agents:
            self._tell_of_tools(agent)
        if earlier := self._agents.get(agent.checkpoint.hash):
            agent.forks.warm = earlier.forks.warm  # The provider may still have this checkpoint in its cache.
        self._agents[agent.checkpoint.hash] = agent
        return agent

    def _tell_of_tools(self, agent: AgentWorker) -> None:
        if not agent.model.abilities.tools:
            self.shell.events.notice(f"{agent.model.name} cannot call tools, so the recipe's `tools` are not used.")
        elif self.models.in_rounds:
            self.shell.events.notice(
                "With `tools`, an item takes many turns, and each would wait for a round of the batch API. "
                "So this step's requests are sent directly, at the usual prices."
            )

    @property
    def concurrency(self) -> int:
        return self.agent.most_in_flight if self.agent else self.models.concurrency

    async def aclose(self) -> None:
        for script in self._scripts.values():
            await script.close()
        await self.models.close()
