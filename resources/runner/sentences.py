"""What the kinds have in common that read a text one sentence at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from channel import Message, Refusal
from kind import TOKENS_IN_A_PASS, Batch, TextKind, whole_passages
from overlap import fingerprints_of_tokens

SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])|\n")
LEAST_CHARACTERS = 24  # A heading or an abbreviation is joined with what follows.
SENTENCES_IN_A_PASS = 32
QUICK_SENTENCES = 8


@dataclass
class Sentence:
    text: str
    tokens: list[int]  # With the tokenizer's special ones.


def sentences_in(text: str) -> Iterator[str]:
    sentence = ""
    for part in SENTENCE_END.split(text):
        sentence = f"{sentence} {part.strip()}".strip()
        if len(sentence) >= LEAST_CHARACTERS:
            yield sentence
            sentence = ""
    if sentence:
        yield sentence


class SentenceKind(TextKind):
    unit = "sentence"
    trial_tokens = 160

    def batch_of(self, sentences: list[Sentence], original: Any) -> Batch:
        """For a kind that gives one row of outputs for each sentence."""
        return Batch(
            self.inputs_of(sentences, original.device),
            tokens_in(sentences),
            whole_passages([sentence.text for sentence in sentences]),
        )

    @property
    def longest_sentence(self) -> int:
        """RoBERTa's positions start at two."""
        positions = getattr(self.config, "max_position_embeddings", None) or 0
        return int(min(self.tokenizer.model_max_length, positions - 2 if positions > 2 else 512))

    @property
    def most_in_a_pass(self) -> int:
        return SENTENCES_IN_A_PASS

    def scored_batches(self, source: Message, original: Any) -> list[Batch]:
        at_once = source.get("at_once", TOKENS_IN_A_PASS)
        quick = QUICK_SENTENCES if original.device.type == "cpu" else SENTENCES_IN_A_PASS
        groups: list[list[Sentence]] = [[]]
        for sentence in self._first_sentences(source):
            group = [*groups[-1], sentence]
            padded = len(group) * max(len(one.tokens) for one in group)
            most = min(self.most_in_a_pass, quick) if len(groups) == 1 else self.most_in_a_pass
            if groups[-1] and (len(group) > most or padded > at_once):
                groups.append([])
            groups[-1].append(sentence)
        if not groups[0]:
            raise Refusal("text", "has no words that the model's tokenizer knows")
        batches = [self.batch_of(group, original) for group in groups]
        batches[0].fingerprints = self.fingerprints_of([one.text for of in groups for one in of])
        return batches

    def fingerprints_of(self, sentences: list[str]) -> list[int]:
        """Of whole sentences, so that neither a context nor a mask changes them."""
        rows = self.tokenizer(sentences, split_special_tokens=True, verbose=False)["input_ids"]
        return [one for tokens in rows for one in fingerprints_of_tokens(tokens)]

    def inputs_of(self, sentences: list[Sentence], device: torch.device) -> dict[str, torch.Tensor]:
        """Padded on the right, where it moves no token's position."""
        rows = [torch.tensor(sentence.tokens) for sentence in sentences]
        padding = getattr(self.config, "pad_token_id", None) or 0
        pad = torch.nn.utils.rnn.pad_sequence
        return {
            "input_ids": pad(rows, batch_first=True, padding_value=max(padding, 0)).to(device),
            "attention_mask": pad([*map(torch.ones_like, rows)], batch_first=True).to(device),
        }

    def _first_sentences(self, source: Message) -> Iterator[Sentence]:
        left = source["tokens"]
        longest = min(source["context"] or 512, self.longest_sentence, left)
        for text in sentences_in(self.text_in(source)):
            tokens = self.tokenizer.encode(
                text, truncation=True, max_length=longest, split_special_tokens=True
            )
            if set(tokens) <= set(self.tokenizer.all_special_ids):
                continue
            if (left := left - len(tokens)) < 0:
                return
            self.require_known(tokens)
            yield Sentence(text, tokens)


def tokens_in(sentences: list[Sentence]) -> int:
    return sum(len(sentence.tokens) for sentence in sentences)


def first_states(states: Any, batch: Batch) -> list[torch.Tensor]:
    """Each layer's hidden states for the first sentence, without its padding."""
    if not states:
        return []
    length = int(batch.inputs["attention_mask"][0].sum())
    return [state[0, :length].clone() for state in states]
