"""transformers loads our folders, and the weights that it decodes are ours.

Ours are what `quantscope-cli decode` gives for the export, and their error must be the one that
the export reported. A runtime that holds weights in 16 bits is compared after that one rounding.
"""

import json
import math
import shutil

import torch
from bench import GPT2, SMOLLM2, Table
from safetensors.torch import load_file
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoConfig, AutoModelForCausalLM

MIXTURE = {
    "*.layers.0.*.v_proj.weight": "int8:row",
    "*.layers.1.mlp.up_proj.weight": "keep",
    "*.down_proj.weight": "fp8_e4m3:row",
    "*.o_proj.weight": "mxfp4",
    "*.layers.2.*": "nvfp4",
}
FOUR_BIT_MIXTURE = {"*.1.*": "keep", "*.mlp.*.weight": "fp4:b128:nested"}

REAL = [
    (SMOLLM2, "bitsandbytes", "nf4", {}),
    (SMOLLM2, "bitsandbytes", "fp4:nested", {}),
    (GPT2, "bitsandbytes", "nf4:nested", {}),
    (GPT2, "bitsandbytes", "nf4", FOUR_BIT_MIXTURE),
    (SMOLLM2, "compressed-tensors", "int4:b128", {}),
    (SMOLLM2, "compressed-tensors", "int8:row", {}),
    (SMOLLM2, "compressed-tensors", "fp8_e4m3", {}),
    (SMOLLM2, "compressed-tensors", "nvfp4", {}),
    (SMOLLM2, "compressed-tensors", "mxfp4", {}),
    (SMOLLM2, "compressed-tensors", "int4", MIXTURE),
    (SMOLLM2, "simulated", "kbit4", {}),
    (GPT2, "simulated", "int8", {}),
]
SMALL = {
    "hidden_size": 256,
    "intermediate_size": 384,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 320,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
SETTINGS = {
    "opt": {"ffn_dim": 384},
    "mixtral": {"num_local_experts": 4},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 128},
}
RANDOM = [
    ("llama", torch.float16, "compressed-tensors", "fp8_e4m3:tile128", {}),
    ("llama", torch.float32, "compressed-tensors", "int4:b16:search", {}),
    ("qwen2", torch.bfloat16, "compressed-tensors", "int8:b128", {}),
    ("qwen3", torch.float16, "bitsandbytes", "nf4:b32:search", {}),
    ("phi3", torch.bfloat16, "bitsandbytes", "fp4", {}),
    ("gpt_neox", torch.float32, "bitsandbytes", "nf4", {}),
    ("opt", torch.float16, "compressed-tensors", "int4", {"*.fc1.weight": "int8"}),
    ("mixtral", torch.bfloat16, "bitsandbytes", "nf4", {}),
    ("mixtral", torch.bfloat16, "compressed-tensors", "fp8_e4m3:row", {}),
    (
        "qwen3_moe",
        torch.bfloat16,
        "compressed-tensors",
        "int4",
        {"*.self_attn.?_proj.weight": "int8:row"},
    ),
]
COLUMNS = ["Model", "Target", "Scheme", "MB", "SQNR dB", "Quantized", "Equal", "Logits differ by"]


def load(folder):
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype="auto", output_loading_info=True
    )
    # GPT-2's checkpoint has its masks, which no model loads.
    problems = {
        kind: [k for k in keys if not k.endswith(".attn.bias")] for kind, keys in report.items()
    }
    assert not any(problems.values()), problems
    return model.eval()


def logits_of(model):
    with torch.no_grad():
        return model(torch.arange(100, 108)[None]).logits.float()


def four_bit_weights(model):
    """Before the first use, which may repack them for the CPU."""
    from bitsandbytes.functional import dequantize_4bit
    from bitsandbytes.nn import Linear4bit
    from transformers.pytorch_utils import Conv1D

    weights = {}
    for name, module in model.named_modules():
        if isinstance(module, Linear4bit):
            weight = dequantize_4bit(module.weight.data, module.weight.quant_state)
            weights[name + ".weight"] = weight.T if module.source_cls is Conv1D else weight
    return weights


