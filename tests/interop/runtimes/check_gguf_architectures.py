"""A tiny random model of each architecture, as transformers runs it and as llama.cpp runs our GGUF.

`--cases` chooses by title.
"""

import json
import math
from dataclasses import dataclass, field

import llama_cpp
import numpy as np
import originals
import random_models
import random_tokenizers
import torch
import transformers
from bench import T5, Table
from check_gguf_mixtures import mixture_of
from check_gguf_variants import CHUNKS, MOST_DIVERGENCE, compare_predictions
from texts import calibration_text, evaluation_text
from tokenizers import Tokenizer, processors

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PRESETS = ["Q3_K_M", "Q4_K_M"]
NEAREST = ["--rounding", "nearest"]
MARKED_TEXT = originals.AWKWARD_TEXTS[3]  # It has combining marks and Hangul.


@dataclass
class Case:
    title: str
    model_type: str
    tokenizer: str
    settings: dict = field(default_factory=dict)
    wrapper: str = ""  # The model_type of a multimodal model around it.
    stacked: bool = False  # Whether its experts are saved as transformers holds them.
    refined: bool = False  # Whether its GGUF changes what the runner has to see.


def rope(kind, **settings):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 5e4, **settings}}


YARN = {"factor": 4.0, "original_max_position_embeddings": 128}
LONG = {"short_factor": [1.0] * 24, "long_factor": [1 + i / 4 for i in range(24)]}
PHI4 = rope("longrope", partial_rotary_factor=0.75, **LONG)
TWO_OF_FOUR = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 256}
NEMO = {"sliding_window": None, "head_dim": 32}
MIXTRAL = {"num_local_experts": 4}
SHARED = TWO_OF_FOUR | {"shared_expert_intermediate_size": 256}
GEMMA = {"head_dim": 64, "query_pre_attn_scalar": 64, "sliding_window": 48}
GEMMA3 = GEMMA | {"num_hidden_layers": 6, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}
GEMMA4 = {
    "head_dim": 32,
    "global_head_dim": 64,
    "sliding_window": 48,
    "final_logit_softcapping": 30.0,
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "vocab_size_per_layer_input": random_models.ROWS,
}
GEMMA4_E = GEMMA4 | {
    "hidden_size_per_layer_input": 64,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
}
GEMMA4_MOE = GEMMA4 | {
    "hidden_size_per_layer_input": 0,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
    "enable_moe_block": True,
    "num_experts": 4,
    "top_k_experts": 2,
    "moe_intermediate_size": 256,
}
GRANITE = {
    "attention_multiplier": 0.05,
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.5,
    "logits_scaling": 2.0,
}
GPT_OSS = {"num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 48}
DEEPSEEK = rope("yarn", **YARN, mscale=1.0, mscale_all_dim=1.0) | {
    "num_key_value_heads": 4,
    "first_k_dense_replace": 1,
    "n_routed_experts": 8,
    "n_group": 4,
    "topk_group": 2,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 256,
    "q_lora_rank": 64,
    "kv_lora_rank": 32,
    "qk_rope_head_dim": 16,
    "qk_nope_head_dim": 64,
    "v_head_dim": 64,
}
QWEN35 = {
    "head_dim": 256,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 8,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
}
TOWER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
TOWERS = {
    "gemma3": {"num_attention_heads": 2},
    "gemma4": {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16},
    "mistral3": {"num_attention_heads": 2, "model_type": "pixtral"},
    "qwen3_5": {"num_heads": 2, "depth": 1},
}

CASES = [
    Case("Mistral", "mistral", "llama", {"sliding_window": None}),
    Case("Mistral with vision", "mistral", "tekken", NEMO, "mistral3"),
    Case("Mixtral", "mixtral", "llama", MIXTRAL, refined=True),
    Case("Mixtral, stacked", "mixtral", "llama", MIXTRAL, stacked=True),
    Case("Gemma 2", "gemma2", "gemma", GEMMA | {"attn_logit_softcapping": 5.0}),
    Case("Gemma 3", "gemma3_text", "gemma", GEMMA3),
    Case("Gemma 3 with vision", "gemma3_text", "gemma", GEMMA3, "gemma3", refined=True),
    Case("Gemma 4 with vision", "gemma4_text", "gemma", GEMMA4_E, "gemma4"),
    Case("Gemma 4, experts", "gemma4_text", "gemma", GEMMA4_MOE),
    Case("Phi-3", "phi3", "llama"),
    Case("Phi-3, LongRoPE", "phi3", "gpt-4o", PHI4 | {"original_max_position_embeddings": 128}),
    Case("Qwen2-MoE", "qwen2_moe", "qwen2", SHARED),
    Case("Qwen3-MoE", "qwen3_moe", "qwen2", TWO_OF_FOUR | {"norm_topk_prob": True}),
    Case("Qwen3.5 with vision", "qwen3_5_text", "qwen35", QWEN35, "qwen3_5", refined=True),
    Case("Qwen3.5-MoE", "qwen3_5_moe_text", "qwen35", QWEN35 | SHARED, stacked=True),
    Case("Granite", "granite", "dbrx", GRANITE),
    Case("SmolLM3", "smollm3", "llama-bpe", {"num_hidden_layers": 4}),
    Case("OLMo 2", "olmo2", "dbrx"),
    Case("gpt-oss", "gpt_oss", "gpt-4o", GPT_OSS | rope("yarn", **YARN), refined=True),
    Case("gpt-oss, own YaRN", "gpt_oss", "gpt-4o", GPT_OSS | {"max_position_embeddings": 131072}),
    Case("DeepSeek-V3", "deepseek_v3", "deepseek-v3", DEEPSEEK, refined=True),
]

# F16 sends a token or two to another expert, where two nearly tie. Clear choices and small outputs
# keep that far below what a mistake in every token would give.
FACTORS = {
    (".gate.weight", "router.weight", "router.proj.weight"): 4,
    ("experts.down_proj", "post_feedforward_layernorm_2.weight", "q_norm.weight"): 0.25,
}


def randomized(model):
    """The usual start, with small weights, no biases and plain norms, would hide mistakes."""
    torch.manual_seed(0)
    for name, values in model.state_dict().items():
        around_one = values.ndim == 1 and bool((values == 1).all())
        values.normal_(float(around_one), 0.15 if values.ndim == 1 else 0.05)
        values *= math.prod(factor for end, factor in FACTORS.items() if name.endswith(end))
    return model.to(torch.bfloat16)


def save(case, folder, text):
    tokenizer = random_tokenizers.make(case.tokenizer, text)
    tokens = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    settings = random_models.SIZES | {"hidden_size": 256, "pad_token_id": 0} | tokens
    config = transformers.AutoConfig.for_model(case.model_type, **settings | case.settings)
    maker = transformers.AutoModelForCausalLM
    if case.wrapper:
        parts = {"text_config": config.to_dict()}
        parts["vision_config"] = TOWER | TOWERS[case.wrapper]
        config = transformers.AutoConfig.for_model(case.wrapper, **parts)
        maker = transformers.AutoModelForImageTextToText
    model = randomized(maker.from_config(config))
    model.save_pretrained(folder, save_original_format=not case.stacked)
    tokenizer.save_pretrained(folder)
    return folder


def tokenized_alike(bench, folder, gguf, text, but_marks):
    """A cell, and whether it passes. The export's notes tell of the texts that are let off."""
    tokenizer = originals.tokenizer_of(folder)
    samples = [*originals.AWKWARD_TEXTS, text.read_text(encoding="utf-8")[:8000]]
    file = bench.scratch / "sample.txt"
    unlike = []
    for sample in samples:
        file.write_bytes(sample.encode())
        if llama_cpp.tokenize(gguf, file) != tokenizer(sample).input_ids:
            unlike.append(sample)
    passed = not unlike or (but_marks and unlike == [MARKED_TEXT])
    return f"{len(samples) - len(unlike)} of {len(samples)}", passed


def preset_differences(bench, folder, f16):
    """The tensors to which a preset gives another type than llama-quantize does."""
    names = set()
    for preset in PRESETS:
        ours = mixture_of(bench, bench.export(folder, "ours.gguf", "--recipe", preset))
        theirs = mixture_of(bench, llama_cpp.quantize(bench, f16, "theirs.gguf", preset))
        names |= {name for name in theirs if ours[name] != theirs[name]} - {"size"}
    return {name.split(".")[-2] if "." in name else name for name in names}


def importance_gap(bench, folder, f16, calibration):
    """Between the layers' weighted errors under our calibration and under llama-imatrix's."""
    imatrix = llama_cpp.imatrix(bench, f16, "imatrix.gguf", calibration_text(bench))
    options = ["--target", "gguf", "--scheme", "q4_0"]
    ours, theirs = (
        bench.cli("analyze", folder, *options, *file)["tensors"]
        for file in (["--calibration", calibration, *NEAREST], ["--imatrix", imatrix])
    )
    return max(
        abs(one["weighted_error"] / other["weighted_error"] - 1)
        for one, other in zip(ours, theirs, strict=True)
        if ".layers." in one["name"] and one.get("weighted_error") and other.get("weighted_error")
        # llama.cpp applies this after the attention, and transformers before it.
        if not one["name"].endswith("v_b.weight")
    )


def refine(bench, case, folder, f16, text, table):
    """The runner must measure what llama.cpp does, and refining must help in llama.cpp."""
    logits = llama_cpp.save_logits(bench, f16, text, CHUNKS)
    tokens = ["--context", llama_cpp.CONTEXT, "--tokens"]
    calibration = bench.calibrate(folder, calibration_text(bench), *tokens, 4096)
    options = ["--recipe", "Q4_0", "--calibration", calibration]
    rounded, refined = (
        llama_cpp.kl_divergence(bench, bench.export(folder, "q.gguf", *options, *more), logits).mean
        for more in (NEAREST, ["--rounding", "feedback"])
    )
    scored = ["--text", text, *tokens, CHUNKS * llama_cpp.CONTEXT]
    measured = bench.cli("evaluate", folder, *options, *NEAREST, *scored)
    measured = measured["quality"]["kl"]
    gap = importance_gap(bench, folder, f16, calibration)
    cells = (f"{figure:.2e}" for figure in (measured, rounded, refined, gap))
    passed = abs(measured / rounded - 1) < 0.05 and refined < rounded and gap < 1e-3
    table.add(case.title, *cells, passed=passed)


def decoders(bench, text):
    columns = ["Model", "Tokenizer", "Texts tokenized alike", "Mean KL", "Other types in presets"]
    table = Table("Random models: the F16 GGUF in llama.cpp against transformers", columns)
    columns = ["Model", "`evaluate`", "llama.cpp", "llama.cpp, refined", "Gap to llama-imatrix"]
    refined = Table("Random models: the mean KL of Q4_0", columns)
    for number, case in enumerate(case for case in CASES if bench.wants(case.title)):
        folder = save(case, bench.scratch / str(number), text)
        gguf = bench.export(folder, "f16.gguf", "--scheme", "f16")
        but_marks = case.tokenizer in ("tekken", "gpt-4o")
        alike, passed = tokenized_alike(bench, folder, gguf, text, but_marks)
        _, divergence = compare_predictions(bench, folder, gguf, text)
        others = preset_differences(bench, folder, gguf)
        passed &= divergence < MOST_DIVERGENCE and not others
        cells = alike, f"{divergence:.1e}", ", ".join(sorted(others))
        table.add(case.title, case.tokenizer, *cells, passed=passed)
        if case.refined and not bench.quick:
            refine(bench, case, folder, gguf, text, refined)
    return [table, refined]


def random_bert(bench):
    """With the Unigram of T5, and mean pooling."""
    folder = bench.scratch / "bert"
    config = transformers.BertConfig(**random_models.SIZES | {"vocab_size": 32128})
    randomized(transformers.BertModel(config)).save_pretrained(folder)
    tokenizer = Tokenizer.from_file(str(bench.model(T5) / "tokenizer.json"))
    tokenizer.post_processor = processors.BertProcessing(("</s>", 1), ("<pad>", 0))
    tokenizer.save(str(folder / "tokenizer.json"))
    module = {"path": "pooling", "type": "sentence_transformers.models.Pooling"}
    (folder / "modules.json").write_text(json.dumps([module]))
    (folder / "pooling").mkdir()
    (folder / "pooling/config.json").write_text(json.dumps({"pooling_mode": "mean"}))
    return folder


@torch.no_grad()
def least_cosine(bench, folder, gguf, text):
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
    cosines = []
    for sentence in text.read_text(encoding="utf-8").split("\n\n")[:4]:
        tokens = originals.tokenizer_of(folder)(sentence[:400]).input_ids
        theirs = model(torch.tensor([tokens])).last_hidden_state[0].mean(0).numpy()
        ours = llama_cpp.embedding(bench, gguf, sentence[:400])
        cosines.append(theirs @ ours / np.linalg.norm(theirs) / np.linalg.norm(ours))
    return min(cosines)


def embedders(bench, text):
    columns = ["Model", "Texts tokenized alike", "Least cosine"]
    table = Table("BERT: the F16 GGUF in llama-embedding against transformers", columns)
    makers = {
        "Random BERT, Unigram": random_bert,
        "MiniLM, WordPiece": lambda bench: bench.model(
            MINILM, "modules.json", "1_Pooling/config.json"
        ),
    }
    for title in filter(bench.wants, makers):
        folder = makers[title](bench)
        gguf = bench.export(folder, "f16.gguf", "--scheme", "f16")
        alike, passed = tokenized_alike(bench, folder, gguf, text, "WordPiece" in title)
        cosine = least_cosine(bench, folder, gguf, text)
        table.add(title, alike, f"{cosine:.6f}", passed=passed and cosine >= 0.999)
    return table


def shards(bench, text):
    table = Table("A GGUF in shards", ["Model", "Files", "Mean KL"])
    case = next(case for case in CASES if case.title == "gpt-oss")
    if bench.wants("Shards"):
        folder = save(case, bench.scratch / "whole", text)
        options = ["--format", "gguf", "--scheme", "f16", "--shard-size", "1MiB"]
        bench.cli("export", folder, "-o", f"{bench.scratch}/shards/", *options)
        files = sorted((bench.scratch / "shards").glob("*.gguf"))
        _, divergence = compare_predictions(bench, folder, files[0], text)
        passed = len(files) > 2 and divergence < MOST_DIVERGENCE
        table.add(case.title, len(files), f"{divergence:.1e}", passed=passed)
    return table


def run(bench):
    text = evaluation_text(bench)
    tables = *decoders(bench, text), embedders(bench, text), shards(bench, text)
    yield from (table for table in tables if table.rows)
