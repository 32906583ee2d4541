"""Writes a model for llama.cpp: `tiny FILE` a random one, and `smollm2 FILE` a trained one."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (it teaches NumPy the bfloat16 of the trained weights)
import numpy as np
from gguf import GGMLQuantizationType as Type
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
TINY = {
    "hidden_size": 256,
    "intermediate_size": 256,
    "max_position_embeddings": 256,
    "num_attention_heads": 4,
    "num_hidden_layers": 2,
    "num_key_value_heads": 2,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000,
}


def start(path: str, config: dict[str, Any]) -> Any:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    return writer


def add(writer: Any, name: str, values: Any, kind: Any) -> None:
    writer.add_tensor(name, gguf.quantize(values.astype(np.float32), kind), raw_dtype=kind)


def finish(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def tiny(path: str) -> None:
    """Its tokens are single letters. Most weights take ggml's own kernels, and F16 takes rocBLAS."""
    writer = start(path, TINY)
    letters = [*"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-"]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(letters)
    writer.add_token_types([gguf.TokenType.NORMAL] * len(letters))
    writer.add_add_bos_token(False)
    writer.add_add_space_prefix(False)

    random = np.random.default_rng(1)
    width = int(TINY["hidden_size"])

    def matrix(name: str, rows: int, kind: Any, gain: float = 1) -> None:
        add(writer, f"{name}.weight", random.normal(0, gain / width**0.5, (rows, width)), kind)

    def norm(name: str) -> None:
        add(writer, f"{name}_norm.weight", random.uniform(0.5, 1.5, width), Type.F32)

    matrix("token_embd", len(letters), Type.F32, gain=8)
    for layer in ("blk.0", "blk.1"):
        norm(f"{layer}.attn")
        matrix(f"{layer}.attn_q", width, Type.Q8_0, gain=2)
        matrix(f"{layer}.attn_k", width // 2, Type.Q8_0)
        matrix(f"{layer}.attn_v", width // 2, Type.F16)
        matrix(f"{layer}.attn_output", width, Type.Q5_1)
        norm(f"{layer}.ffn")
        matrix(f"{layer}.ffn_gate", width, Type.Q4_0)
        matrix(f"{layer}.ffn_up", width, Type.Q4_0)
        matrix(f"{layer}.ffn_down", width, Type.Q8_0)
    norm("output")
    matrix("output", len(letters), Type.Q8_0)
    finish(writer)


def interleave(weights: Any, heads: int) -> Any:
    """Rotary embeddings pair a head's two halves in the original, and neighbours in llama.cpp."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def smollm2(path: str) -> None:
    with tempfile.TemporaryDirectory(dir=Path(path).parent) as scratch:
        wanted = ["config.json", "tokenizer.json", "model.safetensors"]
        snapshot_download(SMOLLM2, allow_patterns=wanted, local_dir=scratch)
        config, tokenizer = (json.loads(Path(scratch, name).read_bytes()) for name in wanted[:2])
        tensors = load_file(Path(scratch, wanted[2]))

    writer = start(path, config)
    numbers = tokenizer["model"]["vocab"]
    tokens = sorted(numbers, key=numbers.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in tensors.items():
        if "q_proj" in name:
            values = interleave(values, config["num_attention_heads"])
        elif "k_proj" in name:
            values = interleave(values, config["num_key_value_heads"])
        kind = Type.Q8_0 if values.ndim == 2 else Type.F32
        add(writer, names.get_name(name, try_suffixes=[".weight"]), values, kind)
    finish(writer)


if __name__ == "__main__":
    {"tiny": tiny, "smollm2": smollm2}[sys.argv[1]](sys.argv[2])
