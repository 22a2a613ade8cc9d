"""The child process that puts a hub model in the cache. It may be killed at any instant."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalEntryNotFoundError

from orchestrator.core.errors import InputError, OrchestratorError, Paused
from orchestrator.core.events import Notify
from orchestrator.models.local.child import attach
from orchestrator.models.local.convert import convert
from orchestrator.models.local.hub import (
    HUB_ERRORS,
    REFUSALS,
    Repository,
    gguf_files,
    http_status,
    safetensors_files,
    short_cause,
    size_text,
)
from orchestrator.models.local.llama import Llama, Unsupported
from orchestrator.models.local.store import DEFAULT_REPO, HubModel

PUBLISHED_GGUF = {HubModel(DEFAULT_REPO): f"{DEFAULT_REPO}-GGUF"}


def fetch(model: HubModel, notice: Notify) -> None:
    staging = model.folder.parent / ".partial" / model.folder.name
    with _explained(model), _locked(model, notice):
        if model.cached():
            return
        ready = _prepare(staging)
        try:
            _build(model, staging, ready, notice)
        except Unsupported:
            shutil.rmtree(staging)  # Trying again cannot help, so nothing is worth keeping.
            raise
        _publish(ready, model.folder)
        shutil.rmtree(staging)


@contextmanager
def _locked(model: HubModel, notice: Notify) -> Iterator[None]:
    path = model.folder.parent / ".locks" / model.folder.name
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        notice(f"Waiting for another process that is fetching {model.repo}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _prepare(staging: Path) -> Path:
    """Clears away what a killed try left half done, keeps its finished downloads, and makes an empty folder."""
    for partial in staging.rglob("*.incomplete"):
        partial.unlink()
    ready = staging / "ready"
    shutil.rmtree(ready, ignore_errors=True)
    ready.mkdir(parents=True)
    return ready


def _build(model: HubModel, staging: Path, ready: Path, notice: Notify) -> None:
    if published := PUBLISHED_GGUF.get(model):
        try:
            if _take_gguf(model, Repository(published, staging), ready, notice):
                return
        except (HfHubHTTPError, LocalEntryNotFoundError) as error:
            if http_status(error) not in REFUSALS:
                raise
        notice(f"{published} is not available, so the original weights will be converted.")
    repository = Repository(model.repo, staging)
    if not _take_gguf(model, repository, ready, notice):
        _take_safetensors(model, repository, ready, notice)


def _take_gguf(model: HubModel, repository: Repository, ready: Path, notice: Notify) -> bool:
    files = gguf_files(model, repository.files)
    if not files:
        return False
    _announce(model, repository, files, files[0], notice)
    with repository.reporting(notice):
        paths = [repository.get(file) for file in files]
    for path in paths:
        # A link into another program's cache would break when that is cleared.
        (shutil.copyfile if path.is_symlink() else shutil.move)(path, ready / path.name)
    return True


def _take_safetensors(model: HubModel, repository: Repository, ready: Path, notice: Notify) -> None:
    settings, weights = safetensors_files(repository.files)
    if not weights:
        raise Unsupported("it has neither GGUF files nor model.safetensors")
    _announce(model, repository, settings + weights, "the weights", notice)
    with repository.reporting(notice):
        for file in settings:
            repository.get(file)
        with _understood():
            llama = Llama(repository.folder)
        shards = [repository.get(file) for file in weights]
    notice(f"Converting {model.repo} to Q8_0 in {model.folder}. This is done once.")
    with _understood():
        convert(llama, shards, ready / f"{model.repo.split('/')[1]}-Q8_0.gguf")


def _announce(model: HubModel, repository: Repository, files: Sequence[str], what: str, notice: Notify) -> None:
    if missing := repository.missing(files):
        size = repository.size(missing)
        amount = "size unknown" if size is None else size_text(size)
        notice(f"Downloading {what} of {repository.name} ({amount}) from Hugging Face to {model.folder.parent}.")


def _publish(ready: Path, folder: Path) -> None:
    for path in ready.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
    shutil.rmtree(folder, ignore_errors=True)  # It holds no model: the user deleted the file and left its folder.
    ready.rename(folder)


@contextmanager
def _understood() -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        raise Unsupported(f"its files are damaged or incomplete ({type(error).__name__}: {error})") from error


@contextmanager
def _explained(model: HubModel) -> Iterator[None]:
    try:
        yield
    except Unsupported as error:
        raise InputError(f"{model.repo} cannot be converted: {error}. Name a repository or file in GGUF.") from error
    except HFValidationError as error:
        raise InputError(f"{model.repo} is not a repository name: {error}") from error
    except HUB_ERRORS as error:
        raise _hub_error(model, error) from error
    except OSError as error:
        fix = f"Check the network and the room in {model.folder.parent}, or set ORCHESTRATOR_MODELS to another folder"
        raise Paused(f"Could not store {model.repo}: {error}. {fix}.") from error


def _hub_error(model: HubModel, error: Exception) -> OrchestratorError:
    if (status := http_status(error)) in REFUSALS:
        no_file = f" There is no file {model.repo}/{model.file} here either." if model.file else ""
        fix = "Check the name; for a private or gated model, accept its terms and set HF_TOKEN."
        return InputError(f"Hugging Face refuses {model.repo} (HTTP {status}).{no_file} {fix}")
    fix = "Check the network and try again, or name a file that you have: local/FILE.gguf."
    return Paused(f"Could not download {model.repo} ({short_cause(error)}). {fix}")


def main() -> None:
    request, send = attach()
    try:
        fetch(HubModel(**request), lambda text: send({"notice": text}))
    except OrchestratorError as error:
        send({"error": str(error), "resumable": isinstance(error, Paused)})


if __name__ == "__main__":
    main()
