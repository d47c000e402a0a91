"""Has the engine fill the slot with the weights that the network is about to use."""

import math
from collections.abc import Callable
from typing import Any

import torch
from channel import Channel, Message

ALIGNMENT = 256

# A layer's stacks of experts are joined from many tensors, and its loop uses them in turn.
DERIVED_KEPT = 4
DERIVED_BYTES = 256 << 20


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def in_checkpoint_order(values: torch.Tensor, parts: list[Message]) -> torch.Tensor:
    """Undoes what a target has rearranged. The parts that it has made lie one after another."""
    if len(parts) > 1:
        pieces = values.flatten().split([math.prod(part["shape"]) for part in parts])
        restored = [
            in_checkpoint_order(piece, [part]).view(part["shape"])
            for piece, part in zip(pieces, parts, strict=True)
        ]
        return torch.cat(restored, 1).view(values.shape)
    for shape, axes in parts[0]["steps"]:
        values = values.view(shape).permute(axes).contiguous().view(values.shape)
    return values


class Feed:
    def __init__(self, channel: Channel, slot: torch.Tensor, device: torch.device) -> None:
        self.channel = channel
        self.device = device
        self.loading = False
        self.tensors: list[Message] = []  # The checkpoint's, each with its name, shape and type.
        self.quantized_inputs: dict[int, str] = {}  # "int" or "float", by a layer's weight.
        self._slot = slot
        self._quantized = False
        self._dtype = torch.float32
        self._used = 0
        self._held: dict[int, torch.Tensor] = {}
        self._views: dict[int, tuple[object, torch.Tensor]] = {}
        self._derived: dict[object, tuple[Any, int]] = {}
        # The order in which this pass and the last used the tensors. It predicts the next ones.
        self._order: list[int] = []
        self._expected: list[int] = []
        self._place = 0

    def list_tensors(self, tensors: list[Message]) -> None:
        self.tensors = tensors
        self._views.clear()
        self.stop_predicting()
        self.forget()

    def stop_predicting(self) -> None:
        self._order, self._expected = [], []

    def select(self, quantized: bool, dtype: torch.dtype) -> None:
        if (quantized, dtype) != (self._quantized, self._dtype):
            self._quantized, self._dtype = quantized, dtype
            self.forget()

    def forget(self) -> None:
        self._held.clear()
        self._derived.clear()
        self._used = 0

    def begin_pass(self) -> None:
        # A short pass was cancelled. One that is the start of the last lacked only the way back.
        is_start = self._order == self._expected[: len(self._order)]
        if 2 * len(self._order) > len(self._expected) and not is_start:
            self._expected = self._order
        self._order, self._place = [], 0

    def input_numbers(self, index: int | None) -> str | None:
        """What the inputs of the layer with that weight are rounded to in this pass, if at all."""
        return self.quantized_inputs.get(index) if self._quantized and index is not None else None

    def type_of(self, index: int) -> torch.dtype:
        dtype: torch.dtype = getattr(torch, self.tensors[index]["type"])
        return self._dtype if dtype.is_floating_point else dtype

    def fetch(self, index: int) -> torch.Tensor:
        """The values lie in the slot, so they last only until the next call."""
        if self._order[-1:] != [index]:
            self._order.append(index)
        if index not in self._held:
            self._fill(index)
        return self._held[index]

    def derived(self, key: object, size: int, compute: Callable[[], Any]) -> Any:
        """Remembers the latest results of operations on weights alone."""
        if key not in self._derived:
            while len(self._derived) >= DERIVED_KEPT and self._derived_bytes() > DERIVED_BYTES:
                del self._derived[next(iter(self._derived))]
            self._derived[key] = compute(), size
        return self._derived[key][0]

    def lend(self, values: torch.Tensor, about: Message) -> None:
        """Shows values to the engine through the slot, unless they are too many for it."""
        if values.nbytes > len(self._slot):
            return
        self.forget()
        self._slot[: values.nbytes].view(values.dtype).copy_(values.flatten())
        if self._slot.is_cuda:
            torch.cuda.synchronize()
        self.channel.ask(lends=True, **about)

    def _derived_bytes(self) -> int:
        return sum(size for _, size in self._derived.values())

    def _bytes_of(self, index: int) -> int:
        return int(math.prod(self.tensors[index]["shape"]) * self.type_of(index).itemsize)

    def _upcoming(self, index: int) -> list[int]:
        try:
            self._place = self._expected.index(index, self._place)
        except ValueError:
            return [index]
        return self._expected[self._place :]

    def _fill(self, index: int) -> None:
        """Two processes take turns on a GPU, so each turn brings as many tensors as fit."""
        room = len(self._slot)
        if self._used + self._bytes_of(index) > room:
            self._held.clear()
            self._used = 0
        offsets: dict[int, int] = {}
        for wanted in self._upcoming(index):
            if wanted in self._held or wanted in offsets:
                continue
            if self._used + (size := self._bytes_of(wanted)) > room:
                break
            offsets[wanted] = self._used
            self._used += -(-size // ALIGNMENT) * ALIGNMENT

        if self._slot.is_cuda:
            torch.cuda.synchronize()  # Queued kernels may still read the slot.
        reply = self.channel.ask(
            need=list(offsets.items()), quantized=self._quantized, type=type_name(self._dtype)
        )
        for (wanted, offset), parts in zip(offsets.items(), reply["parts"], strict=True):
            values = self._view(wanted, offset)
            if values.device != self.device:
                values = values.to(self.device)
            self._held[wanted] = in_checkpoint_order(values, parts)

    def _view(self, index: int, offset: int) -> torch.Tensor:
        """It is kept, since the next pass will most often find the tensor in the same place."""
        place = offset, self._dtype
        if index not in self._views or self._views[index][0] != place:
            stored = self._slot[offset : offset + self._bytes_of(index)].view(self.type_of(index))
            self._views[index] = place, stored.view(self.tensors[index]["shape"])
        return self._views[index][1]
