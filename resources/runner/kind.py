"""What differs between kinds of model: their inputs, their outputs, and how those compare."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import torch
from channel import Message, Refusal
from documents import plain_text
from model_files import ModelFiles
from tokens import load_tokenizer, name_of_token

TOKENS_IN_A_PASS = 2048  # Each pass fetches every weight, and holds its tokens' logits.


@dataclass
class Passage:
    """One input as the user sees it."""

    pieces: list[str]
    scored: Sequence[int]  # The piece of each row of outputs.


@dataclass
class Batch:
    inputs: dict[str, torch.Tensor]
    size: int  # The tokens, pictures or recordings that run, whether scored or not.
    passages: Callable[[], list[Passage]]
    labels: torch.Tensor | None = None  # The right class of each row of outputs, for a perplexity.
    scored: torch.Tensor | None = None  # Whether each position gives a row, where only some do.
    notices: list[str] = field(default_factory=list)  # What the user should know of the input.
    fingerprints: list[int] = field(default_factory=list)  # Of the input, however it is cut.


class Kind(ABC):
    name: ClassVar[str]  # For people, as "language model".
    unit: ClassVar[str] = "token"  # What a row of outputs stands for.
    reads: ClassVar[str] = "text"  # Or "pictures" or "sound".
    figure: ClassVar[str] = "kl"  # The outputs are logits; or "cosine", for vectors.
    trial_tokens: ClassVar[int] = 64  # Few, since many CPUs are slow in 16 bits.
    answers: ClassVar[bool] = False
    unused: ClassVar[tuple[str, ...]] = ()  # How the names end of weights that only training needs.

    def __init__(self, files: ModelFiles, module_class: Any) -> None:
        self.files = files
        self.config = files.config
        self.module_class = module_class

    @staticmethod
    @abstractmethod
    def class_for(files: ModelFiles) -> Any:
        """The class that runs the checkpoint, or None if it is of another kind."""

    @property
    def build_options(self) -> Message:
        return {}

    def needed_among(self, weights: Iterable[str]) -> list[str]:
        return sorted(name for name in weights if not name.endswith(self.unused))

    @abstractmethod
    def scored_batches(self, source: Message, original: Any) -> list[Batch]:
        """On the original's device. On a CPU the first is small, for a quick figure.

        `source` has a `text`, `documents` or a `folder`, and the most `tokens` and their `context`,
        which may be zero. Of a folder, `tokens` counts the files.
        """

    def trial_batches(self, text: str, original: Any) -> list[Batch]:
        """A few inputs that need nothing from the user."""
        return self.scored_batches(
            {"text": text, "tokens": self.trial_tokens, "context": 0}, original
        )

    @abstractmethod
    def run(self, module: Any, batch: Batch, depths: bool) -> tuple[torch.Tensor, list[Any]]:
        """The outputs as [rows, width], and with `depths` some hidden states after each layer."""

    def class_name(self, index: int) -> str:
        return str(index)

    def answer(self, module: Any, prompt: str, tokens: int, show: Callable[[str], None]) -> None:
        """Calls `show` with the whole answer so far."""
        raise Refusal("model", f"answers no prompts, as no {self.name} does")


class TextKind(Kind):
    @cached_property
    def tokenizer(self) -> Any:
        return load_tokenizer(self.files)

    def class_name(self, index: int) -> str:
        return name_of_token(self.tokenizer, index)

    def text_in(self, source: Message) -> str:
        if source.get("folder"):
            raise Refusal("text", f"is a folder, but this {self.name} reads a text file")
        return "\n".join(map(plain_text, source.get("documents", []))) or str(source["text"])

    def require_known(self, tokens: list[int]) -> None:
        if max(tokens) >= getattr(self.config.get_text_config(), "vocab_size", len(self.tokenizer)):
            raise Refusal("model", "has a tokenizer with more tokens than its embedding")


def whole_passages(names: Sequence[str]) -> Callable[[], list[Passage]]:
    """For inputs that give one row each."""
    return lambda: [Passage([name], [0]) for name in names]


def class_logits(logits: torch.Tensor, config: Any) -> torch.Tensor:
    """Scores that do not compete get a rival of zero, or a softmax would hide their shift."""
    competing = config.problem_type in (None, "single_label_classification")
    return logits if competing and logits.shape[1] > 1 else torch.nn.functional.pad(logits, (0, 1))


def label_of(index: int, config: Any) -> str:
    return str(config.id2label.get(index, "none"))
