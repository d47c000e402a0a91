"""Compares output error with NumPy's in float64: on given files, and on a stack of random experts.

It runs by itself with only numpy and safetensors, as on a machine with a GPU and no network.
QUANTSCOPE_CLI names the program, if that is not in build/bin.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from bench import Bench, Table
from safetensors.numpy import load_file

TOLERANCE = 0.01
COLUMNS = ["Model", "Scheme", "Device", "Matrices", "Largest deviation"]


def decode(bench, model):
    bench.cli("decode", model, "-o", bench.scratch / "decoded.safetensors", "--force")
    return load_file(bench.scratch / "decoded.safetensors")


def quantize(bench, model, *options):
    """The report, and the values that the exported bytes decode to."""
    packed = bench.scratch / "packed.safetensors"
    report = bench.cli("export", model, "-o", packed, "--force", *options)
    return report, decode(bench, packed)


def output_error(inputs, weights, decoded):
    """Of matrices [outputs, inputs]."""
    inputs, weights = inputs.astype(np.float64), weights.astype(np.float64)
    return np.linalg.norm(inputs @ (weights - decoded).T) / np.linalg.norm(inputs @ weights.T)


def add_row(table, name, scheme, report, pairs, matrices):
    """`pairs` has our figure and NumPy's for each matrix."""
    worst = np.max([abs(ours / theirs - 1) for ours, theirs in pairs])
    passed = worst <= TOLERANCE and len(pairs) == matrices
    table.add(name, scheme, report["backend"], len(pairs), f"{worst:.1e}", passed=passed)


def bare(name):
    return name.removeprefix("model.").removeprefix("transformer.")


def is_conv1d(name):
    """Whether it is one of GPT-2's layers that are stored as [inputs, outputs]."""
    return name.endswith((".c_attn.weight", ".c_proj.weight", ".c_fc.weight"))


def samples_for(weights, path):
    """The captured inputs of each tensor that has some. A tied embedding has the head's."""
    stored = {
        bare(name): rows for names, rows in load_file(path).items() for name in names.split(",")
    }
    if "lm_head.weight" in stored and "lm_head.weight" not in weights:
        stored |= dict.fromkeys(["wte.weight", "embed_tokens.weight"], stored["lm_head.weight"])
    return {name: stored[bare(name)] for name in weights if bare(name) in stored}


def check_files(bench, table, title, model, activations, *options, matrices=None):
    """`matrices` is how many must be compared, if not just those that have samples."""
    weights = load_file(model)
    samples = samples_for(weights, activations)
    for scheme in ("int4", "nf4"):
        settings = ["--scheme", scheme, "--activations", activations, *options]
        report, decoded = quantize(bench, model, *settings)
        pairs = []
        for tensor in report["tensors"]:
            if (name := tensor["name"]) in samples:
                turn = np.transpose if is_conv1d(name) else np.asarray
                error = output_error(samples[name], turn(weights[name]), turn(decoded[name]))
                pairs.append((tensor["output_error"], error))
        add_row(table, title, scheme, report, pairs, matrices or len(samples))


def check_stacked_experts(bench, table, *options):
    random = np.random.default_rng(1)
    sizes = np.maximum(random.geometric(1 / 40, 64) - 4, 0)
    inputs = random.standard_t(4, (sizes.sum(), 512)) * random.lognormal(size=512) + 0.5
    weights = random.normal(0, 0.02, (64, 96, 512)).astype(np.float32)
    model, path = bench.scratch / "experts.npz", bench.scratch / "activations.npz"
    np.savez(model, experts=weights)
    np.savez_compressed(path, **{"experts": inputs, "experts.batch_sizes": sizes})
    groups = np.split(inputs, np.cumsum(sizes)[:-1])
    for scheme in ("int4", "q4_k"):
        settings = ["--scheme", scheme, "--activations", path, *options]
        report, decoded = quantize(bench, model, *settings)
        experts = report["tensors"][0]["experts"]
        pairs = [
            (experts[i]["output_error"], output_error(rows, weights[i], decoded["experts"][i]))
            for i, rows in enumerate(groups)
            if len(rows)
        ]
        add_row(table, "64 uneven experts", scheme, report, pairs, np.count_nonzero(sizes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("weights", type=Path, help="a safetensors file of matrices in f32 or f16")
    add("activations", type=Path, help="their inputs from `calibrate`, in f32 or f16")
    add("--backend", default="auto", help="as quantscope-cli takes it")
    given = parser.parse_args()
    for path in (given.weights, given.activations):
        if not path.is_file():
            parser.error(f"there is no file {path}")

    table = Table("Output error against float64", COLUMNS)
    backend = ["--backend", given.backend]
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), len(os.sched_getaffinity(0)))
        try:
            check_files(
                bench, table, given.weights.stem, given.weights, given.activations, *backend
            )
            check_stacked_experts(bench, table, *backend)
        except (OSError, RuntimeError) as error:
            sys.exit(f"output_error: {error}")
    print(table.markdown())
    sys.exit(0 if table.passed else 1)


if __name__ == "__main__":
    main()
