"""Writes a model folder with the shapes of Llama 3 8B and normal bf16 weights: 16 GB."""

import argparse
import json
import math
import os
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

WIDTH, INNER, KEYS, WORDS = 4096, 14336, 1024, 128256


def llama_shapes(depth, divisor=1, words=WORDS):
    width, inner, keys = WIDTH // divisor, INNER // divisor, KEYS // divisor
    layer = {f"self_attn.{name}_proj": (width, width) for name in "qo"}
    layer |= {f"self_attn.{name}_proj": (keys, width) for name in "kv"}
    layer |= {f"mlp.{name}_proj": (inner, width) for name in ("gate", "up")}
    layer |= {"mlp.down_proj": (width, inner)}
    layer |= {"input_layernorm": (width,), "post_attention_layernorm": (width,)}
    shapes = {
        "model.embed_tokens": (words, width),
        "model.norm": (width,),
        "lm_head": (words, width),
    }
    return shapes | {
        f"model.layers.{i}.{part}": layer[part] for i in range(depth) for part in layer
    }


def write_weights(path, shapes):
    header, end = {}, 0
    for name, shape in shapes.items():
        size = 2 * math.prod(shape)
        header[f"{name}.weight"] = {
            "dtype": "BF16",
            "shape": shape,
            "data_offsets": [end, end + size],
        }
        end += size
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    normal = np.random.default_rng(1).standard_normal(2**24, np.float32) * np.float32(0.02)
    piece = memoryview((normal.view(np.uint32) >> 16).astype("<u2").tobytes())
    with path.open("wb", buffering=0) as file, ThreadPoolExecutor(os.cpu_count()) as pool:
        start = file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(start + end)
        list(
            pool.map(
                lambda at: os.pwrite(file.fileno(), piece[: end - at], start + at),
                range(0, end, len(piece)),
            )
        )
        for name, entry in header.items():
            if "norm" in name:  # With small ones, the network's outputs would hardly vary.
                ones = np.full(entry["shape"], 0x3F80, "<u2").tobytes()
                os.pwrite(file.fileno(), ones, start + entry["data_offsets"][0])


def write_description(folder, depth, divisor=1, words=WORDS):
    config = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "vocab_size": words}
    config |= {"hidden_size": WIDTH // divisor, "intermediate_size": INNER // divisor}
    config |= {"num_hidden_layers": depth}
    config |= {"num_attention_heads": 32, "num_key_value_heads": 8, "rms_norm_eps": 1e-5}
    config |= {"max_position_embeddings": 8192, "rope_theta": 500000, "tie_word_embeddings": False}
    (folder / "config.json").write_text(json.dumps(config))
    # A token for each byte, under the characters that GPT-2 gave them.
    tokens = [*map(chr, [*range(33, 127), *range(161, 173), *range(174, 324)]), "ab"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    level = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": True,
        "use_regex": True,
    }
    tokenizer = {"added_tokens": [], "pre_tokenizer": level, "decoder": level}
    tokenizer["model"] = {"type": "BPE", "vocab": vocabulary, "merges": ["a b"]}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument(
        "--small-tensors", action="store_true", help="as many weights in 20,000 tensors"
    )
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    if arguments.small_tensors:
        shapes = {f"experts.{i}": (392, 1024) for i in range(20_000)}
    else:
        shapes = llama_shapes(arguments.layers)
        write_description(arguments.folder, arguments.layers)
    write_weights(arguments.folder / "model.safetensors", shapes)


if __name__ == "__main__":
    main()
