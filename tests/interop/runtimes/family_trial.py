"""Exports one folder in several ways, and judges each export by what transformers makes of it."""

import functools
import json
import math
import re
import shutil
import subprocess
from dataclasses import dataclass

import tiny_models
import torch
import transformers
from bench import CLI
from safetensors.torch import load_file

# By format, then by what the recipe is there for: the scheme, and others by the number of a layer.
# The layers are 128 and 256 wide, so blocks of 256
# force fall-backs. A kept layer has to be named in the config, under the loader's name for it.
RECIPES = {
    "compressed-tensors": {
        "default": ("int4:b128", {}),
        "mixture": ("int4:b64", {1: "int8:row"}),
        "fall-back": ("int4:b256", {}),
        "kept layer": ("int8:row", {0: "keep"}),
    },
    "bitsandbytes": {
        "default": ("nf4", {}),
        "mixture": ("nf4", {0: "keep", 1: "fp4:b128:nested"}),
        "fall-back": ("nf4:b256", {}),
    },
    "simulated": {
        "default": ("int4", {}),
        "mixture": ("int4", {1: "int8:row"}),
        "fall-back": ("q4_k", {}),
    },
}
# bitsandbytes multiplies with kernels of its own, in 16 bits where the CPU can.
TOLERANCES = {"compressed-tensors": 1e-5, "bitsandbytes": 0.02, "simulated": 1e-5}
# With more, AutoModel is another model than the one that was saved.
MOST_ADDED_TENSORS = 4


@dataclass
class Verdict:
    outcome: str  # "loads", "refused", "not named" or "broken"
    detail: str = ""


class RefusedError(Exception):
    pass


def cli(*arguments):
    words = [str(word) for word in (CLI, *arguments, "--json")]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode == 1:
        raise RefusedError(done.stderr.strip().splitlines()[-1])
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def load_whole(kind, folder):
    model, report = kind.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), {key: sorted(report[key])[:3] for key in report if report[key]}
    return model.eval()


@functools.cache
def missing_in_bare_model(folder):
    """What AutoModel has beyond the checkpoint, such as a pooler. None if it cannot load that."""
    try:
        _, report = transformers.AutoModel.from_pretrained(folder, output_loading_info=True)
    except Exception:
        return None
    return set(report["missing_keys"])


def require_bare_model(source, export):
    usual = missing_in_bare_model(source)
    if usual is None or len(usual) > MOST_ADDED_TENSORS:
        return
    _, report = transformers.AutoModel.from_pretrained(export, output_loading_info=True)
    missing = set(report["missing_keys"]) - usual
    assert not missing, f"AutoModel misses {sorted(missing)[:3]}"


def restack(weights, originals):
    """Llama 4's experts are exported one by one, and come in stacks with the inputs first."""
    for name in originals.keys() - weights.keys():
        module, _, stack = name.rpartition(".")
        if parts := {"gate_up_proj": ("gate", "up"), "down_proj": ("down",)}.get(stack):
            experts = [
                torch.cat([weights.pop(f"{module}.{expert}.{part}_proj.weight") for part in parts])
                for expert in range(len(originals[name]))
            ]
            weights[name] = torch.stack(experts).mT.contiguous()


def decoded_weights(export, originals, report):
    """What Quantscope decodes from the export, checked against the error that it reported."""
    path = export.with_suffix(".safetensors")
    cli("decode", export, "-o", path, "--force")
    weights = load_file(path)
    restack(weights, originals)
    for tensor in report["tensors"]:
        name = tensor["name"]
        error = (weights[name] - originals[name]).double().square().sum() / max(
            weights[name].numel(), 1
        )
        wanted = 0 if tensor["scheme"] == "keep" else tensor["mse"]
        assert math.isclose(error, wanted, rel_tol=1e-3), (name, float(error), wanted)
    return weights


def distance(outputs, wanted):
    return float((outputs - wanted).double().norm() / wanted.double().norm())


def layer_of(name):
    """None outside the layers, and for routed experts, which transformers needs in one scheme."""
    number = re.search(r"\.(\d+)\.", name)
    return int(number[1]) if number and not re.search(r"\.experts\.\d", name) else None


def judge(kind, source, export, target, recipe):
    scheme, rules = recipe
    file = export.with_suffix(".json")
    originals = load_file(source / "model.safetensors")
    listed = [
        {"match": name, "scheme": own}
        for name, weight in originals.items()
        if name.endswith(".weight") and weight.ndim == 2 and (own := rules.get(layer_of(name)))
    ]
    file.write_text(json.dumps({"version": 1, "default": scheme, "rules": listed}))
    shutil.rmtree(export, ignore_errors=True)
    options = ("--format", target, "--recipe", file, "--backend", "cpu", "--threads", 1)
    try:
        report = cli("export", source, "-o", export, *options)
    except RefusedError as refusal:
        assert not export.exists(), "a refused export left something behind"
        return Verdict("refused", str(refusal).split(": ", 2)[-1])
    runtimes = report["output"]["runtimes"]
    if "transformers" not in runtimes:
        assert runtimes, "it names no runtime, so its family has no row"
        return Verdict("not named", f"it is for {', '.join(runtimes)}")

    model = load_whole(kind, export)
    if target != "simulated" and rules:
        require_bare_model(source, export)
    weights = decoded_weights(export, originals, report)
    config = kind.config_class.from_pretrained(source)
    plain = kind.from_pretrained(None, config=config, state_dict=weights).eval()
    if model.config.is_encoder_decoder and hasattr(model, "generate"):
        # Generating starts with the encoder, which must work before the whole model has run.
        assert not hasattr(model, "ct_decompress_hook"), "its encoder is still packed"
    apart = distance(tiny_models.outputs_of(model), tiny_models.outputs_of(plain))
    assert apart <= TOLERANCES[target], f"its outputs differ by {apart:.2g}"
    return Verdict("loads")


def verdict_on(kind, source, export, target, recipe):
    try:
        with torch.no_grad():
            return judge(kind, source, export, target, recipe)
    except Exception as error:
        return Verdict("broken", " ".join(f"{type(error).__name__}: {error}".split())[:300])
