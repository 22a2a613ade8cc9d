"""Turns texts into vectors with a sentence encoder in ONNX form, from Hugging Face or from a folder."""

import os
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Self

import huggingface_hub as hub
import numpy as np
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils.tqdm import disable_progress_bars
from tokenizers import Tokenizer, Truncation

from orchestrator.core.errors import InputError, Paused
from orchestrator.models.local.hub import HUB_ERRORS, LISTING_TIMEOUT, REFUSALS, http_status, size_text
from orchestrator.recipe.schema import DEFAULT_ENCODER
from orchestrator.workers.student.classifier import Vectors

__all__ = ["DEFAULT_ENCODER", "Encoder"]

TOKENIZER = "tokenizer.json"
MODELS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
NEEDS = f"An encoder needs {TOKENIZER}, and one of {', '.join(MODELS)}."
MOST_TOKENS, TOKENS_AT_ONCE = 256, 512


class Encoder:
    def __init__(self, tokenizer: Path, model: Path) -> None:
        # ONNX Runtime reports to its makers unless this is set when it is imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.enable_cpu_mem_arena = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._tokenizer = Tokenizer.from_file(tokenizer).compile()
            self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
            self.encode(["a trial"])
        except Exception as error:  # ONNX Runtime's errors have no narrower class in common.
            raise InputError(f"student.encoder: {model} does not work as a sentence encoder: {error}") from error

    @classmethod
    def load(cls, name: str, root: Path = Path(), notice: Callable[[str], object] = lambda text: None) -> Self:
        """A folder is looked for from `root`. What is in Hugging Face's cache is used without asking the hub."""
        if (folder := root / Path(name).expanduser()).is_dir():
            model = next((folder / file for file in MODELS if (folder / file).is_file()), None)
            if not (model and (folder / TOKENIZER).is_file()):
                raise InputError(f"student.encoder: the folder {folder} holds no encoder. {NEEDS}")
            return cls(folder / TOKENIZER, model)
        try:
            return cls(*(_cached(name) or _download(name, notice)))
        except HFValidationError:
            raise InputError(
                f"student.encoder: there is no folder {folder}. Name one, or a model on the hub."
            ) from None
        except (*HUB_ERRORS, OSError) as error:
            if http_status(error) in REFUSALS:
                raise InputError(
                    f"student.encoder: there is no folder {folder}, and Hugging Face refuses {name} "
                    f"(HTTP {http_status(error)}). Check the name. For a private model, set HF_TOKEN."
                ) from error
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise Paused(
                f"Could not download the student's encoder, {name} ({cause}). Check the network and resume, or name a "
                "folder with `student: {encoder: FOLDER}`."
            ) from error

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Texts with the same number of tokens go together, so none needs padding."""
        encodings = self._tokenizer.encode_batch(texts, padding=None, truncation=Truncation(MOST_TOKENS))
        tokens, vectors = [encoding.ids or [0] for encoding in encodings], dict[int, Vectors]()
        by_length = sorted(range(len(texts)), key=lambda n: len(tokens[n]))
        for length, alike in groupby(by_length, key=lambda n: len(tokens[n])):
            places, at_once = list(alike), TOKENS_AT_ONCE // length
            for batch in (places[n : n + at_once] for n in range(0, len(places), at_once)):
                vectors.update(zip(batch, self._run([tokens[n] for n in batch]), strict=True))
        return np.array([vectors[n] for n in range(len(texts))], np.float32)

    def _run(self, tokens: list[list[int]]) -> Vectors:
        ids = np.array(tokens, np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {each.name: known[each.name] for each in self._session.get_inputs()})[0]
        # Some encoders give a vector for each token, and others have averaged those already.
        means = output.reshape(len(ids), -1, output.shape[-1]).mean(axis=1, dtype=np.float32)
        return np.asarray(means / np.linalg.norm(means, axis=1, keepdims=True).clip(1e-9))


def _cached(name: str) -> list[Path]:
    found = (hub.try_to_load_from_cache(name, file) for file in (TOKENIZER, *MODELS))
    tokenizer, *models = (Path(path) if isinstance(path, str) else None for path in found)
    return [tokenizer, model] if tokenizer and (model := next(filter(None, models), None)) else []


def _download(name: str, notice: Callable[[str], object]) -> list[Path]:
    listed = hub.model_info(name, files_metadata=True, timeout=LISTING_TIMEOUT).siblings or ()
    sizes = {file.rfilename: file.size for file in listed}
    if TOKENIZER not in sizes or not (model := next((file for file in MODELS if file in sizes), None)):
        raise InputError(f"student.encoder: {name} is not in ONNX form. {NEEDS} Name one such as {DEFAULT_ENCODER}.")
    size = sizes[model] or hub.get_hf_file_metadata(hub.hf_hub_url(name, model)).size
    amount = size_text(size) if size else "size unknown"
    notice(f"Downloading the student's encoder, {name} ({amount}), from Hugging Face to {hub.constants.HF_HUB_CACHE}.")
    with disable_progress_bars():
        return [Path(hub.hf_hub_download(name, file)) for file in (TOKENIZER, model)]
