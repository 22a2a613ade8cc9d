"""Finds the file that a `local...` model name stands for, and has it fetched if the cache lacks it."""

import os
import re
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

from platformdirs import user_cache_path

from orchestrator.core.errors import InputError, Paused
from orchestrator.core.events import Notify
from orchestrator.core.frozen import frozen
from orchestrator.models.local.child import ModuleProcess

DEFAULT_REPO = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?::(?P<quant>[\w-]+)|/(?P<file>.+\.gguf))?", re.ASCII | re.I)
FORMS = "local, local/FILE.gguf, local/OWNER/REPO, local/OWNER/REPO:QUANT or local/OWNER/REPO/FILE.gguf"
HUB_SETTINGS = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


@frozen
class HubModel:
    repo: str
    quant: str | None = None
    file: str | None = None

    @property
    def folder(self) -> Path:
        """Appears in one step, when the model is complete."""
        choice = self.quant or self.file
        return models_folder() / (self.repo.replace("/", "--") + (f"@{quote(choice, safe='')}" if choice else ""))

    def cached(self) -> Path | None:
        """Returns the model's file, or the first part of a split one."""
        return min(self.folder.glob("*.[gG][gG][uU][fF]"), default=None)


def models_folder() -> Path:
    chosen = os.environ.get("ORCHESTRATOR_MODELS")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("orchestrator") / "models"


def parse_source(name: str) -> Path | HubModel:
    if name == "local":
        return HubModel(DEFAULT_REPO)
    rest = name.removeprefix("local/")
    path = Path(os.path.expanduser(rest)).absolute()
    if os.path.isfile(path):
        return path
    match = HUB_NAME.fullmatch(rest)
    # a/b/c.gguf reads both ways. Where there is a folder a, it is a mistyped path, which the hub need not hear of.
    if rest.lower().endswith(".gguf") and not (match and match["file"] and not os.path.isdir(rest.split("/")[0])):
        raise InputError(f"There is no model file {path}. Correct the path in {name}.")
    if not match:
        raise InputError(f"{name} names neither a file nor a Hugging Face repository. Write {FORMS}.")
    return HubModel(match["repo"], match["quant"] and match["quant"].upper(), match["file"])


def require(*modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        fix = "Install them by running this in your clone of orchestrator: pip install '.[local]'"
        raise InputError(f"The embedded model needs packages that are missing ({', '.join(missing)}). {fix}")


async def model_file(source: Path | HubModel, notice: Notify) -> Path:
    if isinstance(source, Path):
        return source
    return source.cached() or await _fetch(source, notice)


async def _fetch(model: HubModel, notice: Notify) -> Path:
    """Fetches in a child, since a download in a thread could not be stopped by Ctrl-C."""
    require("huggingface_hub", "gguf", "numpy", "filelock")
    token = {"HF_TOKEN": os.environ["HF_TOKEN"]} if "HF_TOKEN" in os.environ else {}
    child = ModuleProcess("orchestrator.models.local.fetch", asdict(model), HUB_SETTINGS | token)
    try:
        while message := await child.receive():
            if "error" in message:
                raise (Paused if message["resumable"] else InputError)(message["error"])
            notice(message["notice"])
        if path := model.cached():
            return path
        fix = "Run the command again: finished downloads are kept."
        raise Paused(f"The process that was fetching {model.repo} stopped. {fix} {await child.ending()}")
    finally:
        await child.stop()
