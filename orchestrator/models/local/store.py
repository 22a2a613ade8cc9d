"""Finds a model's file, and has it fetched if the cache lacks it."""

import os
from collections.abc import Callable
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

from orchestrator.core.errors import InputError, Paused
from orchestrator.models.local.child import Child
from orchestrator.models.local.source import HubModel

HUB_SETTINGS = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


def require(*modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        fix = "Install them with: pip install 'chunk-orchestrator[local]'"
        raise InputError(f"The embedded model needs packages that are missing ({', '.join(missing)}). {fix}")


async def model_file(source: Path | HubModel, notice: Callable[[str], None]) -> Path:
    if isinstance(source, Path):
        return source
    return source.cached() or await _fetch(source, notice)


async def _fetch(model: HubModel, notice: Callable[[str], None]) -> Path:
    """In a child, since a download in a thread could not be stopped by Ctrl-C."""
    require("huggingface_hub", "gguf", "numpy", "filelock")
    token = {"HF_TOKEN": os.environ["HF_TOKEN"]} if "HF_TOKEN" in os.environ else {}
    child = Child("orchestrator.models.local.fetch", asdict(model), HUB_SETTINGS | token)
    try:
        while message := await child.receive():
            if "error" in message:
                raise (Paused if message["resumable"] else InputError)(message["error"])
            notice(message["notice"])
        if path := model.cached():
            return path
        fix = "Run the command again: finished downloads are kept."
        raise Paused(f"The process that was fetching {model.repo} stopped. {fix} {await child.last_words()}")
    finally:
        child.stop()
