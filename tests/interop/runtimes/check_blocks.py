"""Real models give the same figures from any container, and the defaults spare what they must."""

import statistics

import torch
from bench import ROOT, Table
from bitsandbytes.functional import QuantState, dequantize_4bit
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file


def figures(bench, repository, file, scheme):
    report = bench.cli("analyze", hf_hub_download(repository, file), "--scheme", scheme)
    tensors = {t["name"]: t["sqnr_db"] for t in report["tensors"] if t["scheme"] != "keep"}
    return tensors, report["total"]["sqnr_db"]


def containers(bench):
    columns = ["Scheme", "Matrices", "Largest difference in dB", "`layer.0.output.dense`"]
    table = Table("MiniLM from ONNX and from safetensors", columns)
    for scheme in ("int8:row", "int4", "nf4"):
        plain, _ = figures(
            bench, "sentence-transformers/all-MiniLM-L6-v2", "model.safetensors", scheme
        )
        graph, _ = figures(bench, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", scheme)
        # The graph has lost the layers' names, and the pooler.
        ours = sorted(value for name, value in plain.items() if not name.startswith("pooler"))
        off = max(abs(a - b) for a, b in zip(ours, sorted(graph.values()), strict=True))
        example = plain["encoder.layer.0.output.dense.weight"]
        table.add(f"`{scheme}`", len(ours), f"{off:.1g}", f"{example:.2f}", passed=off < 1e-4)
    return table


def position_tables(bench):
    table = Table("Whisper-tiny under `int4`", ["Tensors", "Overall dB", "Median dB", "Best dB"])
    tensors, overall = figures(bench, "openai/whisper-tiny", "model.safetensors", "int4")
    median = statistics.median(tensors.values())
    table.add(
        len(tensors),
        *(f"{value:.2f}" for value in (overall, median, max(tensors.values()))),
        passed=abs(overall - median) < 1 and not any("positions" in name for name in tensors),
    )
    return table


def zero_rows(bench):
    table = Table("bitsandbytes on rows of zeros", ["Scheme", "Largest value in them"])
    (weight,) = load_file(ROOT / "tests/data/cases/zero_rows_nested/model.safetensors").values()
    weight = weight.repeat(32, 1)  # The format takes rows by 32.
    rows = weight.abs().amax(1) == 0
    source, name = bench.scratch / "source", "model.layers.0.mlp.down_proj.weight"
    source.mkdir()
    save_file({name: weight}, source / "model.safetensors")
    (source / "config.json").write_text('{"model_type": "llama"}')
    for scheme in ("nf4:nested", "fp4:nested", "nf4:b32:nested", "nf4"):
        folder = bench.export(source, "out", "--format", "bitsandbytes", "--scheme", scheme)
        parts = load_file(folder / "model.safetensors")
        codes = parts.pop(name)
        state = QuantState.from_dict(parts, torch.device("cpu"))
        largest = dequantize_4bit(codes, state)[rows].abs().max().item()
        table.add(f"`{scheme}`", largest, passed=rows.sum() == 3 * 32 and largest == 0)
    return table


def run(bench):
    yield zero_rows(bench)
    yield containers(bench)
    yield position_tables(bench)
