"""The KL divergence of a quantized model from its original, by transformers in float32."""

from operator import attrgetter

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

CONTEXT = 512  # Tokens in a chunk. As in llama-perplexity, the second half of each is scored.
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def load(folder):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).to(DEVICE).eval()


def with_weights_of(quantized, folder):
    """The model in `folder`, with the matrices of one that holds their decoded values."""
    model = load(folder)
    weights = {name: attrgetter(name)(quantized) for name, _ in model.named_parameters()}
    model.load_state_dict(weights, strict=False)
    return model


@torch.no_grad()
def decoded(export, folder):
    """The model in `folder`, with what transformers makes of the matrices of its export."""
    packed = AutoModelForCausalLM.from_pretrained(export, dtype=torch.float32, device_map=DEVICE)
    packed(torch.zeros(1, 1, dtype=torch.long, device=DEVICE))  # The first use decodes them.
    return with_weights_of(packed, folder)


def changes(original, model, group):
    """How many matrices differ, and the most distinct values in a group of any of them."""
    levels = []
    for name, before in original.named_parameters():
        after = model.get_parameter(name)
        if not torch.equal(before, after):
            steps = after.reshape(-1, group).sort().values.diff()
            levels.append(1 + (steps != 0).sum(1).max().item())
    return {"matrices": len(levels), "levels": max(levels, default=0)}


@torch.no_grad()
def judge(model, folder, text, group):
    """`model` is a quantization of that in `folder`, in groups of so many weights."""
    torch.set_float32_matmul_precision("highest")  # A peer may have lowered it.
    original = load(folder)
    ids = AutoTokenizer.from_pretrained(folder)(text.read_text(encoding="utf-8")).input_ids
    chunks = torch.tensor(ids[: len(ids) // CONTEXT * CONTEXT], device=DEVICE).view(-1, 1, CONTEXT)
    kls = []
    for chunk in chunks:
        p, q = (one(chunk).logits[0, CONTEXT // 2 :].log_softmax(-1) for one in (original, model))
        kls.append((p.exp() * (p - q)).sum(-1))
    kl = torch.cat(kls).double()
    figures = {"kl": kl.mean().item(), "kl_error": kl.std().item() / len(kl) ** 0.5}
    return figures | {"tokens": len(kl)} | changes(original, model, group)
