"""What converting any architecture needs: safetensors in, 8-bit tensors out."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm  # type: ignore[import-untyped]

from lingbase.errors import Refusal
from lingbase.phrases import English, Phrase

Tensor = NDArray[np.float32]

_STORED_TYPES = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
_QUANTIZED = gguf.GGMLQuantizationType.Q8_0


def unconvertible(reason: English) -> Refusal:
    return Refusal("model_unsupported", "the repository has no GGUF file, and {}", Phrase(reason))


def read_weights(
    folder: Path, names: gguf.TensorNameMap, unused: tuple[str, ...]
) -> Iterator[tuple[str, Tensor]]:
    """One tensor at a time, under its GGUF name. Those whose names hold any of `unused` are left out."""
    stored = [
        entry for file in sorted(folder.glob("model*.safetensors")) for entry in _read_file(file, unused)
    ]
    for source_name, data in tqdm(stored, desc="Converting", unit=" tensors", leave=False, disable=None):
        name = names.get_name(source_name, try_suffixes=(".weight", ".bias"))
        if name is None:
            raise unconvertible(Phrase("its tensor {} is not part of its architecture", source_name))
        yield name, _as_floats(data)


def add_quantized(writer: gguf.GGUFWriter, name: str, tensor: Tensor) -> None:
    if tensor.ndim == 2 and tensor.shape[1] % gguf.GGML_QUANT_SIZES[_QUANTIZED][0] == 0:
        writer.add_tensor(name, gguf.quantize(tensor, _QUANTIZED), raw_dtype=_QUANTIZED)
    else:
        writer.add_tensor(name, tensor)


def _read_file(file: Path, unused: tuple[str, ...]) -> Iterator[tuple[str, NDArray[Any]]]:
    """A safetensors file is the length of a JSON index, the index, and the raw data."""
    content = np.memmap(file, mode="r")
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    index = json.loads(content[8:start].tobytes())
    index.pop("__metadata__", None)
    for name, entry in index.items():
        if any(word in name for word in unused):
            continue
        if entry["dtype"] not in _STORED_TYPES:
            raise unconvertible(Phrase("its weights are stored as {}", entry["dtype"]))
        first, last = entry["data_offsets"]
        data = content[start + first : start + last].view(_STORED_TYPES[entry["dtype"]])
        yield name, data.reshape(entry["shape"])


def _as_floats(data: NDArray[Any]) -> Tensor:
    if data.dtype == np.uint16:  # numpy has no bfloat16, which is the upper half of a float32
        return (np.asarray(data, np.uint32) << 16).view(np.float32)
    return np.asarray(data, np.float32)
