"""What differs between kinds of model: their inputs, their outputs, and how those compare."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from channel import Message, Refusal


@dataclass
class Passage:
    """One input as the user sees it. Each piece from `first_scored` on has a row of outputs."""

    pieces: list[str]
    first_scored: int = 0


@dataclass
class Batch:
    inputs: dict[str, torch.Tensor]
    size: int  # The tokens, pictures or recordings that run, whether scored or not.
    passages: Callable[[], list[Passage]]
    labels: torch.Tensor | None = None  # The right class of each row of outputs, for a perplexity.


class Kind(ABC):
    name: ClassVar[str]  # For people, as "language model".
    unit: ClassVar[str] = "token"  # What a row of outputs stands for.
    reads: ClassVar[str] = "text"  # Or "pictures" or "sound".
    figure: ClassVar[str] = "kl"  # The outputs are logits; or "cosine", for vectors.
    answers: ClassVar[bool] = False

    def __init__(self, folder: str, config: Any, module_class: Any) -> None:
        self.folder = folder
        self.config = config
        self.module_class = module_class

    @staticmethod
    @abstractmethod
    def class_for(config: Any) -> Any:
        """The class of transformers that runs the checkpoint, or None if it is of another kind."""

    @abstractmethod
    def scored_batches(self, source: Message, original: Any) -> list[Batch]:
        """On the original's device. On a CPU the first is small, for a quick figure."""

    @abstractmethod
    def run(self, module: Any, batch: Batch, depths: bool) -> tuple[torch.Tensor, list[Any]]:
        """The outputs as [rows, width], and with `depths` some hidden states after each layer."""

    def class_name(self, index: int) -> str:
        return str(index)

    def answer(self, module: Any, prompt: str, tokens: int, show: Callable[[str], None]) -> None:
        """Calls `show` with the whole answer so far."""
        raise Refusal("model", f"is a {self.name}, which answers no prompts")
