"""The divergence that a rounded KV cache adds, against llama-perplexity with -ctk and -ctv."""

import llama_cpp
from bench import SMOLLM2, Table
from texts import evaluation_text

CHUNKS = 2
TYPES = ("q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl")


def run(bench):
    table = Table(f"KL divergence of {SMOLLM2} by its cache", ["Type", "Ours", "llama.cpp"])
    model, text = bench.model(SMOLLM2), evaluation_text(bench)
    gguf = bench.export(model, "f16.gguf", "--scheme", "f16")
    logits = llama_cpp.save_logits(bench, gguf, text, CHUNKS)
    for name in TYPES:
        options = ["--text", text, "--tokens", CHUNKS * llama_cpp.CONTEXT, "--kv-type", name]
        quality = bench.cli("evaluate", model, "--scheme", "keep", *options)["quality"]
        ours = llama_cpp.Estimate(quality["kl"], quality["kl_error"])
        cache = ["-ctk", name, "-ctv", name, "-fa", "on"]
        base = ["--kl-divergence-base", logits, "--kl-divergence"]
        theirs = llama_cpp.estimate(bench, r"Mean\s+KLD:", gguf, *base, *cache)
        # The two round different noise, as llama.cpp has the keys in another order.
        passed = abs(ours.mean - theirs.mean) <= 0.2 * theirs.mean + 0.0005
        table.add(name, f"{ours:.4f}", f"{theirs:.4f}", passed=passed)
    yield table
