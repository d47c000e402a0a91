"""Checks our ggml types against libggml itself, and prints both SQNRs as a Markdown table.

Usage: python3 tests/interop/ggml_check.py LIBGGML_BASE_SO GPT2_SAFETENSORS [--also SCHEME]...
conda-forge's llama.cpp has the library. It runs build/bin/quantscope-cli, or $QUANTSCOPE_CLI.
"""

import argparse
import ctypes
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from container import open_container, read_safetensors
from round_trip import cli, write_safetensors

# ggml's name and number for each type.
BY_RULE = {"q4_0": 2, "q4_1": 3, "q5_0": 6, "q5_1": 7, "q8_0": 8, "mxfp4": 39}
SEARCHED = {"q2_K": 10, "q3_K": 11, "q4_K": 12, "q5_K": 13, "q6_K": 14, "iq4_nl": 20, "iq4_xs": 23}
LATTICES = {"iq1_s": 19, "iq1_m": 29, "iq2_xxs": 16, "iq2_xs": 17, "iq2_s": 22}
LATTICES |= {"iq3_xxs": 18, "iq3_s": 21}
SEARCHED |= LATTICES
LEAST_MEAN_GAIN_DB = 0.1
LEAST_Q4_0_GAIN_DB = 0.4


def address(array):
    return ctypes.c_void_p(array.ctypes.data)


class Ggml:
    def __init__(self, path):
        self.library = ctypes.CDLL(str(path))
        self.library.ggml_row_size.restype = ctypes.c_size_t

    def encode(self, name, weights):
        number = (BY_RULE | SEARCHED)[name]
        rows, columns = map(ctypes.c_int64, weights.shape)
        packed = np.empty(len(weights) * self.library.ggml_row_size(number, columns), np.uint8)
        ones = np.ones(weights.shape[1], np.float32)
        importance = address(ones) if name in LATTICES else None  # Most of those insist on one.
        self.library.ggml_quantize_chunk(
            number, address(weights), address(packed), ctypes.c_int64(0), rows, columns, importance
        )
        return packed

    def decode(self, name, packed, shape):
        values = np.empty(shape, np.float32)
        decode = getattr(self.library, f"dequantize_row_{name}")
        decode(address(packed), address(values), ctypes.c_int64(values.size))
        return values


def gpt2_subset(path):
    """9.4 M weights: both embeddings, and a quarter of each matrix in four layers."""
    arrays = read_safetensors(path)[1]
    subset = {"wte": arrays["wte.weight"][::25], "wpe": arrays["wpe.weight"]}
    for layer in (0, 4, 8, 11):
        for kind in ("attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj"):
            subset[f"h.{layer}.{kind}"] = arrays[f"h.{layer}.{kind}.weight"][::4]
    return {name: np.ascontiguousarray(array) for name, array in subset.items()}


def data_sets(gpt2):
    random = np.random.default_rng(0)
    return {
        "Normal": {"w": np.float32(0.02 * random.standard_normal((1024, 1024)))},
        "Student-t": {"w": np.float32(0.02 * random.standard_t(4, (1024, 1024)))},
        "GPT-2": gpt2_subset(gpt2),
    }


def sqnr_db(weights, decoded):
    signal = sum(np.square(array, dtype=np.float64).sum() for array in weights.values())
    noise = sum(np.square(np.float64(weights[name]) - decoded[name]).sum() for name in weights)
    return 10 * np.log10(signal / noise)


def compare(ggml, model, name, scheme, failures):
    """Returns our SQNR and libggml's, both from what libggml decodes."""
    export, decoded = model.with_name("export.safetensors"), model.with_name("decoded.safetensors")
    options = ["--scheme", scheme, "--all", "--json"]
    shown = json.loads(cli("export", model, *options, "-o", export, "--force"))["total"]["sqnr_db"]
    cli("decode", export, "-o", decoded, "--force")
    weights, our_values = read_safetensors(model)[1], read_safetensors(decoded)[1]
    manifest, arrays = open_container(export)

    ours, theirs = {}, {}
    for tensor in manifest["tensors"]:
        key, shape = tensor["name"], tensor["shape"]
        our_bytes, their_bytes = arrays[tensor["planes"]["blocks"]], ggml.encode(name, weights[key])
        assert our_bytes.size == their_bytes.size, f"{scheme}: {key} has another size"
        ours[key] = ggml.decode(name, our_bytes, shape)
        theirs[key] = ggml.decode(name, their_bytes, shape)
        if ours[key].tobytes() != our_values[key].tobytes():
            failures.append(f"{model.stem}, {scheme}: libggml decodes {key} to other values")
        if scheme in BY_RULE and our_bytes.tobytes() != their_bytes.tobytes():
            failures.append(f"{model.stem}, {scheme}: {key} differs from libggml's bytes")
    measured = sqnr_db(weights, ours)
    if not abs(shown - measured) < 0.001:
        failures.append(f"{model.stem}, {scheme}: reported {shown} dB, measured {measured} dB")
    return measured, sqnr_db(weights, theirs)


