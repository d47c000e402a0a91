"""Keeps a model from being scored on what it was calibrated on."""

import hashlib
from typing import Any

import numpy
import torch
from safetensors import safe_open

RUN_TOKENS = 16
MODULUS = (1 << 43) - 57
FACTOR = 1_000_003
MOST_SHARED = 0.1  # Unrelated texts still share licences, templates and set phrases.


def fingerprints_of_tokens(tokens: list[int]) -> list[int]:
    """A rolling hash of each run of tokens, or one of them all if they are fewer than a run."""
    leaving = pow(FACTOR, RUN_TOKENS, MODULUS)
    hashes, value = [], 0
    for token, gone in zip(tokens, [0] * RUN_TOKENS + tokens, strict=False):
        hashes.append(value := (value * FACTOR + token - gone * leaving) % MODULUS)
    return hashes[RUN_TOKENS - 1 :] or hashes[-1:]


def fingerprint_of_values(values: Any) -> int:
    """Of one picture or recording, before it is padded or rounded for a batch."""
    digest = hashlib.blake2b(numpy.asarray(values).astype("<f4").tobytes(), digest_size=7)
    return int.from_bytes(digest.digest(), "little")


def distinct(fingerprints: list[int]) -> torch.Tensor:
    """Sorted."""
    return torch.tensor(fingerprints, dtype=torch.int64).unique()


def describe_overlap(scored: list[int], calibration: str, unit: str) -> str:
    """Empty where it is too small to matter."""
    with safe_open(calibration, "pt") as file:
        names = file.keys()
        if "fingerprints" not in names:
            return ""
        known = file.get_tensor("fingerprints")
    share = torch.isin(distinct(scored), known).float().mean()
    if not share > MOST_SHARED:
        return ""
    return f"shares {share:.0%} of its {unit} with the calibration, which flatters the figures"