def our_weights(bench, export, originals, report):
    """In the source's orientation, and checked against the reported error."""
    path = bench.scratch / "decoded.safetensors"
    bench.cli("decode", export, "-o", path, "--force")
    weights = load_file(path)
    for tensor in report["tensors"]:
        name = tensor["name"]
        if tensor["scheme"] == "keep":
            assert torch.equal(weights[name], originals[name].float()), name
            continue
        error = (weights[name] - originals[name].float()).square().mean(dtype=torch.float64)
        assert math.isclose(error, tensor["mse"], rel_tol=1e-5), (name, error, tensor["mse"])
    return weights


def plain_model(source, weights):
    """The source's architecture with these weights, through the same loader."""
    config = AutoConfig.from_pretrained(source)
    kind = MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
    dtype = config.dtype or torch.float32
    return kind.from_pretrained(None, config=config, state_dict=weights, dtype=dtype).eval()


def check(bench, table, title, source, target, scheme, rules, *options):
    recipe = bench.scratch / "recipe.json"
    listed = [{"match": match, "scheme": own} for match, own in rules.items()]
    recipe.write_text(json.dumps({"version": 1, "default": scheme, "rules": listed}))
    export = bench.scratch / "export"
    report = bench.cli(
        "export", source, "-o", export, "--format", target, "--recipe", recipe, *options
    )
    size = sum(file.stat().st_size for file in export.iterdir())
    assert size == report["output"]["bytes"]
    plain = plain_model(
        source, our_weights(bench, export, load_file(source / "model.safetensors"), report)
    )

    model = load(export)
    theirs = four_bit_weights(model) if target == "bitsandbytes" else {}
    logits = logits_of(model)  # compressed-tensors decodes on the first use.
    theirs = model.state_dict() | theirs
    expected = plain.state_dict()
    # The library decodes FP4 to bfloat16 in a model of any type.
    equal = sum(
        torch.equal(theirs[name], ours.to(theirs[name].dtype)) for name, ours in expected.items()
    )
    wanted = logits_of(plain)
    distance = float((logits - wanted).norm() / wanted.norm())
    shutil.rmtree(export)

    total = report["total"]
    table.add(
        title,
        f"`{target}`",
        f"`{scheme}`" + (" with rules" if rules else ""),
        f"{size / 1e6:.1f}",
        f"{total['sqnr_db']:.2f}",
        total["quantized_tensors"],
        f"{equal} of {len(expected)}",
        f"{distance:.1e}",
        # bitsandbytes multiplies with kernels of its own, in 16 bits where the CPU can.
        passed=equal == len(expected) and distance <= (0.05 if target == "bitsandbytes" else 0),
    )


def random_model(bench, model_type, dtype):
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, **SMALL, **SETTINGS.get(model_type, {}))
    model = AutoModelForCausalLM.from_config(config, dtype=dtype)
    with torch.no_grad():
        for weight in model.parameters():
            if weight.ndim == 2:
                weight[3] = 0  # Blocks without a scale.
    folder = bench.scratch / "random"
    shutil.rmtree(folder, ignore_errors=True)
    model.save_pretrained(folder)
    return folder


def run(bench):
    table = Table("Small random models in transformers, in shards", COLUMNS)
    for model_type, dtype, *choice in RANDOM:
        title = f"{model_type}, {str(dtype).removeprefix('torch.')}"
        check(
            bench,
            table,
            title,
            random_model(bench, model_type, dtype),
            *choice,
            "--shard-size",
            "300kB",
        )
    yield table

    table = Table("Real models in transformers", COLUMNS)
    for repository, *choice in REAL:
        check(bench, table, repository.split("/")[1], bench.model(repository), *choice)
    yield table
