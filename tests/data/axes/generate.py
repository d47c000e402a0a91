"""Writes the files in this folder. Run it here, with KERAS_BACKEND=torch."""

import keras
import numpy as np
import onnx
from keras import layers
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import save_file

RANDOM = np.random.default_rng(0)


def drawn(shape):
    return RANDOM.standard_t(4, shape).astype(np.float32) / 10


def randomize(model):
    for weight in model.weights:
        positive = weight.name == "moving_variance"
        weight.assign(RANDOM.uniform(0.5, 1.5, weight.shape) if positive else drawn(weight.shape))


def write_plain():
    """The five classes of layers that Uni-Quant reads back."""
    flow = start = keras.Input((6, 6, 3))
    for layer in (
        layers.Conv2D(8, 3),
        layers.BatchNormalization(),
        layers.Reshape((16, 8)),
        layers.Conv1D(16, 3),
        layers.GlobalAveragePooling1D(),
        layers.LayerNormalization(),
        layers.Dense(32, name="dense"),
    ):
        flow = layer(flow)
    model = keras.Model(start, flow)
    randomize(model)
    model.save("plain.keras")
    model.save("plain.h5")


def write_kernels():
    """Each kind of kernel, and beside them the weights that PyTorch's layers would hold."""

    def filters(kernel):
        return np.moveaxis(kernel, (-1, -2), (0, 1))

    def per_channel(kernel):
        return filters(kernel.reshape(*kernel.shape[:-2], 1, -1))

    def linear(inputs):
        return lambda kernel: kernel.reshape(np.prod(kernel.shape[:inputs]), -1).T

    stack = [
        (layers.Conv2D(6, 3, name="a"), [filters]),
        (layers.DepthwiseConv2D(3, use_bias=False, name="depthwise_b"), [per_channel]),
        (layers.DepthwiseConv2D(3, depth_multiplier=2, name="depthwise_c"), [per_channel]),
        (layers.SeparableConv2D(5, 3, name="d"), [per_channel, filters]),
        (layers.Conv2DTranspose(4, 2, name="e"), [filters]),
        (layers.Reshape((-1, 4)), []),
        (layers.Conv1D(10, 3, name="f"), [filters]),
        (layers.LSTM(3, return_sequences=True, name="g"), [linear(1)] * 2),
        (layers.Bidirectional(layers.GRU(5, return_sequences=True), name="h"), [linear(1)] * 4),
        (layers.EinsumDense("abc,cde->abde", (None, 2, 6), bias_axes="de", name="i"), [linear(1)]),
        (layers.EinsumDense("abcd,cde->abe", (None, 9), bias_axes="e", name="j"), [linear(2)]),
        (layers.Dense(12, use_bias=False, name="k"), [linear(1)]),
        (layers.MultiHeadAttention(2, 4, name="l"), [linear(1)] * 3 + [linear(2)]),
    ]
    flow = start = keras.Input((10, 10, 3))
    for layer, _ in stack:
        flow = layer(flow, flow) if layer.name == "l" else layer(flow)
    model = keras.Model(start, flow)
    randomize(model)
    for name in ("kernels.keras", "kernels.h5"):
        model.save(name)
    model.save_weights("kernels.weights.h5")

    twins = {}
    for layer, orders in stack:
        kernels = [weight.numpy() for weight in layer.weights if weight.name.endswith("kernel")]
        for i, (order, kernel) in enumerate(zip(orders, kernels, strict=True)):
            twins[f"{layer.name}.{i}.weight"] = np.ascontiguousarray(order(kernel))
    save_file(twins, "kernels.safetensors")


def write_graph():
    """Each way in which a graph can use a [12, 16] matrix of a layer with 16 inputs."""
    node = helper.make_node
    twins, stored, nodes = {}, [], []

    def use(name, inputs_first, *steps, stack=()):
        twins[name] = drawn((*stack, 12, 16))
        values = twins[name].swapaxes(-1, -2) if inputs_first else twins[name]
        stored.append(numpy_helper.from_array(values, name))
        nodes.extend(steps)

    use("matmul", True, node("MatMul", ["x", "matmul"], ["y0"]))
    use("left", False, node("MatMul", ["left", "xt"], ["y1"]))
    use("gemm", True, node("Gemm", ["x", "gemm"], ["y2"]))
    use("gemm_b", False, node("Gemm", ["x", "gemm_b"], ["y3"], transB=1))
    use("gemm_a", True, node("Gemm", ["gemm_a", "xt"], ["y4"], transA=1))
    use(
        "transposed",
        False,
        node("Transpose", ["transposed"], ["t"], perm=[1, 0]),
        node("MatMul", ["x", "t"], ["y5"]),
    )
    use(
        "cast",
        True,
        node("Cast", ["cast"], ["c"], to=TensorProto.FLOAT),
        node("MatMul", ["x", "c"], ["y6"]),
    )
    use("stacked", True, node("MatMul", ["x", "stacked"], ["y7"]), stack=(2,))
    use("einsum", True, node("Einsum", ["x", "einsum"], ["y8"], equation="ti,io->to"))
    use("called", True, node("Project", ["x", "called"], ["y9"], domain="local"))
    use("table", False, node("Gather", ["table", "ids"], ["y10"]))

    operators = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    body = [node("MatMul", ["a", "b"], ["c"])]
    project = helper.make_function("local", "Project", ["a", "b"], ["c"], body, operators[:1])
    inputs = [
        helper.make_tensor_value_info("x", TensorProto.FLOAT, [3, 16]),
        helper.make_tensor_value_info("xt", TensorProto.FLOAT, [16, 3]),
        helper.make_tensor_value_info("ids", TensorProto.INT64, [3]),
    ]
    outputs = [helper.make_tensor_value_info("y0", TensorProto.FLOAT, [3, 12])]
    graph = helper.make_graph(nodes, "uses", inputs, outputs, stored)
    model = helper.make_model(graph, opset_imports=operators, functions=[project])
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, "graph.onnx")
    save_file(twins, "graph.safetensors")


def write_lacking():
    """Layers without a weight that Uni-Quant's reader counts on."""
    for name, layer in (
        ("no_bias", layers.Dense(4, use_bias=False)),
        ("no_gamma", layers.BatchNormalization(scale=False)),
    ):
        model = keras.Sequential([keras.Input((4,)), layer])
        randomize(model)
        model.save(name + ".keras")


write_plain()
write_kernels()
write_graph()
write_lacking()
