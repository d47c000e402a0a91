"""The size of the KV cache of every family that generates text, against what transformers fills.

A size must be right or refused. That also holds for a config that leaves settings out, as
published ones do.
"""

import contextlib
import copy
import json

import tiny_models
import torch
import transformers
from bench import Table

TOKENS, WINDOW = 16, 4
LEAST_SHARE = 0.85  # Of the families, that must be given a size.
MAY_BE_LEFT_OUT = ("layer_types", "layers_block_type", "per_layer_config", "head_dim")
MAY_BE_LEFT_OUT += ("use_sliding_window", "no_rope_layers", "indexer_types")
WINDOWS = ("sliding_window", "sliding_window_size", "attention_chunk_size")
WINDOWS += ("attention_window_size", "local_attention")


def telling(values):
    """Windows shorter than the text, and heads that tell a wrong figure from the right one."""
    for key, value in values.items():
        if isinstance(value, dict):
            telling(value)
        elif key in WINDOWS and value:
            values[key] = WINDOW
        elif key == "num_key_value_heads" and value and "kv_lora_rank" not in values:
            values[key] = 1
    if "compress_rates" in values:
        values["compress_rates"] = dict(zip(values["compress_rates"], (4, 8), strict=True))
    return values


def bytes_held(layer):
    """A sliding layer drops its oldest token ahead of time, so the next one counts too."""
    total = sum(entries.nbytes for entries in getattr(layer, "compressed_states", {}).values())
    if getattr(layer, "keys", None) is None or layer.keys.numel() == 0:
        return total
    tokens = layer.keys.shape[-2]
    each = (layer.keys.nbytes + layer.values.nbytes) // tokens
    return total + each * (tokens + (tokens < TOKENS))


@torch.no_grad()
def filled(family, class_name, change):
    """A tiny config, and the bytes of its model's cache."""
    kind = transformers.CONFIG_MAPPING[family]
    config = kind.from_dict(change(tiny_models.tiny_config(family).to_dict()))
    with torch.device("meta"):
        model = getattr(transformers, class_name)(config)
    if sum(p.numel() for p in model.parameters()) > tiny_models.MOST_WEIGHTS:
        raise ValueError("it is not small")
    model = model.to_empty(device="cpu").float().eval()
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.zero_()
    inputs = tiny_models.inputs_for(model)
    for name in {"input_ids", "decoder_input_ids"} & set(inputs):
        inputs[name] = torch.arange(4, 4 + TOKENS)[None]
    cache = model(**inputs | {"use_cache": True}).past_key_values
    layers = getattr(cache, "self_attention_cache", cache).layers
    if family == "deepseek_v4":  # Its keys are its values, of which transformers holds a copy.
        for layer in layers:
            assert torch.equal(layer.keys, layer.values)
            layer.values = layer.values[..., :0]
    return json.loads(config.to_json_string()), sum(map(bytes_held, layers))


def ours(bench, values, tokens=TOKENS):
    """The bytes, or the cause of the refusal."""
    path = bench.scratch / "config.json"
    path.write_text(json.dumps(values))
    try:
        return bench.cli("kv-cache", path, "--context", tokens, "--kv-type", "f32")["bytes"]
    except RuntimeError as error:
        return str(error).rpartition("config.json: ")[2].strip()


def wrong_without(bench, family):
    """The settings without which we count otherwise than with what transformers puts in."""
    kind = transformers.CONFIG_MAPPING[family]
    whole = json.loads(kind().to_json_string())
    for key in MAY_BE_LEFT_OUT:
        values = copy.deepcopy(whole)
        if values.get("text_config", values).pop(key, None) is None:
            continue
        size = ours(bench, values, "1M")
        if not isinstance(size, int):
            continue
        try:
            completed = kind.from_json_file(bench.scratch / "config.json").to_json_string()
        except Exception:  # transformers needs the setting.
            continue
        if size != ours(bench, json.loads(completed), "1M"):
            yield key


def check(bench):
    table = Table(
        f"Bytes for {TOKENS} tokens in f32", ["Family", "Ours", "transformers", "Wrong without"]
    )
    sized = 0
    for family, (kind, class_name) in tiny_models.families().items():
        if kind not in ("causal", "multimodal", "encoder-decoder"):
            continue
        for change in (telling, dict):
            with contextlib.suppress(Exception):
                values, theirs = filled(family, class_name, change)
                break
        else:  # It cannot be built small, or has no such cache.
            continue
        size = ours(bench, values)
        wrong = " ".join(wrong_without(bench, family))
        sized += size == theirs
        passed = size == theirs if isinstance(size, int) else None
        table.add(family, size, theirs, wrong, passed=False if wrong else passed)
    yield table
    total = Table("Families that are given a size", ["Right", "Of"])
    total.add(sized, len(table.rows), passed=sized >= LEAST_SHARE * len(table.rows) > 100)
    yield total
