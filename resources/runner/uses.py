"""The ways in which a network uses a weight, and what the backward pass tells of each.

The Fisher diagonal is the square of the weights' gradient for a whole chunk. Adding up each token's
square instead would miss what tokens have in common, which is most of it for attention's values.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from origins import Part
from streamed import Streamed
from sums import Sums

# A matrix's gradient is never formed. So many random sums of its rows have the same mean square.
PROBES = 32

SumsOf = Callable[[int, int], Sums]  # By the checkpoint's tensor, and its number of inputs.


class Route(NamedTuple):
    """The tokens that an expert gets, in the order of its rows."""

    tokens: torch.Tensor
    among: int  # How many the batch has.


@dataclass
class Tally:
    """What one batch gives. It is added only at the end, since memory may run out before."""

    examples: int
    generator: torch.Generator
    masks: list[torch.Tensor]  # Whether each token is not padding, for each stack that has some.
    keeps_samples: bool
    additions: list[tuple[torch.Tensor, torch.Tensor | int]] = field(default_factory=list)
    samples: list[tuple[list[torch.Tensor], torch.Tensor]] = field(default_factory=list)
    token_weights: list[tuple["Product", torch.Tensor]] = field(default_factory=list)
    routes: dict["Use", Route | None] = field(default_factory=dict)  # Of routed experts.

    def add(self, total: torch.Tensor, amount: torch.Tensor | int) -> None:
        self.additions.append((total, amount))

    def commit(self) -> None:
        for total, amount in self.additions:
            total += amount
        for kept, rows in reversed(self.samples):
            kept.append(rows)

    def without_padding(self, rows: torch.Tensor, norms: torch.Tensor) -> torch.Tensor:
        """Where two stacks are as long, the gradient's `norms` tell whose padding it is."""
        masks = [mask.flatten().bool() for mask in self.masks if mask.numel() == len(rows)]
        return rows[torch.stack(masks).all(0) | (norms > 0)] if masks else rows

    def chunks_in(self, rows: int) -> int:
        """An expert gets some tokens of each. Their gradients are unrelated, so one sum will do."""
        return self.examples if rows % self.examples == 0 else 1


def mean_squares_of_rows(weights: Streamed) -> torch.Tensor:
    rows = weights.values().flatten(1)
    return torch.linalg.vector_norm(rows, dim=1, dtype=torch.float32).square() / rows.shape[1]


class Use(ABC):
    @abstractmethod
    def backward(
        self, inputs: torch.Tensor, gradient: torch.Tensor, tally: Tally
    ) -> torch.Tensor | None:
        """From the gradient of the outputs, it records and gives that of the inputs."""


class MatrixUse(Use):
    def __init__(self, matrix: Streamed, parts: list[Part], sums_of: SumsOf) -> None:
        self.matrix = matrix
        self.rho = mean_squares_of_rows(matrix)
        self.parts = [(part, sums_of(part.tensor, matrix.shape[1])) for part in parts]
        for part, sums in self.parts:
            sums.rho[part.expert][part.start] = self.rho[part.rows].sum()


