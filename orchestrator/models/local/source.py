"""What a `local...` model name stands for, and where its file is kept."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from platformdirs import user_cache_path

from orchestrator.core.errors import InputError

DEFAULT_REPO = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?::(?P<quant>[\w-]+)|/(?P<file>.+\.gguf))?", re.ASCII | re.I)
FORMS = "local, local/FILE.gguf, local/OWNER/REPO, local/OWNER/REPO:QUANT or local/OWNER/REPO/FILE.gguf"


@dataclass(frozen=True, slots=True)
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
        """The model's file, or the first part of a split one."""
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
