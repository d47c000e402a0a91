"""ExLlamaV3's own Python reads the config of each family that names it, and finds every layer.

Its compiled extension needs a GPU, and is left out. So no folder is run.
"""

import json
import re
import sys
from unittest.mock import MagicMock

import random_models
import torch
import transformers
from bench import PEERS, ROOT, Table

SMALL = {"vocab_size": 128, "intermediate_size": 128, "num_hidden_layers": 1, "head_dim": 64}
SMALL |= {"num_attention_heads": 2, "num_key_value_heads": 1, "pad_token_id": 0}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 128, "norm_topk_prob": True}
SETTINGS = {
    "mixtral": EXPERTS | {"num_local_experts": 2},
    "qwen3_moe": EXPERTS | {"num_experts": 2},
    "exaone4": {"sliding_window_pattern": "G", "layer_types": ["full_attention"]},
    "smollm3": {"no_rope_layers": [1]},
}
# The second expert is asked for another rate than the first, which the export must even out.
RULES = [{"match": "*.experts.1.*", "scheme": "trellis2"}]


def listed_families():
    listed = re.findall(
        r'"(\w+ForCausalLM)"', (ROOT / "engine/targets/folder/exl3.cpp").read_text()
    )
    # ERNIE was published under a spelling that transformers does not have.
    known = (getattr(transformers, name) for name in listed if hasattr(transformers, name))
    return sorted(kind.config_class.model_type for kind in known)


def layers_in(folder):
    """How many linear layers are quantized. Raises if any does not load."""
    sys.path.append(str(PEERS / "exl3"))
    extension = sys.modules.setdefault("exllamav3.ext", MagicMock()).exllamav3_ext
    extension.exl3_moe_cpu_core_order.return_value = [0], 1
    from exllamav3 import Config, Model
    from exllamav3.modules import BlockSparseMLP, Embedding, Linear, RMSNorm
    from exllamav3.modules.multilinear import MultiLinear

    cpu = torch.device("cpu")
    modules = list(Model.from_config(Config.from_directory(str(folder), load_method="python")))
    for module in modules:
        if isinstance(module, Embedding | Linear | RMSNorm):
            module.load(cpu)
    quantized = [one for one in modules if isinstance(one, Linear) and one.quant_type == "exl3"]
    for layer in quantized:
        sides = layer.in_features, layer.out_features
        assert (len(layer.inner.suh), len(layer.inner.svh)) == sides, layer.key
        assert tuple(16 * side for side in layer.inner.trellis.shape[:2]) == sides, layer.key
    for block in (one for one in modules if isinstance(one, BlockSparseMLP)):
        for projections in (block.gates, block.ups, block.downs):
            MultiLinear(cpu, projections)
    return len(quantized)


def run(bench):
    table = Table("Our folders in ExLlamaV3's loader", ["Family", "Layers", "Fault"])
    recipe = bench.scratch / "recipe.json"
    for family in bench.chosen(listed_families()):
        source, folder = bench.scratch / family, bench.scratch / f"{family}-exl3"
        model = random_models.make_model(family, SMALL | SETTINGS.get(family, {}))
        model.save_pretrained(source)
        rules = RULES if family in ("mixtral", "qwen3_moe") else []
        recipe.write_text(json.dumps({"version": 1, "default": "trellis1", "rules": rules}))
        report = bench.cli("export", source, "-o", folder, "--format", "exl3", "--recipe", recipe)
        assert report["output"]["untried_runtimes"] == ["ExLlamaV3"], family
        try:
            table.add(family, layers_in(folder), "", passed=True)
        except Exception as error:
            table.add(family, "", repr(error)[:200], passed=False)
    yield table
