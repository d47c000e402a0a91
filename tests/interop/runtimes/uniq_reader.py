"""Uni-Quant's own reader, with its CUDA kernel compiled for the CPU.

Its Python runs as it is. Only the functions that launch the kernel are stood in for.
"""

import contextlib
import ctypes
import io
import math
from pathlib import Path

import numpy as np
from bench import execute
from uniquant import uniquant

PRELUDE = """
#include <bit>
#include <cstdint>
#define __device__
#define __global__
#define __forceinline__ inline
#define __uint_as_float std::bit_cast<float>
struct { int64_t x; } blockIdx, blockDim{1}, threadIdx{0};
"""
LAUNCH = """
extern "C" void launch(int mode, const uint8_t* hex, float* a, float* b, const int64_t* d,
                       int64_t pack, int bits, int64_t count) {
  for (blockIdx.x = 0; blockIdx.x < count; ++blockIdx.x) {
    dequant_hex_kernel(mode, hex, a, b, d[0], d[1], d[2], d[3], pack, bits, 1 << (bits - 1), 1, 0,
                       count);
  }
}
"""


class Kernel:
    """Has the functions of the extension that the reader would compile."""

    def __init__(self, package, folder):
        text = (package / "dkernel.cpp").read_text()
        device_code = text[text.index("__device__") : text.index("static std::vector")]
        (folder / "kernel.cpp").write_text(PRELUDE + device_code + LAUNCH)
        library = folder / "kernel.so"
        execute(
            "c++", "-std=c++20", "-O1", "-shared", "-fPIC", folder / "kernel.cpp", "-o", library
        )
        self.launch = ctypes.CDLL(str(library)).launch

    def run(self, mode, text, axes, pack, bits, shapes):
        sizes = [math.prod(shape) for shape in shapes]
        values, spare = np.zeros((2, sum(sizes)), np.float32)
        # The reader may pass too little text, and the kernel would then read beyond it.
        padded = np.pad(text.numpy(), (0, 10 * sum(sizes)), constant_values=ord("0"))
        lengths = np.pad(np.int64(axes), (0, 4 - len(axes)))
        pointers = (array.ctypes for array in (padded, values, spare, lengths))
        self.launch(mode, *pointers, ctypes.c_int64(pack), bits, ctypes.c_int64(sum(sizes)))
        parts = np.split(values, np.cumsum(sizes)[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]

    def kernel_and_bias(self, text, *arguments):
        *axes, pack, bits, _balanced, _literal = arguments
        return self.run(len(axes) - 2, text, axes, pack, bits, [axes, axes[-1:]])

    dequantize_dense_hex = dequantize_conv1d_hex = dequantize_conv2d_hex = kernel_and_bias

    def dequantize_layernorm_hex(self, text, width, pack, bits, *_):
        return self.run(3, text, [width], pack, bits, [[width]] * 2)

    def dequantize_batchnorm_hex(self, text, width, pack, bits, *_):
        return self.run(5, text, [width], pack, bits, [[width]] * 4)

    def dequantize_gru_hex(self, text, inputs, units, biases, pack, bits, *_):
        width = 3 * units
        shapes = [[inputs, width], [units, width], [biases, width] if biases > 1 else [width]]
        return self.run(4, text, [inputs + units + biases, width], pack, bits, shapes)


def reader(folder):
    """Gives a function that reads an archive into a Keras model. It compiles in `folder`."""
    uniquant._dequant_module = Kernel(Path(uniquant.__file__).parent, folder)

    def read(path):
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            return uniquant.dequantize(str(path))

    return read
