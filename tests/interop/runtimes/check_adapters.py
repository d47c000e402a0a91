"""A folder with an adapter beside its base exports as the model that PEFT computes from it."""

import peft
import torch
import transformers
from bench import Table

SIZES = {
    "vocab_size": 96,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "bos_token_id": 0,
    "eos_token_id": 0,
}
LLAMA = ("llama", {"attention_bias": True, "tie_word_embeddings": False})
TIED = ("llama", {"tie_word_embeddings": True})
GPT2 = ("gpt2", {})
LINEAR = {"target_modules": "all-linear"}
ENDS = {"target_modules": ["embed_tokens", "lm_head"]}
PATTERNS = {"rank_pattern": {"v_proj": 2}, "alpha_pattern": {r"layers\.1\..*proj": 3}}
QUERIES = {"target_modules": ["q_proj"]}

CASES = [
    ("Plain", LLAMA, LINEAR),
    ("rsLoRA, with patterns", LLAMA, LINEAR | PATTERNS | {"use_rslora": True}),
    ("Biases", LLAMA, QUERIES | {"bias": "all", "lora_bias": True}),
    ("DoRA", LLAMA, LINEAR | {"use_dora": True}),
    ("Embedding and head", LLAMA, ENDS),
    ("Embedding and head, DoRA", LLAMA, ENDS | {"use_dora": True}),
    ("Saved modules", LLAMA, QUERIES | {"modules_to_save": ["norm", "mlp", "lm_head"]}),
    ("Tied, embedding", TIED, {"target_modules": ["embed_tokens"]}),
    ("Tied, head", TIED, {"target_modules": ["lm_head"]}),
    ("Tied, saved embedding", TIED, QUERIES | {"modules_to_save": ["embed_tokens"]}),
    ("Kept tied", TIED, {"target_modules": ["embed_tokens"], "ensure_weight_tying": True}),
    (
        "Kept tied, saved embedding",
        TIED,
        QUERIES | {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True},
    ),
    ("GPT-2", GPT2, LINEAR),
    ("GPT-2, DoRA", GPT2, LINEAR | {"use_dora": True}),
    ("GPT-2, only a square", GPT2, {"target_modules": ["attn.c_proj"]}),
]


def logits_of(model):
    with torch.no_grad():
        return model.eval()(torch.arange(24)[None]).logits


def save(folder, model_type, settings, lora):
    """Gives the logits of the base alone, and with the adapter."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **SIZES | settings)
    model = transformers.AutoModelForCausalLM.from_config(config)
    model.save_pretrained(folder)
    before = logits_of(model)
    model = peft.get_peft_model(model, peft.LoraConfig(r=4, lora_alpha=6, **lora))
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return before, logits_of(model)


def run(bench):
    columns = ["Adapter", "It moves the logits by", "The export is off by"]
    table = Table("A merged export in transformers against the adapter in PEFT", columns)
    for number, (title, (model_type, settings), lora) in enumerate(CASES):
        folder = bench.scratch / str(number)
        before, after = save(folder, model_type, settings, lora)
        export = bench.export(folder, f"{number}.out", "--format", "simulated", "--scheme", "keep")
        ours = logits_of(transformers.AutoModelForCausalLM.from_pretrained(export))
        moved, off = ((logits - after).abs().max().item() for logits in (before, ours))
        table.add(title, f"{moved:.1e}", f"{off:.1e}", passed=off < 1e-4 * moved)
    yield table
