"""Opens the planner's and the worker's model, each when it is first needed. A script alone needs neither."""

import asyncio
from functools import cached_property
from typing import Protocol

from orchestrator.billing.budget import Budget
from orchestrator.billing.metered_model import MeteredModel
from orchestrator.core.errors import InputError
from orchestrator.core.events import Notify
from orchestrator.ledger.ledger import StepLedger
from orchestrator.models.catalog import ModelNames, choose_models, require_batch_api
from orchestrator.models.prices import Pricing, price_of
from orchestrator.models.provider import Provider
from orchestrator.models.retries import Pacer
from orchestrator.recipe.schema import Recipe


def pricing_under(budget_usd: float | None, name: str, recipe: Recipe) -> Pricing | None:
    pricing = price_of(name, recipe.prices)
    if pricing is None and budget_usd is not None:
        raise InputError(
            f"A budget in dollars needs a price for {name}, and none is known. Add this to the recipe, in dollars "
            f"per million tokens:\n  prices: {{{name}: {{input: 1, output: 5}}}}\nOr cap budget.tokens instead."
        )
    return pricing


class Providers(Protocol):
    concurrency: int
    """How many batches to have in flight, where the recipe does not say."""

    async def require(self, name: str) -> None:
        """Raises, at no cost, if this model lacks its key."""

    def provider(self, name: str) -> Provider: ...


class ModelPool:
    def __init__(self, ledger: StepLedger, providers: Providers, notice: Notify) -> None:
        self._ledger, self._recipe, self._setup = ledger, ledger.recipe, ledger.setup
        self._providers, self._notice = providers, notice
        self.concurrency = ledger.recipe.batch.concurrency or providers.concurrency
        caps, setup = self._recipe.budget, self._setup
        usd = caps.usd if setup.budget_usd is None else setup.budget_usd
        tokens = caps.tokens if setup.budget_tokens is None else setup.budget_tokens
        self.budget = Budget(usd, tokens, ledger.requests)
        self.in_rounds = setup.engine == "batch"
        """Whether the sub-agent's requests go to a batch API."""
        self._open: dict[str, MeteredModel] = {}
        self._opening = asyncio.Lock()

    @cached_property
    def names(self) -> ModelNames:
        if self._ledger.models:
            return ModelNames(*self._ledger.models)
        names = choose_models(self._recipe.models, self._setup.model, self._setup.planner_model)
        # A resumed run keeps its models, whichever keys are set by then.
        self._ledger.models = [names.planner, names.worker]
        return names

    def pricing(self, name: str) -> Pricing | None:
        return pricing_under(self.budget.usd, name, self._recipe)

    async def require(self, name: str) -> None:
        """Raises now, before anything is spent, if the model lacks its key or a price that the budget needs."""
        self.pricing(name)
        if self.in_rounds:
            require_batch_api(self.names.worker)
        await self._providers.require(name)

    async def planner(self) -> MeteredModel:
        return await self.get(self.names.planner)

    async def worker(self) -> MeteredModel:
        if self.in_rounds:
            require_batch_api(self.names.worker)
        return await self.get(self.names.worker)

    async def get(self, name: str) -> MeteredModel:
        async with self._opening:
            if name not in self._open:
                self._open[name] = await self._start(name)
        return self._open[name]

    async def _start(self, name: str) -> MeteredModel:
        pricing, pacer = self.pricing(name), Pacer(self.concurrency, self._notice)
        provider = self._providers.provider(name)
        try:
            abilities = await provider.open()
        except BaseException:
            await provider.close()
            raise
        requests, context_tokens = self._ledger.requests, self._recipe.budget.context_tokens
        return MeteredModel(provider, abilities, pricing, pacer, self.budget, requests, context_tokens, self._notice)

    def stop(self) -> None:
        """Requests that are waiting to be sent again give up."""
        for model in self._open.values():
            model.pacer.stop()

    async def close(self) -> None:
        for model in self._open.values():
            await model.provider.close()
