"""Makes H = Σ ω·xᵀx over the inputs x of each matrix, from what a calibration file holds."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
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

Inputs = dict[str, torch.Tensor]


@dataclass
class Hessian:
    values: torch.Tensor
    moments: torch.Tensor  # Σω and Σω²
    fed_by: Use
    matrices: set[tuple[int, int]] = field(default_factory=set)  # Tensors, each with its expert.

    def add(self, rows: torch.Tensor, weights: torch.Tensor | None) -> None:
        if weights is None:
            self.moments += len(rows)
        else:
            self.moments += torch.stack([weights.sum(), weights.square().sum()])
            rows = rows * weights.sqrt().to(rows.dtype)[:, None]
        wider = {} if rows.dtype == torch.float32 else {"out_dtype": torch.float32}
        torch.addmm(self.values, rows.T, rows, **wider, out=self.values)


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

    def __init__(self, network: Network, wanted: set[int], head: Any) -> None:
        super().__init__(network.feed)
        self.wanted = wanted
        self.hessians: dict[Use, Hessian] = {}
        self.token_weights: dict[int, torch.Tensor] = {}  # Of the batch that runs, by tensor.
        self.unpadded: torch.Tensor | None = None
        self._head = head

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
            size = rows_of().shape[1]
            zeros = partial(torch.zeros, device=self._feed.device)
            self.hessians[leader] = Hessian(zeros(size, size), zeros(2, dtype=torch.float64), use)
        hessian = self.hessians[leader]
        hessian.matrices.update(matrices)
        if hessian.fed_by is use:
            rows = rows_of()
            weights = self.token_weights.get(matrices[0][0], self.unpadded)
            hessian.add(
                rows, weights if weights is not None and len(weights) == len(rows) else None
            )


class Hessians:
    def __init__(self, network: Network, calibration: str, wanted: list[int]) -> None:
        self._feed = network.feed
        on_gpu = self._feed.device.type == "cuda"
        self._module = network.module(False, network.fast_type)
        if hasattr(self._module, "set_experts_implementation"):
            self._module.set_experts_implementation("eager")  # The others hide each product.
        head = getattr(self._module.get_output_embeddings(), "weight", None)
        self._gatherer = Gatherer(network, set(wanted), head)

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
            total, squares = hessian.moments.tolist()
            tokens = total * total / squares if 0 < squares < float("inf") else 0
            about = {"matrices": sorted(hessian.matrices), "size": len(hessian.values)}
            self._feed.lend(hessian.values, about | {"tokens": tokens})
            finished |= {tensor for tensor, _ in hessian.matrices}
        self._gatherer.wanted -= finished
        self._feed.channel.send(finished=sorted(finished))

    def _batches_of_text(
        self, stored: Inputs, groups: list[list[str]], tokens: int
    ) -> list[tuple[Inputs, dict[int, torch.Tensor]]]:
        device = self._feed.device
        indices = {tensor["name"]: index for index, tensor in enumerate(self._feed.tensors)}
        rows = {indices[n]: row for row, names in enumerate(groups) for n in names if n in indices}
        weights = stored["token_weights"].to(device).float()
        weights /= weights.mean((1, 2), keepdim=True).clamp(min=1e-30)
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
