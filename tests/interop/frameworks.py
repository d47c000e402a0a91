"""Checks that `decode` gives the values that a real model's own library reads, to the bit.

Usage: python3 tests/interop/frameworks.py FILE...
An .onnx file is read by onnx, and a PyTorch file by torch. A .safetensors file is checked as it is
and as torch.save writes it in both forms. It runs build/bin/quantscope-cli, or $QUANTSCOPE_CLI.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
import torch
from safetensors.torch import load_file

CLI = os.environ.get("QUANTSCOPE_CLI", Path(__file__).parents[2] / "build/bin/quantscope-cli")


def onnx_tensors(graph):
    protos = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant":
            protos[node.output[0]] = node.attribute[0].t
    return {name: torch.tensor(onnx.numpy_helper.to_array(proto)) for name, proto in protos.items()}


def check(path, expected, folder):
    output = folder / "decoded.safetensors"
    subprocess.run([CLI, "decode", path, "-o", output, "--force"], check=True, capture_output=True)
    decoded = load_file(output)
    assert decoded.keys() == expected.keys()
    for name, tensor in expected.items():
        wanted = tensor.float() if tensor.is_floating_point() else tensor
        assert decoded[name].shape == wanted.shape, name
        assert decoded[name].numpy().tobytes() == wanted.numpy().tobytes(), name
    values = sum(tensor.numel() for tensor in expected.values())
    print(f"  {path.name}: {len(expected)} tensors and {values} values are equal", flush=True)


def check_file(path, folder):
    if path.suffix == ".onnx":
        check(path, onnx_tensors(onnx.load(path).graph), folder)
    elif path.suffix == ".safetensors":
        state = load_file(path)
        check(path, state, folder)
        for name, zipped in (("zip.pt", True), ("legacy.pt", False)):
            torch.save(state, folder / name, _use_new_zipfile_serialization=zipped)
            check(folder / name, torch.load(folder / name), folder)
    else:
        check(path, torch.load(path, map_location="cpu"), folder)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(argument)
        with tempfile.TemporaryDirectory() as scratch:
            check_file(Path(argument), Path(scratch))
