"""The work of check_int_folders.py. Its argument is a pickled Bench, which Tables replace."""

import json
import pickle
import sys
import traceback
from contextlib import chdir
from functools import cache, partial
from pathlib import Path

import bitsandbytes
import mlx.core as mx
import mlx_lm
import numpy as np
import random_models
import random_tokenizers
import torch
import transformers
from bench import ROOT, Table
from gptqmodel import BACKEND, GPTQModel, QuantizeConfig
from gptqmodel.nn_modules.qlinear import BaseQuantLinear
from gptqmodel.quantization import FORMAT, METHOD
from safetensors.torch import load_file, save_file

DENSE = ["llama", "mistral", "qwen2", "qwen3", "gemma2", "gemma3_text", "granite", "olmo2", "phi3"]
DENSE += ["smollm3"]
ROUTED = {
    "mixtral": "mlx",
    "qwen3_moe": "gptq awq mlx",
    "qwen2_moe": "mlx",
    "olmoe": "mlx",
}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 128}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}
SETTINGS = {
    "gemma2": {"head_dim": 32},
    "gemma3_text": {"head_dim": 32, "sliding_window_pattern": 2, "sliding_window": 8},
    "llama": {"rope_parameters": LLAMA3_ROPE},
    "qwen3": {"head_dim": 32},
    "mixtral": {"num_local_experts": 4},
    # Each token goes to all of them, or rounding to float16 could change its route.
    "qwen3_moe": EXPERTS | {"num_experts": 11, "num_experts_per_tok": 11, "head_dim": 32},
    "qwen2_moe": EXPERTS | {"num_experts": 4, "shared_expert_intermediate_size": 128},
    "olmoe": {"num_experts_per_tok": 2, "num_experts": 4},
}
TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
IDS = torch.arange(3, 900, 37)[None]
TEXT = ROOT / "resources/runner/evaluation.txt"

# A family gets the first recipe of its format, and llama all of them. MLX comes first, since
# GPTQModel changes how transformers loads routed experts.
KEEPS = {"*layers.1.self_attn.o_proj.weight": "keep"}
RECIPES = {
    "mlx": [
        ("int4:b64:asym", KEEPS | {"*layers.1.*[n2]*.weight": "int6:asym"}),
        *((f"int{bits}:b128:asym", {}) for bits in (2, 3, 5, 8)),
    ],
    "gptq": [
        ("int4:b128", KEEPS),
        ("int4:b64:asym", {}),
        ("int8:row", {}),
        ("uint8:b32", {}),
        ("uint3:b32:search", {}),
        ("uint2:b32", {}),
    ],
    "awq": [("uint4:b64", KEEPS), ("int4:b128", {}), ("uint4:row", {})],
}

# Of the logits, relative. GPTQModel computes in float16, and the others in float32.
HALF_LIMIT, FLOAT_LIMIT = 1e-2, 3e-4

bench = pickle.loads(Path(sys.argv[1]).read_bytes())


def gap(theirs, ours):
    return ((theirs.float() - ours).norm() / ours.norm()).item()


def usual_gap(theirs, ours):
    """The median over tokens, since sharp attention magnifies the rounding of a few."""
    return ((theirs.float() - ours).norm(dim=-1) / ours.norm(dim=-1)).median().item()


@cache
def source_of(family):
    folder = bench.scratch / family
    model = random_models.make_model(family, TOKENS | SETTINGS.get(family, {}))
    model.half().save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


@cache
def tokenizer():
    return random_tokenizers.make("llama-bpe", TEXT)


def exported(family, target, default, rules):
    recipe = bench.scratch / "recipe.json"
    listed = [{"match": match, "scheme": scheme} for match, scheme in rules.items()]
    recipe.write_text(json.dumps({"version": 1, "default": default, "rules": listed}))
    options = "--format", target, "--recipe", recipe, "--force", "--no-trial"
    return bench.cli("export", source_of(family), "-o", bench.scratch / "export", *options)[
        "output"
    ]


def decoded(folder):
    path = bench.scratch / "decoded.safetensors"
    bench.cli("decode", folder, "-o", path, "--dtype", "f32", "--force")
    return {name: values.clone() for name, values in load_file(path).items()}


