"""Rounds the inputs of linear layers as a runtime does under a W8A8 scheme."""

from typing import Any

import torch
from feed import Feed


def rounded_by_token(inputs: torch.Tensor, is_float: bool) -> torch.Tensor:
    """The dynamic, symmetric rule of compressed-tensors, to FP8 E4M3 or to int8."""
    values = inputs.detach()
    reach = torch.finfo(torch.float8_e4m3fn).max if is_float else 127.5
    scales = values.abs().amax(-1, keepdim=True) / reach
    scaled = values / scales.where(scales > 0, 1)
    if is_float:
        codes = scaled.clamp(-reach, reach).to(torch.float8_e4m3fn).to(values.dtype)
    else:
        codes = scaled.round().clamp(-128, 127)
    # A gradient passes straight through.
    return codes * scales + (inputs - values) if inputs.requires_grad else codes * scales


def round_inputs_of(module: Any, feed: Feed) -> None:
    """From now on, wherever the feed names a linear layer's weight for that."""

    def before(layer: Any, arguments: tuple[Any, ...]) -> tuple[Any, ...] | None:
        numbers = feed.input_numbers(getattr(layer.weight, "unchanged", None))
        if numbers is None:
            return None
        return rounded_by_token(arguments[0], numbers == "float"), *arguments[1:]

    for part in module.modules():
        if isinstance(part, torch.nn.Linear):
            part.register_forward_pre_hook(before)
