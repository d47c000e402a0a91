"""Tiny random models, and their calibration from the gradients that autograd gives their weights.

calibration_reference.py TEXT FAMILY... saves a model in a folder of each name, and beside it
FAMILY.npz. Its labels are its own, so it agrees with `calibrate` only within their noise.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers
from safetensors.torch import load_file

CONTEXT, CHUNKS, DRAWS = 32, 96, 2
SIZES = {
    "vocab_size": 320,
    "hidden_size": 64,
    "intermediate_size": 96,
    "head_dim": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "num_local_experts": 4,
    "num_experts_per_tok": 2,
    "initializer_range": 0.1,
    "bos_token_id": 0,
    "eos_token_id": 0,
    "image_size": 16,
    "patch_size": 4,
}
AUTO_CLASSES = {"bert": transformers.AutoModel, "vit": transformers.AutoModelForImageClassification}
TEMPLATE = (
    "{% for m in messages %}{% if m.role == 'nobody' %}{{ raise_exception('no such role') }}"
    "{% endif %}[{{ m.role }}]{{ m.content }}<s>{% endfor %}"
)


def make_model(family):
    """Its rows differ in size, as do its inputs, so that mixing them up shows."""
    torch.manual_seed(1)
    known = transformers.AutoConfig.for_model(family)
    sizes = {key: size for key, size in SIZES.items() if hasattr(known, key)}
    config = transformers.AutoConfig.for_model(family, **sizes)
    model = AUTO_CLASSES.get(family, transformers.AutoModelForCausalLM).from_config(config).eval()
    for weights in model.parameters():
        weights.data *= torch.empty(len(weights), *[1] * (weights.ndim - 1)).uniform_(0.3, 1.7)
    model.save_pretrained(family)
    return model


def make_tokenizer(text):
    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train(text, SIZES["vocab_size"], show_progress=False, special_tokens=["<s>"])
    inner = tokenizers.Tokenizer.from_str(pieces.to_str())
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, eos_token="<s>", chat_template=TEMPLATE
    )


def examples_for(family, tokenizer, text):
    """What `calibrate` will read, one example at a time. An encoder's and ViT's are saved too."""
    if family == "vit":
        from PIL import Image

        processor = transformers.ViTImageProcessor(size={"height": 16, "width": 16})
        processor.save_pretrained(family)
        Path("pictures").mkdir()
        noise = np.random.default_rng(0).integers(0, 256, (512, 16, 16, 3), np.uint8)
        for number, pixels in enumerate(noise):
            Image.fromarray(pixels).save(f"pictures/{number}.png")
        return processor(list(noise), return_tensors="pt").pixel_values.split(1)
    tokenizer.save_pretrained(family)
    if family == "bert":
        letters = "".join(filter(lambda one: one.isascii() and one.isalpha(), text))
        lines = [letters[40 * at :][: 24 + at % 16] for at in range(2 * CHUNKS)]
        Path("lines.txt").write_text("\n".join(lines))
        return [tokenizer(line, return_tensors="pt").input_ids for line in lines]
    return torch.tensor(tokenizer(text).input_ids[: CHUNKS * CONTEXT]).view(-1, 1, CONTEXT)


def random_loss(output):
    """Its gradient's mean square is twice the curvature of the divergence, summed over its rows."""
    if "logits" not in output:
        vector = torch.nn.functional.normalize(output.last_hidden_state.mean(1))
        return (vector * torch.randn_like(vector)).sum(), 1
    logits = output.logits.flatten(0, -2)
    labels = torch.distributions.Categorical(logits=logits).sample()
    return torch.nn.functional.cross_entropy(logits, labels, reduction="sum"), len(logits)


def as_stored(model, values, folder):
    """Values in the parameters' shapes, with the names and shapes of the checkpoint."""
    for name, weights in model.named_parameters():
        weights.data = values[name]
    model.save_pretrained(folder)
    return load_file(f"{folder}/model.safetensors")


def as_matrices(family, name, values):
    """[experts, outputs, inputs]"""
    if (family == "gpt2" and ".c_" in name) or (family == "gpt_oss" and values.ndim == 3):
        values = values.mT
    return values if values.ndim == 3 else values.flatten(1)[None]


def calibration_of(family, model, examples):
    inputs = defaultdict(list)
    for module in model.modules():
        if isinstance(module, torch.nn.Linear | transformers.Conv1D):
            module.register_forward_pre_hook(
                lambda module, args: inputs[module.weight].append(args[0].detach().flatten(0, -2))
            )
    names, parameters = zip(*model.named_parameters(), strict=True)
    fisher, rows = [*map(torch.zeros_like, parameters)], 0
    for example in examples:
        output = model(example)
        for _ in range(DRAWS):
            loss, count = random_loss(output)
            rows += count
            gradients = torch.autograd.grad(
                loss, parameters, retain_graph=True, materialize_grads=True
            )
            torch._foreach_addcmul_(fisher, gradients, gradients)

    importance = {}
    for name, weights in zip(names, parameters, strict=True):
        means = torch.cat(inputs[weights]).square().mean(0) if weights in inputs else torch.zeros(1)
        transposed = family == "gpt2" and ".c_" in name and weights.ndim == 2
        importance[name] = torch.zeros_like(weights) + (means[:, None] if transposed else means)
    weights = load_file(f"{family}/model.safetensors")
    importance = as_stored(model, importance, f"{family}.scratch")
    fisher = as_stored(model, dict(zip(names, fisher, strict=True)), f"{family}.scratch")

    expected = {}
    for name in weights:
        if not name.endswith(("weight", "_proj")) or weights[name].ndim < 2:
            continue
        rho = as_matrices(family, name, weights[name]).square().mean(2, keepdim=True)
        weighted = (rho * as_matrices(family, name, fisher[name])).sum(1) / rho.sum(1)
        expected[f"{name}.fisher"] = weighted / (2 * rows)
        if importance[name].any():
            expected[f"{name}.importance"] = as_matrices(family, name, importance[name])[:, 0]
    return {name: values.detach().numpy() for name, values in expected.items()}


def main(text, *families):
    tokenizer = make_tokenizer(text)
    for family in families:
        model = make_model(family)
        examples = examples_for(family, tokenizer, Path(text).read_text())
        np.savez(family, **calibration_of(family, model, examples))


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    main(*sys.argv[1:])
