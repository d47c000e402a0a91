"""Makes H = Σ ω·xᵀx over the inputs x of each matrix, from what a calibration file holds."""

import json
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from channel import Refusal
from language import known_options
from lockstep import Finished, steppers_of
from network import Network
from origins import base_of
from recorder import Recorder
from safetensors import safe_open
from uses import Convolution, Product, Use

GPU_TOKENS = 8192  # In a batch, or half as many where memory is short.
CPU_TOKENS = 1024
STATES_HELD = 8  # A pass needs room for about so many times the hidden states of all its tokens.

# Times the mean. The tokens that draw all attention would otherwise drown the rest.
HEAVIEST_TOKEN = 20

# H is symmetric, so a strip of its rows needs no columns past its own. Narrow ones multiply slowly.
MOST_STRIPS = 8
NARROWEST_STRIP = {"cuda": 1024, "cpu": 128}

Inputs = dict[str, torch.Tensor]


class Hessian:
    def __init__(self, size: int, device: torch.device, fed_by: Use) -> None:
        self.size = size
        self._values = torch.zeros(size, size, device=device)
        narrowest = NARROWEST_STRIP[device.type]
        width = math.ceil(size / MOST_STRIPS / narrowest) * narrowest
        self._strips = [slice(first, first + width) for first in range(0, size, width)]
        self.moments = torch.zeros(2, dtype=torch.float64, device=device)  # Σω and Σω²
        self.fed_by = fed_by
        self.matrices: set[tuple[int, int]] = set()  # Tensors, each with its expert.

    def tokens(self) -> float:
        """So many of equal weight would tell as much."""
        total, squares = self.moments.tolist()
        return float(total * total / squares) if 0 < squares < float("inf") else 0

    def add(self, rows: torch.Tensor, weights: torch.Tensor | None) -> None:
        if weights is None:
            self.moments += len(rows)
        else:
            self.moments += torch.stack([weights.sum(), weights.square().sum()])
            rows = rows * weights.sqrt().to(rows.dtype)[:, None]
        wider = {} if rows.dtype == torch.float32 else {"out_dtype": torch.float32}
        for strip in self._strips:
            part = self._values[strip, : strip.stop]
            torch.addmm(part, rows[:, strip].T, rows[:, : strip.stop], **wider, out=part)

    def take(self) -> torch.Tensor:
        """Gives up the whole matrix."""
        values = self._values
        del self._values
        for strip in self._strips:
            values[: strip.start, strip] = values[strip, : strip.start].T
        return values


def patches_of(inputs: torch.Tensor, use: Convolution) -> torch.Tensor:
    """What the kernel covers at each of its places, as [places, inputs]."""
    strides, paddings, dilations = use.geometry[:3]
    patches = torch.nn.functional.pad(
        inputs, [side for one in paddings[::-1] for side in [one] * 2]
    )
    for axis, extent in enumerate(use.kernel.shape[2:]):
        patches = patches.unfold(2 + axis, (extent - 1) * dilations[axis] + 1, strides[axis])
        patches = patches[..., :: dilations[axis]]
    axes = len(strides)
    return patches.movedim(1, 1 + axes).flatten(1 + axes).flatten(0, axes)


class Gatherer(Recorder):
    """Adds the inputs of the wanted matrices to their Hessians."""

    def __init__(self, network: Network, wanted: set[int], head: Any, kind: type[Hessian]) -> None:
        super().__init__(network.feed)
        self.wanted = wanted
        self.hessians: dict[Use, Hessian] = {}
        self.token_weights: dict[int, torch.Tensor] = {}  # Of the batch that runs, by tensor.
        self.unpadded: torch.Tensor | None = None
        self._head = head
        self._kind = kind

    def _record(self, use: Use, inputs: torch.Tensor, compute: Callable[[], Any]) -> Any:
        if isinstance(use, Product):
            matrices = [(part.tensor, part.expert) for part, _ in use.parts]
            self._gather(use.leader, use, matrices, lambda: inputs.flatten(0, -2))
            if self._head is not None and base_of(use.matrix) is base_of(self._head):
                raise Finished  # The logits would take much time and memory.
        elif isinstance(use, Convolution) and use.geometry[-1] == 1:
            self._gather(use, use, [(use.tensor, 0)], partial(patches_of, inputs, use))
        return compute()

    def _gather(
        self, leader: Use, use: Use, matrices: list[tuple[int, int]], rows_of: Callable[[], Any]
    ) -> None:
        """Products with the same inputs have one Hessian, which the first wanted one adds to."""
        if not (matrices := [matrix for matrix in matrices if matrix[0] in self.wanted]):
            return
        if leader not in self.hessians:
            self.hessians[leader] = self._kind(rows_of().shape[1], self._feed.device, use)
        hessian = self.hessians[leader]
        hessian.matrices.update(matrices)
        if hessian.fed_by is use:
            rows = rows_of()
            hessian.add(rows, self._weights_of(use, matrices[0][0], len(rows)))

    def _weights_of(self, use: Use, tensor: int, rows: int) -> torch.Tensor | None:
        weights = self.token_weights.get(tensor, self.unpadded)
        if weights is not None and self.is_routed(use):
            route = self.route_of(rows)
            return weights[route.tokens] if route and route.among == len(weights) else None
        return weights if weights is not None and len(weights) == rows else None


