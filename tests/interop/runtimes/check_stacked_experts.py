"""Experts that a checkpoint stacks, in each runtime that an export of them names.

The reference is transformers with the values of a `simulated` export, which nothing has cut. Each
library has a process of its own, since GPTQModel patches transformers as it is imported.
"""

import json
import pickle
import sys
from pathlib import Path

import random_models
import random_tokenizers
import torch
import transformers
from bench import PEERS, ROOT, Table, execute
from safetensors.torch import load_file, save_file

IDS = torch.arange(3, 900, 37)[None]
# Each token goes to all experts, or rounding could change its route.
ALL_FOUR = {"num_local_experts": 4, "num_experts": 4, "num_experts_per_tok": 4, "head_dim": 64}
COMMON = ALL_FOUR | {"hidden_size": 256, "pad_token_id": 0, "tie_word_embeddings": False}
QWEN = {"intermediate_size": 384, "moe_intermediate_size": 384}
LLAMA4 = {"num_experts_per_tok": 1, "intermediate_size_mlp": 256, "num_hidden_layers": 4}
MROPE = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [12, 10, 10]}
TOWER = {"hidden_size": 64, "intermediate_size": 64, "num_heads": 2, "depth": 1}
LLAMA4_TOWER = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
LLAMA4_TOWER |= {"intermediate_size": 256, "vision_output_dim": 64}
LLAMA4_TOWER |= {"projector_input_dim": 64, "projector_output_dim": 64}
FAMILIES = {
    "gpt_oss": ({"sliding_window": 8, "max_position_embeddings": 131072}, None),
    "granitemoe": ({}, None),
    "llama4_text": (LLAMA4, None),
    "llama4": (LLAMA4, LLAMA4_TOWER),
    "qwen3_moe": (QWEN, None),
    "qwen3_vl_moe": (QWEN | {"rope_parameters": MROPE}, TOWER | {"out_hidden_size": 256}),
}
# By runtime: the formats, each with the scheme to ask for.
EXPORTS = {
    "mlx-lm": [("mlx", "int4:b64:asym")],
    "transformers": [("compressed-tensors", "int4:b64"), ("bitsandbytes", "nf4:nested")],
    "GPTQModel": [("gptq", "int4:b64"), ("awq", "uint4:b64")],
}
MOST_GAP = 5e-3  # The decoded values are rounded to float16, in which two of them also compute.


def save_source(family, folder):
    text, tower = FAMILIES[family]
    settings = random_models.SIZES | COMMON | text
    if tower:
        settings = {"text_config": settings, "vision_config": tower, "tie_word_embeddings": False}
    config = transformers.AutoConfig.for_model(family, **settings)
    torch.manual_seed(0)
    maker = transformers.AutoModelForImageTextToText if tower else transformers.AutoModelForCausalLM
    model = maker.from_config(config)
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, 1.0 if "norm" in name else 0.0, 0.05)
    # transformers would save Qwen3-MoE's experts one by one.
    model.half().save_pretrained(folder, save_original_format=family != "qwen3_moe")
    weights = {name: one.clone() for name, one in load_file(folder / "model.safetensors").items()}
    if family == "qwen3_vl_moe":  # As it was published, with the inputs first.
        for name, stack in weights.items():
            if name.endswith("gate_up_proj") and stack.shape[-1] == COMMON["hidden_size"]:
                down = name.replace("gate_up", "down")
                weights[name], weights[down] = stack.mT.contiguous(), weights[down].mT.contiguous()
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def in_transformers(folder, dtype=torch.float32):
    kind = getattr(
        transformers, json.loads((folder / "config.json").read_text())["architectures"][0]
    )
    model, report = kind.from_pretrained(
        folder, dtype=dtype, attn_implementation="eager", output_loading_info=True
    )
    assert not report["missing_keys"] and not report["unexpected_keys"], report
    return model(IDS).logits


def logits_in(runtime, folder):
    if runtime == "transformers":
        return in_transformers(folder, torch.float16)
    if runtime == "GPTQModel":
        from gptqmodel import BACKEND, GPTQModel

        backend = BACKEND.AWQ_TORCH if folder.name.endswith("awq") else BACKEND.TORCH
        options = {"device": "cpu", "backend": backend, "dtype": torch.float16}
        return GPTQModel.load(str(folder), **options).model(IDS).logits
    import mlx.core as mx
    import mlx_lm
    import numpy as np

    model, _ = mlx_lm.utils.load_model(folder)
    model.set_dtype(mx.float32)
    return torch.from_numpy(np.array(model(mx.array(IDS.numpy()))))


def prepare(bench, family, target, scheme):
    """Gives the export, with its runtimes and how many of its stacks are quantized."""
    source, folder = bench.scratch / family, bench.scratch / f"{family}-{target}"
    options = "-o", folder, "--format", target, "--scheme", scheme, "--no-trial"
    report = bench.cli("export", source, *options)
    recipe, simulated = folder.with_suffix(".json"), folder.with_suffix(".simulated")
    rules = [{"match": one["name"], "scheme": one["scheme"]} for one in report["tensors"]]
    recipe.write_text(json.dumps({"version": 1, "default": "keep", "rules": rules}))
    bench.cli(
        "export", source, "-o", simulated, "--format", "simulated", "--recipe", recipe, "--no-trial"
    )
    torch.save(in_transformers(simulated), folder.with_suffix(".pt"))
    stacks = sum(len(one["shape"]) == 3 and one["scheme"] != "keep" for one in report["tensors"])
    return folder, report["output"]["runtimes"], stacks


def gap_of(runtime, folder):
    """The median over tokens, relative to the logits' size, or else the error."""
    try:
        ours, theirs = torch.load(folder.with_suffix(".pt")), logits_in(runtime, folder).float()
        return ((theirs - ours).norm(dim=-1) / ours.norm(dim=-1)).median().item()
    except Exception as error:
        return repr(error)[:300]


@torch.no_grad()
def run(bench):
    table = Table("Stacked experts", ["Family", "Format", "Runtime", "Stacks quantized", "Gap"])
    tokenizer = random_tokenizers.make("llama-bpe", ROOT / "resources/runner/evaluation.txt")
    families = bench.chosen(list(FAMILIES))
    for family in families:
        save_source(family, bench.scratch / family)
        tokenizer.save_pretrained(bench.scratch / family)
    for runtime, exports in EXPORTS.items():
        rows = {}
        for family, (target, scheme) in ((f, one) for f in families for one in exports):
            if not bench.wants(f"{family} {target}"):
                continue
            folder, runtimes, stacks = prepare(bench, family, target, scheme)
            if runtime in runtimes:
                rows[folder] = family, target, runtime, stacks
        if not rows:
            continue
        answers = bench.scratch / "gaps.pickle"
        packages = f"PYTHONPATH={PEERS / 'exl3'}:{PEERS / 'int_folders'}"
        workers = f"GPTQMODEL_CPU_WORKERS={max(2, bench.threads)}"
        execute("env", packages, workers, sys.executable, __file__, answers, runtime, *rows)
        for cells, gap in zip(rows.values(), pickle.loads(answers.read_bytes()), strict=True):
            ran = isinstance(gap, float)
            table.add(*cells, f"{gap:.1e}" if ran else gap, passed=ran and gap <= MOST_GAP)
    yield table


if __name__ == "__main__":
    with torch.no_grad():
        gaps = [gap_of(sys.argv[2], Path(folder)) for folder in sys.argv[3:]]
    Path(sys.argv[1]).write_bytes(pickle.dumps(gaps))
