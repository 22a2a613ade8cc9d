"""Chooses among the files of a Hugging Face repository, and downloads them from one revision."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, OfflineModeIsEnabled

from orchestrator.core.errors import InputError
from orchestrator.core.events import Notify
from orchestrator.models.local.store import HubModel

# Q4_K_M is the usual balance of size and quality. Then its neighbours, then larger files before worse ones.
QUANTS = ("Q4_K_M", "Q4_K_S", "Q5_K_M", "Q5_K_S", "Q4_0", "IQ4_XS", "Q6_K", "Q8_0", "F16", "FP16", "BF16", "Q3_K_M")
PART = re.compile(r"-\d{5}-of-(\d{5})(?=\.gguf$)", re.I)
NOT_A_MODEL = re.compile(r"mmproj|(^|[/._-])imatrix\.gguf$", re.I)
SETTINGS = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "chat_template.json",
)
WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
HUB_ERRORS = (httpx2.HTTPError, LocalEntryNotFoundError, OfflineModeIsEnabled)
REFUSALS = (401, 403, 404)
LISTING_TIMEOUT = 30
SECONDS_BETWEEN_REPORTS = 20


def gguf_files(model: HubModel, files: Sequence[str]) -> list[str]:
    """Lists the parts of one GGUF model in order, or nothing if the repository has none and none was asked for."""
    models: dict[str, list[str]] = {}
    for file in sorted(files):
        if file.lower().endswith(".gguf") and not NOT_A_MODEL.search(file):
            models.setdefault(PART.sub("", file), []).append(file)
    if not models and not model.file and model.quant in (None, "Q8_0"):
        return []
    chosen = _choose(model, list(models))
    if chosen is None:
        raise InputError(_no_match(model, [parts[0] for parts in models.values()]))
    return _complete(model, models[chosen])


def safetensors_files(files: Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns the small files that describe a model, and its weights."""
    weights = ["model.safetensors"] if "model.safetensors" in files else sorted(filter(WEIGHTS.fullmatch, files))
    return [name for name in SETTINGS if name in files], weights


def _choose(model: HubModel, names: list[str]) -> str | None:
    if model.file:
        wanted = PART.sub("", model.file)
        return wanted if wanted in names else None
    for quant in [model.quant] if model.quant else QUANTS:
        # The bounds keep F16 from matching BF16, and Q4_0 from matching Q4_0_4_4.
        pattern = re.compile(rf"(?<![a-z0-9]){re.escape(quant)}(?![a-z0-9_])", re.I)
        if matching := list(filter(pattern.search, names)):
            return min(matching, key=len)
    return names[0] if len(names) == 1 and not model.quant else None


def _complete(model: HubModel, files: list[str]) -> list[str]:
    if whole := [file for file in files if not PART.search(file)]:
        return whole
    count = int(PART.findall(files[0])[0])
    if len(files) != count:
        raise InputError(f"{model.repo} has {len(files)} of the {count} parts of {files[0]}. Name another file.")
    return files


def _no_match(model: HubModel, offered: list[str]) -> str:
    wanted = model.file or model.quant or "usual quantisation"
    if not offered:
        return f"{model.repo} has no GGUF files, so no {wanted}. Use local/{model.repo} to convert its safetensors."
    return f"{model.repo} has no {wanted}. Write local/{model.repo}/FILE with one of: {', '.join(offered)}."


class Repository:
    def __init__(self, name: str, staging: Path) -> None:
        info = hub.model_info(name, files_metadata=True, timeout=LISTING_TIMEOUT)
        self.name = name
        self._revision = info.sha
        self._sizes = {file.rfilename: file.size for file in info.siblings or ()}
        self.files = list(self._sizes)
        # By revision, so that files kept from an interrupted try are never mixed with newer ones.
        self.folder = staging / f"revision-{info.sha}"

    def missing(self, files: Sequence[str]) -> list[str]:
        return [file for file in files if not (self.folder / file).exists() and not self._in_shared_cache(file)]

    def size(self, files: Sequence[str]) -> int | None:
        """Returns the size in bytes, if the hub tells. Some mirrors leave sizes out of the listing."""
        sizes = [self._sizes[file] or self._ask_size(file) for file in files]
        return None if None in sizes else sum(filter(None, sizes))

    def get(self, file: str) -> Path:
        """Puts a file in `folder`. It is a link if Hugging Face's own cache has it, which is never added to."""
        path = self.folder / file
        if path.exists():
            return path
        if shared := self._in_shared_cache(file):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.symlink_to(shared.resolve())
        else:
            hub.hf_hub_download(self.name, file, revision=self._revision, local_dir=self.folder)
        return path

    @contextmanager
    def reporting(self, notice: Notify) -> Iterator[None]:
        """Says now and then how much has arrived."""
        done = threading.Event()

        def report() -> None:
            while not done.wait(SECONDS_BETWEEN_REPORTS):
                with suppress(FileNotFoundError):  # A file was finished, and moved, while it was counted.
                    arrived = sum(path.lstat().st_size for path in self.folder.rglob("*"))
                    notice(f"Downloaded {size_text(arrived)} so far.")

        threading.Thread(target=report, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _in_shared_cache(self, file: str) -> Path | None:
        found = hub.try_to_load_from_cache(self.name, file, revision=self._revision)
        return Path(found) if isinstance(found, str) else None

    def _ask_size(self, file: str) -> int | None:
        return hub.get_hf_file_metadata(hub.hf_hub_url(self.name, file, revision=self._revision)).size


def size_text(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{max(1, round(size / 1e6))} MB"


def short_cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def http_status(error: BaseException | None) -> int | None:
    """The hub's client wraps some refusals in an error about its cache."""
    if isinstance(error, HfHubHTTPError):
        return error.response.status_code
    return http_status(error.__cause__) if error else None
