"""vLLM loads every compressed-tensors folder for which an export names it.

Tiny random models are exported and opened by vllm_worker.py. A folder loads if every parameter is
filled, kept layers hold what they hold for the source, and fused parts share their global scale. On
a GPU, vLLM's logits must also be those that transformers computes from the decoded values.
"""

import itertools
import json
import multiprocessing
import re
import shutil
import warnings
from dataclasses import dataclass
from pathlib import Path

import tiny_models
import torch
import transformers
from bench import PEERS, ROOT, SMOLLM2, Bench, Table, execute
from safetensors.torch import load_file, save_file
from transformers import LlamaForCausalLM  # Before the forks, which then share its imports.

PYTHON = PEERS / "vllm/bin/python"
WORKER = Path(__file__).with_name("vllm_worker.py")
TOKENS = torch.arange(130, 162)[None]  # As in the worker.
REAL = "SmolLM2-135M"
MOST_DISTANCE = 0.03  # Or twice that of the source, where 16-bit arithmetic costs it more.

# Tensors take these in turn, so that neighbours which vLLM fuses are asked for different ones.
MIXED = ("int4:b32", "int8:b64", "nvfp4", "int4:b128", "int4:b64")
KEPT = {"even layers kept": 0, "odd layers kept": 1}
USUAL = ("nvfp4", "mixed", *KEPT)
MAIN = ("int4:b64", "int8:row", "fp8_e4m3:row", "nvfp4", "mxfp4")
OTHERS = ("int4:b128", "int4:b32", "int4:b16", "int4:row", "int8:b128", "int8:b32", "fp8_e4m3")
OTHERS += ("fp8_e4m3:tile128",)

