"""XGBoost loads our exports, and predicts what walking the trees with our decoded leaves gives."""

import json

import numpy as np
import xgboost
from bench import Table
from safetensors.numpy import load_file

MODELS = {
    "Regression": {},
    "Three classes": {"objective": "multi:softprob", "num_class": 3},
    "Categories": {"max_cat_to_onehot": 1},
    "DART": {"booster": "dart", "rate_drop": 0.2},
    "Vector leaves": {"multi_strategy": "multi_output_tree"},
}


def data_for(title):
    random = np.random.default_rng(0)
    features = random.normal(size=(500, 6))
    features[:, 5] = random.integers(0, 6, 500)
    labels = features[:, 0] * features[:, 1] + np.sin(2 * features[:, 5])
    features[::17, 0] = np.nan
    if title == "Three classes":
        labels = np.digitize(labels, [-0.5, 0.5])
    if title == "Vector leaves":
        labels = np.stack([labels, features[:, 2]], axis=1)
    types = ["q"] * 5 + ["c" if title == "Categories" else "q"]
    return xgboost.DMatrix(features, labels, feature_types=types, enable_categorical=True)


def sum_of_leaves(booster, data, leaves):
    """For each row and output, from leaves that lie tree after tree in the order of the nodes."""
    root = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    model = root.get("gbtree", root)["model"]
    factors = root.get("weight_drop") or model.get("weight_drop") or [1] * len(model["trees"])
    reached = booster.predict(data, pred_leaf=True).astype(int)
    total = np.zeros((data.num_row(), 3))
    for number, tree in enumerate(model["trees"]):
        is_leaf = np.array(tree["left_children"]) == -1
        width = max(int(tree["tree_param"]["size_leaf_vector"]), 1)
        own, leaves = np.split(leaves, [is_leaf.sum() * width])
        values = own.reshape(-1, width)[(np.cumsum(is_leaf) - 1)[reached[:, number]]]
        first = model["tree_info"][number]
        total[:, first : first + width] += factors[number] * values
    assert leaves.size == 0
    return total


def leaves_of(bench, path):
    bench.cli("decode", path, "-o", bench.scratch / "decoded.safetensors", "--force")
    return load_file(bench.scratch / "decoded.safetensors")["leaf_values"].astype(np.float64)


def run(bench):
    columns = ["Model", "Forms", "From our values", "From the original"]
    table = Table("XGBoost with `int4`: largest difference of a margin", columns)
    for title, parameters in MODELS.items():
        data = data_for(title)
        booster = xgboost.train({"max_depth": 4, "nthread": 1, **parameters}, data, 20)

        def margins(model, data=data):
            return model.predict(data, output_margin=True).reshape(data.num_row(), -1)

        before = margins(booster)
        off = []
        for source in (bench.scratch / "source.json", bench.scratch / "source.ubj"):
            booster.save_model(source)
            ours = leaves_of(
                bench, bench.export(source, "container.safetensors", "--scheme", "int4")
            )
            change = sum_of_leaves(booster, data, ours - leaves_of(bench, source))
            for name in ("export.json", "export.ubj"):
                path = bench.export(source, name, "--format", "xgboost", "--scheme", "int4")
                after = margins(xgboost.Booster(model_file=path))
                off.append(np.abs(after - before - change[:, : before.shape[1]]).max())
        moved = np.abs(after - before).max()
        # XGBoost sums in float32.
        passed = np.max(off) < 1e-5 and moved > 1e-3
        table.add(
            title, "JSON and UBJSON to both", f"{np.max(off):.1e}", f"{moved:.2g}", passed=passed
        )
    yield table
