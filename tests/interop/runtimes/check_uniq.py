"""Uni-Quant's own reader gives back our values from each archive that we agree to write."""

import re

import keras
import numpy as np
import uniq_reader
from bench import Table
from check_keras import decoded_weights
from huggingface_hub import hf_hub_download
from keras import layers
from safetensors.numpy import load_file

SHAPE = (8, 6, 4)
# A layer on an image, and the words of its refusal.
ODD_LAYERS = [
    (lambda: [layers.Reshape((8, 24)), layers.GRU(24)], "is a GRU"),
    (lambda: [layers.Conv2D(40, 3, use_bias=False)], "has no bias"),
    (lambda: [layers.Conv2D(40, 3, groups=2)], "is a grouped convolution"),
    (lambda: [layers.BatchNormalization(axis=1)], "other axes than the last"),
    (lambda: [layers.BatchNormalization(scale=False)], "no gamma or no beta"),
    (lambda: [layers.LayerNormalization(axis=(1, 2))], "other axes than the last"),
    (lambda: [layers.Dense(40)], "more than two axes"),
    (lambda: [layers.Lambda(lambda x: 2 * x), layers.Conv2D(40, 3)], "code of your own"),
    (lambda: [layers.Conv2D(40, 3, activation=lambda x: 2 * x)], "code of your own"),
]


def chain(stack, sequential=False):
    if sequential:
        model = keras.Sequential([keras.Input(SHAPE), *stack])
    else:
        flow = start = keras.Input(SHAPE)
        for layer in stack:
            flow = layer(flow)
        model = keras.Model(start, flow)
    random = np.random.default_rng(0)
    for weight in model.weights:
        low = 0.5 if weight.name == "moving_variance" else -1
        weight.assign(random.uniform(low, 1, weight.shape) / (1 if len(weight.shape) == 1 else 8))
    return model


def own_loss(expected, actual):
    return keras.ops.abs(expected - actual)


def usual_layers():
    return [
        layers.Conv2D(40, 3, activation="relu"),
        layers.BatchNormalization(),
        layers.Reshape((24, 40)),
        layers.Conv1D(33, 3, activation="relu"),
        layers.GlobalAveragePooling1D(),
        layers.LayerNormalization(),
        layers.Dense(64, activation="relu", name="dense_1"),
        layers.Dense(4, name="dense"),
    ]


def resnet18():
    """timm's weights, with a bias of zeros in each convolution, as Uni-Quant needs one."""
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))

    def normalized(flow, convolution, norm, stride=1):
        kernel = weights[convolution + ".weight"].transpose(2, 3, 1, 0)
        size, filters = kernel.shape[0], kernel.shape[-1]
        first = layers.Conv2D(filters, size, stride)
        second = layers.BatchNormalization(epsilon=1e-5)
        flow = second(first(layers.ZeroPadding2D(size // 2)(flow)))
        first.set_weights([kernel, np.zeros(filters)])
        parts = ("weight", "bias", "running_mean", "running_var")
        second.set_weights([weights[f"{norm}.{part}"] for part in parts])
        return flow

    start = keras.Input((128, 128, 3))
    flow = layers.ZeroPadding2D(1)(layers.ReLU()(normalized(start, "conv1", "bn1", 2)))
    flow = layers.MaxPooling2D(3, 2)(flow)
    for block in (f"layer{stage}.{index}." for stage in range(1, 5) for index in range(2)):
        narrows = block + "downsample.0.weight" in weights
        inner = layers.ReLU()(normalized(flow, block + "conv1", block + "bn1", 1 + narrows))
        inner = normalized(inner, block + "conv2", block + "bn2")
        if narrows:
            flow = normalized(flow, block + "downsample.0", block + "downsample.1", 2)
        flow = layers.ReLU()(layers.Add()([flow, inner]))
    head = layers.Dense(1000)
    model = keras.Model(start, head(layers.GlobalAveragePooling2D()(flow)))
    head.set_weights([weights["fc.weight"].T, weights["fc.bias"]])
    return model


def refusal_of(bench, source, scheme):
    try:
        bench.export(source, "export.uniq", "--scheme", scheme)
    except RuntimeError as error:
        return str(error).splitlines()[-1]
    return ""


def read_back(bench, read):
    inputs = np.random.default_rng(0).normal(size=(16, *SHAPE)).astype(np.float32)
    table = Table("Uni-Quant: its reader", ["Source", "Scheme", "Equal", "From our values"])
    for sequential in (False, True):
        for extension, scheme, pack in [
            (".keras", "uniquant4", 32),
            (".keras", "uniquant4:b6", 6),
            (".h5", "uniquant8:b16:search", 16),
        ]:
            model = chain(usual_layers(), sequential)
            model.compile("sgd", own_loss)
            source = bench.scratch / ("source" + extension)
            model.save(source)
            ours = decoded_weights(bench, source, model, scheme, lambda w, n=pack: w.shape[-1] < n)
            model.set_weights(ours)
            loaded = read(bench.export(source, "export.uniq", "--scheme", scheme))
            equal = sum(map(np.array_equal, loaded.get_weights(), ours))
            off = np.abs(loaded.predict(inputs, verbose=0) - model.predict(inputs, verbose=0)).max()
            table.add(
                f"{type(model).__name__}, `{extension}`",
                f"`{scheme}`",
                f"{equal} of {len(ours)}",
                f"{off:.2g}",
                passed=equal == len(ours) and off == 0,
            )
    return table


def refusals(bench):
    table = Table("Uni-Quant: what its reader would get wrong", ["Expected", "Refused so"])
    source = bench.scratch / "odd.keras"
    for stack, words in ODD_LAYERS:
        chain(stack()).save(source)
        refused = words in refusal_of(bench, source, "uniquant8")
        table.add(words, refused, passed=refused)
    return table


def variances(bench):
    table = Table("Uni-Quant: ResNet-18", ["Scheme", "Outcome"])
    model, source = resnet18(), bench.scratch / "resnet.keras"
    model.save(source)
    for scheme in ("uniquant4", "uniquant8"):
        message = refusal_of(bench, source, scheme)
        lost = re.search(r"[\d,]+ positive variances would become zero", message)
        table.add(f"`{scheme}`", f"Refused: {lost[0]}" if lost else message, passed=lost)

    # The way round that the refusal gives.
    coarse = np.random.default_rng(0).normal(size=(8, 8, 8, 3))
    images = np.float32(coarse.repeat(16, 1).repeat(16, 2))
    options = ["--format", "simulated", "--scheme", "int8"]
    loaded = keras.saving.load_model(bench.export(source, "simulated.keras", *options))
    before, after = (each.predict(images, verbose=0).argmax(1) for each in (model, loaded))
    same = int((before == after).sum())
    table.add("`int8`, simulated", f"The same class for {same} of 8 patterns", passed=same >= 7)
    return table


def run(bench):
    read = uniq_reader.reader(bench.scratch)
    yield read_back(bench, read)
    yield refusals(bench)
    yield variances(bench)
