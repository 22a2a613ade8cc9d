"""Gets an encoder's files from Hugging Face. What is in its cache is used without asking the hub."""

from collections.abc import Callable, Sequence
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.errors import HFValidationError

from orchestrator.core.errors import InputError, Paused
from orchestrator.models.local.hub import HUB_ERRORS, LISTING_TIMEOUT, REFUSALS, http_status, short_cause, size_text


def fetch(
    name: str, folder: Path, tokenizer: str, models: Sequence[str], notice: Callable[[str], object]
) -> list[Path]:
    """The tokenizer and the first of these models, or nothing if either is missing. `folder` was looked for first."""
    try:
        return _cached(name, tokenizer, models) or _download(name, tokenizer, models, notice)
    except HFValidationError:
        raise InputError(f"student.encoder: there is no folder {folder}. Name one, or a model on the hub.") from None
    except (*HUB_ERRORS, OSError) as error:
        if http_status(error) in REFUSALS:
            raise InputError(
                f"student.encoder: there is no folder {folder}, and Hugging Face refuses {name} "
                f"(HTTP {http_status(error)}). Check the name. For a private model, set HF_TOKEN."
            ) from error
        cause = short_cause(error)
        raise Paused(
            f"Could not download the student's encoder, {name} ({cause}). Check the network and resume, or name a "
            "folder with `student: {encoder: FOLDER}`."
        ) from error


def _cached(name: str, tokenizer: str, models: Sequence[str]) -> list[Path]:
    found = (hub.try_to_load_from_cache(name, file) for file in (tokenizer, *models))
    first, *others = (Path(path) if isinstance(path, str) else None for path in found)
    return [first, model] if first and (model := next(filter(None, others), None)) else []


def _download(name: str, tokenizer: str, models: Sequence[str], notice: Callable[[str], object]) -> list[Path]:
    listed = hub.model_info(name, files_metadata=True, timeout=LISTING_TIMEOUT).siblings or ()
    sizes = {file.rfilename: file.size for file in listed}
    if tokenizer not in sizes or not (model := next((file for file in models if file in sizes), None)):
        return []
    size = sizes[model] or hub.get_hf_file_metadata(hub.hf_hub_url(name, model)).size
    amount = size_text(size) if size else "size unknown"
    notice(f"Downloading the student's encoder, {name} ({amount}), from Hugging Face to {hub.constants.HF_HUB_CACHE}.")
    return [Path(hub.hf_hub_download(name, file)) for file in (tokenizer, model)]
