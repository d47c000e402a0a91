"""Output error and weighted error against NumPy in float64, on what `calibrate` and
llama-imatrix record."""

import gguf
import llama_cpp
import numpy as np
from bench import GPT2, SMOLLM2, Table
from output_error import (
    COLUMNS,
    add_row,
    check_files,
    check_stacked_experts,
    decode,
    output_error,
    quantize,
)
from safetensors.numpy import load_file
from texts import calibration_text


def save_activations(bench, model, path, context):
    chunks = ["--context", context, "--tokens", 2 * context]
    bench.calibrate(model, calibration_text(bench), "--save-activations", path, *chunks)


def check_gpt2(bench, table):
    model, path = bench.model(GPT2), bench.scratch / "activations.safetensors"
    save_activations(bench, model, path, 128)
    check_files(bench, table, "GPT-2", model / "model.safetensors", path, matrices=49)


def check_captured_experts(bench, table, kind):
    """A small random mixture of experts, as transformers saves it and runs it."""
    import torch
    import transformers

    torch.manual_seed(1)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "head_dim": 16, "vocab_size": 50257}
    counts = {"num_hidden_layers": 1, "num_attention_heads": 4, "num_key_value_heads": 2}
    experts = {"num_local_experts": 4, "num_experts_per_tok": 2}
    config = transformers.AutoConfig.for_model(kind, **sizes, **counts, **experts)
    model, path = bench.scratch / kind, bench.scratch / "activations.safetensors"
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(model)
    transformers.AutoTokenizer.from_pretrained(bench.model(GPT2)).save_pretrained(model)
    save_activations(bench, model, path, 64)

    stored, weights = load_file(path), load_file(model / "model.safetensors")
    samples = {name: rows for names, rows in stored.items() for name in names.split(",")}
    report, decoded = quantize(bench, model, "--scheme", "int4", "--activations", path)
    pairs = []
    for tensor in report["tensors"]:
        name = tensor["name"]
        if ".experts." not in name or name.endswith("bias"):
            continue
        if "experts" in tensor:
            groups = np.split(samples[name], np.cumsum(samples[name + ".batch_sizes"])[:-1])
            for i, rows in enumerate(groups):
                error = output_error(rows, weights[name][i].T, decoded[name][i].T)
                pairs.append((tensor["experts"][i]["output_error"], error))
        else:
            error = output_error(samples[name], weights[name], decoded[name])
            pairs.append((tensor["output_error"], error))
    add_row(table, f"random {kind}", "int4", report, pairs, 8 if kind == "gpt_oss" else 12)


def check_importance(bench, repository, matrices):
    """Every file and either set of names must give the figures of llama.cpp's GGUF form."""
    table = Table(f"Weighted error of {repository}", ["Files", *COLUMNS[1:]])
    model, text = bench.model(repository), calibration_text(bench)
    f16 = bench.export(model, "f16.gguf", "--scheme", "f16")
    files = {
        "GGUF form": llama_cpp.imatrix(bench, f16, "imatrix.gguf", text, chunks=1),
        "legacy form": llama_cpp.imatrix(
            bench, f16, "imatrix.dat", text, "--output-format", "dat", chunks=1
        ),
        "calibration": bench.calibrate(model, text, "--tokens", 512),
    }

    stored = {tensor.name: tensor.data for tensor in gguf.GGUFReader(files["GGUF form"]).tensors}
    weights = decode(bench, f16)
    _, decoded = quantize(bench, f16, "--scheme", "q8_0")
    expected = {}
    for name in (key.removesuffix(".counts") for key in stored if key.endswith(".counts")):
        sums, exact = stored[name + ".in_sum2"], weights[name].astype(np.float64)
        error, signal = np.sum(sums * (exact - decoded[name]) ** 2), np.sum(sums * exact**2)
        expected[name] = np.sqrt(error / signal)

    architecture = gguf.MODEL_ARCH.GPT2 if repository == GPT2 else gguf.MODEL_ARCH.LLAMA
    names = gguf.get_tensor_name_map(architecture, 64)
    for form, file in files.items():
        for kind, arguments in {"GGUF": [f16], "checkpoint": [model, "--target", "gguf"]}.items():
            report = bench.cli("analyze", *arguments, "--scheme", "q8_0", "--imatrix", file)
            pairs = []
            for tensor in report["tensors"]:
                own = tensor["name"]
                name = names.get_name(own, [".weight"]) or names.get_name(
                    "transformer." + own, [".weight"]
                )
                if name in expected:
                    pairs.append((tensor["weighted_error"], expected[name]))
            add_row(table, f"{form}, {kind}", "q8_0", report, pairs, matrices)
    return table


def run(bench):
    table = Table("Output error against float64", COLUMNS)
    check_gpt2(bench, table)
    check_stacked_experts(bench, table)
    for kind in ("mixtral", "gpt_oss"):
        check_captured_experts(bench, table, kind)
    yield table
    yield check_importance(bench, SMOLLM2, 210)
    yield check_importance(bench, GPT2, 48)
