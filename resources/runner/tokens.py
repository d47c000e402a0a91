"""Text to tokens and back."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from channel import Refusal
from model_files import ModelFiles


def load_tokenizer(files: ModelFiles) -> Any:
    tokenizer = files.load(transformers.AutoTokenizer, "tokenizer")
    # Without files, transformers makes a tokenizer of nothing but special tokens.
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
        raise Refusal("model", "has no tokenizer; put its tokenizer.json beside its config.json")
    return tokenizer


def first_tokens(tokenizer: Any, text: str, count: int) -> list[int]:
    """A long text is not tokenized to its end."""
    length = 8 * count
    while True:
        tokens: list[int] = tokenizer.encode(
            text[:length], add_special_tokens=False, split_special_tokens=True
        )
        if length >= len(text) or len(tokens) > count + 64:  # The cut changes the last few.
            return tokens[:count]
        length *= 2


def pieces_of(tokenizer: Any, tokens: list[int]) -> list[str]:
    """What each token adds to the text. A character of several tokens belongs to its last."""
    pieces: list[str] = []
    start, shown = 0, ""  # Decoding starts a token early, since a first one may lose its space.
    for end in range(1, len(tokens) + 1):
        text = tokenizer.decode(tokens[start:end], clean_up_tokenization_spaces=False)
        if text.endswith("\ufffd") and end - start <= 4:
            pieces.append("")
            continue
        pieces.append(text[len(shown) :])
        start = end - 1 if len(pieces) < 2 or pieces[-2] else start
        shown = tokenizer.decode(tokens[start:end], clean_up_tokenization_spaces=False)
    return pieces


def name_of_token(tokenizer: Any, token: int) -> str:
    """With the space that it brings after another word."""
    if token >= len(tokenizer):
        return f"[{token}]"
    before = tokenizer.encode("a", add_special_tokens=False)[-1:]
    whole, start = (
        tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
        for tokens in ([*before, token], before)
    )
    return str(whole[len(start) :])


def listed(tokens: Any) -> list[Any]:
    """A config names one token or several."""
    return tokens if isinstance(tokens, list) else [tokens]


class AnswerStreamer:
    """What `generate` gives its tokens to, starting with those of the prompt."""

    def __init__(self, tokenizer: Any, show: Callable[[str], None]) -> None:
        self._tokenizer = tokenizer
        self._show = show
        self._tokens: list[int] | None = None

    def put(self, tokens: torch.Tensor) -> None:
        if self._tokens is None:
            self._tokens = []
            return
        self._tokens += tokens.flatten().tolist()
        self._show(self._tokenizer.decode(self._tokens, skip_special_tokens=True).rstrip("\ufffd"))

    def end(self) -> None:
        pass
