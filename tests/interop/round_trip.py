"""Takes a model through quantscope-cli and checks each step against NumPy."""

import json
import math
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from container import open_container, read_safetensors, read_tensor, widen

ROOT = Path(__file__).resolve().parents[2]
CLI = os.environ.get("QUANTSCOPE_CLI", ROOT / "build/bin/quantscope-cli")
TOLERANCE_DB = 0.01


def cli(*arguments):
    done = subprocess.run([CLI, *map(str, arguments)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{arguments} gave status {done.returncode}: {done.stderr}"
    return done.stdout


def write_safetensors(path, arrays):
    """All arrays are float32."""
    header, offset = {}, 0
    for name, array in arrays.items():
        offsets = [offset, offset + array.nbytes]
        header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": offsets}
        offset += array.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    data = b"".join(array.tobytes() for array in arrays.values())
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def read_source(model):
    files = sorted(model.glob("*.safetensors")) if model.is_dir() else [model]
    return {key: array for path in files for key, array in read_safetensors(path)[1].items()}


def sqnr_gap(shown, signal, noise, what):
    """How far the SQNR that Quantscope shows lies from NumPy's."""
    if noise == 0:
        assert shown is None, f"{what}: {shown} dB without any error"
        return 0.0
    gap = abs(shown - 10 * math.log10(signal / noise))
    assert gap <= TOLERANCE_DB, f"{what}: {shown} dB is off by {gap} dB"
    return gap


@dataclass
class Outcome:
    quantized: int = 0
    signal: float = 0.0
    noise: float = 0.0
    largest_gap_db: float = 0.0
    shown_db: float | None = None
    file_bytes: int = 0
    fallbacks: list[str] = field(default_factory=list)


def round_trip(model, options, export):
    """Analyses, exports, reopens and decodes. The decoded file lands beside `export`."""
    decoded_path = export.with_name("decoded.safetensors")
    analysis = json.loads(cli("analyze", model, *options, "--json"))
    cli("export", model, *options, "-o", export, "--force")
    listed = json.loads(cli("info", export, "--json"))["tensors"]
    cli("decode", export, "-o", decoded_path, "--force")

    source = read_source(model)
    shapes = {name: list(array.shape) for name, array in source.items()}
    shown = {tensor["name"]: tensor for tensor in analysis["tensors"]}
    decoded = read_safetensors(decoded_path)[1]
    manifest, arrays = open_container(export)
    for tensors in (listed, manifest["tensors"]):
        assert {tensor["name"]: tensor["shape"] for tensor in tensors} == shapes

    outcome = Outcome(shown_db=analysis["total"]["sqnr_db"], file_bytes=export.stat().st_size)
    outcome.fallbacks = [name for name, tensor in shown.items() if tensor["fallback_from"]]
    assert len(outcome.fallbacks) == analysis["total"]["fallback_tensors"]
    for tensor in manifest["tensors"]:
        name = tensor["name"]
        values, original = read_tensor(manifest, arrays, tensor), source[name]
        assert tensor.get("scheme", "keep") == shown[name]["scheme"], name
        assert values.shape == original.shape == decoded[name].shape, name
        if "scheme" not in tensor:
            assert values.dtype == original.dtype, name
            assert values.tobytes() == original.tobytes(), f"{name} was not kept as it is"
            continue

        assert values.tobytes() == decoded[name].tobytes(), f"{name} decodes differently"
        assert sum(arrays[key].nbytes for key in tensor["planes"].values()) == shown[name]["bytes"]
        weights = widen(original).astype(np.float64)
        signal, noise = np.square(weights).sum(), np.square(weights - values).sum()
        for sqnr in (shown[name]["sqnr_db"], tensor["error"]["sqnr_db"]):
            gap = sqnr_gap(sqnr, signal, noise, name)
            outcome.largest_gap_db = max(outcome.largest_gap_db, gap)
        outcome.quantized += 1
        outcome.signal += signal
        outcome.noise += noise
    sqnr_gap(outcome.shown_db, outcome.signal, outcome.noise, "the total")
    return outcome
