"""A model's network, without weights of its own."""

from typing import Any

import torch
from channel import Message
from feed import Feed
from gguf_names import as_in_transformers
from kinds import kind_of
from model_files import ModelFiles, gguf_refusal
from quantized_inputs import round_inputs_of
from streamed import Streamed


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
    def __init__(self, files: ModelFiles, feed: Feed, memory: int) -> None:
        self.feed = feed
        self.memory = memory  # The bytes that PyTorch may take on the device.
        self.kind = kind_of(files)
        self.ignored: list[str] = []  # The tensors for which the network has no place.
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

    @property
    def fast_type(self) -> torch.dtype:
        """For work that bears rounding but needs float32's range."""
        on_gpu = self.feed.device.type == "cuda"
        halves = on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if halves else torch.float32

    @property
    def notices(self) -> list[str]:
        if not self.kind.files.has_barred_code:
            return []
        return [
            f"the model runs on transformers' {self.kind.module_class.__name__}, and not on the "
            "code in its folder, which may compute otherwise; --trust-code runs that"
        ]

    def rebuild(self) -> None:
        """After the feed has got another list of tensors."""
        self._modules.clear()
        self.module(quantized=False)

    def _build(self, dtype: torch.dtype) -> Any:
        kind, checkpoint = self.kind, checkpoint_of(self.feed)
        if kind.files.is_gguf:
            checkpoint = as_in_transformers(checkpoint, kind.config, kind.module_class)
        module, report = kind.module_class.from_pretrained(
            None,
            config=kind.config,
            state_dict=checkpoint,
            dtype=dtype,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **kind.build_options,
        )
        self._require_whole(report)
        ends = tuple(f".{name}" for name in report["unexpected_keys"])  # They may lose a prefix.
        self.ignored = [name for name in checkpoint if f".{name}".endswith(ends)]

        for part in module.modules():
            for name, buffer in part.named_buffers(recurse=False):
                setattr(part, name, buffer.to(self.feed.device))
            for weight in part.parameters(recurse=False):
                if not isinstance(weight, Streamed):  # Even an unused one may give `module.device`.
                    weight.data = weight.to(self.feed.device)
        round_inputs_of(module, self.feed)
        module.register_forward_pre_hook(lambda *_: self.feed.begin_pass())
        return module.requires_grad_(False).eval()

    def _require_whole(self, report: Message) -> None:
        """transformers fills what it lacks with random values."""
        files = self.kind.files

        def refusal(subject: str, cause: str) -> Exception:
            if files.is_gguf:
                return gguf_refusal(cause)
            return files.misfit(subject, f"cannot be run: {cause}")

        for name, stored, expected in sorted(report["mismatched_keys"]):
            config = "its header" if files.is_gguf else "config.json"
            cause = f"{name} is {list(stored)}, where {config} makes it {list(expected)}"
            raise refusal("model", cause)
        for name in self.kind.needed_among(report["missing_keys"]):
            raise refusal("weights", f"it lacks the tensor {name}")
