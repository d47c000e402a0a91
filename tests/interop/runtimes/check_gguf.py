"""Our F16 GGUFs of real models are, in llama.cpp, what the originals are in transformers."""

import llama_cpp
import originals
from bench import GPT2, SMOLLM2, Table
from texts import evaluation_text

# A prompt, and whether it goes through the chat template.
PROMPTS = {SMOLLM2: ("What is the capital of France?", True), GPT2: ("The sun rises in the", False)}
GENERATED_TOKENS = 12


def run(bench):
    text = evaluation_text(bench)
    columns = ["Model", "Texts tokenized alike", "transformers", "llama.cpp", "Difference"]
    fidelity = Table("Tokens and perplexity of the F16 GGUF", columns)
    columns = ["Model", "Prompt", "llama.cpp continues", "As transformers"]
    generation = Table("Greedy generation from the F16 GGUF", columns)

    for repository, (prompt, chat) in PROMPTS.items():
        name = repository.split("/")[1]
        folder = bench.model(repository)
        gguf = bench.export(folder, "f16.gguf", "--scheme", "f16")

        equal, count = originals.equal_tokenizations(bench, folder, gguf, text)
        theirs = originals.perplexity(folder, text)
        ours = llama_cpp.perplexity(bench, gguf, text).mean
        gap = ours / theirs - 1
        cells = [f"{equal} of {count}", f"{theirs:.4f}", f"{ours:.4f}", f"{gap:+.3%}"]
        fidelity.add(name, *cells, passed=equal == count and abs(gap) <= 0.005)

        said = llama_cpp.generate(bench, gguf, prompt, GENERATED_TOKENS, chat)
        same = said == originals.generate(folder, prompt, GENERATED_TOKENS, chat).strip()
        generation.add(name, prompt, " ".join(said.split()), "yes" if same else "no", passed=same)

    yield fidelity
    yield generation
