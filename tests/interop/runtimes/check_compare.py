"""`compare` against NumPy and gguf-py, on files that llama-quantize made."""

import json

import gguf
import llama_cpp
import numpy as np
from bench import GPT2, SMOLLM2, Table
from safetensors.torch import load_file

TOLERANCE_DB = 1e-6


def as_llama_cpp_stores(name, weights, config):
    if config["model_type"] == "gpt2":
        return weights.T if name.startswith("blk.") else weights
    heads = {"attn_q": "num_attention_heads", "attn_k": "num_key_value_heads"}
    if key := heads.get(name.split(".")[-2]):
        halves = weights.reshape(config[key], 2, -1, weights.shape[1])
        return halves.swapaxes(1, 2).reshape(weights.shape)
    return weights


def counts_agree(tensor, shown):
    """The records of q8_0 are plain enough to count the codes and the scales as well."""
    records = np.asarray(tensor.data).reshape(-1, 34)
    scales = np.abs(records[:, :2].copy().view("<f2").astype(np.float64))
    return np.bincount(records[:, 2:].ravel(), minlength=256).tolist() == shown["code_use"] and all(
        np.count_nonzero((lower <= scales) & (scales < upper)) == count
        for lower, upper, count in shown["histograms"]["scales"]
    )


def judge(shown, tensor, weights):
    """The gap in SQNR, and whether all that is exact is equal."""
    errors = weights - gguf.dequantize(tensor.data, tensor.tensor_type).reshape(weights.shape)
    largest = np.float32(np.abs(errors).max())
    equal = shown["bytes"] == tensor.n_bytes and shown["max_abs_error"] == largest
    if not errors.any():
        return 0.0, equal and shown["sqnr_db"] is None
    kind = tensor.tensor_type.name.lower()
    equal = equal and shown["scheme"] == kind and (kind != "q8_0" or counts_agree(tensor, shown))
    return abs(shown["sqnr_db"] - 10 * np.log10((weights**2).sum() / (errors**2).sum())), equal


def compare(bench, repository, preset, table):
    model = bench.model(repository)
    f16 = bench.export(model, "f16.gguf", "--scheme", "f16")
    quantized = llama_cpp.quantize(bench, f16, "theirs.gguf", preset)
    report = bench.cli("compare", model, quantized, "--histograms")

    config = json.loads((model / "config.json").read_text())
    architecture = {"gpt2": gguf.MODEL_ARCH.GPT2, "llama": gguf.MODEL_ARCH.LLAMA}
    names = gguf.get_tensor_name_map(architecture[config["model_type"]], 1000)
    originals = load_file(model / "model.safetensors")
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(quantized).tensors}
    gaps, unequal = [], []
    for shown in report["tensors"]:
        suffixes = (".weight", ".bias")
        name = names.get_name(shown["name"], suffixes)
        tensor = stored.pop(name or names.get_name("transformer." + shown["name"], suffixes))
        weights = originals[shown["name"]].double().numpy()
        gap, equal = judge(shown, tensor, as_llama_cpp_stores(tensor.name, weights, config))
        gaps.append(gap)
        if not equal:
            unequal.append(tensor.name)

    unmatched = {entry["name"] for entry in report["unmatched"] if entry["file"] == "other"}
    unequal += sorted(unmatched ^ set(stored))
    cells = [len(gaps), f"{np.max(gaps):.1e} dB", ", ".join(unequal) or "none"]
    passed = np.max(gaps) <= TOLERANCE_DB and not unequal
    table.add(repository.split("/")[1], preset, *cells, passed=passed)


def run(bench):
    columns = ["Model", "Mixture", "Tensors", "Largest gap in SQNR", "Tensors that differ"]
    table = Table("Comparisons with llama-quantize's files", columns)
    compare(bench, SMOLLM2, "Q4_K_M", table)
    compare(bench, GPT2, "Q4_0", table)
    yield table
