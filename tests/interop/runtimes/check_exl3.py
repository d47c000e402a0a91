"""EXL3 folders beside GPTQModel's decoder, which shares no code with ExLlamaV3 or with us."""

import importlib
import json
import shutil
import sys
from types import ModuleType
from unittest import mock

import random_models
import torch
from bench import PEERS, Table
from safetensors.torch import load_file, save_file

LAYERS = "gate_proj", "k_proj", "v_proj", "q_proj", "o_proj", "lm_head", "up_proj", "down_proj"
SIZES = {
    "vocab_size": 200,
    "hidden_size": 224,
    "num_attention_heads": 7,
    "num_key_value_heads": 7,
    "intermediate_size": 128,
    "num_hidden_layers": 1,
    "tie_word_embeddings": False,
}
MCG = 0xCBAC1FED - 2**32

# We round a codebook to binary16, as ExLlamaV3's kernels do, and GPTQModel does not.
ROUNDING, ROUNDED = 3e-4, 1e-6


def gptqmodel_decoder():
    """Imports the one module. Its package would load every other quantizer and their libraries."""
    for package in ("gptqmodel", "gptqmodel.utils", "gptqmodel.nn_modules"):
        sys.modules[package] = ModuleType(package)
        sys.modules[package].__path__ = [str(PEERS.joinpath("exl3", *package.split(".")))]
    for helpers in ("logger", "torch"):  # They serve logging and torch.compile.
        sys.modules[f"gptqmodel.utils.{helpers}"] = mock.MagicMock()
    return importlib.import_module("gptqmodel.nn_modules.exllamav3_torch")


def export_every_rate(bench):
    source, recipe = bench.scratch / "source", bench.scratch / "recipe.json"
    random_models.make_model("llama", SIZES).save_pretrained(source)
    rules = [
        {"match": f"*{layer}.weight", "scheme": f"trellis{bits}"}
        for bits, layer in enumerate(LAYERS, 1)
    ]
    recipe.write_text(json.dumps({"version": 1, "default": "keep", "rules": rules}))
    return bench.export(source, "mul1", "--format", "exl3", "--recipe", recipe)


def layers_of(decoder, folder):
    """Built from the listing and filled from the file, as GPTQModel loads them."""
    arrays = load_file(folder / "model.safetensors")
    storage = json.loads((folder / "quantization_config.json").read_text())["tensor_storage"]
    for name, listing in storage.items():
        inputs, outputs = (len(arrays[f"{name}.{scales}"]) for scales in ("suh", "svh"))
        layer = decoder.ExllamaV3TorchLinear(
            in_features=inputs, out_features=outputs, name=name, tensor_storage=listing
        )
        own = {key.removeprefix(f"{name}."): arrays[key] for key in listing["stored_tensors"]}
        layer.load_state_dict(own, assign=True)
        yield name, layer


def with_codebook(bench, folder, codebook):
    """Any bits are a valid ring, so the same ones serve every codebook."""
    other = shutil.copytree(folder, bench.scratch / codebook)
    arrays = load_file(folder / "model.safetensors")
    config = json.loads((folder / "quantization_config.json").read_text())
    for name, listing in config["tensor_storage"].items():
        del arrays[f"{name}.mul1"]
        marker = listing["stored_tensors"].pop(f"{name}.mul1")
        if codebook == "mcg":
            arrays[f"{name}.mcg"] = torch.tensor(MCG, dtype=torch.int32)
            listing["stored_tensors"][f"{name}.mcg"] = marker
    save_file(arrays, other / "model.safetensors")
    (other / "quantization_config.json").write_text(json.dumps(config))
    return other


def difference(layer, ours):
    """Of the layer's outputs for unit inputs, relative. The padding must give zeros."""
    theirs = layer(torch.eye(layer.in_features)).T
    padding = 0, theirs.shape[1] - ours.shape[1], 0, theirs.shape[0] - ours.shape[0]
    return ((theirs - torch.nn.functional.pad(ours, padding)).norm() / ours.norm()).item()


def run(bench):
    decoder = gptqmodel_decoder()
    codebook_of = decoder._codebook_lut
    columns = ["Codebook", "Bits", "Layer", "Difference", "With a binary16 codebook"]
    table = Table("EXL3 folders in GPTQModel's PyTorch decoder", columns)
    export = export_every_rate(bench)
    for codebook in ("mul1", "mcg", "3inst"):
        folder = export if codebook == "mul1" else with_codebook(bench, export, codebook)
        decoded = bench.scratch / f"{codebook}.safetensors"
        bench.cli("decode", folder, "-o", decoded, "--dtype", "f32")
        values = load_file(decoded)
        for name, layer in layers_of(decoder, folder):
            ours = values[f"{name}.weight"]
            plain = difference(layer, ours)
            with mock.patch.object(
                decoder, "_codebook_lut", lambda *key: codebook_of(*key).half().float()
            ):
                rounded = difference(layer, ours)
            cells = codebook, layer.trellis.shape[2] // 16, name, f"{plain:.1e}", f"{rounded:.1e}"
            table.add(*cells, passed=plain < ROUNDING and rounded < ROUNDED)
    assert len(table.rows) == 3 * len(LAYERS)
    yield table
