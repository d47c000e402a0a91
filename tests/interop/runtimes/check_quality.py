"""The divergence that `evaluate` gives, beside that of an export in two other programs."""

import sys

import llama_cpp
from bench import GPT2, ROOT, SMOLLM2, Table
from texts import evaluation_text

sys.path.append(str(ROOT / "tests/interop"))
from runner_reference import figures_of

CHUNKS = 4
TOKENS = CHUNKS * llama_cpp.CONTEXT
MODELS = (SMOLLM2, "HuggingFaceTB/SmolLM2-360M-Instruct", GPT2)


def run(bench):
    columns = ["Model", "Weights", "Reference", "Its KL", "Our KL", "Difference"]
    table = Table("Mean KL divergence of `evaluate`", columns)
    text = evaluation_text(bench)
    for repository in MODELS[:1] if bench.quick else MODELS:
        model = bench.model(repository)

        def add(weights, reference, theirs, limit, *options, model=model, name=repository):
            report = bench.cli("evaluate", model, "--text", text, "--tokens", TOKENS, *options)
            ours = report["quality"]["kl"]
            cells = f"{theirs:.5f}", f"{ours:.5f}", f"{ours / theirs - 1:+.2%}"
            table.add(
                name.split("/")[1],
                weights,
                reference,
                *cells,
                passed=abs(ours / theirs - 1) <= limit,
            )

        simulated = bench.export(model, "simulated", "--scheme", "int4", "--format", "simulated")
        theirs = figures_of(model, simulated, text, TOKENS, llama_cpp.CONTEXT)["kl"]
        add("int4", "transformers", theirs, 0.02, "--scheme", "int4")

        base = bench.export(model, "f16.gguf", "--scheme", "f16")
        logits = llama_cpp.base_logits(bench, base, text, CHUNKS)
        for preset in ("Q3_K_M", "Q5_K_M"):
            gguf = bench.export(model, "preset.gguf", "--recipe", preset)
            theirs = llama_cpp.kl_divergence(bench, gguf, logits).mean
            add(preset, "llama-perplexity", theirs, 0.1, "--recipe", preset)
    yield table