def unstacked(values, family):
    """Routed experts under the checkpoint's names, where an MLX folder has stacks."""
    names = {"gate_proj": "w1", "down_proj": "w2", "up_proj": "w3"} if family == "mixtral" else {}
    for key in [key for key in values if ".switch_mlp." in key]:
        layer, _, projection, _ = key.rsplit(".", 3)
        for expert, own in enumerate(values.pop(key)):
            values[f"{layer}.experts.{expert}.{names.get(projection, projection)}.weight"] = own
    return values


def logits_with(values, family):
    config = transformers.AutoConfig.from_pretrained(source_of(family))
    model_class = getattr(transformers, config.architectures[0])
    model, report = model_class.from_pretrained(
        None,
        config=config,
        state_dict=unstacked(dict(values), family),
        dtype=torch.float32,
        attn_implementation="eager",
        output_loading_info=True,
    )
    assert not report["missing_keys"], report
    return model(IDS).logits


def in_gptqmodel(folder):
    backend = BACKEND.AWQ_TORCH if "awq" in (folder / "config.json").read_text() else BACKEND.TORCH
    return GPTQModel.load(str(folder), device="cpu", backend=backend, dtype=torch.float16).model


def in_transformers(folder):
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, device_map="cpu", output_loading_info=True
    )
    assert not report["missing_keys"] and not report["unexpected_keys"], report
    return model


def layer_gaps(model, values):
    """Of each quantized layer's outputs for unit inputs."""
    for name, layer in model.named_modules():
        if isinstance(layer, BaseQuantLinear) and f"{name}.weight" in values:
            unit = torch.eye(layer.in_features, dtype=torch.float16)
            weights = layer(unit).float() - layer(torch.zeros_like(unit))
            yield gap(weights.T, values[f"{name}.weight"])


def mlx_logits(folder):
    model, _ = mlx_lm.utils.load_model(folder)
    model.set_dtype(mx.float32)
    return torch.from_numpy(np.array(model(mx.array(IDS.numpy()))))


def attempt(table, cells, measure):
    """measure() gives a gap and its limit."""
    if not bench.wants(" ".join(cells)):
        return
    try:
        found, limit = measure()
        table.add(*cells, f"{found:.1e}", passed=found <= limit)
    except Exception as error:
        traceback.print_exc()
        table.add(*cells, repr(error)[:200], passed=False)


def our_folders():
    table = Table("Our folders in their runtimes", ["Format", "Family", "Scheme", "Loader", "Gap"])

    def measure(family, loader):
        folder = bench.scratch / "export"
        values = decoded(folder)
        expected = logits_with(values, family)
        if loader == "mlx-lm":
            return gap(mlx_logits(folder), expected), FLOAT_LIMIT
        model = (in_gptqmodel if loader == "GPTQModel" else in_transformers)(folder)
        return max(usual_gap(model(IDS).logits, expected), *layer_gaps(model, values)), HALF_LIMIT

    for target, recipes in RECIPES.items():
        routed = [family for family, targets in ROUTED.items() if target in targets]
        for family in bench.chosen(DENSE + routed):
            for default, rules in recipes if family == "llama" else recipes[:1]:
                cells = target, family, default + " with rules" * bool(rules)
                if not bench.wants(" ".join(cells)):
                    continue
                loaders = exported(family, target, default, rules)["runtimes"]
                assert loaders, cells
                for loader in loaders:
                    attempt(table, (*cells, loader), partial(measure, family, loader))
    return table


def trials():
    """An export's own trial compares transformers' logits with those that our KL comes from."""
    table = Table("Trials in transformers", ["Format", "Options", "KL from the runner's logits"])
    source = bench.scratch / "float32"
    random_models.make_model("llama", TOKENS).float().save_pretrained(source)
    tokenizer().save_pretrained(source)

    def trial(target, options, limit):
        if "--effort" in options:
            options = *options, "--calibration", bench.calibrate(source, TEXT, "--tokens", 2048)
        words = "-o", bench.scratch / "tried", "--format", target, "--force", *options
        return bench.cli("export", source, *words)["output"]["trial"]["divergence"], limit

    refined = "--scheme", "uint4:b64", "--effort", "high"
    presets = "W4A16", "W4A16_ASYM", "W8A16", "W8A8", "FP8_DYNAMIC"
    for target, options, limit in (
        *(("compressed-tensors", ("--recipe", preset), 1e-8) for preset in presets),
        ("compressed-tensors", ("--recipe", "NVFP4A16"), 1e-3),  # It decodes to bfloat16.
        ("compressed-tensors", refined, 1e-8),
    ):
        attempt(table, (target, " ".join(options)), partial(trial, target, options, limit))
    return table


