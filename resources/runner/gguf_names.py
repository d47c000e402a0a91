"""A GGUF's tensors under the names and in the order that transformers gives them."""

import copy
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from channel import first_line
from model_files import gguf_refusal
from transformers import modeling_gguf_pytorch_utils as loader

# The loader's conversions are written for NumPy's arrays, which would have to hold the values.
LIKE_NUMPY = SimpleNamespace(
    array_split=lambda tensor, parts, axis=0: tensor.chunk(parts, axis),
    expand_dims=lambda tensor, axis: tensor.unsqueeze(axis),
    log=torch.log,
    stack=lambda tensors, axis: torch.stack(tensors, axis),
)


def as_in_transformers(
    stored: dict[str, torch.Tensor], config: Any, module_class: Any
) -> dict[str, torch.Tensor]:
    if "output.weight" in stored:  # Of a split file, transformers has seen only the first part.
        config.tie_word_embeddings = False
    architecture = config.model_type.replace("_moe", "moe").removesuffix("_text")
    processor = loader.TENSOR_PROCESSORS.get(
        {"mistral": "llama", "umt5": "t5", "minimax_m2": "minimax-m2"}.get(
            architecture, architecture
        ),
        loader.TensorProcessor,
    )(config=config.to_dict())
    with torch.device("meta"):
        outline = module_class(copy.deepcopy(config))
    try:
        names = loader.get_gguf_hf_weights_map(outline, processor)
    except NotImplementedError as error:
        raise gguf_refusal(first_line(error).partition(". ")[0]) from error

    checkpoint = {}
    for name, tensor in stored.items():
        if name == "output.weight":
            checkpoint[names.get(name, "lm_head.weight")] = tensor
        elif not name.endswith("_exps.weight"):
            with patch.object(loader, "np", LIKE_NUMPY):
                converted = processor.process(weights=tensor, name=name)
            if converted.name in names:
                checkpoint[names[converted.name]] = converted.weights
        elif "_up_" not in name or name.replace("_up_", "_gate_") not in stored:
            # The loader would copy each expert's gate and up into one array.
            up = stored.get(name.replace("_gate_exps", "_up_exps"), tensor)
            if target := names.get(name.removesuffix(".weight"), names.get(name)):
                checkpoint[target] = tensor if up is tensor else torch.cat([tensor, up], 1)
    return checkpoint
