"""Small Hugging Face folders with random weights and a tokenizer of their own."""

import llama_cpp
import random_tokenizers
import torch
import transformers

ROWS = 1024  # Of the embedding, which Qwen pads beyond the vocabulary.

SIZES = {
    "vocab_size": ROWS,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": llama_cpp.CONTEXT,
}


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
    random_tokenizers.make(tokenizer_kind, text).save_pretrained(folder)
    return folder
