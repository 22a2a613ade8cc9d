"""Writes Llama safetensors as a Q8_0 GGUF file, holding one tensor in memory at a time."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from math import prod
from pathlib import Path

import gguf
import numpy as np
from gguf.quants import Q8_0
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from orchestrator.core.frozen import frozen
from orchestrator.models.local.llama import Llama, Unsupported
from orchestrator.process.cores import usable_cores

# numpy has no bfloat16, so those are read as bits.
STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
# Few enough that the temporary arrays of quantising stay in the processor's cache.
WEIGHTS_AT_ONCE = 1 << 17
BLOCK = np.dtype([("scale", "<f2"), ("steps", "i1", Q8_0.block_size)])


@frozen
class Tensor:
    name: str
    source: LocalTensor
    rotary_heads: int | None

    @property
    def kind(self) -> gguf.GGMLQuantizationType:
        shape = self.source.shape
        fits = len(shape) == 2 and shape[1] % Q8_0.block_size == 0
        return gguf.GGMLQuantizationType.Q8_0 if fits else gguf.GGMLQuantizationType.F32

    @property
    def size(self) -> int:
        return prod(gguf.quant_shape_to_byte_shape(self.source.shape, self.kind))


def convert(model: Llama, shards: Sequence[Path], target: Path) -> None:
    tensors = list(_tensors(model, shards))
    factors = model.rope_factors()
    with closing(gguf.GGUFWriter(target, "llama")) as out, ThreadPoolExecutor(usable_cores()) as pool:
        model.describe(out)
        out.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
        out.add_quantization_version(gguf.GGML_QUANT_VERSION)
        for tensor in tensors:
            out.add_tensor_info(tensor.name, tensor.source.shape, np.dtype(np.float32), tensor.size, tensor.kind)
        if factors is not None:
            out.add_tensor_info("rope_freqs.weight", factors.shape, factors.dtype, factors.nbytes)
        out.write_header_to_file()
        out.write_kv_data_to_file()
        out.write_ti_data_to_file()
        for tensor in tensors:
            out.write_tensor_data(_encode(tensor, pool))
        if factors is not None:
            out.write_tensor_data(factors)


def _tensors(model: Llama, shards: Sequence[Path]) -> Iterator[Tensor]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, model.layers)
    rotary = {"attn_q": model.heads, "attn_k": model.key_heads}
    for shard in shards:
        for original, source in SafetensorsLocal(shard).tensors.items():
            if original.endswith(".inv_freq"):  # Old models store what llama.cpp computes.
                continue
            name = names.get_name(original, try_suffixes=(".weight",))
            if name is None:
                raise Unsupported(f"its tensor {original} has no place in a Llama model")
            if source.dtype not in STORED_AS:
                raise Unsupported(f"its tensor {original} holds {source.dtype}, not {' or '.join(STORED_AS)}")
            yield Tensor(name, source, rotary.get(name.split(".")[-2]))


def _encode(tensor: Tensor, pool: Executor) -> NDArray[np.generic]:
    weights = np.asarray(tensor.source.mmap_bytes()).view(STORED_AS[tensor.source.dtype])
    if tensor.rotary_heads:
        # transformers rotates row i of a head with row i + half, llama.cpp with its neighbour.
        weights = weights.reshape(tensor.rotary_heads, 2, -1, tensor.source.shape[1]).swapaxes(1, 2).ravel()
    if tensor.kind == gguf.GGMLQuantizationType.F32:
        return _floats(weights)
    blocks, step = weights.reshape(-1, Q8_0.block_size), WEIGHTS_AT_ONCE // Q8_0.block_size
    encoded = np.empty(len(blocks), BLOCK)
    spans = (slice(start, start + step) for start in range(0, len(blocks), step))
    list(pool.map(lambda span: _quantise(_floats(blocks[span]), encoded[span]), spans))
    return encoded.view(np.uint8)


def _quantise(blocks: NDArray[np.float32], out: NDArray[np.void]) -> None:
    """This is several times faster than the `gguf` package's own, and differs only in how it rounds ties."""
    # Floats without a sign sort as their bits do, and numpy finds the largest of a few integers far faster.
    magnitudes = np.abs(blocks).view(np.int32).ravel()
    scales = np.maximum.reduceat(magnitudes, np.arange(0, blocks.size, Q8_0.block_size)).view(np.float32) / 127
    out["scale"] = scales
    out["steps"] = np.rint(blocks * (1 / np.maximum(scales, np.finfo(np.float32).tiny))[:, None])


def _floats(weights: NDArray[np.generic]) -> NDArray[np.float32]:
    if weights.dtype == np.uint16:  # A bfloat16 is the upper half of a float32.
        return (weights.astype(np.uint32) << 16).view(np.float32)
    return weights.astype(np.float32)