class Hessians:
    kind = Hessian

    def __init__(
        self,
        network: Network,
        calibration: str,
        wanted: list[int],
        input_orders: Iterable[tuple[int, list[int]]] = (),
    ) -> None:
        """A target may reorder the columns of a matrix, if no other has its inputs."""
        self._feed = network.feed
        self._input_orders = dict(input_orders)
        on_gpu = self._feed.device.type == "cuda"
        self._module = network.module(False, network.fast_type)
        if hasattr(self._module, "set_experts_implementation"):
            self._module.set_experts_implementation("eager")  # The others hide each product.
        head = getattr(self._module.get_output_embeddings(), "weight", None)
        self._gatherer = Gatherer(network, set(wanted), head, self.kind)

        with safe_open(calibration, "pt") as file:
            names = file.keys()
            kept = ("tokens", "token_weights", "inputs")
            stored = {n: file.get_tensor(n) for n in names if n.partition("/")[0] in kept}
            groups = json.loads(file.metadata().get("groups", "[]"))
        self._offloads = False
        if "tokens" in stored:
            width = getattr(self._module.config.get_text_config(), "hidden_size", 0)
            states = stored["tokens"].numel() * width * self._module.dtype.itemsize
            room = network.memory - (torch.cuda.memory_allocated() if on_gpu else 0)
            self._offloads = on_gpu and STATES_HELD * states > room
            tokens = GPU_TOKENS // (1 + self._offloads) if on_gpu else CPU_TOKENS
            self._batches = self._batches_of_text(stored, groups, tokens)
        else:
            self._batches = self._batches_as_stored(stored)
        if not self._batches:
            raise Refusal("text", "holds none of its inputs, which error feedback needs")

    def send(self) -> None:
        """Hands each layer's Hessians to the engine before the next layer runs."""
        self._feed.stop_predicting()  # They take the slot, and with it whatever was fetched ahead.
        gatherer = self._gatherer
        passes = [partial(self._run, inputs) for inputs, _ in self._batches]
        with steppers_of(self._module, passes, self._offloads) as steppers:
            while gatherer.wanted and not all(stepper.finished for stepper in steppers):
                for stepper, (inputs, weights) in zip(steppers, self._batches, strict=True):
                    mask = inputs.get("attention_mask")
                    gatherer.unpadded = None if mask is None else mask.flatten().float()
                    gatherer.token_weights = weights
                    if not stepper.finished:
                        stepper.step()
                self._hand_over()

    def _run(self, inputs: Inputs) -> None:
        with self._gatherer:
            self._module(**inputs, **known_options(self._module, use_cache=False))

    def _hand_over(self) -> None:
        finished = set()
        while self._gatherer.hessians:
            hessian = self._gatherer.hessians.pop(next(iter(self._gatherer.hessians)))
            self._take(hessian)
            finished |= {tensor for tensor, _ in hessian.matrices}
        self._gatherer.wanted -= finished
        self._finish(sorted(finished))

    def _take(self, hessian: Hessian) -> None:
        about = {"matrices": sorted(hessian.matrices), "size": hessian.size}
        values = hessian.take()
        if order := self._input_orders.get(min(hessian.matrices)[0]):
            values = values[order][:, order]
        self._feed.lend(values, about | {"tokens": hessian.tokens()})

    def _finish(self, tensors: list[int]) -> None:
        self._feed.channel.send(finished=tensors)

    def _batches_of_text(
        self, stored: Inputs, groups: list[list[str]], tokens: int
    ) -> list[tuple[Inputs, dict[int, torch.Tensor]]]:
        device = self._feed.device
        indices = {tensor["name"]: index for index, tensor in enumerate(self._feed.tensors)}
        rows = {indices[n]: row for row, names in enumerate(groups) for n in names if n in indices}
        weights = stored["token_weights"].to(device).float()
        weights /= weights.mean((1, 2), keepdim=True).clamp(min=1e-30)
        weights.clamp_(max=HEAVIEST_TOKEN)
        chunks = max(1, tokens // stored["tokens"].shape[1])
        parts = stored["tokens"].to(device).long().split(chunks), weights.split(chunks, 1)
        return [
            ({"input_ids": ids}, {tensor: own[row].flatten() for tensor, row in rows.items()})
            for ids, own in zip(*parts, strict=True)
        ]

    def _batches_as_stored(self, stored: Inputs) -> list[tuple[Inputs, dict[int, torch.Tensor]]]:
        batches: dict[str, Inputs] = {}
        for name, values in stored.items():
            _, batch, argument = name.split("/")
            dtype = self._module.dtype if values.is_floating_point() else torch.int64
            batches.setdefault(batch, {})[argument] = values.to(self._feed.device, dtype)
        return [(inputs, {}) for inputs in batches.values()]
