"""ONNX Runtime runs our ONNX exports with our decoded values, and we read its quantizers' files."""

import json
import logging
import shutil
import warnings

import numpy as np
import onnx
import onnxruntime
from bench import Table
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import (
    DefaultWeightOnlyQuantConfig,
    MatMulNBitsQuantizer,
)
from safetensors.numpy import load_file

RANDOM = np.random.default_rng(0)
COLUMNS = ["Model", "Scheme", "Quantized", "Size", "From our values", "From the original"]


def outputs(model, feed, optimised=False):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if not optimised:  # A fusion would round the activations too.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options)
    return [output.astype(np.float64) for output in session.run(None, feed)]


def distance(ours, theirs):
    pairs = zip(ours, theirs, strict=True)
    return np.max([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs])


def recipe_file(bench, default, schemes):
    rules = [{"match": name, "scheme": scheme} for name, scheme in schemes.items()]
    path = bench.scratch / "recipe.json"
    path.write_text(json.dumps({"version": 1, "default": default, "rules": rules}))
    return path


def trial(bench, source, feed, scheme, name="out.onnx"):
    """Exports, and gives the count of quantized tensors, the file and its three distances."""
    path = f"{bench.scratch}/{name}"
    report = bench.cli("export", source, "-o", path, "--force", "--format=onnx", "--scheme", scheme)
    path += "model.onnx" if name.endswith("/") else ""
    onnx.checker.check_model(path, full_check=True)
    recipe = recipe_file(bench, "keep", {one["name"]: one["scheme"] for one in report["tensors"]})
    simulated = bench.export(source, "simulated.onnx", "--format", "simulated", "--recipe", recipe)
    ours, expected = outputs(path, feed), outputs(simulated, feed)
    return (
        sum(tensor["scheme"] != "keep" for tensor in report["tensors"]),
        path,
        distance(ours, expected),
        distance(outputs(path, feed, optimised=True), expected),
        distance(ours, outputs(source, feed)),
    )


def resnet(bench):
    import torch
    from transformers import ResNetForImageClassification

    model = ResNetForImageClassification.from_pretrained("microsoft/resnet-18", return_dict=False)
    path = bench.scratch / "resnet.onnx"
    with warnings.catch_warnings(action="ignore"):
        example = (torch.zeros(1, 3, 224, 224),)
        torch.onnx.export(model, example, path, input_names=["x"], opset_version=17, dynamo=False)
    return path


def real_models(bench, minilm):
    table = Table("Exports in ONNX Runtime: relative distance of the outputs", COLUMNS)
    tokens = RANDOM.integers(1000, 30000, (2, 24))
    text = {"input_ids": tokens, "attention_mask": tokens * 0 + 1, "token_type_ids": tokens * 0}
    picture = {"x": RANDOM.standard_normal((1, 3, 224, 224), np.float32)}
    for title, source, feed, schemes in (
        ("MiniLM", minilm, text, ("int4", "uint4:b32", "int8", "int8:row")),
        ("ResNet-18", resnet(bench), picture, ("int8:row", "int8")),
    ):
        for scheme in schemes:
            count, path, off, optimised, error = trial(bench, source, feed, scheme)
            share = len(onnx.load(path).SerializeToString()) / source.stat().st_size
            figures = f"{share:.0%}", f"{off:.1g}", f"{error:.2g}"
            passed = off < 1e-5 and optimised < 0.05 and share < 0.35
            table.add(title, f"`{scheme}`", count, *figures, passed=passed)
    return table


