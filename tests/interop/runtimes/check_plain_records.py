"""libggml decodes our q1_0, tq1_0, tq2_0 and NVFP4 to our values, and multiplies by them too.

Its products take their own way through the codes, and its encoder never writes tq2_0's fourth.
"""

import ctypes

import gguf
import llama_cpp
import numpy as np
import random_models
from bench import PEERS, Table
from check_gguf_types import finish
from safetensors.numpy import load_file
from texts import evaluation_text

# ggml's name and number for each scheme.
TYPES = {
    "q1_0": ("q1_0", 41),
    "tq1_0": ("tq1_0", 34),
    "tq2_0": ("tq2_0", 35),
    "nvfp4_gguf": ("nvfp4", 40),
}
SHAPE = 256, 1024
NAME = "blk.0.ffn_up.weight"
Address, Count = ctypes.c_void_p, ctypes.c_int64
Stride = ctypes.c_size_t
Dot = ctypes.CFUNCTYPE(
    None, ctypes.c_int, Address, Stride, Address, Stride, Address, Stride, ctypes.c_int
)


class CpuTraits(ctypes.Structure):
    _fields_ = (
        ("from_float", ctypes.CFUNCTYPE(None, Address, Address, Count)),
        ("vec_dot", Dot),
        ("vec_dot_type", ctypes.c_int),
    )


class Ggml:
    def __init__(self):
        self.base = ctypes.CDLL(str(PEERS / "llama/lib/libggml-base.so"))
        self.cpu = ctypes.CDLL(str(PEERS / "llama/lib/libggml-cpu.so"))
        self.cpu.ggml_cpu_init()
        self.cpu.ggml_get_type_traits_cpu.restype = ctypes.POINTER(CpuTraits)

    def decode(self, name, packed):
        values = np.empty(SHAPE, np.float32)
        decode = getattr(self.base, f"dequantize_row_{name}")
        decode(Address(packed.ctypes.data), Address(values.ctypes.data), Count(values.size))
        return values

    def encode(self, number, weights, like):
        packed = np.empty_like(like)
        addresses = Address(weights.ctypes.data), Address(packed.ctypes.data)
        self.base.ggml_quantize_chunk(number, *addresses, Count(0), *map(Count, SHAPE), None)
        return packed

    def multiply(self, number, packed, inputs):
        traits = self.cpu.ggml_get_type_traits_cpu(number).contents
        quantize = self.cpu.ggml_get_type_traits_cpu(traits.vec_dot_type).contents.from_float
        codes, outputs = np.zeros_like(inputs), np.empty(len(packed), np.float32)
        quantize(inputs.ctypes.data, codes.ctypes.data, inputs.size)
        for i, row in enumerate(packed):
            out = outputs[i:].ctypes.data
            traits.vec_dot(inputs.size, out, 0, row.ctypes.data, 0, codes.ctypes.data, 0, 1)
        return outputs


def sqnr_db(signal, approximation):
    noise = np.square(np.float64(signal) - approximation).sum()
    return 10 * np.log10(np.square(np.float64(signal)).sum() / noise)


def records(bench):
    random = np.random.default_rng(0)
    weights = np.float32(random.normal(0, 0.02, SHAPE))
    # Whole numbers with 127 in each block pass through ggml's eight bits unchanged.
    inputs = np.float32(random.integers(-126, 127, SHAPE[1]))
    inputs[::32] = 127
    model = bench.scratch / "model.gguf"
    writer = gguf.GGUFWriter(model, "llama")
    writer.add_tensor(NAME, weights)
    finish(writer, model)

    ggml = Ggml()
    columns = ["Scheme", "Same values", "Product, off by", "SQNR, dB", "libggml's"]
    table = Table("Normal weights in ggml's plain records", columns)
    for scheme, (name, number) in TYPES.items():
        export = bench.export(model, "ours.gguf", "--scheme", scheme)
        packed = np.array(gguf.GGUFReader(export).tensors[0].data)
        decoded = bench.scratch / "decoded.safetensors"
        bench.cli("decode", export, "-o", decoded, "--force")
        values = load_file(decoded)[NAME]
        same = np.array_equal(ggml.decode(name, packed), values)
        exact = np.float64(values) @ inputs
        off = np.abs(ggml.multiply(number, packed, inputs) - exact).max() / np.abs(exact).max()
        ours = sqnr_db(weights, values)
        theirs = sqnr_db(weights, ggml.decode(name, ggml.encode(number, weights, packed)))
        cells = scheme, "yes" if same else "no", f"{off:.0e}", f"{ours:.2f}", f"{theirs:.2f}"
        table.add(*cells, passed=same and off < 1e-5 and ours > theirs - 0.001)
    return table


def whole_models(bench):
    """A back end that rounds the activations leaves a little divergence."""
    text = evaluation_text(bench)
    folder = random_models.save(
        bench.scratch / "llama", "llama", {"hidden_size": 256}, "qwen2", text
    )
    table = Table("A random Llama in llama.cpp", ["Scheme", "KL from its decoded values"])
    for scheme in TYPES:
        export = bench.export(folder, "ours.gguf", "--scheme", scheme)
        decoded = bench.export(export, "decoded.gguf", "--scheme", "f32")
        logits = llama_cpp.save_logits(bench, decoded, text, 2)
        kl = llama_cpp.kl_divergence(bench, export, logits)
        table.add(scheme, f"{kl:.4f}", passed=kl.mean < 0.02)
    return table


def run(bench):
    yield records(bench)
    yield whole_models(bench)
