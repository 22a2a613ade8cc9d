"""A `Model` as a run holds it, with a ledger of its own, in front of the loopback server and on that server's clock."""

import asyncio
import os
import tempfile
from contextlib import asynccontextmanager, closing
from pathlib import Path
from unittest import mock

from orchestrator.billing.budget import Budget
from orchestrator.billing.metered_model import MeteredModel, RequestSpec
from orchestrator.ledger.database import Database
from orchestrator.ledger.requests import RequestStore
from orchestrator.models.catalog import make_provider
from orchestrator.models.conversation import Turn
from orchestrator.models.prices import price_of
from orchestrator.models.retries import Pacer


@asynccontextmanager
async def served_model(name, server, notice=print, usd=None, prices=None):
    with (
        mock.patch.dict(os.environ, server.env),
        mock.patch("orchestrator.billing.prompt_cache.now", server.cache.now),
        tempfile.TemporaryDirectory() as folder,
        closing(Database(Path(folder) / "ledger.sqlite", write=True)) as database,
    ):
        database.create_tables()
        requests, provider = RequestStore(database), make_provider(name, notice=notice)
        try:
            abilities, pricing = await provider.open(), price_of(name, prices or {})
            budget = Budget(usd, None, requests)
            yield MeteredModel(provider, abilities, pricing, Pacer(64, notice), budget, requests, None, notice)
        finally:
            await provider.close()


async def wave(model, checkpoint, count, role="worker"):
    """Sends so many batches at once."""
    forks = [checkpoint.fork().add(Turn("user", f'<item id="{n}">\nrow {n}\n</item>')) for n in range(count)]
    return await asyncio.gather(*(model.ask(fork, RequestSpec(role, 100)) for fork in forks))
