"""Causal language models. Their text is cut and scored as llama.cpp's llama-perplexity does it."""

import inspect
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any

import torch
import transformers
from channel import Message, Refusal
from documents import tokens_of_documents
from kind import TOKENS_IN_A_PASS, Batch, Passage, TextKind
from model_files import ModelFiles
from overlap import RUN_TOKENS, fingerprints_of_tokens
from tokens import AnswerStreamer, listed, pieces_of

TOKENS_BY_DEPTH = 128
USUAL_CONTEXT = 512
LEAST_USUAL_CONTEXT = 32  # For a short text.


def known_options(module: Any, **options: Any) -> dict[str, Any]:
    known = inspect.signature(module.forward).parameters
    return {name: value for name, value in options.items() if name in known}


class LanguageModel(TextKind):
    name = "language model"
    answers = True

    @staticmethod
    def class_for(files: ModelFiles) -> Any:
        """The checkpoint must come from such a class, since BERT has a causal one too."""
        generates = all(issubclass(one, transformers.GenerationMixin) for one in files.saved_from)
        if files.config.is_encoder_decoder or not generates:
            return None
        causal = files.class_of("AutoModelForCausalLM", declared=not files.saved_from)
        # Qwen3.5's causal class is the text model alone, and cannot read the config of the whole.
        if causal and causal.config_class is not type(files.config).sub_configs.get("text_config"):
            return causal
        return files.class_of("AutoModelForImageTextToText") or causal  # It runs on text alone.

    def needed_among(self, weights: Iterable[str]) -> list[str]:
        """Text passes through no tower, and a GGUF leaves those out."""
        towers = ("vision", "visual", "audio", "projector", "image_newline")
        has_towers = self.config.get_text_config() is not self.config
        needed = super().needed_among(weights)
        return [name for name in needed if not (has_towers and any(t in name for t in towers))]

    @cached_property
    def start(self) -> list[int]:
        """The token with which the tokenizer starts a text, if any."""
        first = self.tokenizer.encode("a")[:1]
        return [token for token in first if token == self.tokenizer.bos_token_id]

    @property
    def longest_context(self) -> int | None:
        longest = getattr(self.config.get_text_config(), "max_position_embeddings", None)
        return longest if longest and longest > 0 else None

    def context_for(self, source: Message, available: int) -> int:
        """The source's, or else as much as the model takes and `available` tokens fill."""
        usual = min(USUAL_CONTEXT, self.longest_context or USUAL_CONTEXT, source["tokens"])
        if not source["context"] and available < (least := min(usual, LEAST_USUAL_CONTEXT)):
            cause = (
                f"has only {available} of the {least} tokens that are needed; give a longer text"
            )
            raise Refusal("text", cause)
        return int(source["context"] or min(usual, available))

    def tokens_in(self, source: Message, count: int) -> list[int]:
        documents = source.get("documents") or [{"text": self.text_in(source)}]
        return tokens_of_documents(self.tokenizer, self.start, documents, count)

    def chunks_of(self, tokens: list[int], context: int) -> torch.Tensor:
        """As [chunks, context], without the rest. Each starts as a text does."""
        if context > (longest := self.longest_context or context):
            raise Refusal(
                "model", f"takes a context of at most {longest:,} tokens, not {context:,}"
            )
        if len(tokens) < context:
            raise Refusal(
                "text",
                f"has only {len(tokens):,} of the {context:,} tokens that make one chunk; "
                "give a longer text or a shorter context",
            )
        self.require_known(tokens)
        chunks = torch.tensor(tokens[: len(tokens) // context * context]).view(-1, context)
        if self.start:
            chunks[:, 0] = self.start[0]
        return chunks

    def scored_batches(self, source: Message, original: Any) -> list[Batch]:
        count = source["tokens"]
        stream = self.tokens_in(source, max(count, RUN_TOKENS))
        tokens = stream[:count]
        context = self.context_for(source, len(tokens))
        chunks = self.chunks_of(tokens, context).to(original.device)
        at_once = source.get("at_once", TOKENS_IN_A_PASS)
        quick = 0 if chunks.is_cuda else 1
        parts = [chunks[:quick], *chunks[quick:].split(max(1, at_once // context))]
        batches = [
            Batch(
                {"input_ids": part},
                part.numel(),
                partial(self._passages_of, part),
                labels=part[:, context // 2 + 1 :].flatten(),
            )
            for part in parts
            if len(part)
        ]
        batches[0].fingerprints = fingerprints_of_tokens(stream[: max(chunks.numel(), RUN_TOKENS)])
        return batches

    def run(self, module: Any, batch: Batch, depths: bool) -> tuple[torch.Tensor, list[Any]]:
        """Scores the second half of each chunk, but for its last token, which predicts nothing."""
        context = batch.inputs["input_ids"].shape[1]
        half = context - context // 2
        options = known_options(module, use_cache=False, logits_to_keep=half)
        output = module(**batch.inputs, **options, output_hidden_states=depths)
        states = getattr(output, "hidden_states", None) or []
        kept = [state[0, -min(half, TOKENS_BY_DEPTH) :].clone() for state in states]
        logits = output.logits[:, -half:-1]
        del output, states  # The next line copies, and all hidden states may take as much again.
        return logits.flatten(0, 1), kept

    def answer(self, module: Any, prompt: str, tokens: int, show: Callable[[str], None]) -> None:
        tokenizer = self.tokenizer
        if tokenizer.chat_template:
            turn = [{"role": "user", "content": prompt}]
            start = tokenizer.apply_chat_template(
                turn, add_generation_prompt=True, return_dict=True
            )["input_ids"]
        else:
            start = tokenizer.encode(prompt)
        room = (self.longest_context or len(start) + tokens) - len(start)
        if room < 1 or not start:
            raise Refusal("model", f"cannot answer a prompt of {len(start):,} tokens")
        ends = {tokenizer.eos_token_id, *listed(module.generation_config.eos_token_id)} - {None}
        inputs = torch.tensor([start], device=module.device)
        module.generate(
            inputs,
            attention_mask=torch.ones_like(inputs),
            max_new_tokens=min(tokens, room),
            do_sample=False,
            eos_token_id=sorted(ends) or None,
            streamer=AnswerStreamer(tokenizer, show),
        )

    def _passages_of(self, chunks: torch.Tensor) -> list[Passage]:
        scored = range(chunks.shape[1] // 2 + 1, chunks.shape[1])
        return [Passage(pieces_of(self.tokenizer, chunk), scored) for chunk in chunks.tolist()]
