"""llama.cpp's programs as functions."""

import ast
import hashlib
import json
import math
import re
from typing import NamedTuple

import numpy as np
from bench import HOME, PEERS, execute

CONTEXT = 512  # Tokens in a chunk. llama-perplexity scores the second half of each.
CHUNKS = 8


class Estimate(NamedTuple):
    mean: float
    error: float  # The standard error of the mean.

    def __format__(self, spec):
        return f"{self.mean:{spec}} ± {self.error:{spec}}"

    def no_higher_than(self, other):
        """Within the standard error of the difference."""
        return self.mean <= other.mean + math.hypot(self.error, other.error)


def program(name, *arguments):
    return execute(PEERS / "llama/bin" / name, *arguments)


def in_chunks(bench, name, gguf, *arguments):
    sizes = ["-c", CONTEXT, "-b", CONTEXT]
    return program(name, "-m", gguf, "-t", bench.threads, *sizes, *arguments)


def estimate(bench, label, gguf, *arguments):
    """What llama-perplexity prints after `label`."""
    # It may exit before its logging thread has written the last lines.
    for _ in range(10):
        done = in_chunks(bench, "llama-perplexity", gguf, *arguments)
        output = done.stdout + done.stderr
        if found := re.search(label + r"\s*([-\d.]+)\s*(?:±|\+/-)\s*([\d.]+)", output):
            return Estimate(float(found[1]), float(found[2]))
    raise RuntimeError(f"llama-perplexity printed no '{label}':\n{output[-3000:]}")


def perplexity(bench, gguf, text, *options, chunks=CHUNKS):
    return estimate(bench, "Final estimate: PPL =", gguf, "-f", text, "--chunks", chunks, *options)


def save_logits(bench, gguf, text, chunks, logits=None):
    logits = logits or bench.scratch / "logits"
    options = ["-f", text, "--chunks", chunks, "--kl-divergence-base", logits]
    in_chunks(bench, "llama-perplexity", gguf, *options)
    return logits


def base_logits(bench, gguf, text, chunks=CHUNKS):
    """A file of a model's predictions, for `kl_divergence`. It is kept for later runs."""
    digest = hashlib.sha256(f"{CONTEXT} {chunks}".encode())
    for path in (gguf, text, PEERS / "llama/bin/llama-perplexity"):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    logits = HOME / "logits" / digest.hexdigest()[:16]
    if not logits.exists():
        logits.parent.mkdir(exist_ok=True)
        save_logits(bench, gguf, text, chunks).replace(logits)
    return logits


def read_logits(path):
    """The log-probabilities in such a file, with a row for each scored token."""
    context, vocabulary, chunks = np.fromfile(path, "<i4", 3, offset=len("_logits_")).tolist()
    row = np.dtype([("step", "<f4"), ("least", "<f4"), ("codes", "<u2", (vocabulary + 1) // 2 * 2)])
    rows = np.fromfile(path, row, offset=20 + 4 * context * chunks)
    return rows["codes"][:, :vocabulary] * rows["step"][:, None] + rows["least"][:, None]


def kl_divergence(bench, gguf, logits):
    """The mean over the scored tokens, in nats."""
    options = ["--kl-divergence-base", logits, "--kl-divergence"]
    return estimate(bench, r"Mean\s+KLD:", gguf, *options)


def quantize(bench, gguf, name, preset, *options):
    """llama-quantize's own file, under `name` in the scratch folder."""
    program("llama-quantize", *options, gguf, bench.scratch / name, preset, bench.threads)
    return bench.scratch / name


def imatrix(bench, gguf, name, text, *options, chunks=CHUNKS):
    """An importance matrix, under `name` in the scratch folder."""
    files = ["-f", text, "-o", bench.scratch / name]
    in_chunks(bench, "llama-imatrix", gguf, *files, "--chunks", chunks, "--no-ppl", *options)
    return bench.scratch / name


def tokenize(gguf, text):
    """The tokens of a file, with the special ones that the model adds."""
    done = program("llama-tokenize", "-m", gguf, "-f", text, "--ids", "--no-escape")
    return ast.literal_eval(done.stdout.strip().splitlines()[-1])


def embedding(bench, gguf, text):
    """The one vector that the model's own pooling gives."""
    for _ in range(20):  # As with llama-perplexity, the last lines may be lost.
        options = ["-p", text, "--embd-output-format", "array"]
        output = in_chunks(bench, "llama-embedding", gguf, *options).stdout.strip()
        if output.endswith("]]"):
            (vector,) = json.loads(output)
            return np.array(vector)
    raise RuntimeError(f"llama-embedding printed no vector:\n{output[-3000:]}")


def generate(bench, gguf, prompt, count, chat=False):
    """The greedy continuation, or with `chat` the answer through the file's own template."""
    mode = ["--jinja", "--conversation", "--single-turn"] if chat else ["--no-conversation"]
    settings = ["-n", count, "--temp", 0, "--no-display-prompt", *mode]
    done = in_chunks(bench, "llama-completion", gguf, "-p", prompt, *settings)
    return done.stdout.strip().removesuffix("[end of text]").strip()
