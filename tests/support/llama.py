"""The smallest real chat model, for tests. It is fetched once, into the user's own model cache."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from unittest import mock

import pytest

from orchestrator.core.errors import OrchestratorError
from orchestrator.core.keys import child_environment
from orchestrator.models.local.store import model_file, parse_source, require

SMALL_MODEL = "local/HuggingFaceTB/SmolLM2-135M-Instruct"


def local_model_env() -> dict[str, str]:
    """A whole environment for a subprocess in which `--model SMALL_MODEL` works. Skips as `small_model_file` does."""
    return child_environment() | {"ORCHESTRATOR_MODELS": str(small_model_file().parents[1])}


def small_model_file() -> Path:
    """Skips the test where the model cannot be had, but fails it in CI."""
    found = _fetch()
    if isinstance(found, OrchestratorError):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{SMALL_MODEL} is not available: {found}")
    return found


@cache
def _fetch() -> Path | OrchestratorError:
    # Not by way of XDG_CACHE_HOME, which is new for every test. The cache's own lock keeps xdist workers apart.
    folder = os.environ.get("ORCHESTRATOR_TEST_MODELS") or str(Path.home() / ".cache/orchestrator/models")
    with mock.patch.dict(os.environ, ORCHESTRATOR_MODELS=folder):
        try:
            require("xllamacpp")
            # In a thread, because the first test to ask may be inside an event loop.
            with ThreadPoolExecutor() as threads:
                return threads.submit(asyncio.run, model_file(parse_source(SMALL_MODEL), print)).result()
        except OrchestratorError as error:
            return error
