"""Reads a Uni-Quant archive by its description alone, sharing nothing with Quantscope's reader."""

import json
import zipfile

import numpy as np


def shapes_of(layer):
    kind, config = layer["class_name"], layer["config"]
    if kind not in ("Dense", "Conv1D", "Conv2D", "GRU", "LayerNormalization", "BatchNormalization"):
        return []
    inputs = layer["build_config"]["input_shape"][-1]
    if kind.endswith("Normalization"):
        return [(inputs,)] * (4 if kind == "BatchNormalization" else 2)
    if kind == "GRU":
        width = 3 * config["units"]
        bias = (2, width) if config["reset_after"] else (width,)
        return [(inputs, width), (config["units"], width), bias]
    outputs = config["units" if kind == "Dense" else "filters"]
    return [(*config.get("kernel_size", ()), inputs, outputs), (outputs,)]


def decode_row(stream, width, bits, pack):
    if width < pack:
        return np.frombuffer(stream.read(4 * width), ">f4").astype(np.float32)
    blocks = []
    for start in range(0, width, pack):
        count = min(pack, width - start)
        scale = np.frombuffer(stream.read(4), ">f4")[0]
        codes = np.frombuffer(stream.read((count * bits + 7) // 8), np.uint8)
        if bits == 4:
            codes = np.stack([codes >> 4, codes & 15], axis=1).ravel()[:count]
        assert codes.min() > 0, "the origin never writes code 0, and misreads it"
        blocks.append((codes.astype(np.float32) - 2 ** (bits - 1)) * scale)
    return np.concatenate(blocks)


def decode(path):
    """Gives the model's JSON and all its weights, in the order of its layers."""
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None
        assert archive.namelist() == ["model.json", "quant.json", "quant.bin"]
        assert all(member.compress_type == zipfile.ZIP_STORED for member in archive.infolist())
        settings = json.loads(archive.read("quant.json"))
        assert settings["source"] == "tf"
        bits, pack = int(settings["quant_size"]), int(settings["pack_size"])
        model = archive.read("model.json").decode()
        weights = []
        with archive.open("quant.bin") as stream:
            for layer in json.loads(model)["config"]["layers"]:
                for shape in shapes_of(layer):
                    count = int(np.prod(shape[:-1]))
                    rows = [decode_row(stream, shape[-1], bits, pack) for _ in range(count)]
                    weights.append(np.reshape(rows, shape))
            assert stream.read() == b""
    return model, weights
