"""Tiny language models, and their divergence as transformers alone computes it.

make TEXT FAMILY...                 saves a model in a folder of each name
score TEXT TOKENS CONTEXT FOLDER... prints the figures of FOLDER.q against each FOLDER
"""

import json
import sys
from pathlib import Path

import tokenizers
import torch
import transformers

SIZES = {
    "vocab_size": 320,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "num_local_experts": 4,
    "initializer_range": 0.15,  # So that the predictions are far from even.
    "bos_token_id": 0,
    "eos_token_id": 0,
}


def make(text, *families):
    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train(text, SIZES["vocab_size"], show_progress=False, special_tokens=["<s>"])
    for family in families:
        torch.manual_seed(1)
        sizes = {
            key: size for key, size in SIZES.items() if family == "mixtral" or "experts" not in key
        }
        config = transformers.AutoConfig.for_model(family, **sizes)
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(family)
        transformers.PreTrainedTokenizerFast(
            tokenizer_object=tokenizers.Tokenizer.from_str(pieces.to_str()),
            bos_token="<s>",
            eos_token="<s>",
            add_bos_token=family == "llama",
        ).save_pretrained(family)


@torch.no_grad()
def figures_of(original, quantized, text, count, context):
    tokenizer = transformers.AutoTokenizer.from_pretrained(original)
    tokens = tokenizer(Path(text).read_text()).input_ids[:count]
    chunks = torch.tensor(tokens[: len(tokens) // context * context]).view(-1, context)
    if tokens[0] == tokenizer.bos_token_id:
        chunks[:, 0] = tokens[0]

    def predictions(folder):
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        logits = [model(chunk[None]).logits[0, context // 2 : -1] for chunk in chunks]
        return torch.cat(logits).log_softmax(-1)

    before, after = predictions(original), predictions(quantized)
    kl = torch.nn.functional.kl_div(after, before, log_target=True, reduction="none").sum(-1)
    following = chunks[:, context // 2 + 1 :].flatten()
    figures = {
        "kl": kl.mean(),
        "kl_error": kl.std() / len(kl) ** 0.5,
        "kl_p99": kl.quantile(0.99),
        "top1_agreement": (before.argmax(-1) == after.argmax(-1)).float().mean(),
        "perplexity": torch.nn.functional.nll_loss(after, following).exp(),
        "original_perplexity": torch.nn.functional.nll_loss(before, following).exp(),
    }
    return {key: value.item() for key, value in figures.items()} | {"scored_tokens": len(kl)}


def score(text, count, context, *folders):
    sizes = int(count), int(context)
    print(json.dumps({one: figures_of(one, f"{one}.q", text, *sizes) for one in folders}))


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    {"make": make, "score": score}[sys.argv[1]](*sys.argv[2:])
