"""What changes a model besides its weights reaches llama.cpp: tokens, pooling and attention."""

import json

import gguf
import llama_cpp
import numpy as np
import random_models
import random_tokenizers
import torch
import transformers
from bench import ROOT, Table
from check_gguf_mixtures import mixture_of
from texts import evaluation_text

CASES = ROOT / "tests/data/cases"
SENTENCE = "The house by the river is small, and it has a red door."
POOLINGS = {
    "mean": lambda states: states.mean(0),
    "cls": lambda states: states[0],
    "lasttoken": lambda states: states[-1],
}


def change_json(path, **members):
    path.write_text(json.dumps(json.loads(path.read_text()) | members))


def further_tokens(bench, text):
    table = Table("Tokens outside tokenizer.json", ["Source", "transformers", "llama.cpp"])
    folders = {"added_tokens_decoder": CASES / "token_in_tokenizer_config"}
    for source in ("added_tokens.json", "pad_token"):
        folders[source] = random_models.save(bench.scratch / source, "llama", {}, "smaug-bpe", text)
    count = len(transformers.AutoTokenizer.from_pretrained(folders["pad_token"]))
    (folders["added_tokens.json"] / "added_tokens.json").write_text(json.dumps({"<new>": count}))
    change_json(folders["pad_token"] / "tokenizer_config.json", pad_token="<new>")
    prompt = bench.scratch / "prompt.txt"
    prompt.write_text("a<tool_call><new>")
    for source, folder in folders.items():
        theirs = transformers.AutoTokenizer.from_pretrained(folder)(prompt.read_text()).input_ids
        ours = llama_cpp.tokenize(bench.export(folder, "f16.gguf", "--scheme", "f16"), prompt)
        table.add(source, theirs, ours, passed=ours == theirs)
    return table


def embeddings(bench, text):
    table = Table("llama-embedding against transformers", ["Model", "Pooling", "Causal", "Cosine"])
    for model_type, mode, causal in (
        ("qwen3", "mean", True),
        ("qwen3", "lasttoken", True),
        ("qwen3", "mean", False),
        ("qwen2", "mean", False),
        ("llama", "cls", False),
    ):
        folder = bench.scratch / f"{model_type}-{mode}-{causal}"
        model = random_models.make_model(model_type, {"is_causal": causal}).model
        model.save_pretrained(folder)
        tokenizer = random_tokenizers.make("qwen2", text)
        tokenizer.save_pretrained(folder)
        (folder / "1_Pooling").mkdir()
        (folder / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode": mode}))
        module = {"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}
        (folder / "modules.json").write_text(json.dumps([module]))

        model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
        with torch.no_grad():
            states = model(torch.tensor([tokenizer(SENTENCE).input_ids])).last_hidden_state[0]
        theirs = POOLINGS[mode](states).numpy()
        file = bench.export(folder, "f16.gguf", "--scheme", "f16")
        ours = llama_cpp.embedding(bench, file, SENTENCE)
        cosine = theirs @ ours / np.linalg.norm(theirs) / np.linalg.norm(ours)
        table.add(model_type, mode, causal, f"{cosine:.6f}", passed=cosine > 0.9999)
    return table


def fused_attention(bench):
    columns = ["Query heads", "Key heads", "Quantscope", "llama-quantize"]
    table = Table("IQ4_XS on a fused attn_qkv", columns)
    name, source = "blk.0.attn_qkv.weight", bench.scratch / "fused.gguf"
    for key_heads in (2, 4):
        writer = gguf.GGUFWriter(source, "phi3")
        sizes = {"block_count": 1, "context_length": 64, "embedding_length": 256}
        heads = {"attention.head_count": 8, "attention.head_count_kv": key_heads}
        for key, value in (sizes | heads).items():
            writer.add_uint32(f"phi3.{key}", value)
        writer.add_layer_norm_rms_eps(1e-5)
        values = np.random.default_rng(0).standard_normal((256 + 64 * key_heads, 256), np.float32)
        writer.add_tensor(name, values)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        ours = mixture_of(bench, bench.export(source, "ours.gguf", "--recipe", "IQ4_XS"))[name]
        theirs = mixture_of(bench, llama_cpp.quantize(bench, source, "theirs.gguf", "IQ4_XS"))[name]
        table.add(8, key_heads, ours, theirs, passed=ours == theirs)
    return table


def run(bench):
    text = evaluation_text(bench)
    yield further_tokens(bench, text)
    yield embeddings(bench, text)
    yield fused_attention(bench)
