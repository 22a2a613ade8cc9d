"""Chooses among the files of a hub repository."""

import re
from collections.abc import Sequence

from orchestrator.core.errors import InputError
from orchestrator.models.local.source import HubModel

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


def gguf_files(model: HubModel, files: Sequence[str]) -> list[str]:
    """The parts of one GGUF model, in order. Empty if the repository has none and none was asked for."""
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
    """The small files that describe a model, and its weights."""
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
