"""Our presets against llama-quantize's, both made from our F16 GGUF."""

import llama_cpp
from bench import GPT2, SMOLLM2, Table
from texts import evaluation_text

MEASURED = ["Q4_K_M", "Q6_K", "Q8_0"]


def run(bench):
    text = evaluation_text(bench)
    columns = ["Model", "Preset", "Bytes", "llama-quantize's", "Mean KL", "llama-quantize's"]
    table = Table("Size, and divergence from F16", columns)
    for repository in (SMOLLM2, GPT2):
        name = repository.split("/")[1]
        f16 = bench.export(bench.model(repository), "f16.gguf", "--scheme", "f16")
        logits = llama_cpp.base_logits(bench, f16, text)
        for preset in MEASURED:
            files = [
                bench.export(f16, "ours.gguf", "--recipe", preset),
                llama_cpp.quantize(bench, f16, "theirs.gguf", preset),
            ]
            sizes = [file.stat().st_size for file in files]
            ours, theirs = (llama_cpp.kl_divergence(bench, file, logits) for file in files)
            cells = [*(f"{size:,}" for size in sizes), f"{ours:.5f}", f"{theirs:.5f}"]
            passed = sizes[0] <= sizes[1] and ours.no_higher_than(theirs)
            table.add(name, preset, *cells, passed=passed)
    yield table
