"""Converts a Llama-architecture model from safetensors to GGUF, with numpy alone."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm  # type: ignore[import-untyped]

from lingbase.errors import Refusal
from lingbase.files import read_json

Tensor = NDArray[np.float32]

_STORED_TYPES = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
_QUANTIZED = gguf.GGMLQuantizationType.Q8_0


def unconvertible(reason: str) -> Refusal:
    return Refusal("model_unsupported", f"the repository has no GGUF file, and {reason}")


def check_config(config: dict[str, Any]) -> None:
    """Refuse, before the weights are fetched, what would convert without an error and then talk nonsense."""
    if config.get("model_type") != "llama":
        raise unconvertible(f"its architecture is {config.get('model_type')}, not llama")
    if config.get("quantization_config"):
        raise unconvertible("its weights are quantized")
    if _rope(config).get("rope_type", _rope(config).get("type", "default")) not in ("default", "llama3"):
        raise unconvertible("its kind of RoPE scaling is not supported")


def convert(folder: Path, target: Path) -> None:
    config = read_json(folder / "config.json")
    # Tensors wait in a temporary file, so memory holds one at a time.
    writer = gguf.GGUFWriter(target, "llama", use_temp_file=True)
    _add_shape(writer, config)
    _add_tokenizer(writer, folder, config["vocab_size"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    stored = [entry for file in sorted(folder.glob("model*.safetensors")) for entry in _read_tensors(file)]
    for source_name, data in tqdm(stored, desc="Converting", unit=" tensors", leave=False, disable=None):
        if source_name.endswith("inv_freq"):
            continue
        name = names.get_name(source_name, try_suffixes=(".weight", ".bias"))
        if name is None:
            raise unconvertible(f"its tensor {source_name} is not part of a llama model")
        tensor = _for_llama_cpp(name, _as_floats(data), config)
        if tensor.ndim == 2 and tensor.shape[1] % gguf.GGML_QUANT_SIZES[_QUANTIZED][0] == 0:
            writer.add_tensor(name, gguf.quantize(tensor, _QUANTIZED), raw_dtype=_QUANTIZED)
        else:
            writer.add_tensor(name, tensor)
    if _rope(config).get("rope_type") == "llama3":
        writer.add_tensor("rope_freqs.weight", _llama3_rope_factors(config))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _rope(config: dict[str, Any]) -> dict[str, Any]:
    """Newer configs keep these settings together."""
    scaling = config.get("rope_parameters") or config.get("rope_scaling") or {}
    return {"rope_theta": config.get("rope_theta", 10_000), **scaling}


def _heads(config: dict[str, Any]) -> tuple[int, int, int]:
    """The number of query heads, of key and value heads, and their size."""
    heads = config["num_attention_heads"]
    size = config.get("head_dim") or config["hidden_size"] // heads
    return heads, config.get("num_key_value_heads") or heads, size


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    heads, key_heads, head_size = _heads(config)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(key_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(_rope(config)["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, vocab_size: int) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_splitting_rule(tokenizer))
    tokens = [f"[PAD{number}]" for number in range(vocab_size)]
    kinds = [gguf.TokenType.UNUSED] * vocab_size
    for text, number in tokenizer["model"]["vocab"].items():
        tokens[number], kinds[number] = text, gguf.TokenType.NORMAL
    for added in tokenizer.get("added_tokens", ()):
        tokens[added["id"]] = added["content"]
        kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True, n_vocab=vocab_size).add_to_gguf(writer, quiet=True)


def _splitting_rule(tokenizer: dict[str, Any]) -> str:
    """llama.cpp knows each way of splitting text before BPE by a name."""
    splitter = tokenizer.get("pre_tokenizer") or {}
    steps = splitter.get("pretokenizers", [splitter])
    match [step.get("type") for step in steps]:
        case ["ByteLevel"]:
            return "gpt-2"
        case ["Digits", "ByteLevel"]:
            return "smollm"
        case ["Split", "ByteLevel"] if r"|\p{N}{1,3}|" in steps[0]["pattern"].get("Regex", ""):
            return "llama-bpe"
    raise unconvertible("its tokenizer is not of the SmolLM, Llama 3 or GPT-2 kind")


def _read_tensors(file: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    """A safetensors file is the length of a JSON index, the index, and the raw data."""
    content = np.memmap(file, mode="r")
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    index = json.loads(content[8:start].tobytes())
    index.pop("__metadata__", None)
    for name, entry in index.items():
        if entry["dtype"] not in _STORED_TYPES:
            raise unconvertible(f"its weights are stored as {entry['dtype']}")
        first, last = entry["data_offsets"]
        data = content[start + first : start + last].view(_STORED_TYPES[entry["dtype"]])
        yield name, data.reshape(entry["shape"])


def _as_floats(data: NDArray[Any]) -> Tensor:
    if data.dtype == np.uint16:  # numpy has no bfloat16, which is the upper half of a float32
        return (np.asarray(data, np.uint32) << 16).view(np.float32)
    return np.asarray(data, np.float32)


def _for_llama_cpp(name: str, tensor: Tensor, config: dict[str, Any]) -> Tensor:
    """Transformers rotates the two halves of a head against each other; llama.cpp rotates neighbours."""
    query_heads, key_heads, _ = _heads(config)
    heads = {"attn_q": query_heads, "attn_k": key_heads}.get(name.split(".")[-2])
    if heads is None:
        return tensor
    return tensor.reshape(heads, 2, -1, *tensor.shape[1:]).swapaxes(1, 2).reshape(tensor.shape)


def _llama3_rope_factors(config: dict[str, Any]) -> Tensor:
    """Slow rotations are stretched by `factor`, fast ones are kept, and those between are blended."""
    rope, size = _rope(config), _heads(config)[2]
    wavelengths = 2 * np.pi * rope["rope_theta"] ** (np.arange(0, size, 2) / size)
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    kept = np.clip((rope["original_max_position_embeddings"] / wavelengths - low) / (high - low), 0, 1)
    return np.asarray(1 / ((1 - kept) / rope["factor"] + kept), np.float32)