# vLLM's kernels for latent attention take only the sizes that real models have.
LATENT = {"kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128}
LATENT |= {"qk_head_dim": 192, "head_dim": 64}
# What published configs have and transformers' defaults lack. Llama 4 can use only one expert.
PUBLISHED = {
    "deepseek_v2": {"n_group": 1, "topk_group": 1},
    "deepseek_v3": {"topk_method": "noaux_tc", "scoring_func": "sigmoid"},
    "glm4_moe": {"head_dim": 64},
    "llama4_text": {"moe_layers": None, "num_local_experts": 1, "num_experts_per_tok": 1},
    "qwen3_vl_moe": {"text_config": {"norm_topk_prob": True}},
    "phi": {"intermediate_size": 512},
}


@dataclass(frozen=True)
class Source:
    family: str
    recipes: tuple[str, ...] = USUAL
    dtype: str = "bfloat16"
    widths: tuple[int, int] | None = None  # Of the model and of its feed-forward layers.

    def __str__(self):
        parts = [self.family, self.dtype, *(self.widths or ())]
        return "-".join(str(part) for part in parts if part != "bfloat16")


def listed_families():
    text = (ROOT / "engine/targets/folder/vllm.cpp").read_text()
    return set(re.findall(r"(\w+):\w+For[A-Z]", text))


def sources():
    yield Source(REAL, ("int4:b128", "int8:row", "fp8_e4m3:row", "nvfp4", "mixed"))
    for family in ("llama", "qwen3_moe"):
        yield Source(family, OTHERS, widths=(256, 512))
        yield from (Source(family, MAIN, dtype) for dtype in ("float16", "float32"))
        for widths in ((256, 256), (192, 320), (160, 96), (144, 204)):
            yield Source(family, MAIN, widths=widths)
    yield from map(Source, sorted(listed_families()))


def resized(values, widths):
    """The changes to a tiny config."""
    changes = {k: resized(v, widths) for k, v in values.items() if k == "text_config"}
    if values.get("kv_lora_rank") and values.get("qk_rope_head_dim"):
        changes |= {key: size for key, size in LATENT.items() if key in values}
    if "num_experts_per_tok" in values:  # With all four in use, rounding cannot change the choice.
        changes["num_experts_per_tok"] = 4
    if widths:
        sizes = {"hidden_size": widths[0], "intermediate_size": widths[1], "head_dim": 64}
        changes |= sizes | {"moe_intermediate_size": widths[1]}
    return changes


def build(source, folder):
    if source.family == REAL:
        shutil.copytree(Bench(folder, 1).model(SMOLLM2), folder)
        return LlamaForCausalLM
    settings = tiny_models.SETTINGS.setdefault(source.family, {})
    values = tiny_models.tiny_config(source.family).to_dict()
    for changes in (resized(values, source.widths), PUBLISHED.get(source.family, {})):
        tiny_models.merged(settings, changes)
    model = tiny_models.build(source.family, tiny_models.families()[source.family][1])
    # Experts start so small that a wrong one would hardly show.
    for name, parameter in model.named_parameters():
        if "experts" in name and parameter.ndim == 3 and "bias" not in name:
            parameter.data.normal_(0, 1.5 / max(parameter.shape) ** 0.5)
    model.to(getattr(torch, source.dtype)).save_pretrained(folder)
    if source.family == "gemma3":  # As it was published.
        weights = load_file(folder / "model.safetensors")
        tower = re.compile(r"^vision_tower\.(?!vision_model)")
        weights = {
            tower.sub("vision_tower.vision_model.", k): w.clone() for k, w in weights.items()
        }
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
    if source.family == "qwen3_vl_moe":  # Its stacks were published with the inputs first.
        weights = load_file(folder / "model.safetensors")
        weights = {
            k: (w.mT if ".experts." in k else w).contiguous().clone() for k, w in weights.items()
        }
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return type(model)


def layer_of(name):
    return int(number[1]) if (number := re.search(r"\.(\d+)\.", name)) else 0


def recipe_for(name, folder):
    weights = load_file(folder / "model.safetensors")
    names = [key for key, weight in weights.items() if weight.ndim == 2 and "lm_head" not in key]
    if name in KEPT:
        default = "int4:b32"
        rules = {key: "keep" for key in names if layer_of(key) % 2 == KEPT[name]}
    elif name == "mixed":
        default = MIXED[0]
        rules = dict(zip(names, itertools.cycle(MIXED)))
        rules |= {
            key: ("nvfp4", "int4:b64")[layer_of(key) % 2] for key in names if ".experts." in key
        }
    else:
        default, rules = name, {}
    listed = [{"match": key, "scheme": scheme} for key, scheme in rules.items()]
    return {"version": 1, "default": default, "rules": listed}


@torch.no_grad()
def save_logits(kind, folder, path):
    model = kind.from_pretrained(folder, dtype=torch.float32).eval()
    torch.save(model(input_ids=TOKENS, use_cache=False).logits[0, :-1], path)


def prepare(source, scratch, scores):
    """Writes the source and its exports. Gives the folders by recipe, for those that name vLLM."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    bench, original = Bench(scratch / str(source), 1), scratch / str(source) / "source"
    kind = build(source, original)
    folders = {}
    for index, name in enumerate(source.recipes):
        recipe, folder = bench.scratch / "recipe.json", bench.scratch / f"export-{index}"
        recipe.write_text(json.dumps(recipe_for(name, original)))
        options = ["--format", "compressed-tensors", "--recipe", recipe, "-o", folder]
        try:
            report = bench.cli("export", original, *options, "--backend", "cpu")
        except RuntimeError:  # A refusal promises nothing.
            continue
        if "vLLM" in report["output"]["runtimes"]:
            folders[name] = folder
    if folders and scores:
        save_logits(kind, original, f"{original}.pt")
        decoded = shutil.copytree(original, bench.scratch / "decoded")
        for folder in folders.values():
            bench.cli("decode", folder, "-o", decoded / "model.safetensors", "--force")
            save_logits(kind, decoded, f"{folder}.pt")
    return folders


def answer(folder, mode):
    path = Path(f"{folder}.{mode}")
    return json.loads(path.read_text()) if path.exists() else {"error": "vLLM's process died"}


def load_fault(folder):
    ours, plain = answer(folder, "load"), answer(folder.with_name("source"), "load")
    if error := ours.get("error") or plain.get("error"):
        return error.splitlines()[0][:160]
    faults = [f"{name} is not loaded" for name in ours["unloaded"] if name not in plain["unloaded"]]
    faults += [f"{name} differs between parts" for name in ours["mis_scaled"]]
    for name, digest in ours["digests"].items():
        if plain["digests"].get(name, digest) != digest:
            faults.append(f"{name} is not the source's")
    if not any(name.endswith(("Kernel", "MoEMethod")) for name in ours["kernels"]):
        faults.append("no layer is quantized")
    return faults[0] if faults else ""


def distance(folder):
    """Of the logits, relative to their size: the median over the tokens."""
    scored = answer(folder, "score")
    if "error" in scored:
        return float("nan")
    theirs, right = torch.tensor(scored["log_probabilities"]), torch.load(f"{folder}.pt")
    theirs, right = (rows - rows.mean(-1, keepdim=True) for rows in (theirs, right))
    return ((theirs - right).norm(dim=-1) / right.norm(dim=-1)).median().item()


def judge(exports, scores):
    table = Table("Folders that name vLLM", ["Model", "Recipe", "Fault", "Logits", "Source's"])
    for source, folders in exports.items():
        for name, folder in folders.items():
            fault, cells = load_fault(folder), ["", ""]
            if scores and not fault:
                own, floor = distance(folder), distance(folder.with_name("source"))
                cells = [f"{own:.3f}", f"{floor:.3f}"]
                if not own <= max(MOST_DISTANCE, min(2 * floor, 0.1)):
                    fault = answer(folder, "score").get("error", "other logits")[:160]
            table.add(source, f"`{name}`", fault, *cells, passed=not fault)
    return table


def run(bench):
    if not PYTHON.exists():
        raise FileNotFoundError(f"there is no {PYTHON}; `./run interop vllm` installs it")
    scores = torch.cuda.device_count() > 0
    wanted = list(sources())
    with multiprocessing.get_context("fork").Pool(bench.threads, maxtasksperchild=1) as pool:
        made = pool.starmap(prepare, [(source, bench.scratch, scores) for source in wanted], 1)
    exports = {source: folders for source, folders in zip(wanted, made, strict=True) if folders}
    folders = [bench.scratch / str(source) / "source" for source in exports]
    folders += [folder for own in exports.values() for folder in own.values()]
    for mode in ("load", "score") if scores else ("load",):
        execute("env", "OMP_NUM_THREADS=1", PYTHON, WORKER, mode, bench.threads, *folders)
    yield judge(exports, scores)
    tried = {source.family for source in exports} - {REAL}
    untried = sorted(listed_families() - tried)
    version = answer(folders[0], "load")["version"]
    total = Table(f"vLLM {version}", ["Families tried", "Listed but not tried", "On a GPU"])
    total.add(len(tried), " ".join(untried), "yes" if scores else "no", passed=not untried)
    yield total
