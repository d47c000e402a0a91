"""Finds each use of a weight as the network runs, and puts itself into the backward pass."""

import math
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from feed import Feed
from origins import UNKNOWN, base_of, parts_of, trace
from streamed import Streamed
from sums import Sums
from uses import Convolution, Lookup, MatrixUse, Product, Route, Tally, Use

linear = torch.nn.functional.linear


class Recorded(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(
        ctx: Any, _anchor: torch.Tensor, inputs: torch.Tensor, compute: Any, backward: Any
    ) -> Any:
        """Through the anchor, outputs get a gradient even where the inputs need none."""
        ctx.save_for_backward(inputs)
        ctx.backward_of_use = backward
        return compute().detach()  # A view could not be changed in place.

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        return None, ctx.backward_of_use(*ctx.saved_tensors, gradient), None, None


def is_weight(value: Any, *ranks: int) -> bool:
    return isinstance(value, Streamed) and value.ndim in ranks


def selects_rows(states: torch.Tensor, index: Any) -> bool:
    """As a loop over experts does to the hidden states, before it runs each."""
    by_list = isinstance(index, torch.Tensor) and index.dtype == torch.int64 and index.ndim == 1
    return by_list and states.ndim == 2


class Recorder(torch.overrides.TorchFunctionMode):  # type: ignore[misc, unused-ignore]
    """Watches functions and not modules, since stacked experts are no modules."""

    tally: Tally  # Of the batch that runs.

    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self.sums: dict[int, Sums] = {}  # By the checkpoint's tensor.
        self._feed = feed
        self._uses: dict[object, Any] = {}
        self._anchor = torch.zeros((), device=feed.device, requires_grad=True)
        self._latest: tuple[weakref.ref[torch.Tensor], Product] | None = None
        self._route: Route | None = None
        # Each takes the arguments of PyTorch's function, and gives None to leave the call alone.
        self._watchers: dict[str, Callable[..., torch.Tensor | None]] = {
            "linear": self._linear,
            "addmm": self._addmm,
            "embedding": self._embedding,
            "__getitem__": self._index,
            **dict.fromkeys(["mm", "bmm", "matmul", "__matmul__"], self._matmul),
            **dict.fromkeys(["conv1d", "conv2d", "conv3d"], self._convolution),
        }

    def __torch_function__(self, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = partial(func, *args, **(kwargs or {}))
        watcher = self._watchers.get(getattr(func, "__name__", ""))
        if watcher and len(args) > 1 and any(isinstance(one, Streamed) for one in args[:3]):
            outputs = watcher(call, *args, **(kwargs or {}))
            if outputs is not None:
                return outputs
        elif watcher == self._index and selects_rows(*args):
            self._route = Route(args[1], len(args[0]))
        return call()

    def products(self) -> list[Product]:
        """In the order of their first use."""
        return [use for use in self._uses.values() if isinstance(use, Product)]

    def is_routed(self, use: Use) -> bool:
        """Whether it is an expert's, whose rows are not the batch's tokens in their order."""
        parts = use.parts if isinstance(use, Product) else []
        tensors = (self._feed.tensors[part.tensor] for part, _ in parts)
        return any(".experts." in one["name"] or len(one["shape"]) > 2 for one in tensors)

    def route_of(self, rows: int) -> Route | None:
        """Of the expert that runs now. None where the network sorts its tokens in another way."""
        return self._route if self._route and len(self._route.tokens) == rows else None

    def _linear(self, _call: Any, inputs: Any, weight: Any, bias: Any = None) -> Any:
        if not is_weight(weight, 2) or isinstance(inputs, Streamed) or inputs.numel() == 0:
            return None
        if bias is not None and bias.requires_grad:
            return self._linear(None, inputs, weight) + bias
        product = self._matrix_use(Product, weight)
        if self._latest and self._latest[0]() is inputs:
            product.leader = self._latest[1].leader
        self._latest = weakref.ref(inputs), product
        return self._multiply(product, inputs, bias)

    def _multiply(self, product: Product, inputs: torch.Tensor, bias: Any) -> Any:
        return self._record(product, inputs, partial(linear, inputs, product.matrix, bias))

    def _addmm(self, _call: Any, bias: Any, inputs: Any, weight: Any, **factors: Any) -> Any:
        return None if factors else self._linear(None, inputs, weight.mT, bias)

    def _matmul(self, _call: Any, inputs: Any, weight: Any, **out: Any) -> Any:
        if not out and is_weight(inputs, 2) and not isinstance(weight, Streamed):
            turned = self._linear(None, weight.mT, inputs) if weight.ndim > 1 else None
            return None if turned is None else turned.mT
        if out or not is_weight(weight, 2, 3) or isinstance(inputs, Streamed):
            return None
        if weight.ndim == 2:
            return self._linear(None, inputs, weight.mT)
        if inputs.ndim != 3 or len(inputs) != len(weight) or inputs.numel() == 0:
            return None
        return torch.stack([*map(partial(self._linear, None), inputs, weight.mT)])

    def _embedding(self, call: Any, indices: Any, table: Any, *_: Any, **__: Any) -> Any:
        if not is_weight(table, 2) or indices.numel() == 0:
            return None
        return self._record(self._matrix_use(Lookup, table), indices, call)

    def _index(self, call: Any, table: Any, index: Any) -> Any:
        looks_up = isinstance(index, torch.Tensor) and index.dtype == torch.int64 and index.ndim
        return self._embedding(call, index.to(table.device), table) if looks_up else None

    def _convolution(
        self,
        call: Any,
        inputs: Any,
        weight: Any,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Any:
        padding = 0 if padding == "valid" else padding
        if not is_weight(weight, inputs.ndim) or isinstance(padding, str):
            return None
        steps = [
            [one] * (weight.ndim - 2) if isinstance(one, int) else list(one)
            for one in (stride, padding, dilation, 0)
        ]
        key = id(base_of(weight)), weight.shape, str(steps)
        if key not in self._uses:
            tensor = int(trace(weight, [torch.tensor([0])] * weight.ndim)[0])
            shape = self._feed.tensors[tensor]["shape"]
            if tensor == UNKNOWN or shape != list(weight.shape):
                return None
            sums = self.sums.setdefault(tensor, Sums(1, math.prod(shape[1:]), self._feed.device))
            geometry = [*steps[:3], False, steps[3], groups]
            self._uses[key] = Convolution(weight, tensor, geometry, sums)
        return self._record(self._uses[key], inputs, call)

    def _matrix_use(self, kind: type[MatrixUse], matrix: Streamed) -> Any:
        like = matrix.like
        key = kind, id(base_of(matrix)), like.shape, like.stride(), like.storage_offset()
        if key not in self._uses:
            self._uses[key] = kind(matrix, parts_of(matrix), self._sums_of)
        return self._uses[key]

    def _sums_of(self, tensor: int, inputs: int) -> Sums:
        if tensor not in self.sums:
            experts = math.prod(self._feed.tensors[tensor]["shape"][:-2])
            self.sums[tensor] = Sums(experts, inputs, self._feed.device)
        return self.sums[tensor]

    def _record(self, use: Use, inputs: torch.Tensor, compute: Callable[[], Any]) -> Any:
        if self.is_routed(use):
            self.tally.routes[use] = self.route_of(inputs.shape[:-1].numel())
        backward = partial(use.backward, tally=self.tally)
        return Recorded.apply(self._anchor, inputs, compute, backward)
