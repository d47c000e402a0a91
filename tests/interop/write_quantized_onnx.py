"""Writes tests/data/quantized/onnx with ONNX Runtime's own quantizers. Needs onnx and onnx-ir."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

FOLDER = Path(__file__).parents[1] / "data/quantized/onnx"


def linear_layer():
    random = np.random.default_rng(0)
    graph = helper.make_graph(
        [
            helper.make_node("MatMul", ["x", "weight"], ["product"], "fc"),
            helper.make_node("Add", ["product", "bias"], ["y"]),
        ],
        "linear",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 64])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, 32])],
        [
            numpy_helper.from_array(random.standard_normal(shape, np.float32), name)
            for name, shape in (("weight", (64, 32)), ("bias", 32))
        ],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


if __name__ == "__main__":
    onnx.save(linear_layer(), FOLDER / "float.onnx")
    quantize_dynamic(FOLDER / "float.onnx", FOLDER / "int8.onnx")
    quantizer = MatMulNBitsQuantizer(linear_layer(), block_size=32, is_symmetric=True)
    quantizer.process()
    quantizer.model.save_model_to_file(str(FOLDER / "int4.onnx"))
