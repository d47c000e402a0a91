"""Lines of text with the answers that an encoder-decoder should write for them."""

from typing import Any

import torch
from channel import Message, Refusal, first_line
from encoder_decoder import EncoderDecoder
from kind import Batch, Kind
from sentences import Sentence, sentences_in

PAIRS_IN_A_PASS = 16


def set_languages(kind: Kind, source: Message) -> None:
    """For tokenizers that mark the language of a text and of its answer."""
    for side, code in (("src", source["source_language"]), ("tgt", source["target_language"])):
        if not code:
            continue
        tokenizer: Any = getattr(kind, "tokenizer", None)
        if not hasattr(tokenizer, "src_lang"):
            raise Refusal("model", "has a tokenizer that takes no language")
        if code not in getattr(tokenizer, "lang_code_to_id", tokenizer.get_added_vocab()):
            raise Refusal("model", f"has a tokenizer that knows no language {code!r}")
        setattr(tokenizer, f"{side}_lang", code)


def decoder_inputs(module: Any, answer: list[int]) -> torch.Tensor:
    """Each token of the answer, one place later."""
    if hasattr(module, "prepare_decoder_input_ids_from_labels"):
        return module.prepare_decoder_input_ids_from_labels(labels=torch.tensor([answer]))[0]
    return torch.tensor([module.generation_config.decoder_start_token_id, *answer[:-1]])


def batch_of(kind: EncoderDecoder, pairs: list[tuple[list[int], list[int]]], module: Any) -> Batch:
    answers = [decoder_inputs(module, answer) for _, answer in pairs]
    written = [torch.ones_like(answer, dtype=torch.bool) for answer in answers]
    padded, scored = (
        torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).to(module.device)
        for rows in (answers, written)
    )
    inputs = kind.inputs_of([Sentence("", line) for line, _ in pairs], module.device)
    size = sum(max(map(len, pair)) for pair in pairs)
    return Batch(inputs | {"decoder_input_ids": padded}, size, list, scored=scored)


def batches_of_pairs(kind: EncoderDecoder, source: Message, module: Any) -> list[Batch]:
    """As many pairs as it takes to have the source's `tokens`, counting the longer side of each."""
    tokenizer = kind.tokenizer
    lacks_language = hasattr(tokenizer, "src_lang") and not getattr(tokenizer, "tgt_lang", None)
    longest = min(source["context"] or 512, kind.longest_sentence)
    pairs, lines, left = [], [], source["tokens"]
    for document in source["documents"]:
        try:
            pair = tokenizer(
                document["text"],
                text_target=document["answer"],
                truncation=True,
                max_length=longest,
            )
        except (KeyError, TypeError, ValueError) as error:
            cause = "needs --target-language" if lacks_language else f"fails: {first_line(error)}"
            raise Refusal("model", f"has a tokenizer that {cause}") from error
        if pair.input_ids and pair.labels:
            kind.require_known(pair.input_ids)
            lines.append(document["text"])
            pairs.append((pair.input_ids, pair.labels))
            if (left := left - max(map(len, pairs[-1]))) <= 0:
                break
    if not pairs:
        raise Refusal("text", "has no words that the model's tokenizer knows")

    starts = range(0, len(pairs), PAIRS_IN_A_PASS)
    batches = [batch_of(kind, pairs[at : at + PAIRS_IN_A_PASS], module) for at in starts]
    batches[0].fingerprints = kind.fingerprints_of([*sentences_in("\n".join(lines))])
    if lacks_language:
        notice = f"without --target-language, the answers count as {tokenizer.src_lang}"
        batches[0].notices = [notice]
    return batches
