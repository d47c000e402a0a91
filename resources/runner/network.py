"""A model's network, without weights of its own."""

from typing import Any

import torch
import transformers
from channel import Refusal
from feed import Feed
from kinds import kind_of
from streamed import Streamed


def config_in(folder: str) -> Any:
    values, _ = transformers.PretrainedConfig.get_config_dict(folder, local_files_only=True)
    model_type = values.get("model_type")
    if model_type not in transformers.CONFIG_MAPPING:
        own_code = ", and code in a model's folder is never run" if "auto_map" in values else ""
        raise Refusal(
            "model",
            f"cannot be run: transformers {transformers.__version__} does not know the "
            f"architecture {model_type!r}{own_code}",
        )
    values.pop("quantization_config", None)  # The engine gives decoded values.
    return transformers.CONFIG_MAPPING[model_type].from_dict(values)


def checkpoint_of(feed: Feed) -> dict[str, torch.Tensor]:
    checkpoint = {}
    for index, tensor in enumerate(feed.tensors):
        like = torch.empty(tensor["shape"], dtype=feed.type_of(index), device="meta")
        if like.numel() == 0:
            checkpoint[tensor["name"]] = torch.empty_like(like, device="cpu")
        elif like.is_floating_point():
            checkpoint[tensor["name"]] = Streamed(feed, like, index)
        else:  # Code branches on the values of integers, which are never quantized.
            checkpoint[tensor["name"]] = feed.fetch(index).to("cpu", copy=True)
    return checkpoint


class Network:
    def __init__(self, folder: str, feed: Feed, memory: int) -> None:
        self.feed = feed
        self.memory = memory  # The bytes that PyTorch may take on the device.
        self.kind = kind_of(folder, config_in(folder))
        self._modules: dict[torch.dtype, Any] = {}

    def module(self, quantized: bool, dtype: torch.dtype = torch.float32) -> Any:
        """It computes with these weights until the next call."""
        self.feed.select(quantized, dtype)
        if dtype not in self._modules:
            self.feed.loading = True
            try:
                self._modules[dtype] = self._build(dtype)
            finally:
                self.feed.loading = False
        return self._modules[dtype]

    def rebuild(self) -> None:
        """After the feed has got another list of tensors."""
        self._modules.clear()
        self.module(quantized=False)

    def _build(self, dtype: torch.dtype) -> Any:
        module, report = self.kind.module_class.from_pretrained(
            None,
            config=self.kind.config,
            state_dict=checkpoint_of(self.feed),
            dtype=dtype,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
        )
        # transformers would fill these with random values.
        for name, stored, expected in sorted(report["mismatched_keys"]):
            cause = f"{name} is {list(stored)}, where config.json makes it {list(expected)}"
            raise Refusal("model", f"cannot be run: {cause}")
        for name in sorted(report["missing_keys"]):
            raise Refusal("weights", f"cannot be run: it lacks the tensor {name}")

        for part in module.modules():
            for name, buffer in part.named_buffers(recurse=False):
                setattr(part, name, buffer.to(self.feed.device))
        module.register_forward_pre_hook(lambda *_: self.feed.begin_pass())
        return module.requires_grad_(False).eval()
