"""Converts a model from safetensors to GGUF, with numpy alone."""

from pathlib import Path
from typing import Any

import gguf

from lingbase.files import read_json
from lingbase.phrases import Phrase
from lingloom.providers.local import bert, llama
from lingloom.providers.local.weights import unconvertible

_ARCHITECTURES = {"llama": llama, "bert": bert}


def check_config(config: dict[str, Any]) -> None:
    """Refuse, before the weights are fetched, what would convert without an error and then talk nonsense."""
    if config.get("model_type") not in _ARCHITECTURES:
        raise unconvertible(Phrase("its architecture is {}, not llama or bert", config.get("model_type")))
    if config.get("quantization_config"):
        raise unconvertible("its weights are quantized")
    _ARCHITECTURES[config["model_type"]].check_config(config)


def convert(folder: Path, target: Path) -> None:
    config = read_json(folder / "config.json")
    # Tensors wait in a temporary file, so memory holds one at a time.
    writer = gguf.GGUFWriter(target, config["model_type"], use_temp_file=True)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    _ARCHITECTURES[config["model_type"]].add_model(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
