"""Converts SmolLM2 from safetensors to GGUF, since conda-forge's llama.cpp ships no converter.

Usage: to_gguf.py MODEL_NAME OUTPUT.gguf
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 - teaches numpy the bfloat16 that the weights are stored in
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open

name, output = sys.argv[1:]
config, tokenizer = (
    json.loads(Path(hf_hub_download(name, file)).read_text("utf-8"))
    for file in ("config.json", "tokenizer.json")
)
heads = config["num_attention_heads"]
kv_heads = config["num_key_value_heads"]

writer = gguf.GGUFWriter(output, "llama")
writer.add_name(name)
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_block_count(config["num_hidden_layers"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(heads)
writer.add_head_count_kv(kv_heads)
writer.add_rope_freq_base(config["rope_theta"])
writer.add_rope_dimension_count(config["hidden_size"] // heads)
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

vocabulary = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(vocabulary)
writer.add_token_types(
    [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in vocabulary]
)
writer.add_token_merges(tokenizer["model"]["merges"])
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_add_bos_token(False)


def interleave_rotary_pairs(weights: np.ndarray, head_count: int) -> np.ndarray:
    """Transformers keeps the two halves of each rotary pair apart; llama.cpp wants them adjacent."""
    halves = weights.reshape(head_count, 2, -1, weights.shape[1])
    return halves.swapaxes(1, 2).reshape(weights.shape)


tensor_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
Q8_0 = gguf.GGMLQuantizationType.Q8_0
with safe_open(hf_hub_download(name, "model.safetensors"), "numpy") as tensors:
    for key in tensors.keys():
        weights = tensors.get_tensor(key).astype(np.float32)
        if ".q_proj." in key:
            weights = interleave_rotary_pairs(weights, heads)
        if ".k_proj." in key:
            weights = interleave_rotary_pairs(weights, kv_heads)
        target = tensor_names.get_name(key, try_suffixes=(".weight",))
        if weights.ndim == 1:
            writer.add_tensor(target, weights)
        else:
            writer.add_tensor(target, gguf.quants.quantize(weights, Q8_0), raw_dtype=Q8_0)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
