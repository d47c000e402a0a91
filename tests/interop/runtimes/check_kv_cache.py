"""The KV cache: its FP8 pages against PyTorch's casts, and its size against what transformers
fills and llama.cpp allocates."""

import re

import llama_cpp
import torch
import transformers
from bench import GPT2, SMOLLM2, Table
from capture_script import capture
from safetensors.torch import load_file
from texts import calibration_text

FP8 = {"fp8_e4m3": torch.float8_e4m3fn, "fp8_e5m2": torch.float8_e5m2}
LAYERS = (0, 5, 11)
TOKENS = 24  # For the families: beyond their windows.

SMALL = {
    "vocab_size": 64,
    "pad_token_id": 0,
    "hidden_size": 64,
    "intermediate_size": 32,
    "moe_intermediate_size": 16,
    "num_hidden_layers": 6,
    "num_attention_heads": 4,
}
GROUPED = {"num_key_value_heads": 2}
WINDOW = GROUPED | {"sliding_window": 8}
LATENT = {"kv_lora_rank": 12, "q_lora_rank": 8, "qk_rope_head_dim": 4, "qk_nope_head_dim": 8}
LATENT |= {"num_key_value_heads": 4, "v_head_dim": 6, "first_k_dense_replace": 6}
FAMILIES = {
    "gpt2": {},
    "gpt_neox": {},
    "gpt_bigcode": {},
    "falcon": {},
    "llama": GROUPED | {"head_dim": 24},
    "qwen2": WINDOW | {"use_sliding_window": True, "max_window_layers": 2},
    "qwen3": GROUPED,
    "mistral": WINDOW,
    "mixtral": WINDOW,
    "phi3": WINDOW,
    "starcoder2": WINDOW,
    "gemma": GROUPED,
    "gemma2": WINDOW,
    "gemma3_text": WINDOW,
    "cohere2": WINDOW,
    "gpt_oss": WINDOW | {"num_local_experts": 4},
    "deepseek_v3": LATENT,
    "lfm2": GROUPED | {"full_attn_idxs": [1, 4]},
    "jamba": GROUPED | {"attn_layer_period": 3, "attn_layer_offset": 1, "use_mamba_kernels": False},
}


def decibels(signal, noise):
    return (10 * torch.log10(signal / noise)).item()


def check_pages(bench):
    """A page has all 512 tokens, so in the flash layout it is the cast tensor."""
    table = Table(
        "GPT-2's keys and values in FP8 against PyTorch's casts",
        ["Type", "Bytes compared", "Differing", "SQNR of all keys", "PyTorch's"],
    )
    model, path = bench.model(GPT2), bench.scratch / "kv.safetensors"
    capture(model, calibration_text(bench), "--keys-values", path, "--sample-chunks", 1)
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


def bytes_held(layer):
    """A sliding layer drops its oldest token ahead of time, so the next one counts too."""
    if getattr(layer, "keys", None) is None or layer.keys.numel() == 0:
        return 0
    tokens = layer.keys.shape[-2]
    return (layer.keys.nbytes + layer.values.nbytes) // tokens * (tokens + layer.is_sliding)


@torch.no_grad()
def check_families(bench):
    table = Table(f"Bytes for {TOKENS} tokens in f32", ["Random model", "Ours", "transformers"])
    for family, settings in FAMILIES.items():
        config = transformers.AutoConfig.for_model(family, **SMALL | settings)
        config.save_pretrained(bench.scratch)
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
        cache = model(torch.ones(1, TOKENS, dtype=torch.long), use_cache=True).past_key_values
        theirs = sum(map(bytes_held, cache.layers))
        options = ["--context", TOKENS, "--kv-type", "f32"]
        ours = bench.cli("kv-cache", bench.scratch / "config.json", *options)["bytes"]
        table.add(family, ours, theirs, passed=ours == theirs)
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
    yield check_families(bench)
    yield check_llama_cpp(bench)