def q4_0_ceiling_db(weights):
    """The SQNR with the best scale of each block, by a dense scan and without its rounding."""
    blocks = np.concatenate([array.reshape(-1, 32) for array in weights.values()])
    units = blocks / np.abs(blocks).max(axis=1, keepdims=True)
    kept = np.zeros(len(blocks))
    for reach in np.float32([*np.arange(-14, -3, 0.1), *np.arange(3, 14, 0.1)]):
        codes = np.clip(np.rint(units * reach), -8, 7)
        products = np.einsum("ij,ij->i", codes, blocks, dtype=np.float64)
        kept = np.maximum(kept, products**2 / np.einsum("ij,ij->i", codes, codes))
    signal = np.square(blocks, dtype=np.float64).sum()
    return 10 * np.log10(signal / (signal - kept.sum()))


def check_q4_0_search(model, ours, theirs, failures):
    """Where heavy tails leave less than the goal to gain, the search must find all of it."""
    if ours - theirs >= LEAST_Q4_0_GAIN_DB:
        return
    ceiling = q4_0_ceiling_db(read_safetensors(model)[1])
    finding = (
        f"{model.stem}: q4_0:search gains {ours - theirs:.3f} dB, not {LEAST_Q4_0_GAIN_DB};"
        f" the best possible scales gain {ceiling - theirs:.3f} dB."
    )
    print(finding)
    if not (ceiling - theirs < LEAST_Q4_0_GAIN_DB and ceiling - ours < 0.005):
        failures.append(finding)


def check_gains(title, results, failures):
    gains = {scheme: ours - theirs for scheme, (ours, theirs) in results.items()}
    searched = {name: gains[name.lower()] for name in SEARCHED}
    failures += [f"{title}: {name} is no better" for name, gain in searched.items() if not gain > 0]
    mean = np.mean([gain for name, gain in searched.items() if name not in LATTICES])
    print(f"{title}: the K and IQ4 types gain {mean:.2f} dB on average.")
    if not mean >= LEAST_MEAN_GAIN_DB:
        failures.append(f"{title}: the mean gain is below {LEAST_MEAN_GAIN_DB} dB")


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("library", type=Path)
    parser.add_argument("gpt2", type=Path)
    parser.add_argument("--also", action="append", default=[], help="a scheme that ggml lacks")
    arguments = parser.parse_args()
    ggml, failures = Ggml(arguments.library), []
    schemes = {name.lower(): name for name in BY_RULE | SEARCHED} | {"q4_0:search": "q4_0"}

    with tempfile.TemporaryDirectory() as folder:
        models = []
        for title, weights in data_sets(arguments.gpt2).items():
            models.append(Path(folder) / f"{title}.safetensors")
            write_safetensors(models[-1], weights)
        print_row("SQNR, dB", *(f"{model.stem}: ours | libggml" for model in models))
        print("|---" + "|---:" * 2 * len(models) + "|")
        results = {model: {} for model in models}
        for scheme, name in schemes.items():
            pairs = [compare(ggml, model, name, scheme, failures) for model in models]
            print_row(f"`{scheme}`", *(f"{ours:.2f} | {theirs:.2f}" for ours, theirs in pairs))
            for model, pair in zip(models, pairs, strict=True):
                results[model][scheme] = pair
        for scheme in arguments.also:
            reports = [cli("analyze", m, "--scheme", scheme, "--all", "--json") for m in models]
            totals = [json.loads(report)["total"] for report in reports]
            print_row(f"`{scheme}`", *(f"{total['sqnr_db']:.2f} | " for total in totals))

        print()
        for model in models:
            check_gains(model.stem, results[model], failures)
            check_q4_0_search(model, *results[model]["q4_0:search"], failures)
    if failures:
        sys.exit("\n".join(failures))
    print("libggml decodes every type to our values, and the rule-based types have its bytes.")


if __name__ == "__main__":
    main()