def by_gptqmodel(**settings):
    folder = bench.scratch / "theirs"
    config = QuantizeConfig(**{"group_size": 32, "offload_to_disk": False} | settings)
    model = GPTQModel.load(str(source_of("llama")), config, device="cpu")
    ids = torch.randint(3, 1000, (8, 1, 64), generator=torch.Generator().manual_seed(0))
    with chdir(bench.scratch):  # It leaves a log.
        model.quantize([{"input_ids": one, "attention_mask": torch.ones_like(one)} for one in ids])
    model.save(str(folder))
    return max(layer_gaps(in_gptqmodel(folder), decoded(folder))), 1e-3


def by_mlx_lm():
    folder = bench.scratch / "converted"
    mlx_lm.convert(str(source_of("qwen3")), str(folder), quantize=True, q_bits=3)
    return gap(mlx_logits(folder), logits_with(decoded(folder), "qwen3")), FLOAT_LIMIT


def single_layer(arrays, method, expected):
    folder = bench.scratch / method
    folder.mkdir()
    save_file(arrays, folder / "model.safetensors")
    config = {"quantization_config": {"quant_method": method}}
    (folder / "config.json").write_text(json.dumps(config))
    return gap(expected, decoded(folder)["fc.weight"]), 1e-6


def by_bitsandbytes():
    layer = bitsandbytes.nn.Linear8bitLt(64, 48, bias=False, has_fp16_weights=False).to("cpu")
    arrays = layer.state_dict(prefix="fc.")
    values = bitsandbytes.functional.int8_vectorwise_dequant(arrays["fc.weight"], arrays["fc.SCB"])
    return single_layer(arrays, "bitsandbytes", values)


def by_torchao():
    """Its NVFP4 has the codes and both scales of ModelOpt's."""
    from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale

    weights = torch.randn(48, 64)
    multiplier = per_tensor_amax_to_scale(weights.abs().max())
    packed = NVFP4Tensor.to_nvfp4(weights, per_tensor_scale=multiplier)
    arrays = {"weight": packed.qdata, "weight_scale": packed.scale, "weight_scale_2": multiplier}
    named = {f"fc.{name}": array for name, array in arrays.items()}
    return single_layer(named, "modelopt", packed.dequantize(torch.float32))


def their_folders():
    table = Table("Their folders in Quantscope", ["Writer", "Settings", "Gap"])
    for settings in (
        {"bits": 4},
        {"bits": 4, "sym": False, "desc_act": True, "act_group_aware": False},
        {"bits": 3, "sym": False},
        {"bits": 2, "sym": False},
        {
            "bits": 8,
            "sym": False,
            "format": FORMAT.GPTQ_V2,
            "group_size": -1,
            "act_group_aware": False,
        },
        {"bits": 4, "sym": False, "quant_method": METHOD.AWQ, "format": FORMAT.GEMM},
    ):
        text = ", ".join(f"{key} {getattr(own, 'value', own)}" for key, own in settings.items())
        attempt(table, ("by GPTQModel", text), partial(by_gptqmodel, **settings))
    attempt(table, ("by mlx-lm", "3 bits"), by_mlx_lm)
    attempt(table, ("by bitsandbytes", "8 bits, one layer"), by_bitsandbytes)
    attempt(table, ("by torchao", "NVFP4 under ModelOpt's names, one layer"), by_torchao)
    return table


with torch.no_grad():
    tables = [our_folders(), trials(), their_folders()]
Path(sys.argv[1]).write_bytes(pickle.dumps([table for table in tables if table.rows]))
