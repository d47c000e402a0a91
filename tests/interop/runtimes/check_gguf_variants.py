"""Architectures, rope scalings and tokenizers of which no small real model is at hand.

The models are random, and their perplexity would hardly notice a wrong rope. So the check also
compares the predictions token by token.
"""

import llama_cpp
import originals
import torch
import transformers
from bench import Table
from texts import evaluation_text
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

CHUNKS = 2
MOST_DIVERGENCE = 1e-4
TOKENS = 1000
ROWS = 1024  # Of the embedding, which Qwen pads beyond the vocabulary.
END, START = "<|endoftext|>", "<|im_start|>"
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

SHORT = {"original_max_position_embeddings": 128}
YARN = {"rope_type": "yarn", "factor": 4.0, **SHORT}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LINEAR = {"rope_type": "linear", "factor": 4.0}

# A title, the model_type, the tokenizer, the rope scaling, and other settings.
VARIANTS = [
    ("Qwen2, tied", "qwen2", "qwen2", {}, {"tie_word_embeddings": True}),
    ("Qwen2, YaRN", "qwen2", "qwen2", YARN, {}),
    ("Qwen3", "qwen3", "qwen2", {}, {"head_dim": 64}),
    ("Qwen3, YaRN with a gain", "qwen3", "qwen2", {**YARN, "attention_factor": 1.3}, {}),
    ("Llama 3 rope", "llama", "llama-bpe", {**LLAMA3, **SHORT}, {"head_dim": 64}),
    ("Llama, linear rope", "llama", "smaug-bpe", LINEAR, {}),
    ("Llama, biases", "llama", "llama-bpe", {}, {"attention_bias": True, "mlp_bias": True}),
]


def make_tokenizer(kind, text):
    tokenizer = Tokenizer(models.BPE(ignore_merges=kind == "llama-bpe"))
    words = WORDS.replace("DIGITS", r"\p{N}" if kind == "qwen2" else r"\p{N}{1,3}")
    tokenizer.decoder = decoders.ByteLevel()
    # Merges that are learnt across the cuts make a wrong cut show.
    tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=TOKENS, initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False
    )
    lines = text.read_text(encoding="utf-8").splitlines()[:20]
    tokenizer.train_from_iterator([*lines, *originals.AWKWARD_TEXTS * 4], trainer)
    tokenizer.pre_tokenizer = pre.Sequence(
        [pre.Split(Regex(words), "isolated"), tokenizer.pre_tokenizer]
    )
    tokenizer.add_special_tokens([END, START, "<|im_end|>"])
    tokenizer.add_tokens(["<tool_call>"])
    if kind == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    if kind == "llama-bpe":
        tokenizer.post_processor = processors.TemplateProcessing(
            single=f"{START} $A", special_tokens=[(START, tokenizer.token_to_id(START))]
        )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=START, eos_token=END
    )


def make_model(model_type, rope, settings):
    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=ROWS,
        hidden_size=128,
        intermediate_size=256,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=llama_cpp.CONTEXT,
        rope_parameters={"rope_type": "default", "rope_theta": 50000.0, **rope},
        **settings,
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    # The usual start, with small weights, no biases and norms of 1, would hide mistakes.
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, 1.0 if "norm" in name else 0.0, 0.12)
    return model.to(torch.bfloat16)


def run(bench):
    text = evaluation_text(bench)
    columns = ["Model", "Texts tokenized alike", "Difference in perplexity", "Mean KL"]
    table = Table("Random models: the F16 GGUF in llama.cpp against transformers", columns)
    for number, (title, model_type, kind, rope, settings) in enumerate(VARIANTS):
        folder = bench.scratch / f"model{number}"
        make_model(model_type, rope, settings).save_pretrained(folder)
        make_tokenizer(kind, text).save_pretrained(folder)
        gguf = bench.export(folder, "f16.gguf", "--scheme", "f16")

        equal, count = originals.equal_tokenizations(bench, folder, gguf, text)
        logits = bench.scratch / "logits"
        ours = llama_cpp.perplexity(
            bench, gguf, text, "--kl-divergence-base", logits, chunks=CHUNKS
        )
        gap = ours.mean / originals.perplexity(folder, text, CHUNKS) - 1
        pairs = originals.scored_logits(folder, text, CHUNKS)
        expected = torch.cat([scores for scores, _ in pairs]).double().log_softmax(-1)
        found = torch.from_numpy(llama_cpp.read_logits(logits)).double().log_softmax(-1)
        divergence = (expected.exp() * (expected - found)).sum(-1).mean().item()

        passed = equal == count and abs(gap) <= 0.005 and divergence <= MOST_DIVERGENCE
        table.add(title, f"{equal} of {count}", f"{gap:+.3%}", f"{divergence:.1e}", passed=passed)
    yield table
