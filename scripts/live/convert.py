"""Writes SmolLM2's safetensors weights and tokenizer as one GGUF file: convert.py FOLDER OUTPUT."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np


def main(folder, output):
    config = json.loads((folder / "config.json").read_text("utf-8"))
    writer = gguf.GGUFWriter(output, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, config, json.loads((folder / "tokenizer.json").read_text("utf-8")))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, bits in read_tensors(folder / "model.safetensors"):
        target = names.get_name(name, try_suffixes=[".weight"])
        if bits.ndim == 1:
            # llama.cpp wants norms as float32, of which a bfloat16 is the upper half.
            writer.add_tensor(target, (bits.astype(np.uint32) << 16).view(np.float32))
            continue
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            bits = pair_rows(bits, head_size(config))
        writer.add_tensor(target, bits.view(np.uint8), raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def head_size(config):
    return config["hidden_size"] // config["num_attention_heads"]


def add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(head_size(config))
    writer.add_rope_freq_base(float(config["rope_theta"]))


def add_tokenizer(writer, config, tokenizer):
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def read_tensors(file):
    """Yields each tensor's name and its bfloat16 values, as 16-bit integers: NumPy has no such float."""
    data = np.memmap(file, mode="r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:start].tobytes())
    header.pop("__metadata__", None)
    for name, tensor in header.items():
        if tensor["dtype"] != "BF16":
            sys.exit(f"{name} is {tensor['dtype']}, and this converter reads only BF16.")
        first, end = tensor["data_offsets"]
        yield name, data[start + first : start + end].view(np.uint16).reshape(tensor["shape"])


def pair_rows(matrix, size):
    """The checkpoint rotates row i of a head with row i + size / 2, and llama.cpp rotates neighbours."""
    order = np.arange(len(matrix)).reshape(-1, 2, size // 2).transpose(0, 2, 1)
    return matrix[order.ravel()]


main(Path(sys.argv[1]), sys.argv[2])
