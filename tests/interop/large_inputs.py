"""Checks and measures Quantscope on very large inputs, made as sparse files. Needs only NumPy.

    python3 tests/interop/large_inputs.py [--backend cuda] [--only huge]

The tensor of more than 2^31 elements takes 1.3 GB of disk for its export.
"""

import argparse
import json
import math
import os
import struct
import subprocess
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
CLI = os.environ.get("QUANTSCOPE_CLI", ROOT / "build/bin/quantscope-cli")


def run(*arguments):
    """Returns the output, the seconds taken and the peak memory in MiB."""
    start = time.perf_counter()
    with subprocess.Popen([CLI, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{arguments} failed"
    return output, time.perf_counter() - start, usage.ru_maxrss / 1024


def write_sparse(path, shapes):
    """A safetensors file of float16 zeros. Returns where its data starts."""
    header, end = {}, 0
    for name, shape in shapes.items():
        size = 2 * math.prod(shape)
        header[name] = {"dtype": "F16", "shape": shape, "data_offsets": [end, end + size]}
        end += size
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + end)
    return 8 + len(text)


def check_listing(folder, _backend):
    width, inner, keys, words = 8192, 28672, 1024, 128256
    layer = {"q": (width, width), "k": (keys, width), "v": (keys, width), "o": (width, width)}
    layer |= {"gate": (inner, width), "up": (inner, width), "down": (width, inner)}
    layer |= {"input_norm": (width,), "post_norm": (width,)}
    shapes = {
        "embed.weight": (words, width),
        "norm.weight": (width,),
        "head.weight": (words, width),
    }
    shapes |= {f"layers.{i}.{part}.weight": layer[part] for i in range(80) for part in layer}
    names, index = list(shapes), {}
    for number in range(30):
        shard = f"model-{number + 1:05}-of-00030.safetensors"
        write_sparse(folder / shard, {name: shapes[name] for name in names[number::30]})
        index |= dict.fromkeys(names[number::30], shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": index}))
    output, seconds, _ = run("info", folder, "--json")
    listed = json.loads(output)["tensors"]
    assert {tensor["name"]: tuple(tensor["shape"]) for tensor in listed} == shapes
    weights = sum(tensor["weights"] for tensor in listed)
    print(f"{weights / 1e9:.1f} B weights in 30 shards: listed in {seconds:.3f} s")


def check_many(folder, backend):
    path = folder / "many.safetensors"
    write_sparse(path, {f"layers.{i}.weight": (32, 32) for i in range(100_000)})
    for command in (["info"], ["analyze", "--backend", backend]):
        output, seconds, peak = run(*command, path, "--json")
        assert output.count(b'"layers.') == 100_000
        print(f"100,000 tensors: {command[0]} in {seconds:.2f} s, peak {peak:.0f} MiB")


def int4(rows):
    """The planes of the scheme int4, for values that it represents exactly."""
    blocks = rows.astype(np.float32).reshape(-1, 32)
    scales = blocks.min(axis=1, keepdims=True) / -8
    codes = (blocks / scales + 8).astype(np.uint8)
    return {"codes": codes[:, ::2] | codes[:, 1::2] << 4, "scales": scales.astype("<f2")}


def check_huge(folder, backend):
    rows, columns = 2**16 + 8, 2**15
    path, export = folder / "huge.safetensors", folder / "export.safetensors"
    start = write_sparse(path, {"w": (rows, columns)})
    source = np.memmap(path, "<f2", "r+", start, (rows, columns))
    random = np.random.default_rng(4)
    # The first row, those on both sides of element 2^31, and the last.
    marked = {}
    for exponent, row in enumerate((0, 2**16 - 1, 2**16, rows - 1)):
        levels = random.integers(-8, 8, columns)
        levels[::32] = -8
        marked[row] = source[row] = np.ldexp(levels, exponent).astype("<f2")
    # The only error of the whole tensor lies in its very last weight.
    marked[rows - 1][-1] = 0
    source[rows - 1, -1] = 1
    source.flush()
    signal = sum(np.square(source[row].astype(np.float64)).sum() for row in marked)
    del source

    options = ["--scheme", "int4", "--backend", backend]
    output, seconds, peak = run("analyze", path, *options, "--json")
    analysis = json.loads(output)
    [tensor] = analysis["tensors"]
    assert tensor["max_abs_error"] == 1, tensor
    assert math.isclose(tensor["mse"], 1 / (rows * columns), rel_tol=1e-6), tensor
    assert math.isclose(tensor["sqnr_db"], 10 * math.log10(signal), rel_tol=1e-6), tensor
    print(f"{rows * columns:,} elements on {analysis['backend']}:")
    print(f"  analysed in {seconds:.1f} s, peak {peak:.0f} MiB")

    _, seconds, peak = run("export", path, *options, "-o", export)
    print(f"  exported in {seconds:.1f} s, peak {peak:.0f} MiB")
    blocks = columns // 32
    for row, values in marked.items():
        expected = {name: plane.tobytes().hex() for name, plane in int4(values).items()}
        wanted = ["w", "--blocks", f"{row * blocks}:{(row + 1) * blocks}", "--json"]
        # Quantizing anew runs over the whole tensor, so it is done only for the last row.
        for model in ([export], [path, *options]) if row == rows - 1 else ([export],):
            planes = json.loads(run("bytes", *model, *wanted)[0])["planes"]
            assert {plane["name"]: plane["hex"] for plane in planes} == expected, (row, model)
    [again] = json.loads(run("analyze", export, *options, "--json")[0])["tensors"]
    assert again["max_abs_error"] == 0, again
    print("  right to its last block")


def check_memory(folder, backend):
    path = folder / "large.safetensors"
    for gibibytes in (2, 8):
        write_sparse(path, {f"w{i}": (8192, 8192) for i in range(8 * gibibytes)})
        _, seconds, peak = run("analyze", path, "--backend", backend, "--json")
        print(f"{gibibytes} GiB: analysed in {seconds:.1f} s, peak {peak:.0f} MiB")


def check_compressed(folder, backend):
    path, slab = folder / "large.npz", bytes(2**24)
    for mebibytes in (256, 1024):
        header = {"descr": "<f4", "fortran_order": False, "shape": (32 * mebibytes, 8192)}
        with (
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
            archive.open("w.npy", "w", force_zip64=True) as member,
        ):
            np.lib.format.write_array_header_1_0(member, header)
            for _ in range(mebibytes // 16):
                member.write(slab)
        _, seconds, peak = run("analyze", path, "--backend", backend, "--json")
        print(f"{mebibytes} MiB deflated: analysed in {seconds:.1f} s, peak {peak:.0f} MiB")


CHECKS = {
    "listing": check_listing,
    "many": check_many,
    "huge": check_huge,
    "memory": check_memory,
    "compressed": check_compressed,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--only", choices=CHECKS)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else CHECKS:
        with tempfile.TemporaryDirectory() as folder:
            CHECKS[name](Path(folder), arguments.backend)


if __name__ == "__main__":
    main()