def awkward_graph(opset, ir_version, dtype):
    """Every way to use a weight that decides its form, each with an output of its own."""
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    node = helper.make_node

    def weight(name, *shape):
        return numpy_helper.from_array(RANDOM.standard_normal(shape).astype(dtype), name)

    def value(name, rank=2):
        return helper.make_tensor_value_info(name, kind, [None] * rank)

    def branch(name, stored, inner):
        nodes = [node("MatMul", ["x", inner], [name])]
        return helper.make_graph(nodes, name, [], [value(name)], stored)

    shapes = {
        **dict.fromkeys(("plain", "gemm", "scaled", "outer", "shown"), (96, 33)),
        **dict.fromkeys(("gemm_t", "table", "tied", "left"), (33, 96)),
        "square": (96, 96),
        "ragged": (33, 35),
        "filters": (15, 32, 3, 3),
        "stem": (41, 3, 3, 3),
        "stack": (2, 96, 33),
        "bias": (1, 33),
    }
    nodes = [
        node("MatMul", ["x", "plain"], ["y_plain"]),
        node("MatMul", ["x", "plain"], ["y_again"]),
        node("Gemm", ["x", "gemm", "bias"], ["y_gemm"]),
        node("Gemm", ["x", "gemm_t", "bias"], ["y_gemm_t"], transB=1),
        node("Gemm", ["x", "scaled", "bias"], ["y_scaled"], alpha=0.5, beta=2.0),
        node("Gather", ["table", "ids"], ["y_table"]),
        node("Gather", ["tied", "ids"], ["rows"]),
        node("Transpose", ["tied"], ["head"], perm=[1, 0]),
        node("MatMul", ["rows", "head"], ["y_tied"]),
        node("Transpose", ["x"], ["columns"], perm=[1, 0]),
        node("MatMul", ["left", "columns"], ["y_left"]),
        node("MatMul", ["x", "square"], ["half"]),
        node("Gemm", ["half", "square", "x"], ["y_square"], transB=1),
        node("MatMul", ["y_plain", "ragged"], ["y_ragged"]),
        node("MatMul", ["x", "shown"], ["y_shown"]),
        node("Constant", [], ["constant"], value=weight("", 96, 33)),
        node("MatMul", ["x", "constant"], ["y_constant"]),
        node(
            "If",
            ["flag"],
            ["y_branch"],
            then_branch=branch("then", [], "outer"),
            else_branch=branch(
                "else", *([[weight("own", 96, 33)], "own"], [[], "outer"])[ir_version < 4]
            ),
        ),
        node("MatMul", ["x", "stack"], ["stacked"]),
        node("Conv", ["wide", "filters"], ["filtered"]),
        node("Conv", ["picture", "stem"], ["stemmed"]),
    ]
    feed = {
        "x": RANDOM.standard_normal((3, 96)).astype(dtype),
        "wide": RANDOM.standard_normal((1, 32, 4, 4)).astype(dtype),
        "picture": RANDOM.standard_normal((1, 3, 4, 4)).astype(dtype),
        "ids": np.array([0, 32, -2]),
        "flag": np.array(opset % 2 == 0),
    }
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(data.dtype), data.shape)
        for name, data in feed.items()
    ]
    if ir_version < 4:
        inputs += [helper.make_tensor_value_info(name, kind, shapes[name]) for name in shapes]
    results = [value(one.output[0]) for one in nodes if one.output[0].startswith("y_")]
    results += [value("shown"), value("stacked", 3), value("filtered", 4), value("stemmed", 4)]
    stored = [weight(name, *shape) for name, shape in shapes.items()]
    graph = helper.make_graph(nodes, "awkward", inputs, results, stored)
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version), feed


def awkward_graphs(bench):
    columns = [
        "Opset",
        "Type",
        "Written as",
        "Quantized",
        "From our values",
        "Optimised",
        "Reopened",
    ]
    table = Table("Shared weights, subgraphs and transposes, under ten schemes", columns)
    groups = "b16", "b32", "row"
    schemes = [f"{name}:{group}" for name in ("int4", "uint4", "uint8") for group in groups]
    schemes.append("int8:tensor")
    for opset, ir_version, dtype, name in (
        (8, 3, np.float32, "out.onnx"),
        (11, 6, np.float32, "folder/"),
        (14, 7, np.float16, "out.onnx"),
        (17, 8, np.float32, "out.onnx"),
        (21, 10, np.float32, "out.onnx"),
        (22, 10, np.float16, "folder/"),
    ):
        model, feed = awkward_graph(opset, ir_version, dtype)
        source = bench.scratch / f"opset{opset}" / "model.onnx"
        source.parent.mkdir()
        onnx.save(model, source, save_as_external_data=opset in (11, 21, 22))
        counts, offs, optimiseds, reopened = set(), [], [], True
        for scheme in schemes:
            count, path, off, optimised, _ = trial(bench, source, feed, scheme, name)
            counts.add(count)
            offs.append(off)
            optimiseds.append(optimised)
            planned = bench.cli("analyze", source, "--target=onnx", "--scheme", scheme)["total"]
            compared = bench.cli("compare", source, path)["total"]
            reopened &= abs(compared["sqnr_db"] - planned["sqnr_db"]) < 1e-3
        limit = 1e-5 if dtype == np.float32 else 2e-3
        off, optimised = np.max(offs), np.max(optimiseds)
        cells = dtype.__name__, name, f"{min(counts)} to {max(counts)}", f"{off:.1g}"
        passed = off < limit and optimised < 0.02 and reopened and min(counts) >= 12
        table.add(opset, *cells, f"{optimised:.1g}", reopened, passed=passed)
    return table


