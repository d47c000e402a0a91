"""Writes tests/data/quantized/integer_layers with GPTQModel, bitsandbytes and torchao.

Run it with the packages of `./run interop int_folders`.
"""

from pathlib import Path

import bitsandbytes
import torch
from gptqmodel.nn_modules.qlinear.torch import TorchLinear
from gptqmodel.nn_modules.qlinear.torch_awq import AwqTorchLinear
from gptqmodel.quantization import QuantizeConfig
from gptqmodel.utils.model import convert_gptq_v2_to_v1_format_module
from safetensors.torch import save_file
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale

FOLDER = Path(__file__).parents[1] / "data/quantized/integer_layers"
OUTPUTS, INPUTS, GROUP = 32, 64, 32


def packed_by(layer_class, bits, act_order=False):
    """Scales of few bits keep the values exact in float16. Some zero points are 0."""
    groups = torch.arange(INPUTS, dtype=torch.int32) // GROUP
    groups = groups[torch.randperm(INPUTS)] if act_order else groups
    scales = torch.randint(1, 8, (OUTPUTS, INPUTS // GROUP)) / 256
    zeros = torch.randint(2**bits, scales.shape).float()
    zeros[::5] = 0
    linear = torch.nn.Linear(INPUTS, OUTPUTS, bias=False)
    codes = torch.randint(2**bits, (OUTPUTS, INPUTS))
    linear.weight.data = (codes - zeros[:, groups]) * scales[:, groups]
    sizes = {"in_features": INPUTS, "out_features": OUTPUTS, "group_size": GROUP}
    layer = layer_class(bits=bits, sym=False, desc_act=act_order, register_buffers=True, **sizes)
    layer.pack(linear, scales, zeros, groups)
    if layer_class is TorchLinear:
        convert_gptq_v2_to_v1_format_module(layer, QuantizeConfig(bits=bits))
    return layer.state_dict(), linear.weight.data


def int8():
    layer = bitsandbytes.nn.Linear8bitLt(INPUTS, 8, bias=False, has_fp16_weights=False).to("cpu")
    arrays = layer.state_dict()
    return arrays, bitsandbytes.functional.int8_vectorwise_dequant(arrays["weight"], arrays["SCB"])


def nvfp4():
    """Under ModelOpt's names."""
    weights = torch.randn(8, INPUTS)
    multiplier = per_tensor_amax_to_scale(weights.abs().max())
    packed = NVFP4Tensor.to_nvfp4(weights, per_tensor_scale=multiplier)
    arrays = {"weight": packed.qdata, "weight_scale": packed.scale, "weight_scale_2": multiplier}
    return arrays, packed.dequantize(torch.float32)


torch.manual_seed(0)
layers = {f"gptq{bits}": packed_by(TorchLinear, bits) for bits in (2, 3, 4, 8)} | {
    "gptq_act_order": packed_by(TorchLinear, 4, act_order=True),
    "awq": packed_by(AwqTorchLinear, 4),
    "int8": int8(),
    "nvfp4": nvfp4(),
}
FOLDER.mkdir(exist_ok=True)
stored = {
    f"{name}.{key}": array.contiguous()
    for name, (arrays, _) in layers.items()
    for key, array in arrays.items()
}
save_file(stored, FOLDER / "layers.safetensors")
values = {f"{name}.weight": own for name, (_, own) in layers.items()}
save_file(values, FOLDER / "expected.safetensors")
