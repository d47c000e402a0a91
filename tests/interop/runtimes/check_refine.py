"""Refined GGUF files beside llama-quantize's with the same tensor types, by llama-perplexity.

The model writes its calibration text, and llama-quantize gets the importance of the same run.
"""

import os
import time
from unittest import mock

import llama_cpp
from bench import SMOLLM2, Table
from texts import evaluation_text

TOKENS = 16_384
LEAST_GAINS = {
    SMOLLM2: 0.45,
    "HuggingFaceTB/SmolLM2-360M-Instruct": 0.45,
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": 0.3,  # Choose no constant by it.
}


def compare(bench, repository, table):
    model = bench.model(repository)
    calibration, imatrix = bench.scratch / "model.calibration", bench.scratch / "imatrix.gguf"
    files = ["-o", calibration, "--save-imatrix", imatrix, "--force"]
    started = time.monotonic()
    bench.cli("calibrate", model, *files, "--tokens", TOKENS)
    calibrating = time.monotonic() - started

    base = bench.export(model, "f16.gguf", "--scheme", "f16")
    logits = llama_cpp.base_logits(bench, base, evaluation_text(bench))
    for preset in ("Q3_K_M", "Q4_K_M"):
        theirs = llama_cpp.quantize(bench, base, "theirs.gguf", preset, "--imatrix", imatrix)
        started = time.monotonic()
        with mock.patch.dict(os.environ, XDG_CACHE_HOME=str(bench.scratch)):  # It starts empty.
            options = "--recipe", preset, "--calibration", calibration
            ours = bench.export(model, "ours.gguf", *options)
        seconds = f"{calibrating:.0f} + {time.monotonic() - started:.0f}"
        kls = [llama_cpp.kl_divergence(bench, file, logits) for file in (theirs, ours)]
        gain = 1 - kls[1].mean / kls[0].mean
        cells = *(f"{kl:.4f}" for kl in kls), f"{gain:.0%}", seconds
        table.add(repository.split("/")[1], preset, *cells, passed=gain >= LEAST_GAINS[repository])


def run(bench):
    columns = ["llama-quantize", "Refined", "Lower by", "Seconds to calibrate + export"]
    table = Table("Mean KL divergence at equal bytes", ["Model", "Preset", *columns])
    for repository in list(LEAST_GAINS)[: 1 if bench.quick else None]:
        compare(bench, repository, table)
    yield table
