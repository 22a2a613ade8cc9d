"""Opens the planner's and the worker's model, each when it is first needed. A script alone needs neither."""

import asyncio
from functools import cache, cached_property
from typing import Protocol

from orchestrator.billing.budget import Budget
from orchestrator.billing.metered_model import MeteredModel, Served
from orchestrator.core.errors import InputError
from orchestrator.core.events import Notify
from orchestrator.ledger.ledger import StepLedger
from orchestrator.models.catalog import ModelNames, ModelRole, Settings, choose_models, require_batch_api, settings_for
from orchestrator.models.prices import Pricing, price_of
from orchestrator.models.profile import Profile, ProfileKeeper
from orchestrator.models.provider import Abilities, Provider
from orchestrator.models.rates import RateLimit
from orchestrator.models.retries import Pacer
from orchestrator.recipe.schema import Model, Recipe

ROLES: tuple[ModelRole, ...] = ("planner", "worker")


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
        self._open: dict[tuple[ModelRole, str], MeteredModel] = {}
        self._served: dict[str, Served] = {}
        self.tell_once: Notify = cache(notice)
        """Gives a notice, unless the same one has been given before."""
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
        return await self._model("planner", self.names.planner)

    async def worker(self) -> MeteredModel:
        if self.in_rounds:
            require_batch_api(self.names.worker)
        return await self._model("worker", self.names.worker)

    async def get(self, name: str) -> MeteredModel:
        """Returns the model that a batch was sent to. That is the worker's, or the planner's for a last try."""
        return await self._model("planner" if name == self.names.planner != self.names.worker else "worker", name)

    def settings(self, role: ModelRole, name: str | None = None) -> Settings:
        flags = self._setup.model_flags
        if role == "planner" and self._setup.planner_effort:
            flags = flags | {"effort": self._setup.planner_effort}
        return settings_for(role, name or getattr(self.names, role), self._recipe, flags)

    async def _model(self, role: ModelRole, name: str) -> MeteredModel:
        async with self._opening:
            if (role, name) not in self._open:
                pricing, settings = self.pricing(name), self.settings(role, name)
                if name not in self._served:
                    self._served[name] = await self._start(name)
                self._warn_of_unused_settings(settings.given, self._served[name].abilities)
                requests, context_tokens = self._ledger.requests, self._recipe.budget.context_tokens
                self._open[role, name] = MeteredModel(
                    self._served[name], settings, pricing, self.budget, requests, context_tokens, self._notice
                )
        return self._open[role, name]

    async def _start(self, name: str) -> Served:
        # Where both roles use one model, they share its rates, and the lower one holds.
        given = [self.settings(role).given for role in ROLES if getattr(self.names, role) == name]
        rpm = min((each.rpm for each in given if each.rpm), default=None)
        tpm = min((each.tpm for each in given if each.tpm), default=None)
        pacer, provider = Pacer(self.concurrency, self._notice, RateLimit(rpm, tpm)), self._providers.provider(name)
        try:
            abilities = await provider.open()
        except BaseException:
            await provider.close()
            raise
        known = next((each for each in self._ledger.run.run_state.profiles if each.name == name), Profile(name))
        return Served(provider, abilities, pacer, ProfileKeeper(known, self._save, self._notice))

    def _save(self, profile: Profile) -> None:
        state = self._ledger.run.run_state
        state.profiles = [*(each for each in state.profiles if each.name != profile.name), profile]

    def _warn_of_unused_settings(self, given: Model, abilities: Abilities) -> None:
        if given.temperature is not None and not abilities.temperature:
            self.tell_once(f"{given.name} takes no temperature, so that setting is left out.")
        if given.window and abilities.window and given.window > abilities.window:
            fix = " OLLAMA_CONTEXT_LENGTH raises it, where Ollama is started." if abilities.cuts_prompts else ""
            self.tell_once(
                f"The server of {given.name} has a window of {abilities.window:,} tokens, so that holds.{fix}"
            )

    def stop(self) -> None:
        """Requests that are waiting to be sent again give up."""
        for served in self._served.values():
            served.pacer.stop()

    async def close(self) -> None:
        for served in self._served.values():
            await served.provider.close()
