"""A published folder, as llama.cpp, the gguf package and huggingface_hub read it."""

import filecmp
import os
import subprocess

import gguf
import llama_cpp
from bench import CLI, SMOLLM2, Table
from huggingface_hub import ModelCard
from huggingface_hub.constants import HF_HUB_CACHE
from texts import evaluation_text

CHUNKS = 2
LICENCE = "apache-2.0"
MOST_DIFFERENCE = 0.02  # Of the perplexity. llama.cpp may round the inputs of a layer to 8 bits.


def metadata_of(path):
    fields = gguf.GGUFReader(path).fields
    return {key: one.contents() for key, one in fields.items() if not key.startswith("tokenizer")}


def check_files(bench, folder, files, text):
    columns = ["File", "Perplexity on the card", "In llama.cpp", "Named by its metadata"]
    table = Table("Published files", columns)
    general = gguf.Keys.General
    expected = {
        general.LICENSE: LICENCE,
        general.BASE_MODEL_COUNT: 1,
        general.BASE_MODEL_NAME.format(id=0): SMOLLM2.split("/")[1],
        "quantize.imatrix.dataset": "text that the model wrote itself",
        "quantize.imatrix.chunks_count": CHUNKS,
    }
    for file in files:
        keys = metadata_of(folder / file["name"])
        encoding = gguf.LlamaFileType(keys[general.FILE_TYPE]).name.removeprefix("MOSTLY_")
        parts = keys[general.BASENAME], keys[general.FINETUNE], None, keys[general.SIZE_LABEL]
        name = gguf.naming_convention(None, *parts, encoding) + ".gguf"
        ours = file["quality"]["perplexity"]
        theirs = llama_cpp.perplexity(bench, folder / file["name"], text, chunks=CHUNKS).mean
        agrees = abs(theirs / ours - 1) < MOST_DIFFERENCE and name == file["name"]
        passed = agrees and expected.items() <= keys.items() and file["refined_tensors"] > 0
        table.add(file["name"], f"{ours:.3f}", f"{theirs:.3f}", name, passed=passed)
    return table


def check_card(bench, folder, files):
    table = Table("The model card", ["What", "Found"])
    card = ModelCard.load(folder / "README.md")
    found = card.data.license, card.data.base_model
    table.add("Licence and base model", ", ".join(found), passed=found == (LICENCE, SMOLLM2))

    name = files[0]["name"]
    command = next(line for line in card.text.splitlines() if line.endswith(f"reproduced-{name}"))
    fresh = {"XDG_CACHE_HOME": str(bench.scratch / "other"), "PATH": f"{CLI.parent}:{os.defpath}"}
    variables = os.environ | fresh | {"HF_HUB_CACHE": HF_HUB_CACHE}
    subprocess.run(command, shell=True, check=True, cwd=folder, env=variables, capture_output=True)
    same = filecmp.cmp(folder / name, folder / f"reproduced-{name}", shallow=False)
    table.add(f"The command for {name}", "the same bytes" if same else "other bytes", passed=same)
    return table


def run(bench):
    model, folder = bench.model(SMOLLM2), bench.scratch / "published"
    text = evaluation_text(bench)
    tokens = CHUNKS * llama_cpp.CONTEXT
    calibrating = ["--calibrate", "--calibration-tokens", tokens]
    scoring = ["--text", text, "--tokens", tokens]
    origin = ["--license", LICENCE, "--base-model", SMOLLM2]
    files = bench.cli("publish", model, "-o", folder, *calibrating, *scoring, *origin)["files"]
    for needed in (model, text):
        (folder / needed.name).symlink_to(needed)
    yield check_files(bench, folder, files, text)
    yield check_card(bench, folder, files)
