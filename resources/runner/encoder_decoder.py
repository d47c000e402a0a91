"""Encoder-decoders. The original writes an answer, and both models then predict its tokens."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch
from channel import Message
from kind import Batch, Passage
from model_files import ModelFiles
from sentences import Sentence, SentenceKind, first_states, tokens_in
from tokens import listed, pieces_of

LONGEST_ANSWER = 64


class Writer:
    """Decodes greedily. `generate` would bring each family's own search and penalties."""

    def __init__(self, files: ModelFiles, tokenizer: Any, longest: int) -> None:
        config = files.config
        settings = config.to_dict() | files.settings("config.json")
        settings |= files.settings("generation_config.json")
        starts = map(settings.get, ("decoder_start_token_id", "bos_token_id", "pad_token_id"))
        self._start = next((token for token in starts if token is not None), 0)
        self._ends = {tokenizer.eos_token_id, *listed(settings.get("eos_token_id"))} - {None}
        self._forced = forced_tokens(settings)
        self._never = settings.get("suppress_tokens") or []
        self._not_first = settings.get("begin_suppress_tokens") or []
        self._tokenizer = tokenizer
        positions = settings.get("max_target_positions") or settings.get("max_position_embeddings")
        self._longest = min(longest, positions or longest)

    def steps(self, module: Any, inputs: dict[str, torch.Tensor]) -> Iterator[tuple[Any, Any]]:
        """After each token, gives all answers so far, and which of their tokens are not padding."""
        count, device = len(next(iter(inputs.values()))), module.device
        tokens = torch.full((count, 1), self._start, device=device)
        written = torch.ones_like(tokens, dtype=torch.bool)
        ends = torch.tensor(sorted(self._ends), dtype=tokens.dtype, device=device)
        known: Message = {}
        cache = (
            "cache"
            if "cache" in inspect.signature(module.forward).parameters
            else "past_key_values"
        )
        while tokens.shape[1] <= self._longest and written[:, -1].any():
            output = module(**inputs, **known, decoder_input_ids=tokens[:, -1:], use_cache=True)
            known = {
                "encoder_outputs": (output.encoder_last_hidden_state,),
                cache: getattr(output, cache),
            }
            following = self._chosen(output.logits[:, -1:], tokens.shape[1])
            tokens = torch.cat([tokens, following], 1)
            yield tokens, written
            written = torch.cat([written, written[:, -1:] & ~torch.isin(following, ends)], 1)

    def _chosen(self, logits: torch.Tensor, position: int) -> torch.Tensor:
        if position in self._forced:
            return logits.new_full(logits.shape[:2], self._forced[position], dtype=torch.long)
        is_first = position == max(self._forced, default=0) + 1
        barred = self._never + self._not_first * is_first
        logits[..., [token for token in barred if token < logits.shape[-1]]] = -torch.inf
        return logits.argmax(-1)

    def batch_of(
        self, original: Any, inputs: dict[str, torch.Tensor], size: int, titles: list[str]
    ) -> Batch:
        with torch.no_grad():
            *_, (tokens, written) = self.steps(original, inputs)

        def passages() -> list[Passage]:
            answers = [row[own].tolist() for row, own in zip(tokens[:, 1:], written, strict=True)]
            return [
                Passage([f"{title} → ", *pieces_of(self._tokenizer, one)], range(1, len(one) + 1))
                for title, one in zip(titles, answers, strict=True)
            ]

        return Batch(inputs | {"decoder_input_ids": tokens[:, :-1]}, size, passages, scored=written)


def forced_tokens(settings: Message) -> dict[int, int]:
    """By position. Whisper chooses the language itself, but must transcribe, and without times."""
    forced = dict(settings.get("forced_decoder_ids") or [])
    forced.setdefault(1, settings.get("forced_bos_token_id"))
    if (plain := settings.get("no_timestamps_token_id")) and plain not in forced.values():
        multilingual = settings.get("is_multilingual", False)
        forced |= (
            {2: settings["task_to_id"]["transcribe"], 3: plain} if multilingual else {1: plain}
        )
    return {place: token for place, token in forced.items() if token is not None}


def decoder_states(output: Any, batch: Batch) -> list[torch.Tensor]:
    assert batch.scored is not None
    return [state[0][batch.scored[0]] for state in output.decoder_hidden_states or []]


class EncoderDecoder(SentenceKind):
    name = "encoder-decoder"
    unit = "token"
    answers = True

    @staticmethod
    def class_for(files: ModelFiles) -> Any:
        return files.class_of("AutoModelForSeq2SeqLM") if files.config.is_encoder_decoder else None

    def batch_of(self, sentences: list[Sentence], original: Any) -> Batch:
        return Writer(self.files, self.tokenizer, LONGEST_ANSWER).batch_of(
            original,
            self.inputs_of(sentences, original.device),
            tokens_in(sentences),
            [sentence.text for sentence in sentences],
        )

    def run(self, module: Any, batch: Batch, depths: bool) -> tuple[torch.Tensor, list[Any]]:
        output = module(**batch.inputs, use_cache=False, output_hidden_states=depths)
        states = first_states(output.encoder_hidden_states, batch) + decoder_states(output, batch)
        return output.logits[batch.scored], states

    def answer(self, module: Any, prompt: str, tokens: int, show: Callable[[str], None]) -> None:
        start = self.tokenizer.encode(prompt, truncation=True, max_length=self.longest_sentence)
        inputs = self.inputs_of([Sentence(prompt, start)], module.device)
        for answers, _ in Writer(self.files, self.tokenizer, tokens).steps(module, inputs):
            show(self.tokenizer.decode(answers[0], skip_special_tokens=True).rstrip("\ufffd"))