def their_blocks(source, path, bits, symmetric):
    config = DefaultWeightOnlyQuantConfig(32, symmetric, bits=bits)
    quantizer = MatMulNBitsQuantizer(onnx.load(source), bits=bits, algo_config=config)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


def their_channels(source, path):
    products = {"op_types_to_quantize": ["MatMul"], "extra_options": {"MatMulConstBOnly": True}}
    quantize_dynamic(source, path, per_channel=True, weight_type=QuantType.QInt8, **products)


def with_values(source, values):
    model = onnx.load(source)
    for tensor in model.graph.initializer:
        if tensor.name in values:
            tensor.CopyFrom(numpy_helper.from_array(values[tensor.name], tensor.name))
    return model.SerializeToString()


def our_reading(bench, quantized):
    decoded = bench.scratch / "decoded.safetensors"
    bench.cli("decode", quantized, "-o", decoded, "--force")
    return load_file(decoded)


def integer_weights(quantized):
    """By ONNX's formula, since such a graph also rounds its activations as it runs."""
    stored = {
        one.name: numpy_helper.to_array(one) for one in onnx.load(quantized).graph.initializer
    }
    names = [name.removesuffix("_quantized") for name in stored if name.endswith("_quantized")]
    return {
        name: (stored[f"{name}_quantized"].astype(np.float32) - stored[f"{name}_zero_point"])
        * stored[f"{name}_scale"]
        for name in names
    }


def rivals(bench, minilm):
    columns = ["Its quantizer", "Its dB", "Our scheme", "Our dB", "With `search`", "Size", "Read"]
    table = Table("MiniLM's 36 products against ONNX Runtime's quantizers", columns)
    tokens = RANDOM.integers(1000, 30000, (1, 16))
    feed = {"input_ids": tokens, "attention_mask": tokens * 0 + 1, "token_type_ids": tokens * 0}
    theirs = bench.scratch / "theirs.onnx"
    for title, scheme, write in (
        ("4 bits, symmetric", "int4", lambda: their_blocks(minilm, theirs, 4, True)),
        ("4 bits", "uint4:b32", lambda: their_blocks(minilm, theirs, 4, False)),
        ("8 bits, symmetric", "int8", lambda: their_blocks(minilm, theirs, 8, True)),
        ("8 bits by channel", "int8:row", lambda: their_channels(minilm, theirs)),
    ):
        write()
        figures = []
        for name in (f"{scheme}:search", scheme):
            recipe = recipe_file(bench, name, {"embeddings.*": "keep"})
            ours = bench.export(minilm, "ours.onnx", "--recipe", recipe)
            figures.append(bench.cli("compare", minilm, ours)["total"]["sqnr_db"])
        its = bench.cli("compare", minilm, theirs)["total"]["sqnr_db"]
        share = ours.stat().st_size / theirs.stat().st_size
        exact = with_values(minilm, integer_weights(theirs)) if scheme == "int8:row" else theirs
        read = with_values(minilm, our_reading(bench, theirs))
        off = distance(outputs(read, feed), outputs(exact, feed))
        cells = f"{its:.3f}", f"`{scheme}`", f"{figures[1]:.3f}", f"{figures[0]:.3f}"
        passed = min(figures) > its - 1e-3 and share < 1.001 and off < 1e-5
        table.add(title, *cells, f"{share:.4f}", f"{off:.1g}", passed=passed)
    return table


def run(bench):
    logging.disable(logging.WARNING)
    yield awkward_graphs(bench)
    minilm = bench.scratch / "minilm.onnx"  # The onnx package refuses the cache's links.
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), minilm)
    yield real_models(bench, minilm)
    yield rivals(bench, minilm)
