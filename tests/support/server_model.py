"""A `Model` as a run holds it, with a ledger of its own, in front of the loopback server and on that server's clock."""

import asyncio
import os
from contextlib import asynccontextmanager
from unittest import mock

from orchestrator.billing.meter import RequestSpec
from orchestrator.billing.standalone import standalone_model
from orchestrator.models.catalog import Settings
from orchestrator.models.compatible import CompatibleProvider
from orchestrator.models.conversation import Turn
from orchestrator.models.endpoint import Endpoint
from orchestrator.models.prices import price_of
from orchestrator.models.retries import Pacer
from orchestrator.recipe.schema import Model


@asynccontextmanager
async def served_model(name, server, notice=print, usd=None, prices=None, **settings):
    with mock.patch.dict(os.environ, server.env), mock.patch("orchestrator.billing.prompt_cache.now", server.cache.now):
        money = {"pricing": price_of(name, prices or {}), "usd": usd}
        async with standalone_model(name, Settings(Model(**settings)), Pacer(64, notice), notice, **money) as model:
            yield model


async def wave(model, checkpoint, count, role="worker"):
    """Sends so many batches at once."""
    forks = [checkpoint.fork().add(Turn("user", f'<item id="{n}">\nrow {n}\n</item>')) for n in range(count)]
    return await asyncio.gather(*(model.ask(fork, RequestSpec(role, 100)) for fork in forks))


def compatible_provider(url, key, **options):
    endpoint = Endpoint("compatible/small", url, key, "COMPATIBLE_BASE_URL", "COMPATIBLE_API_KEY")
    return CompatibleProvider(endpoint, "small", **options)
