"""Checks `compare` against NumPy and gguf-py, on a GGUF that someone else has quantized.

Usage: python3 tests/interop/compare_check.py MODEL_FOLDER QUANTIZED.gguf
The model is a Llama or GPT-2. It runs build/bin/quantscope-cli, or $QUANTSCOPE_CLI.
"""

import argparse
import json
from pathlib import Path

import gguf
import numpy as np
from container import widen
from round_trip import cli, read_source, sqnr_gap

TOLERANCE_DB = 1e-6


def as_llama_cpp_stores(name, weights, config):
    if config["model_type"] == "gpt2":
        return weights.T if name.startswith("blk.") else weights
    heads = {"attn_q": "num_attention_heads", "attn_k": "num_key_value_heads"}
    if key := heads.get(name.split(".")[-2]):
        halves = weights.reshape(config[key], 2, -1, weights.shape[1])
        return halves.swapaxes(1, 2).reshape(weights.shape)
    return weights


def check_q8_0(tensor, shown):
    """Its records are plain enough to count the codes and the scales as well."""
    records = np.asarray(tensor.data).reshape(-1, 34)
    assert np.bincount(records[:, 2:].ravel(), minlength=256).tolist() == shown["code_use"]
    scales = np.abs(records[:, :2].copy().view("<f2").astype(np.float64))
    for lower, upper, count in shown["histograms"]["scales"]:
        assert np.count_nonzero((lower <= scales) & (scales < upper)) == count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("quantized", type=Path)
    options = parser.parse_args()

    config = json.loads((options.model / "config.json").read_text())
    architecture = {"gpt2": gguf.MODEL_ARCH.GPT2, "llama": gguf.MODEL_ARCH.LLAMA}
    names = gguf.get_tensor_name_map(architecture[config["model_type"]], 1000)
    originals = read_source(options.model)
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(options.quantized).tensors}
    report = json.loads(cli("compare", options.model, options.quantized, "--json", "--histograms"))

    gaps, types = [], set()
    for shown in report["tensors"]:
        suffixes = (".weight", ".bias")
        name = names.get_name(shown["name"], suffixes)
        tensor = stored.pop(name or names.get_name("transformer." + shown["name"], suffixes))
        weights = widen(originals[shown["name"]]).astype(np.float64)
        weights = as_llama_cpp_stores(tensor.name, weights, config)
        errors = weights - gguf.dequantize(tensor.data, tensor.tensor_type).reshape(weights.shape)
        gaps.append(sqnr_gap(shown["sqnr_db"], (weights**2).sum(), (errors**2).sum(), tensor.name))
        assert shown["bytes"] == tensor.n_bytes, tensor.name
        assert shown["max_abs_error"] == np.float32(np.abs(errors).max()), tensor.name
        if errors.any():
            assert shown["scheme"] == tensor.tensor_type.name.lower(), tensor.name
            types.add(shown["scheme"])
        if tensor.tensor_type == gguf.GGMLQuantizationType.Q8_0:
            check_q8_0(tensor, shown)

    unmatched = {entry["name"] for entry in report["unmatched"] if entry["file"] == "other"}
    assert unmatched == set(stored), unmatched
    assert max(gaps) <= TOLERANCE_DB, max(gaps)
    print(f"{len(gaps)} tensors ({', '.join(sorted(types))}) agree within {max(gaps):.1e} dB")


if __name__ == "__main__":
    main()
