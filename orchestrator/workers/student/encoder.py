"""Turns texts into vectors with a sentence encoder in ONNX form, from Hugging Face or from a folder."""

import os
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Self

import numpy as np
from tokenizers import Tokenizer, Truncation

from orchestrator.core.errors import InputError
from orchestrator.models.local.store import HUB_SETTINGS
from orchestrator.recipe.schema import DEFAULT_ENCODER
from orchestrator.workers.student.classifier import Vectors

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
        """A folder is looked for from `root`."""
        if (folder := root / Path(name).expanduser()).is_dir():
            model = next((folder / file for file in MODELS if (folder / file).is_file()), None)
            if not (model and (folder / TOKENIZER).is_file()):
                raise InputError(f"student.encoder: the folder {folder} holds no encoder. {NEEDS}")
            return cls(folder / TOKENIZER, model)
        # The hub's client reads these when it is imported.
        for variable, value in HUB_SETTINGS.items():
            os.environ.setdefault(variable, value)
        from orchestrator.workers.student.download import fetch

        if not (files := fetch(name, folder, TOKENIZER, MODELS, notice)):
            raise InputError(
                f"student.encoder: {name} is not in ONNX form. {NEEDS} Name one such as {DEFAULT_ENCODER}."
            )
        return cls(*files)

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Texts with the same number of tokens go together, so none needs padding. Half precision is enough."""
        encodings = self._tokenizer.encode_batch(texts, padding=None, truncation=Truncation(MOST_TOKENS))
        tokens, vectors = [encoding.ids or [0] for encoding in encodings], dict[int, Vectors]()
        by_length = sorted(range(len(texts)), key=lambda n: len(tokens[n]))
        for length, alike in groupby(by_length, key=lambda n: len(tokens[n])):
            places, at_once = list(alike), TOKENS_AT_ONCE // length
            for batch in (places[n : n + at_once] for n in range(0, len(places), at_once)):
                vectors.update(zip(batch, self._run([tokens[n] for n in batch]), strict=True))
        return np.array([vectors[n] for n in range(len(texts))], np.float16)

    def _run(self, tokens: list[list[int]]) -> Vectors:
        ids = np.array(tokens, np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {each.name: known[each.name] for each in self._session.get_inputs()})[0]
        # Some encoders give a vector for each token, and others have averaged those already.
        means = output.reshape(len(ids), -1, output.shape[-1]).mean(axis=1, dtype=np.float32)
        return np.asarray(means / np.linalg.norm(means, axis=1, keepdims=True).clip(1e-9))
