"""A model as transformers runs it, and how our GGUF of it compares in llama.cpp."""

import math

import llama_cpp
import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    PreTrainedTokenizerFast,
)

AWKWARD_TEXTS = [
    "Hello, world! It's 3.14159, isn't it? WE'LL see: they'Re 1234567 of 12,345,678.",
    "  two spaces,   three, \ta tab\t\tand lines\n\n\n  indented\r\nwith a return   ",
    "def f(x):\n    return x**2 + 0x1F  # \\n is no line end\n\n\n\tprint(f'{x=}')\n",
    "naïve café Straße Ελληνικά русский עברית العربية हिन्दी ไทย 中文，日本語。한국어",  # noqa: RUF001
    "🙂 👩‍👩‍👧 🇳🇴 ½ ² Ⅷ ٣٤٥ ∑ — “quotes” … no\u00a0break zero\u200bwidth wide\u3000space",
    "a  1   22    333\n4444 \n 55555.........!!!???///\n\n",
    "<|endoftext|>between<|im_start|>user\nspecial <|im_end|> tokens <tool_call> <|unknown|>",
    " ",
]


def tokenizer_of(folder):
    """tokenizer.json as it stands. AutoTokenizer would drop the step that cuts SmolLM2's digits."""
    return PreTrainedTokenizerFast.from_pretrained(folder)


def equal_tokenizations(bench, folder, gguf, text):
    """How many texts give the same tokens, of how many: the awkward ones, and the file `text`."""
    tokenizer = tokenizer_of(folder)
    samples = [*AWKWARD_TEXTS, text.read_text(encoding="utf-8")]
    file = bench.scratch / "sample.txt"
    equal = 0
    for sample in samples:
        file.write_bytes(sample.encode())
        equal += llama_cpp.tokenize(gguf, file) == tokenizer(sample).input_ids
    return equal, len(samples)


def load(folder):
    sees = hasattr(AutoConfig.from_pretrained(folder), "vision_config")
    maker = AutoModelForImageTextToText if sees else AutoModelForCausalLM
    model = maker.from_pretrained(folder, dtype=torch.float32)
    return model.eval(), tokenizer_of(folder)


@torch.no_grad()
def scored_logits(folder, text, chunks):
    """For each chunk, the predictions that llama-perplexity scores and the tokens that follow."""
    model, tokenizer = load(folder)
    tokens = tokenizer(text.read_text(encoding="utf-8")).input_ids
    start = tokenizer("").input_ids  # Each chunk starts as a text does.
    half = llama_cpp.CONTEXT // 2
    for chunk in torch.tensor(tokens[: chunks * llama_cpp.CONTEXT]).view(chunks, -1):
        chunk[: len(start)] = torch.tensor(start)
        yield model(chunk[None], logits_to_keep=half).logits[0, :-1], chunk[half + 1 :]


def perplexity(folder, text, chunks=llama_cpp.CHUNKS):
    pairs = scored_logits(folder, text, chunks)
    losses = [torch.nn.functional.cross_entropy(*pair).item() for pair in pairs]
    return math.exp(sum(losses) / len(losses))


@torch.no_grad()
def generate(folder, prompt, count, chat=False):
    """The greedy continuation."""
    model, tokenizer = load(folder)
    if chat:
        messages = [{"role": "user", "content": prompt}]
        prompt = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    inputs = tokenizer(prompt, return_tensors="pt")
    tokens = model.generate(**inputs, max_new_tokens=count, do_sample=False)[0]
    return tokenizer.decode(tokens[inputs.input_ids.shape[1] :], skip_special_tokens=True)
