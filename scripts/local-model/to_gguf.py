"""Converts SmolLM2 or SmolLM3 to GGUF, since packaged builds of llama.cpp ship no converter.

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


def read(file: str) -> dict:
    return json.loads(Path(hf_hub_download(name, file)).read_text("utf-8"))


config, tokenizer = read("config.json"), read("tokenizer.json")
is_smollm3 = config["model_type"] == "smollm3"
heads = config["num_attention_heads"]
kv_heads = config["num_key_value_heads"]

writer = gguf.GGUFWriter(output, config["model_type"])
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

ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
vocabulary = sorted(ids, key=ids.get)
added = {token["content"] for token in tokenizer["added_tokens"]}
special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("llama-bpe" if is_smollm3 else "smollm")
writer.add_token_list(vocabulary)
kinds = dict.fromkeys(added, gguf.TokenType.USER_DEFINED) | dict.fromkeys(special, gguf.TokenType.CONTROL)
writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in vocabulary])
merges = tokenizer["model"]["merges"]
writer.add_token_merges([" ".join(pair) for pair in merges] if is_smollm3 else merges)
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_add_bos_token(False)


def interleave_rotary_pairs(weights: np.ndarray, head_count: int) -> np.ndarray:
    """Transformers keeps the two halves of each rotary pair apart; llama.cpp wants them adjacent."""
    halves = weights.reshape(head_count, 2, -1, weights.shape[1])
    return halves.swapaxes(1, 2).reshape(weights.shape)


tensor_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
Q4_0, Q8_0 = gguf.GGMLQuantizationType.Q4_0, gguf.GGMLQuantizationType.Q8_0
files = (
    sorted(set(read("model.safetensors.index.json")["weight_map"].values()))
    if is_smollm3
    else ["model.safetensors"]
)
for file in files:
    with safe_open(hf_hub_download(name, file), "numpy") as tensors:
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
                # On a CPU, four bits nearly double the larger model's speed. Embeddings suffer most from them.
                kind = Q4_0 if is_smollm3 and "embed" not in key else Q8_0
                writer.add_tensor(target, gguf.quants.quantize(weights, kind), raw_dtype=kind)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
