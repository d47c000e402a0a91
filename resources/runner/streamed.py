"""Tensors that hold no values, and get them from the engine for one operation at a time.

transformers loads these like any checkpoint. What it does to them on the way, such as renaming,
splitting and stacking, is recorded, and replayed on the values. So no architecture needs a map.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from feed import Feed

COMMONEST_USES = (torch.nn.functional.linear, torch.Tensor.mul, torch.Tensor.__mul__)
aten = torch.ops.aten
IDENTITIES = (aten.detach.default, aten.alias.default, aten._to_copy.default)


@dataclass(eq=False)
class Operation:
    function: Any
    args: Any
    kwargs: dict[str, Any]
    aliases: bool = False  # Whether it gives views of its argument.

    def operands(self) -> list[torch.Tensor]:
        return list(tensors_in([*self.args, *self.kwargs.values()]))

    def apply(self, convert: Callable[["Streamed"], Any], **changes: Any) -> Any:
        """Calls the function with `convert` of each streamed tensor in its place."""
        options = {name: converted(value, convert) for name, value in self.kwargs.items()}
        return self.function(*converted(self.args, convert), **(options | changes))

    def unchanged_as(self, like: torch.Tensor) -> int | None:
        """The checkpoint's tensor that the result equals. Moving one must not make a copy of it."""
        if self.function not in IDENTITIES:
            return None
        source: Streamed = self.args[0]
        same = (source.dtype, source.stride()) == (like.dtype, like.stride())
        return source.unchanged if same else None

    def run(self) -> Any:
        streamed = [tensor for tensor in self.operands() if isinstance(tensor, Streamed)]
        # Fetching one may overwrite another, so all but the largest are copied out of the slot.
        *others, largest = sorted(streamed, key=lambda tensor: tensor.like.numel())
        values = {id(tensor): tensor.values().clone() for tensor in others}
        values[id(largest)] = largest.values()
        largest.feed.channel.check()
        return self.apply(lambda tensor: values[id(tensor)])


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for part in value:
            yield from tensors_in(part)


def converted(value: Any, convert: Callable[["Streamed"], Any]) -> Any:
    if isinstance(value, list | tuple):
        return [converted(part, convert) for part in value]
    return convert(value) if isinstance(value, Streamed) else value


class Streamed(torch.Tensor):  # type: ignore[misc, unused-ignore]
    feed: Feed
    like: torch.Tensor  # On the meta device.
    origin: int | Operation  # A tensor of the checkpoint, or what makes this one of others.
    part: int | None  # Which of the operation's results, if it has several.
    unchanged: int | None  # The tensor of the checkpoint that it equals, as most weights do.

    def __new__(
        cls, feed: Feed, like: torch.Tensor, origin: int | Operation, part: int | None = None
    ) -> "Streamed":
        tensor: Streamed = torch.Tensor._make_wrapper_subclass(
            cls,
            like.shape,
            like.stride(),
            like.storage_offset(),
            dtype=like.dtype,
            device=feed.device,
        )
        tensor.feed, tensor.like, tensor.origin, tensor.part = feed, like, origin, part
        tensor.unchanged = origin if isinstance(origin, int) else origin.unchanged_as(like)
        return tensor

    def values(self) -> torch.Tensor:
        if self.unchanged is not None:
            return self.feed.fetch(self.unchanged)
        origin = self.origin
        assert isinstance(origin, Operation)
        if origin.aliases:
            results = origin.run()
        else:
            results = self.feed.derived(origin, self.like.nbytes, origin.run)
        values: torch.Tensor = results if self.part is None else results[self.part]
        return values

    @classmethod
    def __torch_function__(cls, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # A shortcut, since Python sets a GPU's pace. Autograd would save the slot's view.
        if func in COMMONEST_USES and not (kwargs or torch.is_grad_enabled()):
            weight, *more = (one for one in args if isinstance(one, Streamed))
            if not weight.feed.loading:
                if more:
                    return Operation(func, args, {}).run()
                weight.feed.channel.check()
                return func(*[weight.values() if one is weight else one for one in args])
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))

    @classmethod
    def __torch_dispatch__(cls, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        aliases = func.is_view or func is aten._unsafe_view.default
        operation = Operation(func, args, kwargs or {}, aliases)
        tensors = operation.operands()
        feed = next(tensor.feed for tensor in tensors if isinstance(tensor, Streamed))

        if func._schema.is_mutable and isinstance(args[0], Streamed):
            if feed.loading and torch.Tag.nondeterministic_seeded in func.tags:
                return args[0]  # transformers initializes what weight_norm makes of two weights.
            raise NotImplementedError(f"it changes a weight in place, with {func}")
        if feed.loading and func is aten.equal.default:
            return False  # Two copies of a tied weight may be quantized differently.
        converts = (
            feed.loading
            and all(isinstance(tensor, Streamed) for tensor in tensors)
            and all("Tensor" in str(result.type) for result in func._schema.returns)
        )
        if not (aliases or converts):
            return operation.run()

        if "device" in operation.kwargs:  # transformers loads to the CPU unless it has accelerate.
            operation.kwargs = operation.kwargs | {"device": feed.device}
        placement = {"device": "meta"} if "device" in operation.kwargs else {}
        likes = operation.apply(lambda tensor: tensor.like, **placement)
        if isinstance(likes, torch.Tensor):
            return Streamed(feed, likes, operation)
        return [Streamed(feed, like, operation, part) for part, like in enumerate(likes)]