class Product(MatrixUse):
    """inputs · matrixᵀ"""

    def __init__(self, matrix: Streamed, parts: list[Part], sums_of: SumsOf) -> None:
        super().__init__(matrix, parts, sums_of)
        self.leader = self  # The first of the products that have the same inputs.
        self._mean_rho = self.rho.mean()
        self._probe_scales = (2 * (self.rho / PROBES).sqrt()).to(matrix.dtype)[:, None]

    def backward(self, inputs: torch.Tensor, gradient: torch.Tensor, tally: Tally) -> torch.Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        gradient = gradient.reshape(-1, gradient.shape[-1])
        norms = torch.linalg.vector_norm(gradient, dim=1, dtype=torch.float32)
        tally.token_weights.append((self, norms.square() * self._mean_rho))
        self._record_inputs(tally.without_padding(rows, norms), tally)

        probes = torch.empty(len(self.rho), PROBES, dtype=rows.dtype, device=rows.device)
        probes.bernoulli_(generator=tally.generator).sub_(0.5).mul_(self._probe_scales)
        chunks = rows.unflatten(0, (tally.chunks_in(len(rows)), -1))
        for part, sums in self.parts:
            probed = (gradient[:, part.rows] @ probes[part.rows]).view(*chunks.shape[:2], PROBES)
            tally.add(sums.fisher[part.expert], (probed.mT @ chunks).float().square().sum((0, 1)))
        return torch.nn.functional.linear(gradient, self.matrix.mT).view(inputs.shape)

    def _record_inputs(self, rows: torch.Tensor, tally: Tally) -> None:
        squares = torch.linalg.vector_norm(rows, dim=0, dtype=torch.float32).square()
        for part, sums in self.parts:
            if part.start == 0:  # The other parts of a fused matrix get the same inputs.
                tally.add(sums.squares[part.expert], squares)
                tally.add(sums.counts[part.expert], len(rows))
                if tally.keeps_samples:
                    tally.samples.append((sums.samples[part.expert], rows.to("cpu", copy=True)))


class Lookup(MatrixUse):
    """matrix[inputs]"""

    def __init__(self, matrix: Streamed, parts: list[Part], sums_of: SumsOf) -> None:
        super().__init__(matrix, parts, sums_of)
        for _, sums in self.parts:
            sums.table_rows = len(matrix)

    def backward(self, inputs: torch.Tensor, gradient: torch.Tensor, tally: Tally) -> None:
        size, width = self.matrix.shape
        chunks = inputs.reshape(tally.chunks_in(inputs.numel()), -1) % size
        offsets = size * torch.arange(len(chunks), device=chunks.device)
        used, places = (chunks + offsets[:, None]).flatten().unique(return_inverse=True)
        totals = torch.zeros(len(used), width, device=gradient.device)
        totals.index_put_((places,), gradient.reshape(-1, width).float(), accumulate=True)
        rows = used % size
        for part, sums in self.parts:
            within = (rows >= part.rows.start) & (rows < part.rows.stop)
            tally.add(sums.fisher[part.expert], (self.rho[rows] * within) @ totals.square())


class Convolution(Use):
    """Its inputs are all that the kernel covers. `geometry` is as aten's convolution takes it."""

    def __init__(self, kernel: Streamed, tensor: int, geometry: list[Any], sums: Sums) -> None:
        self.tensor = tensor
        self.kernel = kernel
        self.geometry = geometry
        self._rho = mean_squares_of_rows(kernel)
        self._sums = sums
        sums.rho[0][0] = self._rho.sum()

    def backward(self, inputs: torch.Tensor, gradient: torch.Tensor, tally: Tally) -> torch.Tensor:
        of_inputs, of_kernel = self._gradients(gradient, inputs, self.kernel.values(), True)
        tally.add(self._sums.fisher[0], self._rho @ of_kernel.flatten(1).float().square())

        # With a gradient of ones, a kernel's gradient is the sum of the inputs that it meets.
        groups = self.geometry[-1]
        ones = torch.ones(len(inputs), groups, *gradient.shape[2:], device=inputs.device)
        kernel = ones.new_zeros(groups, *self.kernel.shape[1:])
        _, squares = self._gradients(ones, inputs.float().square(), kernel, False)
        tally.add(self._sums.squares[0], squares.flatten(1).sum(0))
        tally.add(self._sums.counts[0], ones.numel())
        if tally.keeps_samples and groups == 1 and math.prod(kernel.shape[2:]) == 1:
            rows = inputs.movedim(1, -1).flatten(0, -2)
            tally.samples.append((self._sums.samples[0], rows.to("cpu", copy=True)))
        return of_inputs

    def _gradients(
        self, gradient: torch.Tensor, inputs: torch.Tensor, kernel: torch.Tensor, of_inputs: bool
    ) -> Any:
        return torch.ops.aten.convolution_backward(
            gradient, inputs, kernel, None, *self.geometry, [of_inputs, True, False]
        )[:2]
