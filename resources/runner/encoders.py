"""Masked language models and text classifiers."""

from typing import Any

import torch
from channel import Refusal
from kind import Batch, Passage, class_logits, label_of
from model_files import ModelFiles
from sentences import Sentence, SentenceKind, first_states, tokens_in
from tokens import pieces_of

MASK_EVERY = 7  # About the 15% with which such models are trained.


class MaskedLanguageModel(SentenceKind):
    name = "masked language model"
    unit = "masked token"

    @staticmethod
    def class_for(files: ModelFiles) -> Any:
        has_head = any(one.__name__ == "BertForPreTraining" for one in files.saved_from)
        return files.class_of("AutoModelForMaskedLM", declared=not has_head)

    def batch_of(self, sentences: list[Sentence], original: Any) -> Batch:
        if self.tokenizer.mask_token_id is None:
            raise Refusal("model", "has a tokenizer without a mask token")
        inputs = self.inputs_of(sentences, original.device)
        tokens = inputs["input_ids"]
        places = [self._masked_places(sentence) for sentence in sentences]
        masked = torch.zeros_like(tokens, dtype=torch.bool)
        for row, own in zip(masked, places, strict=True):
            row[own] = True
        return Batch(
            inputs | {"input_ids": tokens.masked_fill(masked, self.tokenizer.mask_token_id)},
            tokens_in(sentences),
            lambda: [
                Passage(pieces_of(self.tokenizer, sentence.tokens), own)
                for sentence, own in zip(sentences, places, strict=True)
            ],
            labels=tokens[masked],
            scored=masked,
        )

    def run(self, module: Any, batch: Batch, depths: bool) -> tuple[torch.Tensor, list[Any]]:
        output = module(**batch.inputs, output_hidden_states=depths)
        return output.logits[batch.scored], first_states(output.hidden_states, batch)

    def _masked_places(self, sentence: Sentence) -> list[int]:
        special = set(self.tokenizer.all_special_ids)
        words = [place for place, token in enumerate(sentence.tokens) if token not in special]
        return words[min(MASK_EVERY, len(words)) // 2 :: MASK_EVERY]


class TextClassifier(SentenceKind):
    name = "text classifier"

    @staticmethod
    def class_for(files: ModelFiles) -> Any:
        return files.class_of("AutoModelForSequenceClassification")

    @property
    def most_in_a_pass(self) -> int:
        """A decoder finds a sentence's end by the padding token."""
        pads = getattr(self.config, "pad_token_id", None) is not None
        return super().most_in_a_pass if pads else 1

    def run(self, module: Any, batch: Batch, depths: bool) -> tuple[torch.Tensor, list[Any]]:
        output = module(**batch.inputs, output_hidden_states=depths)
        states = first_states(getattr(output, "hidden_states", None), batch)
        return class_logits(output.logits, self.config), states

    def class_name(self, index: int) -> str:
        return label_of(index, self.config)
