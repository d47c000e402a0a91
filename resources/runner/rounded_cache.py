"""Rounds a language model's keys and values as a runtime's KV cache stores them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
import transformers
from channel import Refusal
from language import known_options

BLOCK = 32
LEAST_ROTATED = 64
IQ4_LEVELS = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)

# Without calibration, vLLM's FP8 cache has scales of 1.
CASTS = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "fp8_e4m3": torch.float8_e4m3fn,
    "fp8_e5m2": torch.float8_e5m2,
}


def stored(scales: torch.Tensor) -> torch.Tensor:
    return scales.half().float()


def over(values: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    return values * torch.where(scales == 0, 0, 1 / scales)


def peaks_of(blocks: torch.Tensor) -> torch.Tensor:
    """With their signs."""
    return blocks.gather(-1, blocks.abs().argmax(-1, keepdim=True))


def as_q8(blocks: torch.Tensor) -> torch.Tensor:
    scales = peaks_of(blocks).abs() / 127
    return over(blocks, scales).round() * stored(scales)


def as_symmetric(bits: int, blocks: torch.Tensor) -> torch.Tensor:
    half = 1 << (bits - 1)
    scales = peaks_of(blocks) / -half
    codes = (over(blocks, scales) + (half + 0.5)).floor().clamp(max=2 * half - 1)
    return (codes - half) * stored(scales)


def as_asymmetric(bits: int, blocks: torch.Tensor) -> torch.Tensor:
    least, most = blocks.aminmax(dim=-1, keepdim=True)
    scales = (most - least) / ((1 << bits) - 1)
    return (over(blocks - least, scales) + 0.5).floor() * stored(scales) + stored(least)


def as_iq4(blocks: torch.Tensor) -> torch.Tensor:
    """The levels follow the peak, and the scale is then fitted to them, weighted by the squares."""
    table = blocks.new_tensor(IQ4_LEVELS)
    scaled = over(blocks, peaks_of(blocks) / table[0])
    levels = table[torch.bucketize(scaled.contiguous(), (table[1:] + table[:-1]) / 2, right=True)]
    weighted = blocks.square() * levels
    scales = over((weighted * blocks).sum(-1, True), (weighted * levels).sum(-1, True))
    return levels * stored(scales)


BLOCK_TYPES: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "q8_0": as_q8,
    "q5_1": partial(as_asymmetric, 5),
    "q5_0": partial(as_symmetric, 5),
    "q4_1": partial(as_asymmetric, 4),
    "q4_0": partial(as_symmetric, 4),
    "iq4_nl": as_iq4,
}


def rotated(states: torch.Tensor, size: int) -> torch.Tensor:
    """By the orthonormal Hadamard matrix of `size`, which is its own inverse."""
    matrix = states.new_ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(states.new_tensor([[1, 1], [1, -1]]), matrix)
    return (states.unflatten(-1, (-1, size)) @ (matrix / size**0.5)).flatten(-2)


def rounded(states: torch.Tensor, kv_type: str, are_keys: bool) -> torch.Tensor:
    """The last axis is a head."""
    if kv_type in CASTS:
        reach = torch.finfo(CASTS[kv_type]).max
        return states.float().clamp(-reach, reach).to(CASTS[kv_type]).to(states.dtype)
    width = states.shape[-1]
    if width % BLOCK:
        raise Refusal("model", f"has heads of {width}, which the blocks of {kv_type} do not divide")
    # llama.cpp rotates keys in the largest power of two that divides a head, and values in 64s.
    size = 1 if width % LEAST_ROTATED else width & -width if are_keys else LEAST_ROTATED
    blocks = rotated(states.float(), size).unflatten(-1, (-1, BLOCK))
    return rotated(BLOCK_TYPES[kv_type](blocks).flatten(-2), size).to(states.dtype)


@contextmanager
def rounding_cache(module: Any, kv_type: str) -> Iterator[None]:
    """Attention reads what the cache gives back, so each token sees rounded keys and values."""
    update = transformers.Cache.update
    is_used = False

    def update_rounded(cache: Any, keys: Any, values: Any, *more: Any, **options: Any) -> Any:
        nonlocal is_used
        is_used = True
        pair = rounded(keys, kv_type, are_keys=True), rounded(values, kv_type, are_keys=False)
        return update(cache, *pair, *more, **options)

    caching = known_options(module, use_cache=True)
    with (
        patch.object(transformers.Cache, "update", update_rounded),
        module.register_forward_pre_hook(
            lambda _, args, inputs: (args, inputs | caching), with_kwargs=True
        ),
    ):
        yield
    if not is_used:
        raise Refusal("model", "keeps no KV cache whose damage could be measured")
