"""Checkpoints of other libraries decode to what those libraries decode."""

import json

import mlx.core as mx
import numpy as np
import torch
from bench import Table
from safetensors.numpy import load_file
from safetensors.torch import save_file
from transformers.integrations.finegrained_fp8 import Fp8Dequantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors


def random_bytes(*shape, low=0, high=256):
    return torch.randint(low, high, shape, dtype=torch.uint8)


def gpt_oss(path):
    blocks, scales = random_bytes(3, 40, 2, 16), random_bytes(3, 40, 2, low=120, high=130)
    save_file({"fc.weight_blocks": blocks, "fc.weight_scales": scales}, path)
    values = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    return {"quantization_config": {"quant_method": "mxfp4"}}, values.numpy()


def fp4_in_int8(path):
    codes, scales = random_bytes(40, 32).view(torch.int8), random_bytes(40, 2, low=120, high=130)
    save_file({"fc.weight": codes, "fc.scale": scales.view(torch.float8_e8m0fnu)}, path)
    values = Fp8Dequantize(None)._dequantize_one(codes, scales, torch.float32)
    return {"quantization_config": {"quant_method": "fp8"}}, values.numpy()


def mlx(**settings):
    def save(path):
        parts = mx.quantize(mx.random.normal((3, 8, 256), key=mx.random.key(0)), **settings)
        names = ("fc.weight", "fc.scales", "fc.biases")
        mx.save_safetensors(str(path), dict(zip(names, parts, strict=False)))
        values = mx.dequantize(*parts, **settings).astype(mx.float32)
        return {"quantization": settings}, np.array(values)

    return save


CASES = {
    "gpt-oss, by transformers": gpt_oss,
    "FP4 in int8, by transformers": fp4_in_int8,
    **{f"MLX, {bits} bits": mlx(bits=bits, group_size=64) for bits in (2, 3, 4, 5, 6, 8)},
    "MLX, groups of 128": mlx(bits=4, group_size=128),
    "MLX, mxfp4": mlx(bits=4, group_size=32, mode="mxfp4"),
}


def run(bench):
    torch.manual_seed(0)
    table = Table("Decoded checkpoints against their libraries", ["Checkpoint", "Largest gap"])
    for number, (title, save) in enumerate(CASES.items()):
        folder = bench.scratch / str(number)
        folder.mkdir()
        config, expected = save(folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(config))
        bench.cli("decode", folder, "-o", folder / "decoded.safetensors")
        (found,) = load_file(folder / "decoded.safetensors").values()
        gap = np.abs(found - expected).max()
        table.add(title, f"{gap:.1e}", passed=gap <= 1e-6)
    yield table
