"""Where in the checkpoint the rows of a streamed matrix lie, however transformers has joined it."""

import math
from dataclasses import dataclass

import torch
from streamed import Operation, Streamed

aten = torch.ops.aten
COPIES = (aten.clone.default, aten._to_copy.default)
JOINS = (aten.cat.default, aten.stack.default)
UNKNOWN = -1


@dataclass
class Part:
    """Consecutive rows of a matrix that come from one matrix of the checkpoint."""

    rows: slice
    tensor: int
    expert: int  # Within the tensor, if that is a stack.
    start: int  # Where the first row starts within that expert's matrix.


def base_of(tensor: Streamed) -> Streamed:
    """That of which it is a view."""
    while isinstance(tensor.origin, Operation) and tensor.origin.aliases:
        tensor = tensor.origin.args[0]
    return tensor


def trace(tensor: Streamed, index: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    """For elements with an `index` on each axis: the checkpoint's tensor, and the place in it."""
    like, base = tensor.like, base_of(tensor)
    places = torch.stack([*map(torch.mul, index, like.stride())]).sum(0) + like.storage_offset()
    if isinstance(origin := base.origin, int):
        return torch.full_like(places, origin), places

    index = [places // step % size for size, step in zip(base.shape, base.stride(), strict=True)]
    if origin.function in COPIES:
        return trace(origin.args[0], index)
    tensors = torch.full_like(places, UNKNOWN)
    if origin.function in JOINS:
        operands, axis = origin.args[0], origin.args[1] if len(origin.args) > 1 else 0
        stacks = origin.function is aten.stack.default
        lengths = torch.tensor([1 if stacks else one.shape[axis] for one in operands])
        ends, along = lengths.cumsum(0), index[axis]
        owners = torch.bucketize(along, ends, right=True)
        if stacks:
            del index[axis]
        else:
            index[axis] = along - (ends - lengths)[owners]
        for owner in owners.unique().tolist():
            own = owners == owner
            tensors[own], places[own] = trace(operands[owner], [one[own] for one in index])
    return tensors, places


def parts_of(matrix: Streamed) -> list[Part]:
    """Of a matrix [outputs, inputs]. It leaves out rows that are not whole in the checkpoint."""
    outputs, inputs = matrix.shape
    rows = torch.arange(outputs)
    tensors, places = trace(matrix, [rows, torch.zeros_like(rows)])
    listed = matrix.feed.tensors
    sizes = torch.ones_like(places)
    for tensor in set(tensors.unique().tolist()) - {UNKNOWN}:
        sizes[tensors == tensor] = math.prod(listed[tensor]["shape"][-2:])
    runs = (places // sizes * (len(listed) + 1) + tensors).unique_consecutive(return_counts=True)

    parts, first = [], 0
    for count in runs[1].tolist():
        tensor = int(tensors[first])
        if tensor != UNKNOWN and inputs in listed[tensor]["shape"][-2:]:
            expert, start = divmod(int(places[first]), int(sizes[first]))
            parts.append(Part(slice(first, first + count), tensor, expert, start))
        first += count
    return parts
