"""A model outside any run, for a few requests. Its ledger is thrown away."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

from orchestrator.billing.budget import Budget
from orchestrator.billing.metered_model import MeteredModel, Served
from orchestrator.core.events import Notify
from orchestrator.ledger.database import Database
from orchestrator.ledger.requests import RequestStore
from orchestrator.models.catalog import Settings, make_provider
from orchestrator.models.prices import Pricing
from orchestrator.models.profile import Profile, ProfileKeeper
from orchestrator.models.retries import Pacer


@asynccontextmanager
async def standalone_model(
    name: str,
    settings: Settings,
    pacer: Pacer,
    notice: Notify,
    *,
    pricing: Pricing | None = None,
    usd: float | None = None,
    tokens: int | None = None,
) -> AsyncIterator[MeteredModel]:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Database(Path(folder) / "ledger.sqlite", write=True)) as database,
    ):
        database.create_tables()
        requests, provider = RequestStore(database), make_provider(name, notice=notice)
        try:
            served = Served(
                provider, await provider.open(), pacer, ProfileKeeper(Profile(name), lambda _: None, notice)
            )
            yield MeteredModel(served, settings, pricing, Budget(usd, tokens, requests), requests, None, notice)
        finally:
            await provider.close()
