"""Finds a factor for each block of quantized weights, by gradient descent on the divergence."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from backward import Seeded, back_from, batch_for, checkpointed
from channel import Message
from divergence import ELEMENTS_AT_ONCE
from language import known_options
from network import Network
from origins import Part, trace
from recorder import Recorded, Recorder, linear
from safetensors import safe_open
from torch.nn.attention import SDPBackend, sdpa_kernel
from uses import Lookup, Product, Use

EPOCHS = 2
MOST_STEPS = 64
WARMING_STEPS = 4

# Adam's rate, over a tensor's relative error, for steps of so many tokens.
RATE, RATE_TOKENS = 0.02, 4096
BYTES_OF_A_FACTOR = 16  # With its gradient and Adam's two moments.


@dataclass
class Blocks:
    """Some rows of a matrix, whose blocks of `size` weights are multiplied by 1 + `shifts`."""

    part: Part
    size: int
    shifts: torch.Tensor

    def view(self, matrix: torch.Tensor) -> torch.Tensor:
        return matrix[self.part.rows].unflatten(1, (-1, self.size))


class Tuner(Recorder):
    """Runs the network with the factors, and adds up their gradients."""

    def __init__(self, network: Network, tensors: dict[int, Message], home: torch.device) -> None:
        super().__init__(network.feed)
        self.blocks: dict[Product, list[Blocks]] = {}
        self._tensors = tensors
        self._home = home

    def _record(self, use: Use, inputs: torch.Tensor, compute: Callable[[], Any]) -> Any:
        if isinstance(use, Lookup):  # A head that is also the embedding would be half understood.
            for part, _ in use.parts:
                self._tensors.pop(part.tensor, None)
        return compute()

    def _multiply(self, product: Product, inputs: torch.Tensor, bias: Any) -> Any:
        if product not in self.blocks:
            found = (self._blocks_of(product, part) for part, _ in product.parts)
            self.blocks[product] = [*filter(None, found)]

        def forward() -> torch.Tensor:
            return linear(inputs, self._matrix(product), bias)

        return Recorded.apply(self._anchor, inputs, forward, partial(self._backward, product))

    def _blocks_of(self, use: Product, part: Part) -> Blocks | None:
        inputs = use.matrix.shape[1]
        if (tensor := self._tensors.get(part.tensor)) is None or tensor["inputs"] != inputs:
            return None
        shape = part.rows.stop - part.rows.start, inputs // tensor["block"], 1
        shifts = torch.zeros(shape, device=self._home)
        shifts.grad = torch.zeros_like(shifts)
        return Blocks(part, tensor["block"], shifts)

    def _matrix(self, use: Product) -> torch.Tensor:
        """A copy, since fetching a bias may overwrite the slot."""
        matrix = use.matrix.values().clone(memory_format=torch.contiguous_format)
        for blocks in self.blocks[use]:
            blocks.view(matrix).mul_(1 + blocks.shifts.to(matrix.device))
        return matrix

    def _backward(self, use: Product, inputs: torch.Tensor, gradient: torch.Tensor) -> torch.Tensor:
        matrix = self._matrix(use)
        rows = inputs.reshape(-1, inputs.shape[-1])
        at_once = max(1, ELEMENTS_AT_ONCE // rows.shape[1])  # A head's gradient takes gigabytes.
        for blocks in self.blocks[use]:
            outputs = gradient.reshape(len(rows), -1).T[blocks.part.rows]
            pieces = (
                one.split(at_once) for one in (outputs, blocks.view(matrix), blocks.shifts.grad)
            )
            for of_outputs, weights, total in zip(*pieces, strict=True):
                products = (of_outputs @ rows).view_as(weights).mul_(weights)
                total.add_(products.sum(-1, keepdim=True, dtype=torch.float32).to(self._home))
        return gradient @ matrix


def gradient_of_kl(original: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
    """It takes the place of `original`."""
    rows = max(1, ELEMENTS_AT_ONCE // logits.shape[1])
    for before, after in zip(original.split(rows), logits.detach().split(rows), strict=True):
        shares = [one.softmax(-1, dtype=torch.float32) for one in (after, before)]
        before.copy_(shares[0].sub_(shares[1]))
    return original


class Tuning:
    def __init__(self, network: Network, calibration: str, tensors: list[Message]) -> None:
        """Each of `tensors` has its `index`, `inputs`, `block` size and relative `error`."""
        self._network = network
        self._feed = feed = network.feed
        self._tensors = {tensor["index"]: tensor for tensor in tensors}
        with safe_open(calibration, "pt") as file:
            names = file.keys()
            self._chunks = file.get_tensor("tokens").long() if "tokens" in names else None

        count = sum(
            math.prod(feed.tensors[one["index"]]["shape"]) / one["block"] for one in tensors
        )
        fits = BYTES_OF_A_FACTOR * count < network.memory / 4
        self._tuner = Tuner(network, self._tensors, feed.device if fits else torch.device("cpu"))
        module = network.module(False, network.fast_type)
        if hasattr(module, "set_experts_implementation"):
            module.set_experts_implementation("eager")  # The others hide each product.

    def send(self) -> None:
        """Only a causal language model has tokens to run. Any other gets no factors."""
        if self._chunks is not None:
            self._descend(self._chunks)
            self._hand_over()

    def _descend(self, chunks: torch.Tensor) -> None:
        draws = torch.Generator().manual_seed(0)
        order = torch.cat([torch.randperm(len(chunks), generator=draws) for _ in range(EPOCHS)])
        steps = order.tensor_split(min(MOST_STEPS, len(order)))
        rate = RATE * min(1, len(steps[0]) * chunks.shape[1] / RATE_TOKENS) ** 0.5
        module = self._network.module(False, self._network.fast_type)
        at_once, checkpoints = batch_for(module, self._network.memory // 2, chunks.shape[1])

        adam = torch.optim.Adam([{"params": []}], betas=(0.9, 0.99), eps=1e-12)
        groups: dict[int, Message] = {}
        for step, indices in enumerate(steps):
            for part in indices.split(at_once):
                self._add_gradients(chunks[part].to(self._feed.device), checkpoints)
            share = min(1, (step + 1) / WARMING_STEPS) * (1 - step / len(steps))
            for _, blocks in self._tuned():
                if id(blocks) not in groups:  # An expert may get its first token late.
                    adam.add_param_group(groups.setdefault(id(blocks), {"params": blocks.shifts}))
                groups[id(blocks)]["lr"] = share * rate * self._tensors[blocks.part.tensor]["error"]
            adam.step()
            adam.zero_grad(set_to_none=False)
            self._feed.channel.progress((step + 1) / len(steps))

    def _tuned(self) -> list[tuple[Product, Blocks]]:
        return [
            (use, blocks)
            for use, own in self._tuner.blocks.items()
            for blocks in own
            if blocks.part.tensor in self._tensors
        ]

    def _add_gradients(self, chunks: torch.Tensor, checkpoints: bool) -> None:
        def logits_of(module: Any) -> Any:
            options = known_options(module, use_cache=False)
            return module(input_ids=chunks, **options).logits.flatten(0, 1)

        original = logits_of(self._network.module(False, self._network.fast_type))
        module = self._network.module(True, self._network.fast_type)
        layers = checkpointed(module, self._tuner) if checkpoints else nullcontext()
        with torch.enable_grad(), layers, sdpa_kernel(SDPBackend.MATH):  # It repeats exactly.
            with self._tuner:
                logits = logits_of(module)
            if logits.requires_grad:
                loss = Seeded.apply(logits, gradient_of_kl(original, logits))
                del original, logits
                back_from(loss)

    def _hand_over(self) -> None:
        """A tensor's factors go together, with the place in it at which each row starts."""
        tensors: dict[int, list[tuple[torch.Tensor, torch.Tensor]]] = {}
        for use, blocks in self._tuned():
            rows = torch.arange(len(use.matrix))[blocks.part.rows]
            starts = trace(use.matrix, [rows, torch.zeros_like(rows)])[1]
            tensors.setdefault(blocks.part.tensor, []).append((starts, blocks.shifts))
        self._feed.stop_predicting()
        for tensor, parts in tensors.items():
            starts, shifts = map(torch.cat, zip(*parts, strict=True))
            self._feed.lend(1 + shifts, {"tensor": tensor, "starts": starts.tolist()})
