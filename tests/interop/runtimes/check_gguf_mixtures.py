"""Every preset gives each tensor the type that llama-quantize gives it, and the same label."""

import llama_cpp
import random_models
from bench import Table
from texts import evaluation_text

PRESETS = ["Q3_K_M", "IQ4_XS", "Q4_K_S", "Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0"]
WIDE = {"hidden_size": 256, "num_hidden_layers": 17}
MODELS = [
    ("Llama, 4 queries a key", "llama", WIDE | {"num_key_value_heads": 1}),
    ("Llama, 80 layers, rows of 64", "llama", {"hidden_size": 64, "num_hidden_layers": 80}),
    ("Qwen2, tied, rows of 96", "qwen2", {"hidden_size": 96, "tie_word_embeddings": True}),
    ("GPT-2", "gpt2", WIDE | {"n_inner": 256}),
]


def mixture_of(bench, gguf):
    info = bench.cli("info", gguf)
    types = {tensor["name"]: tensor["dtype"] for tensor in info["tensors"]}
    return types | {"label": info["metadata"]["general.file_type"], "size": gguf.stat().st_size}


def run(bench):
    text = evaluation_text(bench)
    columns = ["Model", "Presets with the same types, label and size", "Differences"]
    table = Table("Random models: our mixtures against llama-quantize's", columns)
    for number, (title, model_type, settings) in enumerate(MODELS):
        folder = random_models.save(
            bench.scratch / str(number), model_type, settings, "qwen2", text
        )
        f16 = bench.export(folder, "f16.gguf", "--scheme", "f16")
        differences = []
        for preset in PRESETS:
            ours = mixture_of(bench, bench.export(folder, "ours.gguf", "--recipe", preset))
            theirs = mixture_of(bench, llama_cpp.quantize(bench, f16, "theirs.gguf", preset))
            if key := next((key for key in theirs if ours[key] != theirs[key]), None):
                differences.append(f"{preset}: {key} is {ours[key]}, not {theirs[key]}")
        same = f"{len(PRESETS) - len(differences)} of {len(PRESETS)}"
        table.add(title, same, "; ".join(differences), passed=not differences)
    yield table
