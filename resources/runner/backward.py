"""One batch forward and backward, within the memory that there is."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from divergence import ELEMENTS_AT_ONCE
from recorder import Recorder
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer

RUN = 256
USABLE_MEMORY = 0.8

# The tokens in a batch. Fewer than the least would leave a GPU waiting for weights.
GPU_TOKENS = range(2048, 16385)
CPU_TOKENS = range(512, 513)


def classes_at(quantiles: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
    """It finds a run of classes first, since a GPU is slow at one long running sum."""
    runs = torch.nn.functional.pad(shares, (0, -shares.shape[1] % RUN)).unflatten(1, (-1, RUN))
    ends = runs.sum(-1).cumsum(-1)
    wanted = quantiles * ends[:, -1:]
    run = torch.searchsorted(ends, wanted).clamp_(max=runs.shape[1] - 1)
    within = runs.take_along_dim(run[..., None], 1)[:, 0].cumsum(-1)
    place = torch.searchsorted(within, wanted - ends.gather(1, run) + within[:, -1:])
    return (run * RUN + place.clamp_(max=RUN - 1)).clamp_(max=shares.shape[1] - 1)


class Seeded(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    """A loss with a given gradient. Neither it nor the outputs stay while the layers take turns."""

    @staticmethod
    def forward(ctx: Any, outputs: torch.Tensor, gradient: torch.Tensor) -> torch.Tensor:
        ctx.gradients = [gradient]
        return outputs.new_zeros(())

    @staticmethod
    def backward(ctx: Any, _one: torch.Tensor) -> Any:
        return ctx.gradients.pop(), None


def back_from(loss: torch.Tensor) -> None:
    with torch.autograd.set_multithreading_enabled(False):  # It talks to the engine.
        torch.autograd.backward(loss)


def random_loss(outputs: torch.Tensor, figure: str, draws: torch.Generator) -> Any:
    """The covariance of its gradient is the divergence's second derivative."""
    if figure == "cosine":  # 1 - cosine is half the squared distance of unit vectors.
        outputs = torch.nn.functional.normalize(outputs.float(), dim=-1)
        gradient = (torch.randint(2, outputs.shape, generator=draws) * 2 - 1).to(outputs)
    else:  # That of the cross-entropy, for a label that the model itself draws.
        gradient = torch.empty_like(outputs)
        quantiles = torch.rand(len(outputs), 1, generator=draws).to(outputs.device)
        rows = max(1, ELEMENTS_AT_ONCE // outputs.shape[1])
        columns = (one.split(rows) for one in (outputs.detach(), quantiles, gradient))
        for logits, quantile, part in zip(*columns, strict=True):
            shares = logits.softmax(-1, dtype=torch.float32)
            labels = classes_at(quantile, shares)
            part.copy_(shares.scatter_(1, labels, shares.gather(1, labels) - 1))
    return Seeded.apply(outputs, gradient)


def layers_of(module: Any) -> list[Any]:
    return [one for one in module.modules() if isinstance(one, GradientCheckpointingLayer)]


@contextmanager
def checkpointed(module: Any, recorder: Recorder) -> Iterator[None]:
    """Keeps only each layer's inputs, on the host, and runs it again in the backward pass."""
    layers = layers_of(module)
    for layer in layers:
        layer.forward = partial(
            checkpoint,
            layer.forward,
            use_reentrant=False,
            preserve_rng_state=False,
            context_fn=lambda: (nullcontext(), recorder),
        )
    try:
        with torch.autograd.graph.save_on_cpu():
            yield
    finally:
        for layer in layers:
            del layer.forward


def bytes_of_a_token(module: Any, checkpoints: bool) -> int:
    """An estimate of what a pass holds: half as much again as each product's inputs and outputs."""
    config = module.config.get_text_config()
    chosen = getattr(config, "num_experts_per_tok", None) or 1

    def values_in(part: Any) -> int:
        weights = (weight for _, weight in part.named_parameters(remove_duplicate=False))
        return sum(
            sum(one.shape[-2:]) * chosen ** (one.ndim == 3) for one in weights if one.ndim > 1
        )

    values = values_in(module)
    if checkpoints and (layers := [*map(values_in, layers_of(module))]):
        values = max(2 * max(layers), values - sum(layers))
        if module.device.type == "cpu":
            values += len(layers) * getattr(config, "hidden_size", 0)
    return int(1.5 * values * module.dtype.itemsize)


def batch_for(module: Any, memory: int, context: int) -> tuple[int, bool]:
    """The chunks in a batch, and whether its layers are checkpointed."""
    wanted = CPU_TOKENS if module.device.type == "cpu" else GPU_TOKENS
    usable = int(USABLE_MEMORY * memory)
    checkpoints = max(wanted[0], context) * bytes_of_a_token(module, checkpoints=False) > usable
    fitting = usable // bytes_of_a_token(module, checkpoints)
    return max(1, min(fitting, wanted[-1]) // context), checkpoints
