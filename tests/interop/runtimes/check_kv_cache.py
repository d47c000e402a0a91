"""The KV cache: its FP8 pages against PyTorch's casts, and its size against what transformers
fills and llama.cpp allocates."""

import re

import kv_families
import llama_cpp
import torch
from bench import GPT2, SMOLLM2, Table
from safetensors.torch import load_file
from texts import calibration_text

FP8 = {"fp8_e4m3": torch.float8_e4m3fn, "fp8_e5m2": torch.float8_e5m2}
LAYERS = (0, 5, 11)


def decibels(signal, noise):
    return (10 * torch.log10(signal / noise)).item()


def check_pages(bench):
    """A page has all 512 tokens, so in the flash layout it is the cast tensor."""
    table = Table(
        "GPT-2's keys and values in FP8 against PyTorch's casts",
        ["Type", "Bytes compared", "Differing", "SQNR of all keys", "PyTorch's"],
    )
    model, path = bench.model(GPT2), bench.scratch / "kv.safetensors"
    bench.calibrate(model, calibration_text(bench), "--save-keys-values", path, "--tokens", 512)
    held = load_file(path)
    for name, dtype in FP8.items():
        scales = {key: rows.abs().max() / torch.finfo(dtype).max for key, rows in held.items()}
        cast = {key: (rows / scales[key]).to(dtype) for key, rows in held.items()}
        compared = differing = 0
        for layer in LAYERS:
            options = ["--kv-type", name, "--page-slots", 512, "--page", f"{layer}:0"]
            report = bench.cli("kv-cache", model, "--keys-values", path, *options)
            for kind in ("keys", "values"):
                ours = torch.frombuffer(bytearray.fromhex(report["page"][kind]), dtype=torch.uint8)
                theirs = cast[f"layers.{layer}.{kind}"].view(torch.uint8).flatten()
                compared += len(theirs)
                differing += int((ours != theirs).sum())
        keys = [key for key in held if key.endswith("keys")]
        signal = sum(held[key].double().square().sum() for key in keys)
        noise = sum((held[k] - cast[k].float() * scales[k]).double().square().sum() for k in keys)
        figures = report["total"]["keys"]["sqnr_db"], decibels(signal, noise)
        passed = differing == 0 and abs(figures[0] - figures[1]) < 0.001
        table.add(name, compared, differing, *(f"{db:.2f} dB" for db in figures), passed=passed)
    return table


def check_llama_cpp(bench):
    table = Table(f"MiB for 8,192 tokens of {SMOLLM2}", ["Type", "Ours", "llama.cpp"])
    gguf = bench.export(bench.model(SMOLLM2), "model.gguf", "--scheme", "q8_0")
    for name in ("f16", "q8_0", "q4_0"):
        ours = bench.cli("kv-cache", gguf, "--context", 8192, "--kv-type", name)["bytes"] / 2**20
        cache = ["-c", 8192, "-ctk", name, "-ctv", name, "-fa", "on", "--fit", "off"]
        run = ["-t", bench.threads, "-p", "a", "-n", 1, "--no-conversation", "--no-warmup", "-v"]
        log = llama_cpp.program("llama-completion", "-m", gguf, *cache, *run).stderr
        theirs = re.findall(r"llama_kv_cache: size =\s*([\d.]+) MiB", log)[-1]
        table.add(name, f"{ours:.2f}", theirs, passed=f"{ours:.2f}" == theirs)
    return table


def run(bench):
    yield check_pages(bench)
    yield from kv_families.check(bench)
    yield check_llama_cpp(bench)
