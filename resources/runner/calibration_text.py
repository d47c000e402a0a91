"""The text that a language model writes to be calibrated on."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from documents import chat_tokens
from language import LanguageModel
from prompts import OPENINGS, REQUESTS

# Writing takes a pass for each token, so many passages are written side by side. Long ones show
# how the model uses its context, but few would leave subjects out.
SHORTEST_PASSAGE, LONGEST_PASSAGE = 128, 490
FEWEST_PASSAGES = 256
USUAL_PASSES = 1024
LIKELIEST = 100


def prompts_for(kind: LanguageModel) -> Iterator[list[int]]:
    """Without end. A chat model gets a request and the start of a document in turn."""
    tokenizer = kind.tokenizer
    openings = [kind.start + tokenizer.encode(one, add_special_tokens=False) for one in OPENINGS]
    if not tokenizer.chat_template:
        return itertools.cycle(openings)
    turns = ([{"role": "user", "content": request}] for request in REQUESTS)
    chats = [chat_tokens(tokenizer, turn, add_generation_prompt=True) for turn in turns]
    pairs = zip(itertools.cycle(chats), itertools.cycle(openings))
    return itertools.chain.from_iterable(pairs)


class StepCounter:
    """What `generate` gives its tokens to."""

    def __init__(self, step: Callable[[], None]) -> None:
        self.put = lambda _tokens: step()
        self.end = lambda: None


def passages_at_once(kind: LanguageModel, module: Any, length: int, memory: int) -> int:
    """As many as leave half the memory beside their cache and their logits."""
    config = kind.config.get_text_config()
    width = getattr(config, "hidden_size", 4096)
    if heads := getattr(config, "num_key_value_heads", None):
        width = heads * (getattr(config, "head_dim", None) or width // config.num_attention_heads)
    cache = 2 * getattr(config, "num_hidden_layers", 32) * width * length * module.dtype.itemsize
    return max(
        1, int(memory // 2 // (cache + 32 * getattr(config, "vocab_size", len(kind.tokenizer))))
    )


def passage_length(kind: LanguageModel, module: Any, count: int, memory: int) -> int:
    """Where memory is short they are written in several rounds, which share the passes."""
    at_once = passages_at_once(kind, module, LONGEST_PASSAGE, memory) * LONGEST_PASSAGE
    rounds = math.ceil(count / at_once)
    length = min(LONGEST_PASSAGE, count // FEWEST_PASSAGES, USUAL_PASSES // rounds)
    room = kind.longest_context or 2 * LONGEST_PASSAGE
    return min(max(length, SHORTEST_PASSAGE), room // 2, count)


def write_text(
    kind: LanguageModel, module: Any, count: int, memory: int, progress: Callable[[float], None]
) -> list[int]:
    """`count` tokens of prompts, each with what the model draws after it."""
    steps = passage_length(kind, module, count, memory)
    prompts: list[list[int]] = []
    total = 0
    for prompt in prompts_for(kind):
        prompts.append(prompt[-steps:] or [0])
        if (total := total + len(prompts[-1]) + steps) >= count:
            break

    length = max(map(len, prompts)) + steps
    rounds = math.ceil(len(prompts) / passages_at_once(kind, module, length, memory))
    done = itertools.count(1)
    counter = StepCounter(lambda: progress(next(done) / (rounds * (steps + 1))))
    # A cache that grows would leave a GPU's memory in pieces, and plan each step anew.
    fixed = module._can_compile_fullgraph and module.device.type == "cuda"
    cache = {"cache_implementation": "static", "disable_compile": True} if fixed else {}
    tokens: list[int] = []
    for first in range(rounds):
        part = prompts[first::rounds]
        longest = max(map(len, part))
        padded = torch.tensor([[-1] * (longest - len(one)) + one for one in part])
        written = module.generate(
            padded.clamp(min=0).to(module.device),
            attention_mask=(padded >= 0).long().to(module.device),
            max_new_tokens=steps,
            do_sample=True,
            top_k=LIKELIEST,
            eos_token_id=-1,  # After the end of one text it begins another.
            pad_token_id=0,
            streamer=counter,
            **cache,
        )
        vars(module).pop("_cache", None)  # Early versions of transformers 5 keep a static one.
        for prompt, rest in zip(part, written[:, longest:].tolist(), strict=True):
            tokens += prompt + rest
    return tokens[:count]
