"""Keras loads our simulated exports of trained models.

Each must predict as the original does once it is given our decoded values, which come by way of
Quantscope's own container.
"""

import keras
import numpy as np
from bench import Table
from keras import layers
from safetensors.numpy import load_file

SHAPE = (8, 8, 3)


def trained(inputs, targets, sequential):
    keras.utils.set_random_seed(0)
    # The names run against the order, which a .keras file does not go by.
    stack = [
        layers.Conv2D(40, 3, activation="relu"),
        layers.DepthwiseConv2D(3, padding="same"),
        layers.BatchNormalization(),
        layers.Reshape((36, 40)),
        layers.Conv1D(33, 3, activation="relu"),
        layers.GRU(24),
        layers.LayerNormalization(),
        layers.Dropout(0.1),
        layers.Dense(64, activation="relu", name="dense_1"),
        layers.Dense(4, name="dense"),
    ]
    if sequential:
        model = keras.Sequential([keras.Input(SHAPE), *stack])
    else:
        flow = start = keras.Input(SHAPE)
        for layer in stack:
            flow = layer(flow)
        model = keras.Model(start, flow)
    model.compile("adam", "mse")
    model.fit(inputs, targets, epochs=3, batch_size=16, verbose=0)
    return model


def decoded_weights(bench, source, model, scheme, keeps=lambda _: False):
    """Our values for each of the model's weights, which are recognised by their original values."""

    def decode(path):
        bench.cli("decode", path, "-o", bench.scratch / "decoded.safetensors", "--force")
        return load_file(bench.scratch / "decoded.safetensors")

    names = {values.tobytes(): name for name, values in decode(source).items()}
    ours = decode(bench.export(source, "container.safetensors", "--scheme", scheme, "--all"))
    return [w if keeps(w) else ours[names[w.tobytes()]] for w in model.get_weights()]


def run(bench):
    inputs = np.random.default_rng(0).normal(size=(64, *SHAPE)).astype(np.float32)
    targets = inputs[:, :2, :2, 0].reshape(-1, 4)
    columns = ["Source", "Scheme", "Equal", "From our values", "From the original"]
    table = Table("Keras: largest difference of a prediction", columns)
    for sequential in (False, True):
        model = trained(inputs, targets, sequential)
        originals, before = model.get_weights(), model.predict(inputs, verbose=0)
        for extension, scheme in [(".keras", "int8"), (".h5", "int6:asym"), (".h5", "uniquant8")]:
            source = bench.scratch / ("source" + extension)
            model.set_weights(originals)
            model.save(source)
            ours = decoded_weights(bench, source, model, scheme)
            model.set_weights(ours)

            options = ["--format", "simulated", "--scheme", scheme, "--all"]
            path = bench.export(source, "export" + extension, *options)
            loaded = keras.saving.load_model(path, compile=False)
            equal = sum(
                np.array_equal(*pair) for pair in zip(loaded.get_weights(), ours, strict=True)
            )
            predicted = loaded.predict(inputs, verbose=0)
            off = np.abs(predicted - model.predict(inputs, verbose=0)).max()
            moved = np.abs(predicted - before).max()
            table.add(
                f"{type(model).__name__}, `{extension}`",
                f"`{scheme}`",
                f"{equal} of {len(ours)}",
                f"{off:.2g}",
                f"{moved:.2g}",
                passed=equal == len(ours) and off == 0 and moved > 0,
            )
    yield table
