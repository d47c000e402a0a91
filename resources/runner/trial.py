"""Loads a finished export as its user would, and compares it with the engine's weights."""

import math
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import transformers
from channel import Message, first_line
from divergence import divergences_of, normalized
from kind import Batch, Kind
from kinds import kind_of
from model_files import ModelFiles
from network import Network

LOADERS = {
    "bitsandbytes": ("bitsandbytes", "accelerate"),
    "compressed-tensors": ("compressed_tensors",),
    "gptq": ("gptqmodel", "optimum"),
    "awq": ("gptqmodel", "accelerate"),
}

# The floor is what computing in bfloat16 does to the same weights. A sound export lies near it.
MOST_FLOORS = 20
FLOAT32_LIMIT = 1e-8  # Below it, the floor need not be measured.


class Fault(Exception):
    """What is wrong with the export."""


class Obstacle(Exception):
    """Why the export cannot be tried here."""


def try_export(network: Network, folder: str, text: str, host_memory: int) -> Message:
    with suppress(OSError):  # Should memory run out after all, the system ends this process first.
        Path("/proc/self/oom_score_adj").write_text("1000")
    try:
        return compare(
            network, ModelFiles(folder, network.kind.files.trusts_code), text, host_memory
        )
    except Fault as fault:
        return {"fault": str(fault)}
    except Obstacle as obstacle:
        return {"why_not": str(obstacle)}


def compare(network: Network, export: ModelFiles, text: str, host_memory: int) -> Message:
    kind = network.kind
    device = device_for(network, host_memory)
    require_loader(export)
    batches = kind.trial_batches(text, network.module(quantized=False))

    def own_outputs(dtype: torch.dtype) -> torch.Tensor:
        rows = outputs_of(kind, network.module(True, dtype), batches)
        if rows.isnan().any():
            raise Obstacle(f"the quantized model's outputs are not finite in {dtype}")
        return rows

    def divergence_of(rows: torch.Tensor) -> float:
        """The median, since rounding sends a few tokens to other experts."""
        return float(divergences_of(expected, rows, kind.figure).median())

    expected = own_outputs(torch.float32)
    found, dtype = loaded_outputs(export, batches, device)
    if found.shape != expected.shape or found.isnan().any():
        own_outputs(dtype)  # Some models overflow in float16, however they are stored.
        raise Fault("in transformers its outputs are not finite, or of another shape")
    divergence, limit = divergence_of(found), FLOAT32_LIMIT
    if divergence > limit:
        limit += MOST_FLOORS * divergence_of(own_outputs(torch.bfloat16))
    if not divergence <= limit:
        raise Fault(
            f"in transformers its outputs diverge by {divergence:.3g} from those of the decoded "
            f"weights, where rounding explains {limit:.3g}"
        )
    loader = f"transformers {transformers.__version__}"
    return {"loader": loader, "divergence": divergence, "limit": limit}


def require_loader(export: ModelFiles) -> None:
    method = export.settings("config.json").get("quantization_config", {}).get("quant_method")
    for module in LOADERS.get(method, ()):
        if not find_spec(module):
            package = module.replace("_", "-")
            raise Obstacle(f"its loader needs {package}, which the runner's Python lacks")


def device_for(network: Network, host_memory: int) -> torch.device:
    """Unlike the runner, transformers holds every weight, and may unpack them all."""
    halves = network.kind.config.dtype in (torch.float16, torch.bfloat16)
    needed = sum(math.prod(one["shape"]) for one in network.feed.tensors) * (2 if halves else 4)
    on_gpu = network.feed.device.type == "cuda" and find_spec("accelerate")
    if on_gpu and 2 * needed <= network.memory:
        return network.feed.device
    if needed > host_memory:
        raise Obstacle(
            f"transformers would hold {needed / 2**30:.1f} GiB of weights, and a trial may take "
            f"{host_memory / 2**30:.1f} GiB of memory"
        )
    return torch.device("cpu")


def outputs_of(kind: Kind, module: Any, batches: list[Batch]) -> torch.Tensor:
    rows = [kind.run(module, moved(batch, module.device), depths=False)[0] for batch in batches]
    return normalized(torch.cat(rows), kind.figure).cpu()


def moved(batch: Batch, device: torch.device) -> Batch:
    inputs = {name: tensor.to(device) for name, tensor in batch.inputs.items()}
    scored = None if batch.scored is None else batch.scored.to(device)
    return replace(batch, inputs=inputs, scored=scored)


def loaded_outputs(
    export: ModelFiles, batches: list[Batch], device: torch.device
) -> tuple[torch.Tensor, torch.dtype]:
    """With the export's own config, code and pooling, in the type that it asks for."""
    try:
        kind = kind_of(export)
        module, report = kind.module_class.from_pretrained(
            export.path,
            local_files_only=True,
            output_loading_info=True,
            device_map={"": device} if find_spec("accelerate") else None,
            **kind.build_options,
        )
        missing = kind.needed_among(report["missing_keys"])
        if not missing:
            return outputs_of(kind, module, batches), module.dtype
    except ImportError as error:
        raise Obstacle(f"its loader cannot be used: {first_line(error)}") from error
    except Exception as error:  # Loaders raise all kinds.
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate" in str(error):
            raise Obstacle("there is not enough memory to load it") from error
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise Fault(f"transformers cannot run it ({cause})") from error
    raise Fault(f"transformers finds no {missing[0]} in it")
