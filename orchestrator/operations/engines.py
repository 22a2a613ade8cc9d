"""Puts a run on the engine that it asks for."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from importlib.util import find_spec

from orchestrator.core.errors import InputError
from orchestrator.ledger.records import Setup
from orchestrator.models.catalog import require_batch_api
from orchestrator.operations.job import Job
from orchestrator.operations.options import Options


def require_engine(setup: Setup, options: Options) -> None:
    """Before the run takes the engine on as its own."""
    if options.detach and setup.engine != "batch":
        raise InputError("--detach leaves requests with a provider's batch API. Add --engine batch.")
    if setup.engine == "batch" and options.mode == "dry":
        raise InputError(
            "A dry run cannot be resumed, so what it submitted could be lost. Leave out --engine batch for it; "
            "the real run takes its results from the cache."
        )
    if setup.engine == "batch" and setup.models:
        require_batch_api(setup.models[1])
    if setup.engine == "ray" and find_spec("ray") is None:
        raise InputError("The Ray engine needs Ray. Install this package with its extra: pip install '.[ray]'")


@asynccontextmanager
async def on_its_engine(job: Job, options: Options) -> AsyncIterator[Job]:
    """The batch engine runs scripts and checks on this machine, so only Ray needs another."""
    if job.ledger.setup.engine != "ray":
        yield job
        return
    from orchestrator.engines.ray.cluster import ray_engine

    with ray_engine(job, sandboxed=options.sandboxed) as engine:
        yield replace(job, engine=engine)
