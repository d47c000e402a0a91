"""Planned GGUF files against llama-quantize's mixtures of the same size and importance matrix."""

import llama_cpp
from bench import DISTILGPT2, GPT2, SMOLLM2, Table
from texts import calibration_text, evaluation_text

PRESETS = ["Q3_K_M", "Q4_K_M"]


def compare(bench, repository, least_gain, table):
    """All files are made from the same 16-bit GGUF."""
    base = bench.export(bench.model(repository), "f16.gguf", "--scheme", "f16")
    imatrix = llama_cpp.imatrix(bench, base, "imatrix.gguf", calibration_text(bench))
    logits = llama_cpp.base_logits(bench, base, evaluation_text(bench))
    recipe = bench.scratch / "plan.json"
    for preset in PRESETS:
        theirs = llama_cpp.quantize(bench, base, "theirs.gguf", preset, "--imatrix", imatrix)
        budget = theirs.stat().st_size
        options = ["--size", budget, "--target", "gguf", "--imatrix", imatrix, "--no-run"]
        plan = bench.cli("plan", base, "-o", recipe, "--force", *options)["plan"]
        planned = bench.export(base, "planned.gguf", "--recipe", recipe, "--imatrix", imatrix)
        # Their mixture from our encoders tells how much of the gain is the planner's.
        same = bench.export(base, "same.gguf", "--recipe", preset, "--imatrix", imatrix)

        kls = [llama_cpp.kl_divergence(bench, file, logits) for file in (theirs, same, planned)]
        gain = 1 - kls[-1].mean / kls[0].mean
        table.add(
            repository.split("/")[1],
            preset,
            f"{budget:,}",
            f"{planned.stat().st_size:,}",
            *(f"{kl:.4f}" for kl in kls),
            f"{gain:.0%}",
            f"{plan['loss']:.4f}",
            passed=planned.stat().st_size <= budget and gain >= least_gain,
        )


def table_of(bench, repositories, least_gain):
    sizes = ["Their bytes", "Planned bytes"]
    kls = ["llama-quantize", "Our preset", "Planned", "Lower by", "Planner's loss"]
    table = Table("Mean KL divergence at llama-quantize's sizes", ["Model", "Preset", *sizes, *kls])
    for repository in repositories:
        compare(bench, repository, least_gain, table)
    return table


def run(bench):
    # DistilGPT2 is held out: choose no constant of the loss by it.
    yield table_of(bench, [SMOLLM2, GPT2, DISTILGPT2], least_gain=0.15)
