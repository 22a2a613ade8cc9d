"""The workers that a plan calls for."""

from orchestrator.billing.model_pool import ModelPool
from orchestrator.core.item import WorkerKind
from orchestrator.core.plan import Plan
from orchestrator.core.proposal import Worker
from orchestrator.operations.job import Job
from orchestrator.workers.agent.worker import AgentWorker
from orchestrator.workers.script import CertifiedScript, ScriptWorker


class WorkerPool:
    def __init__(self, job: Job, models: ModelPool) -> None:
        self._job, self.models = job, models
        self.script: ScriptWorker | None = None
        self.agent: AgentWorker | None = None
        self.round_worker: Worker | None = None
        """Stands before the sub-agent while forks are parked."""
        self._certificates: list[int] | None = None
        self._scripts: dict[str, ScriptWorker] = {}
        self._agents: dict[str, AgentWorker] = {}

    async def follow(self, plan: Plan) -> None:
        is_sampled = bool(self._job.recipe.output and plan.script and plan.author != "recipe")
        self.script = self.script_for(plan) if plan.script and not (is_sampled and plan.has_unproven_script) else None
        self._certificates = plan.certificates if is_sampled else None
        # The rows of a sample keep the sub-agent's answers, even where the plan is a script alone.
        self.agent = await self.agent_for(plan) if plan.strategy != "script" or is_sampled else None
        for script, worker in list(self._scripts.items()):
            if worker is not self.script:
                await self._scripts.pop(script).close()

    def script_for(self, plan: Plan) -> ScriptWorker:
        """The same worker each time, so that the run can use what the trial worked out."""
        assert plan.script
        if plan.script not in self._scripts:
            self._scripts[plan.script] = ScriptWorker(self._job, plan.script)
        self._scripts[plan.script].disputed = frozenset(plan.disputed)
        return self._scripts[plan.script]

    async def agent_for(self, plan: Plan) -> AgentWorker:
        agent = AgentWorker(self._job, plan, self.models, await self.models.worker())
        agent.warm = agent.checkpoint.hash in self._agents and self._agents[agent.checkpoint.hash].warm
        self._agents[agent.checkpoint.hash] = agent
        return agent

    def __getitem__(self, kind: WorkerKind) -> Worker:
        if kind == "script" and self.script and self._certificates is not None:
            return CertifiedScript(self.script, self._job.ledger.samples, self._certificates)
        worker = self.script if kind == "script" else self.round_worker or self.agent
        assert worker
        return worker

    @property
    def concurrency(self) -> int:
        return self.concurrency_of(self.agent)

    def concurrency_of(self, agent: AgentWorker | None) -> int:
        slots, usual = agent.model.abilities.slots if agent else None, self._job.engine.concurrency
        return self._job.recipe.batch.concurrency or min(slots or usual, usual)

    async def aclose(self) -> None:
        for script in self._scripts.values():
            await script.close()
        await self.models.close()
