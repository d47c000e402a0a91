"""Small Hugging Face folders with random weights and a tokenizer of their own."""

import llama_cpp
import originals
import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

TOKENS = 1000
ROWS = 1024  # Of the embedding, which Qwen pads beyond the vocabulary.
END, START = "<|endoftext|>", "<|im_start|>"
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

SIZES = {
    "vocab_size": ROWS,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": llama_cpp.CONTEXT,
}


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


def make_model(model_type, settings):
    config = transformers.AutoConfig.for_model(model_type, **SIZES | settings)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    # The usual start, with small weights, no biases and norms of 1, would hide mistakes.
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, 1.0 if "norm" in name else 0.0, 0.12)
    return model.to(torch.bfloat16)


def save(folder, model_type, settings, tokenizer_kind, text):
    """`tokenizer_kind` is llama.cpp's name for the pre-tokenizer, which is trained on `text`."""
    make_model(model_type, settings).save_pretrained(folder)
    make_tokenizer(tokenizer_kind, text).save_pretrained(folder)
    return folder
