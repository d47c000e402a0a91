"""Writes tests/data/quantized/compressed_tensors with the real library, which it needs installed.

Each layer is named after its form. `values.safetensors` holds what the library decodes.
"""

import json
from pathlib import Path

import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from safetensors.torch import save_file

FOLDER = Path(__file__).resolve().parents[1] / "data/quantized/compressed_tensors"
F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16
PACKED, INT, FLOAT = "pack-quantized", "int-quantized", "float-quantized"
ROW, TENSOR, ASYM = {"strategy": "channel"}, {"strategy": "tensor"}, {"symmetric": False}
FP8, FP4 = {"num_bits": 8, "type": "float"}, {"num_bits": 4, "type": "float"}
E8M0, E4M3 = {"scale_dtype": torch.uint8}, {"scale_dtype": torch.float8_e4m3fn}


def groups(size, strategy="group"):
    return {"strategy": strategy, "group_size": size}


def tiles(*lengths):
    return {"strategy": "block", "block_structure": list(lengths)}


LAYERS = {
    "int4": (PACKED, (6, 256), BF16, {"num_bits": 4, **groups(128)}),
    "int3_row": (PACKED, (5, 75), F16, {"num_bits": 3, **ROW}),
    "int8_tensor": (PACKED, (5, 50), F32, {"num_bits": 8, **TENSOR}),
    "int5_tensor": (PACKED, (2, 51), F32, {"num_bits": 5, **TENSOR}),
    "int4_asym": (PACKED, (11, 64), BF16, {"num_bits": 4, **groups(32), **ASYM}),
    "int8_asym_row": (PACKED, (5, 64), F16, {"num_bits": 8, **ROW, **ASYM}),
    "int3_asym_f32": (PACKED, (13, 64), F32, {"num_bits": 3, **groups(32), **ASYM}),
    "int8_plain": (INT, (5, 75), BF16, {"num_bits": 8, **ROW}),
    "int8_plain_asym": (INT, (5, 75), F16, {"num_bits": 8, **ROW, **ASYM}),
    "fp8_tensor": (FLOAT, (5, 75), BF16, {**FP8, **TENSOR}),
    "fp8_row": (FLOAT, (5, 75), F16, {**FP8, **ROW}),
    "fp8_tiles": (FLOAT, (10, 40), F32, {**FP8, **tiles(8, 32)}),
    "mxfp8": ("mxfp8-quantized", (4, 64), BF16, {**FP8, **groups(32), **E8M0}),
    "nvfp4": ("nvfp4-pack-quantized", (4, 64), BF16, {**FP4, **groups(16, "tensor_group"), **E4M3}),
    "mxfp4": ("mxfp4-pack-quantized", (4, 64), BF16, {**FP4, **groups(32), **E8M0}),
}


def extremes(weight, args):
    if args.strategy == "tensor":
        return weight.min().reshape(1), weight.max().reshape(1)
    rows, columns = args.block_structure or (1, args.group_size or weight.shape[1])
    parts = [band.split(columns, 1) for band in weight.split(rows)]
    return [
        torch.stack([torch.stack([pick(part) for part in band]) for band in parts])
        for pick in (torch.min, torch.max)
    ]


def main():
    torch.manual_seed(4)
    stored, values, config_groups = {}, {}, {}
    for name, (form, shape, dtype, options) in LAYERS.items():
        args = QuantizationArgs(**options)
        scheme = QuantizationScheme(targets=[name], weights=args, format=form)
        weight = (torch.randn(shape) * 0.05 + 0.02).to(dtype)
        state = {"weight": weight}
        if args.strategy == "tensor_group":
            state["weight_global_scale"] = generate_gparam(weight.min(), weight.max())
        state["weight_scale"], state["weight_zero_point"] = calculate_qparams(
            *extremes(weight, args), args, state.get("weight_global_scale")
        )
        compressor = BaseCompressor.get_value_from_registry(form)
        state = compressor.compress(state, scheme)
        stored |= {f"{name}.{key}": tensor.contiguous() for key, tensor in state.items()}
        # The library computes in the type of the scales, so widen those that it does not.
        if state["weight_scale"].dtype in (F16, BF16):
            state["weight_scale"] = state["weight_scale"].float()
        values[f"{name}.weight"] = compressor.decompress(state, scheme)["weight"].contiguous()
        config_groups[name] = json.loads(scheme.model_dump_json(exclude_none=True))

    FOLDER.mkdir(exist_ok=True)
    save_file(stored, FOLDER / "model.safetensors")
    save_file(values, FOLDER / "values.safetensors")
    config = {"quant_method": "compressed-tensors", "config_groups": config_groups}
    (FOLDER / "config.json").write_text(json.dumps({"quantization_config": config}) + "\n")


if __name__ == "__main__":
    main()
