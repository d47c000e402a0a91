"""Writes the files of this folder with the real libraries, and what those read back.

The values of NAME go to expected/NAME.safetensors. Needs torch, onnx, xgboost and safetensors.
"""

import argparse
import collections
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import onnx
import torch
import xgboost
from onnx import helper, numpy_helper
from safetensors.torch import save_file

FOLDER = Path(__file__).parent
RANDOM = np.random.default_rng(4)


def target(name):
    path = FOLDER / name
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def expect(name, tensors):
    plain = {
        key: torch.as_tensor(value).detach().contiguous().clone() for key, value in tensors.items()
    }
    save_file(plain, target(f"expected/{name}.safetensors"))


def save_torch(name, value, tensors, **options):
    torch.save(value, target(name), **options)
    expect(name, tensors)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(5, 3)
        self.rnn = torch.nn.GRU(3, 3)
        self.head = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.Linear(3, 5))
        self.head[1].weight = self.embed.weight
        self.register_buffer("steps", torch.arange(3))

    def forward(self, ids):
        return self.head(self.rnn(self.embed(ids))[0])


class Tagged(torch.Tensor):
    pass


def write_torch():
    net = Net()
    state = net.state_dict()
    # Both TorchScript and the legacy form embed PyTorch's own source text, which is left out.
    with (
        zipfile.ZipFile(io.BytesIO(torch.jit.script(net).save_to_buffer())) as whole,
        zipfile.ZipFile(target("pytorch/script.pt"), "w") as script,
    ):
        for member in whole.infolist():
            if "/code/" not in member.filename:
                script.writestr(member, whole.read(member))
    torch.serialization.get_source_lines_and_file = lambda _: (["source"], 0, "file")
    expect("pytorch/script.pt", state)

    traced = torch.fx.symbolic_trace(net)
    save_torch("pytorch/traced.pt", traced, traced.state_dict())

    net.register_buffer("cache", torch.ones(2), persistent=False)
    net.parent = [net]
    legacy = {"_use_new_zipfile_serialization": False}
    save_torch("pytorch/module_legacy.pth", net, state, **legacy)
    save_torch("pytorch/module_protocol5.pt", net, state, pickle_protocol=5)
    save_torch("pytorch/protocol4_legacy.pth", state, state, pickle_protocol=4, **legacy)
    save_torch("pytorch/protocol1.pt", state, state, pickle_protocol=1)
    wrapped = {f"net.{key}": value for key, value in state.items()}
    save_torch("pytorch/wrapped.pt", argparse.Namespace(net=net), wrapped)

    matrix = torch.randn(6, 4)
    save_torch("pytorch/bare.pt", matrix.T, {"bare": matrix.T})
    types = {
        "e5m2": matrix.to(torch.float8_e5m2)[1:].T,
        "uint16": torch.arange(6).to(torch.uint16)[2:],
        "int8": torch.arange(-3, 3).to(torch.int8),
        "complex": torch.view_as_complex(matrix.reshape(6, 2, 2).clone()).T,
    }
    save_torch("pytorch/types.pt", types, types)

    parameter = torch.nn.Parameter(matrix[0])
    parameter.note = "with state"
    mixed = {
        "pair": (matrix[1], [None, matrix[2]]),
        "by_number": collections.defaultdict(list, {-7: matrix[3], 2**40: matrix[4]}),
        "parameter": parameter,
        "subclass": matrix[5].as_subclass(Tagged),
        "unknown": argparse.Namespace(hidden=matrix),
        "array": RANDOM.random(700),
        "meta": torch.empty(3, device="meta"),
    }
    mixed["cycle"] = mixed
    names = ["parameter", "pair.0", "pair.1.1", "by_number.-7", f"by_number.{2**40}", "subclass"]
    save_torch("pytorch/mixed.pt", mixed, dict(zip(names, matrix, strict=True)))

    # What torch.save writes for a tensor on a GPU differs only in this tag.
    torch.serialization.register_package(0, lambda _: "cuda:1", lambda *_: None)
    save_torch("pytorch/from_gpu.pt", state, state)

    weight_map = {key: f"pytorch_model-0000{i % 2 + 1}-of-00002.bin" for i, key in enumerate(state)}
    for shard in set(weight_map.values()):
        part = {key: state[key] for key in state if weight_map[key] == shard}
        torch.save(part, target(f"pytorch/sharded/{shard}"))
    index = "pytorch/sharded/pytorch_model.bin.index.json"
    target(index).write_text(json.dumps({"weight_map": weight_map}))
    expect(index, state)

    # As a big-endian machine would have written it, and then repacked with compression.
    name = "pytorch/big_endian.pt"
    with (
        zipfile.ZipFile(target("pytorch/bare.pt")) as little,
        zipfile.ZipFile(target(name), "w", zipfile.ZIP_DEFLATED) as big,
    ):
        for member in little.namelist():
            data = little.read(member)
            if "/data/" in member:
                data = np.frombuffer(data, "<f4").astype(">f4").tobytes()
            big.writestr(member, b"big" if member.endswith("byteorder") else data)
    expect(name, {"big_endian": torch.load(target(name))})


