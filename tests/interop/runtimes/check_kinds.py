"""Real models that are no causal language models, and a real GGUF, beside transformers' figures."""

import contextlib
import sys
from pathlib import Path

from bench import MODELS, ROOT, SMOLLM2, T5, Table
from huggingface_hub import snapshot_download

sys.path.append(str(ROOT / "tests/interop"))
from kinds_reference import draw_pictures, figures_of, gguf_figures_of, record_sound

TEXT = ROOT / "resources/runner/evaluation.txt"
CASES = {
    "sentence-transformers/all-MiniLM-L6-v2": ("mean", "--text", "lines.txt"),
    "google/vit-base-patch16-224": ("pictures", "--inputs", "pictures"),
    "openai/whisper-tiny": ("transcripts", "--inputs", "sound"),
    T5: ("answers", "--text", "lines.txt"),
}
TOLERANCE = 0.02


def folder_of(repository):
    """With its preprocessor and pooling, which `Bench.model` does not fetch."""
    if MODELS:
        return Path(MODELS, repository.split("/")[1])
    wanted = ["*.json", "*.txt", "*.model", "model.safetensors"]
    return snapshot_download(repository, allow_patterns=wanted, ignore_patterns=["onnx/*"])


def add_row(table, name, figure, theirs, ours, trial=""):
    difference = ours / theirs - 1
    cells = name, figure, f"{theirs:.5f}", f"{ours:.5f}", f"{difference:+.2%}", trial
    table.add(*cells, passed=abs(difference) <= TOLERANCE)


def run(bench):
    columns = ["Model", "Figure", "In transformers", "Ours", "Difference", "Its export's trial"]
    table = Table("Other kinds of model under int4, and a Q8_0 GGUF under Q4_0", columns)
    with contextlib.chdir(bench.scratch):
        draw_pictures(Path("pictures"), 8)
        record_sound(Path("sound"), 3)
        prose = [one for one in TEXT.read_text().partition("\n")[0].split(". ") if '"' not in one]
        lines = [f"translate English to German: {one.rstrip('.')}." for one in prose]
        Path("lines.txt").write_text("\n".join(lines))

        for repository, (kind, *inputs) in CASES.items():
            model, scheme = folder_of(repository), ("--scheme", "int4")
            export = bench.cli("export", model, *scheme, "--format", "simulated", "-o", kind + ".q")
            trial = export["output"]["trial"]
            assert trial["tried"], trial
            theirs = figures_of(kind, model, kind + ".q", "lines.txt")
            ours = bench.cli("evaluate", model, *scheme, *inputs)["quality"]
            assert ours["scored_tokens"] == theirs["scored_tokens"], (ours, theirs)
            figures = (
                ("KL", theirs["kl"], ours["kl"])
                if "kl" in theirs
                else ("1 - cosine", theirs["distance"], 1 - ours["cosine"])
            )
            margin = f"{trial['divergence']:.1e} of {trial['limit']:.1e}"
            add_row(table, repository.split("/")[1], *figures, margin)

        gguf = bench.export(bench.model(SMOLLM2), "smol.gguf", "--scheme", "q8_0")
        bench.export(gguf, "smol.q.gguf", "--scheme", "q4_0")
        theirs = gguf_figures_of("smol", TEXT, 256)
        options = "--scheme", "q4_0", "--target", "gguf", "--tokens", 256
        ours = bench.cli("evaluate", gguf, *options)["quality"]
        for figure, key in (("KL", "kl"), ("Perplexity before", "original_perplexity")):
            add_row(table, "SmolLM2-135M as a GGUF", figure, theirs[key], ours[key])
    yield table
