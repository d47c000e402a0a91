"""Keras loads our exports of trained models with all six of Uni-Quant's layer classes.

Each must predict as the original does once it is given our decoded values, which come by way of
Quantscope's own container.
"""

import keras
import numpy as np
import uniq_decoder
from bench import Table
from keras import layers
from safetensors.numpy import load_file

SHAPE = (8, 8, 3)


def trained(inputs, targets, sequential):
    keras.utils.set_random_seed(0)
    # The names run against the order, which a .keras file does not go by.
    stack = [
        layers.Conv2D(40, 3, activation="relu"),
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


def decoded_weights(bench, source, model, scheme, keeps):
    """Our values for each of the model's weights, which are recognised by their original values."""

    def decode(path):
        bench.cli("decode", path, "-o", bench.scratch / "decoded.safetensors", "--force")
        return load_file(bench.scratch / "decoded.safetensors")

    names = {values.tobytes(): name for name, values in decode(source).items()}
    ours = decode(bench.export(source, "container.safetensors", "--scheme", scheme, "--all"))
    return [w if keeps(w) else ours[names[w.tobytes()]] for w in model.get_weights()]


def load_uniq(path):
    text, weights = uniq_decoder.decode(path)
    model = keras.models.model_from_json(text)
    model.set_weights(weights)
    return model


def run(bench):
    inputs = np.random.default_rng(0).normal(size=(64, *SHAPE)).astype(np.float32)
    targets = inputs[:, :2, :2, 0].reshape(-1, 4)
    columns = ["Source", "Target", "Scheme", "Equal", "From our values", "From the original"]
    table = Table("Keras: largest difference of a prediction", columns)
    for sequential in (False, True):
        model = trained(inputs, targets, sequential)
        originals, before = model.get_weights(), model.predict(inputs, verbose=0)
        for extension, target, scheme, pack in [
            (".keras", "uniq", "uniquant4", 32),
            (".h5", "uniq", "uniquant8:b16:search", 16),
            (".keras", "simulated", "int8", 0),
            (".h5", "simulated", "int6:asym", 0),
        ]:
            source = bench.scratch / ("source" + extension)
            model.set_weights(originals)
            model.save(source)
            ours = decoded_weights(bench, source, model, scheme, lambda w, n=pack: w.shape[-1] < n)
            model.set_weights(ours)

            name = "export" + (".uniq" if target == "uniq" else extension)
            path = bench.export(source, name, "--format", target, "--scheme", scheme, "--all")
            loaded = (
                load_uniq(path)
                if target == "uniq"
                else keras.saving.load_model(path, compile=False)
            )
            equal = sum(
                np.array_equal(*pair) for pair in zip(loaded.get_weights(), ours, strict=True)
            )
            predicted = loaded.predict(inputs, verbose=0)
            off = np.abs(predicted - model.predict(inputs, verbose=0)).max()
            moved = np.abs(predicted - before).max()
            table.add(
                f"{type(model).__name__}, `{extension}`",
                f"`{target}`",
                f"`{scheme}`",
                f"{equal} of {len(ours)}",
                f"{off:.2g}",
                f"{moved:.2g}",
                passed=equal == len(ours) and off == 0 and moved > 0,
            )
    yield table