def write_numpy():
    cube = RANDOM.standard_normal((2, 3, 4))
    arrays = {
        "fortran": np.asfortranarray(cube).astype(">f2"),
        "complex": (cube + 2j * cube).astype(">c8"),
        "flags": cube > 0,
        "empty": np.zeros((0, 3), "f4", order="F"),
        "é": np.arange(-2, 3, dtype=">i2"),
    }
    np.savez_compressed(target("numpy/mixed.npz"), **arrays)
    native = {key: value.astype(value.dtype.newbyteorder("=")) for key, value in arrays.items()}
    expect("numpy/mixed.npz", native)


def write_onnx():
    def typed(name, values):
        kind = helper.np_dtype_to_tensor_dtype(values.dtype)
        return helper.make_tensor(name, kind, values.shape, values.flatten().tolist())

    def constant(name, **value):
        return helper.make_node("Constant", [], [name], **value)

    def graph(nodes, initializers):
        return helper.make_graph(nodes, "graph", [], [], initializers)

    kinds = ["int8", "uint16", "int32", "int64", "uint32", "uint64", "bool", "float16", "float64"]
    values = {kind: np.arange(-3, 3).reshape(2, 3).astype(kind) for kind in kinds}
    first, second, deep = RANDOM.standard_normal((3, 2, 2), "f4")
    loop = helper.make_node(
        "Loop", [], [], body=graph([constant("deep", value=typed("x", deep))], [])
    )
    branches = helper.make_node(
        "If",
        ["condition"],
        [],
        else_branch=graph([loop], [numpy_helper.from_array(first, "w")]),
        then_branch=graph([], [typed("w", second)]),
    )
    nodes = [
        branches,
        constant("floats", value_floats=[1.5, -2.0, 0.25]),
        constant("ints", value_ints=[-1, 2**40]),
        constant("zero", value_int=0),
    ]
    model = helper.make_model(graph(nodes, [typed(*pair) for pair in values.items()]))
    onnx.save(model, target("onnx/nested.onnx"))
    values |= {"w": first, "w#2": second, "deep": deep, "zero": np.array(0)}
    values |= {"floats": np.array([1.5, -2.0, 0.25], "f4"), "ints": np.array([-1, 2**40])}
    expect("onnx/nested.onnx", values)


def write_xgboost():
    inputs = RANDOM.integers(0, 5, (60, 2)).astype("f4")
    labels = np.stack([inputs[:, 0] % 2 + inputs[:, 1] / 3, inputs[:, 1] % 3], axis=1)
    categories = {"feature_types": ["c", "q"], "enable_categorical": True}
    cases = {
        "dart": ({"booster": "dart"}, xgboost.DMatrix(inputs, labels[:, 0])),
        "categorical": (
            {"max_cat_to_onehot": 1},
            xgboost.DMatrix(inputs, labels[:, 0], **categories),
        ),
        "vector_leaves": ({"multi_strategy": "multi_output_tree"}, xgboost.DMatrix(inputs, labels)),
    }
    for name, (options, data) in cases.items():
        booster = xgboost.train({"max_depth": 2, **options}, data, 2)
        gbm = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
        leaves, thresholds = [], []
        for tree in gbm.get("gbtree", gbm)["model"]["trees"]:
            is_leaf = np.array(tree["left_children"]) == -1
            conditions = np.array(tree["split_conditions"], "f4")
            thresholds.append(conditions[~is_leaf])
            if name == "vector_leaves":
                vectors = np.array(tree["base_weights"], "f4").reshape(len(is_leaf), -1)
                leaves.append(vectors[is_leaf].flatten())
            else:
                leaves.append(conditions[is_leaf])
        tensors = {
            "leaf_values": np.concatenate(leaves),
            "split_thresholds": np.concatenate(thresholds),
        }
        for path in (f"xgboost/{name}.json", f"xgboost/{name}.ubj"):
            booster.save_model(target(path))
            expect(path, tensors)


if __name__ == "__main__":
    torch.manual_seed(4)
    write_torch()
    write_numpy()
    write_onnx()
    write_xgboost()
