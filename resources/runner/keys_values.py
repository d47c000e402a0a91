"""What a model's KV cache holds after it has read some text."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
import transformers
from kind import Batch
from language import known_options


def keys_and_values_of(
    module: Any, batches: list[Batch], run: Callable[[Batch], Any]
) -> dict[str, torch.Tensor]:
    """As [tokens, heads, head size], without padding and without those of cross-attention."""
    kept: dict[str, list[torch.Tensor]] = defaultdict(list)

    def keep(_module: Any, _args: Any, output: Any) -> None:
        cache = next((one for one in output.values() if isinstance(one, transformers.Cache)), None)
        mask = batch.scored if hasattr(cache, "self_attention_cache") else None
        cache = getattr(cache, "self_attention_cache", cache)
        for depth, layer in enumerate(getattr(cache, "layers", [])):
            for part in ("keys", "values"):
                if (held := getattr(layer, part, None)) is not None and held.ndim == 4:
                    held = held.transpose(1, 2)
                    held = held.flatten(0, 1) if mask is None else held[mask]
                    kept[f"layers.{depth}.{part}"].append(held.cpu())

    caching = known_options(module, use_cache=True)
    with (
        module.register_forward_pre_hook(
            lambda _, args, inputs: (args, inputs | caching), with_kwargs=True
        ),
        module.register_forward_hook(keep),
    ):
        for batch in batches:
            run(batch)
    return {name: torch.cat(parts) for name, parts in kept.items()}
