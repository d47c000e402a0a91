"""Planned GGUF files against llama-quantize's mixtures of the same size and importance matrix."""

import llama_cpp
from bench import GPT2, SMOLLM2, Table
from texts import calibration_text, evaluation_text

PRESETS = ["Q3_K_M", "Q4_K_M"]
LEAST_GAIN = 0.15


def compare(bench, repository, table):
    model = bench.model(repository)
    base = bench.export(model, "f16.gguf", "--scheme", "f16")
    imatrix = llama_cpp.imatrix(bench, base, "imatrix.gguf", calibration_text(bench))
    logits = llama_cpp.base_logits(bench, base, evaluation_text(bench))
    recipe = bench.scratch / "plan.json"
    # Both start from the same file.
    for preset in PRESETS:
        theirs = llama_cpp.quantize(bench, base, "theirs.gguf", preset, "--imatrix", imatrix)
        budget = theirs.stat().st_size
        options = ["--size", budget, "--target", "gguf", "--imatrix", imatrix]
        bench.cli("plan", base, "-o", recipe, "--force", *options)
        ours = bench.export(base, "ours.gguf", "--recipe", recipe, "--imatrix", imatrix)

        their_kl, our_kl = (llama_cpp.kl_divergence(bench, file, logits) for file in (theirs, ours))
        gain = 1 - our_kl.mean / their_kl.mean
        table.add(
            repository.split("/")[1],
            preset,
            f"{budget:,}",
            f"{ours.stat().st_size:,}",
            f"{their_kl:.4f}",
            f"{our_kl:.4f}",
            f"{gain:.0%}",
            passed=ours.stat().st_size <= budget and gain >= LEAST_GAIN,
        )


def run(bench):
    columns = ["Model", "Preset", "Their bytes", "Our bytes", "Their KL", "Our KL", "Lower by"]
    table = Table("The planner against llama-quantize", columns)
    for repository in (SMOLLM2, GPT2):
        compare(bench, repository, table)
    yield table
