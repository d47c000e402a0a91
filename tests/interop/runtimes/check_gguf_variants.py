"""Architectures, rope scalings and tokenizers of which no small real model is at hand.

The models are random, and their perplexity would hardly notice a wrong rope. So the check also
compares the predictions token by token.
"""

import llama_cpp
import originals
import random_models
import torch
from bench import Table
from texts import evaluation_text

CHUNKS = 2
MOST_DIVERGENCE = 1e-4

SHORT = {"original_max_position_embeddings": 128}
YARN = {"rope_type": "yarn", "factor": 4.0, **SHORT}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LINEAR = {"rope_type": "linear", "factor": 4.0}

# A title, the model_type, the tokenizer, the rope scaling, and other settings.
VARIANTS = [
    ("Qwen2, tied", "qwen2", "qwen2", {}, {"tie_word_embeddings": True}),
    ("Qwen2, YaRN", "qwen2", "qwen2", YARN, {}),
    ("Qwen3", "qwen3", "qwen2", {}, {"head_dim": 64}),
    ("Qwen3, YaRN with a gain", "qwen3", "qwen2", {**YARN, "attention_factor": 1.3}, {}),
    ("Llama 3 rope", "llama", "llama-bpe", {**LLAMA3, **SHORT}, {"head_dim": 64}),
    ("Llama, linear rope", "llama", "smaug-bpe", LINEAR, {}),
    ("Llama, biases", "llama", "llama-bpe", {}, {"attention_bias": True, "mlp_bias": True}),
]


def compare_predictions(bench, folder, gguf, text):
    """The relative difference in perplexity, and the mean KL divergence."""
    scores, targets = map(
        torch.cat, zip(*originals.scored_logits(folder, text, CHUNKS), strict=True)
    )
    theirs = scores.double().log_softmax(-1)
    logits = llama_cpp.read_logits(llama_cpp.save_logits(bench, gguf, text, CHUNKS))
    ours = torch.from_numpy(logits).double().log_softmax(-1)
    gap = (theirs - ours).gather(1, targets[:, None]).mean().expm1()
    return gap.item(), (theirs.exp() * (theirs - ours)).sum(-1).mean().item()


def run(bench):
    text = evaluation_text(bench)
    columns = ["Model", "Texts tokenized alike", "Difference in perplexity", "Mean KL"]
    table = Table("Random models: the F16 GGUF in llama.cpp against transformers", columns)
    for number, (title, model_type, kind, rope, settings) in enumerate(VARIANTS):
        settings = settings | {
            "rope_parameters": {"rope_type": "default", "rope_theta": 5e4} | rope
        }
        folder = random_models.save(bench.scratch / str(number), model_type, settings, kind, text)
        gguf = bench.export(folder, "f16.gguf", "--scheme", "f16")

        equal, count = originals.equal_tokenizations(bench, folder, gguf, text)
        gap, divergence = compare_predictions(bench, folder, gguf, text)
        passed = equal == count and abs(gap) <= 0.005 and divergence <= MOST_DIVERGENCE
        table.add(title, f"{equal} of {count}", f"{gap:+.3%}", f"{divergence:.1e}", passed=passed)
    yield table
