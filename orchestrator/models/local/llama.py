"""Turns a Llama model's configuration and tokenizer into GGUF metadata, or refuses them.

llama.cpp would run a wrongly described model without complaint and answer badly, so whatever is not known is refused.
"""

import json
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from orchestrator.models.conversation import Json

LLAMA_3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# llama.cpp knows the ways of splitting text only by name. The keys are (steps, whether whole words skip the merges).
SPLITTERS = {
    (("digits", "words"), False): "smollm",
    (("words",), False): "gpt-2",
    ((LLAMA_3_PATTERN, "bytes"), True): "llama-bpe",
}


class Unsupported(Exception):
    """Completes the sentence "The model cannot be converted: ..."."""


class Llama:
    """The small files of a model. Making one checks them, so a refusal comes before the weights are fetched."""

    def __init__(self, folder: Path) -> None:
        self.config = _read_json(folder / "config.json")
        _check_config(self.config)
        self._tokenizer = _read_json(folder / "tokenizer.json")
        self._splitter = _splitter(self._tokenizer)
        self._special = gguf.SpecialVocab(folder, load_merges=True)
        if not self._special.chat_template:
            raise Unsupported("it has no chat template, so it is not an instruction-tuned model")
        self.layers: int = self.config["num_hidden_layers"]
        self.heads: int = self.config["num_attention_heads"]
        self.key_heads: int = self.config.get("num_key_value_heads") or self.heads
        self._head_size: int = self.config.get("head_dim") or self.config["hidden_size"] // self.heads
        self._rope = _rope(self.config)

    def describe(self, out: gguf.GGUFWriter) -> None:
        out.add_block_count(self.layers)
        out.add_head_count(self.heads)
        out.add_head_count_kv(self.key_heads)
        out.add_key_length(self._head_size)
        out.add_value_length(self._head_size)
        out.add_rope_dimension_count(self._head_size)
        out.add_rope_freq_base(self._rope["rope_theta"])
        out.add_context_length(self.config["max_position_embeddings"])
        out.add_embedding_length(self.config["hidden_size"])
        out.add_feed_forward_length(self.config["intermediate_size"])
        out.add_layer_norm_rms_eps(self.config["rms_norm_eps"])
        self._describe_tokenizer(out)

    def rope_factors(self) -> NDArray[np.float32] | None:
        """Llama 3.1 slows its slow rotations further. GGUF holds that as one divisor for each frequency."""
        rope = self._rope
        if rope["rope_type"] != "llama3":
            return None
        frequencies = float(rope["rope_theta"]) ** -(np.arange(0, self._head_size, 2) / self._head_size)
        turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
        speed = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [1 / rope["factor"], 1])
        return np.asarray(1 / speed, np.float32)

    def _describe_tokenizer(self, out: gguf.GGUFWriter) -> None:
        kinds = gguf.TokenType
        known = {number: (text, kinds.NORMAL) for text, number in self._tokenizer["model"]["vocab"].items()}
        for token in self._tokenizer.get("added_tokens", ()):
            known[token["id"]] = (token["content"], kinds.CONTROL if token["special"] else kinds.USER_DEFINED)
        # The embedding table is often padded beyond the last token.
        tokens = [known.get(number, (f"[PAD{number}]", kinds.UNUSED)) for number in range(self.config["vocab_size"])]
        out.add_tokenizer_model("gpt2")
        out.add_tokenizer_pre(self._splitter)
        out.add_token_list([text for text, _ in tokens])
        out.add_token_types([kind for _, kind in tokens])
        self._special.add_to_gguf(out, quiet=True)


def _read_json(path: Path) -> Json:
    if not path.exists():
        raise Unsupported(f"it has no {path.name}")
    return dict(json.loads(path.read_bytes()))


def _check_config(config: Json) -> None:
    if config.get("architectures") != ["LlamaForCausalLM"]:
        found = ", ".join(config.get("architectures") or ["not stated"])
        raise Unsupported(f"its architecture is {found}, and only LlamaForCausalLM is known")
    if config.get("quantization_config"):
        raise Unsupported("its weights are already quantised for another runtime")
    if config.get("attention_bias") or config.get("mlp_bias") or config.get("rope_interleaved"):
        raise Unsupported("it departs from the Llama layout (biases or interleaved rotary pairs)")
    if config.get("hidden_act", "silu") != "silu":
        raise Unsupported(f"its activation is {config['hidden_act']}, and only silu is known")


def _rope(config: Json) -> Json:
    """Returns the rotary settings, under whichever names the model's version of transformers used."""
    given = config.get("rope_parameters") or config.get("rope_scaling") or {}
    rope = {"rope_theta": config.get("rope_theta", 10_000), "rope_type": given.get("type", "default"), **given}
    if rope["rope_type"] not in ("default", "llama3"):
        raise Unsupported(f"its rotary scaling is {rope['rope_type']}, and only llama3 is known")
    return rope


def _splitter(tokenizer: Json) -> str:
    model, first = tokenizer["model"], tokenizer.get("pre_tokenizer") or {}
    steps = tuple(map(_step, first.get("pretokenizers", [first])))
    name = SPLITTERS.get((steps, bool(model.get("ignore_merges"))))
    if not name or model.get("type") != "BPE" or model.get("byte_fallback") or tokenizer.get("normalizer"):
        raise Unsupported("its tokenizer is none of the known ones (those of SmolLM, Llama 3 and GPT-2)")
    return name


def _step(step: Json) -> str:
    match step:
        case {"type": "Digits", "individual_digits": True}:
            return "digits"
        case {"type": "ByteLevel", "add_prefix_space": False}:
            return "words" if step.get("use_regex", True) else "bytes"
        case {"type": "Split", "pattern": {"Regex": str(pattern)}, "behavior": "Isolated", "invert": False}:
            return pattern
    return "unknown"
