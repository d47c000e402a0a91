"""Whether the predicted KL ranks recipes as the measured KL does.

The recipes mix families of schemes by role, by depth and by tensor, at much the same size. So their
size ranks them badly, and the table shows that beside the prediction.
"""

import json
import random
import re
import statistics

from bench import GPT2, SMOLLM2, Table
from texts import evaluation_text

MODELS = (SMOLLM2, "HuggingFaceTB/SmolLM2-360M-Instruct", GPT2)
UNIFORM = ["int4", "nf4", "kbit4:search", "mxfp4", "q5_0"]
MIXED = ["int3:search", "int4", "int4:b64:asym", "nf4", "iq4_nl", "q5_1", "kbit5", "int6", "q8_0"]
LEAST_CORRELATION = 0.95
MEMORY = ["--gpu-memory", "6GiB"]  # So that a dozen fit on one card.


def role_of(name):
    return re.sub(r"\d+", "", name)


def depth_of(name):
    """Runs of four layers, and apart from them what has no number."""
    number = re.search(r"\d+", name)
    return int(number[0]) // 4 if number else None


def recipes_for(names):
    """Twenty, by their titles."""
    recipes = {scheme: {"default": scheme} for scheme in UNIFORM}
    draws = random.Random(0)
    for title, group_of, count in (
        ("role", role_of, 7),
        ("depth", depth_of, 4),
        ("tensor", str, 4),
    ):
        for number in range(count):
            schemes = {group: draws.choice(MIXED) for group in dict.fromkeys(map(group_of, names))}
            rules = [{"match": name, "scheme": schemes[group_of(name)]} for name in names]
            recipes[f"by {title} {number + 1}"] = {"default": "keep", "rules": rules}
    return recipes


def rank_correlation(ones, others):
    """Spearman's. Equal values share the mean of their ranks."""

    def ranks(values):
        return [sum(x < value for x in values) + values.count(value) / 2 for value in values]

    return statistics.correlation(ranks(ones), ranks(others))


def trials_of(bench, repository):
    """Calibrates on the model's own text, and gives the options of each `evaluate`."""
    model, title = bench.model(repository), repository.split("/")[1]
    calibration = bench.scratch / f"{title}.calibration"
    tokens = 2048 if bench.quick else 32768
    bench.cli("calibrate", model, "-o", calibration, "--tokens", tokens, "--gpu-memory", "16GiB")
    tensors = bench.cli("analyze", model, "--scheme", "int8", *MEMORY)["tensors"]
    names = [tensor["name"] for tensor in tensors if tensor["scheme"] != "keep"]
    trials = []
    for name, recipe in recipes_for(names).items():
        path = bench.scratch / f"{title} {name}.json"
        path.write_text(json.dumps({"version": 1} | recipe))
        trials.append(
            (
                title,
                name,
                [model, "--recipe", path, "--calibration", calibration, "--rounding", "nearest"],
            )
        )
    return trials


def run(bench):
    scoring = ["--text", evaluation_text(bench), "--tokens", 512 if bench.quick else 4096, *MEMORY]
    models = MODELS[:1] if bench.quick else MODELS
    trials = [trial for own in bench.in_parallel(trials_of, models, 3) for trial in own]
    reports = bench.in_parallel(lambda own, one: own.cli("evaluate", *one[2], *scoring), trials, 12)

    each = Table("Predicted and measured KL", ["Model", "Recipe", "Bits", "Predicted", "Measured"])
    figures = {}
    for (title, name, _), report in zip(trials, reports, strict=True):
        total, kl = report["total"], report["quality"]["kl"]
        bits, predicted = total["bits_per_weight"], total["predicted_kl"]
        each.add(title, name, f"{bits:.2f}", f"{predicted:.4f}", f"{kl:.4f}", passed=None)
        row = kl, -bits, -total["sqnr_db"], total["weighted_error"], predicted
        figures.setdefault(title, []).append(row)
    yield each

    guesses = ["Size", "SQNR", "Weighted error", "Predicted KL"]
    table = Table("Rank correlation with the KL", ["Model", *guesses, "Measured / predicted"])
    for title, rows in figures.items():
        kls, *columns = map(list, zip(*rows, strict=True))
        correlations = [rank_correlation(kls, column) for column in columns]
        ratios = [kl / predicted for kl, predicted in zip(kls, columns[-1], strict=True)]
        table.add(
            title,
            *(f"{correlation:.3f}" for correlation in correlations),
            f"{min(ratios):.2f} to {max(ratios):.2f}",
            passed=correlations[-1] >= LEAST_CORRELATION,
        )
    yield table
