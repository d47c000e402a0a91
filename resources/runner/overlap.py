"""Keeps a model from being scored on the text that it was calibrated on."""

import torch
from channel import Refusal
from kind import Batch
from safetensors import safe_open

RUN_TOKENS = 16
MODULUS = (1 << 43) - 57
FACTOR = 1_000_003
MOST_SHARED = 0.1  # Unrelated texts still share licences, templates and set phrases.


def fingerprints_of(batches: list[Batch]) -> torch.Tensor:
    """A hash of each run of tokens, sorted and without repeats."""
    hashes = [torch.zeros(0, dtype=torch.int64)]
    for batch in batches:
        tokens = batch.inputs["input_ids"].cpu()
        if tokens.shape[1] < RUN_TOKENS:
            continue
        runs = torch.zeros_like(tokens[:, RUN_TOKENS - 1 :])
        for column in tokens.unfold(1, RUN_TOKENS, 1).unbind(-1):
            runs = (runs * FACTOR + column) % MODULUS
        mask = batch.inputs.get("attention_mask", torch.ones_like(tokens))
        hashes.append(runs[mask[:, RUN_TOKENS - 1 :].cpu().bool()])
    return torch.cat(hashes).unique()


def refuse_overlap(scored: list[Batch], calibration: str) -> None:
    with safe_open(calibration, "pt") as file:
        names = file.keys()
        if "fingerprints" not in names or "input_ids" not in scored[0].inputs:
            return
        known = file.get_tensor("fingerprints")
    runs = fingerprints_of(scored)
    found = torch.searchsorted(known, runs, right=True) > torch.searchsorted(known, runs)
    if (share := found.float().mean()) > MOST_SHARED:
        raise Refusal(
            "text",
            f"shares {share:.0%} of its tokens with the text of the calibration, which would "
            "flatter the figures; score another text",
        )
