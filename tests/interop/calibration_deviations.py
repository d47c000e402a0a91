"""How far a calibration file lies from what calibration_reference.py expects."""

import numpy as np
from container import read_safetensors


def deviations(path, expected):
    """For each tensor and expert: of the importance, the Fisher diagonal, and the latter's sum."""
    _, ours = read_safetensors(path)
    found = {}
    for key, fisher in expected.items():
        name, _, kind = key.rpartition(".")
        if kind != "fisher" or not fisher.any():
            continue
        means = ours[f"{name}.in_sum2"] / ours[f"{name}.counts"]
        importance = expected.get(f"{name}.importance", means)
        for expert, (own, true) in enumerate(zip(ours[key], fisher, strict=True)):
            found[name, expert] = (
                np.abs(means[expert] / importance[expert] - 1).max(),
                np.linalg.norm(own - true) / np.linalg.norm(true),
                abs(own.sum() / true.sum() - 1),
            )
    return found
