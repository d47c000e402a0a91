"""Runs a model forward and backward with its own weights, and writes what that tells of them."""

import json
import math
from collections import defaultdict, deque
from contextlib import nullcontext
from typing import Any

import torch
from backward import back_from, batch_for, checkpointed, random_loss
from calibration_file import write_tensors
from calibration_text import write_text
from channel import Message, Refusal
from encoder_decoder import EncoderDecoder
from feed import type_name
from keys_values import keys_and_values_of
from kind import Batch
from language import LanguageModel, known_options
from network import Network
from overlap import distinct, fingerprints_of_tokens
from pairs import batches_of_pairs, set_languages
from prompts import OPENINGS, REQUESTS
from recorder import Recorder
from sums import Tensors, activations_of, fill_in_experts, stack_of
from uses import Product, Tally

KEPT_INPUT_BYTES = 64 << 20
WRITING_SHARE = 0.4  # Of the progress, where the model writes its own text.

# The weights that share their token weights: by the first of the products that have the same
# inputs, or by the name of a stack of experts.
Group = Product | str


def batch_of(chunks: torch.Tensor) -> Batch:
    return Batch({"input_ids": chunks}, chunks.numel(), list)


def masks_of(batch: Batch) -> list[torch.Tensor]:
    written = batch.scored if "decoder_input_ids" in batch.inputs else None
    return [mask for mask in (batch.inputs.get("attention_mask"), written) if mask is not None]


def inputs_of(batches: list[Batch]) -> Tensors:
    """Of the first batches, for error feedback to run again."""
    kept: Tensors = {}
    for index, batch in enumerate(batches):
        if sum(values.nbytes for values in kept.values()) >= KEPT_INPUT_BYTES:
            break
        for name, values in batch.inputs.items():
            dtype = torch.bfloat16 if values.is_floating_point() else torch.int32
            kept[f"inputs/{index}/{name}"] = values.to("cpu", dtype)
    return kept


class Calibration:
    def __init__(self, network: Network, source: Message, seed: int, dtype: str) -> None:
        self._network = network
        self._kind = network.kind
        self._channel = network.feed.channel
        self._source = source
        device = network.feed.device
        self._dtype = getattr(torch, dtype) if dtype else network.fast_type
        self._module = network.module(quantized=False, dtype=self._dtype)
        self._recorder = Recorder(network.feed)

        torch.manual_seed(seed)
        self._draws = torch.Generator().manual_seed(seed)  # The same labels on any device.
        self._probes = torch.Generator(device).manual_seed(seed + 1)

        self._chunks: torch.Tensor | None = None  # Of a language model.
        self._fingerprints: list[int] = []
        self._checkpoints = True
        self._started = 0.0  # The progress before the first batch.
        self._size = 0
        self._scored = 0
        self._token_weights: dict[Group, list[torch.Tensor]] = defaultdict(list)

    def run(self, outputs: dict[str, str], sample_size: int, model: str) -> None:
        """`outputs` has a path for the "calibration", and perhaps for the other two files.

        `model` is the engine's digest of the weights.
        """
        if len(outputs) == 1:
            sample_size = 0
        samples, others = self._batches(sample_size)
        files: dict[str, tuple[Tensors, dict[str, str]]] = {}
        if "keys_values" in outputs:
            files["keys_values"] = keys_and_values_of(self._module, samples, self._forward), {}
        self._record(samples, others, keeps_samples="activations" in outputs)
        if "activations" in outputs:
            layers = {self._name(tensor): sums for tensor, sums in self._recorder.sums.items()}
            files["activations"] = activations_of(layers), {}
        files["calibration"] = self._contents(samples + others, model)

        for name, (tensors, metadata) in files.items():
            if not tensors:
                raise Refusal("model", f"has no {name.replace('_', ' and ')} to save")
            try:
                write_tensors(outputs[name], tensors, {f"quantscope.{name}": "1", **metadata})
            except OSError as error:
                return self._channel.send(unwritten=name, cause=error.strerror)
        count = sum(name.endswith(".fisher") for name in files["calibration"][0])
        self._channel.send(size=self._size, tensors=count, arithmetic=type_name(self._dtype))

    def _name(self, tensor: int) -> str:
        return str(self._network.feed.tensors[tensor]["name"])

    def _batches(self, sample_size: int) -> tuple[list[Batch], list[Batch]]:
        """Those whose activations, keys and values may be saved, and the rest."""
        if self._source["has_answers"] and not isinstance(self._kind, EncoderDecoder):
            raise Refusal("model", "takes no answers, as it is no encoder-decoder for text")
        set_languages(self._kind, self._source)
        if not isinstance(self._kind, LanguageModel):
            batches = self._batches_of_other_kind()
            self._fingerprints = [one for batch in batches for one in batch.fingerprints]
            count = 0
            while count < len(batches) and sum(one.size for one in batches[:count]) < sample_size:
                count += 1
            return batches[:count], batches[count:]

        self._chunks = self._chunks_of(self._kind)
        context = self._chunks.shape[1]
        chunks = self._chunks.to(self._network.feed.device)
        step, self._checkpoints = batch_for(self._module, self._network.memory, context)
        first = math.ceil(sample_size / context)
        samples, others = (
            [batch_of(one) for one in part.split(step) if len(one)]
            for part in (chunks[:first], chunks[first:])
        )
        return samples, others

    def _chunks_of(self, kind: LanguageModel) -> torch.Tensor:
        source = self._source
        kind.text_in(source | {"text": ""})  # Refuses a folder.
        count = max(source["tokens"], source["context"])
        if documents := source["documents"]:
            if any("messages" in one for one in documents) and not kind.tokenizer.chat_template:
                self._channel.send(notice="the model has no chat template, so chats run as text")
            tokens = kind.tokens_in(source, count)
            context = kind.context_for(source, len(tokens))
        else:
            context = kind.context_for(source, count)
            tokens = self._written(kind, count // context * context, context)
        chunks = kind.chunks_of(tokens, context)
        self._fingerprints = fingerprints_of_tokens(tokens[: chunks.numel()])
        return chunks

    def _written(self, kind: LanguageModel, count: int, context: int) -> list[int]:
        def progress(share: float) -> None:
            self._channel.progress(share * WRITING_SHARE)

        kind.chunks_of([0] * context, context)  # Refuses too long a context before the work.
        self._started = WRITING_SHARE
        return write_text(kind, self._module, count, self._network.memory, progress)

    def _batches_of_other_kind(self) -> list[Batch]:
        kind, source, documents = self._kind, self._source, self._source["documents"]
        if isinstance(kind, EncoderDecoder) and source["has_answers"]:
            batches = batches_of_pairs(kind, source, self._module)
        else:
            if kind.reads == "text" and not documents and not source["folder"]:
                self._channel.send(notice="the model writes no text, so a short built-in one ran")
            built_in = "\n".join([*REQUESTS, *OPENINGS])
            batches = kind.scored_batches(source | {"text": built_in}, self._module)
        for notice in batches[0].notices:
            self._channel.send(notice=notice)
        return batches

    def _record(self, samples: list[Batch], others: list[Batch], keeps_samples: bool) -> None:
        waiting = deque(
            [(one, keeps_samples) for one in samples] + [(one, False) for one in others]
        )
        total = sum(batch.size for batch, _ in waiting)
        if hasattr(self._module, "set_experts_implementation"):
            self._module.set_experts_implementation("eager")  # The others hide each product.
        most = math.inf  # The chunks that are known to fit.
        while waiting:
            batch, keeps = waiting.popleft()
            chunks = batch.inputs["input_ids"] if self._chunks is not None else None
            if chunks is not None and len(chunks) > most:
                waiting.extendleft((batch_of(one), keeps) for one in chunks.split(most)[::-1])
            elif self._try(batch, keeps):
                self._size += batch.size
                self._channel.progress(self._started + (1 - self._started) * self._size / total)
            else:
                if chunks is not None and len(chunks) > 1:
                    most = len(chunks) * 2 // 3
                elif self._checkpoints:
                    raise MemoryError
                else:
                    self._checkpoints = True
                waiting.appendleft((batch, keeps))

    def _try(self, batch: Batch, keeps_samples: bool) -> bool:
        """False, with nothing recorded, where the GPU's memory runs out."""
        examples = len(next(iter(batch.inputs.values())))
        tally = Tally(examples, self._probes, masks_of(batch), keeps_samples)
        self._recorder.tally = tally
        draws = self._draws.get_state()
        layers = checkpointed(self._module, self._recorder) if self._checkpoints else nullcontext()
        try:
            with torch.enable_grad(), layers:
                with self._recorder:
                    outputs = self._forward(batch)
                scored, loss = len(outputs), random_loss(outputs, self._kind.figure, self._draws)
                del outputs
                back_from(loss)
        except torch.OutOfMemoryError:
            self._draws.set_state(draws)
            return False
        tally.commit()
        self._scored += scored
        if self._chunks is not None:
            self._add_token_weights(tally, batch.size)
        return True

    def _forward(self, batch: Batch) -> torch.Tensor:
        if self._chunks is None:
            return self._kind.run(self._module, batch, depths=False)[0]
        options = known_options(self._module, use_cache=False)
        return self._module(**batch.inputs, **options).logits.flatten(0, 1)

    def _group_of(self, product: Product) -> Group:
        if self._recorder.is_routed(product):
            return stack_of(self._name(product.leader.parts[0][0].tensor))
        return product.leader

    def _add_token_weights(self, tally: Tally, tokens: int) -> None:
        """A token has one weight for a stack of experts: the sum over those that it reached."""
        groups: dict[Group, Any] = defaultdict(int)
        for product, weights in tally.token_weights:
            group = self._group_of(product)
            if (route := tally.routes.get(product)) and route.among == tokens:
                groups[group] += weights.new_zeros(tokens).index_put_((route.tokens,), weights)
            elif product not in tally.routes and len(weights) == tokens:
                groups[group] += weights
        for group, weights in groups.items():
            self._token_weights[group].append(weights.bfloat16())

    def _contents(self, batches: list[Batch], model: str) -> tuple[Tensors, dict[str, str]]:
        sums = self._recorder.sums
        entries = {self._name(tensor): sums[tensor].entry(self._scored) for tensor in sorted(sums)}
        if idle := fill_in_experts(entries, [one["name"] for one in self._network.feed.tensors]):
            self._channel.send(notice=f"no token reached {idle:,} of the experts' matrices")
        tensors: Tensors = {}
        for name, entry in entries.items():
            if not all(values.isfinite().all() for values in entry.values()):
                cause = f"gives NaN or infinite values at {name}, in {type_name(self._dtype)}"
                raise Refusal("model", cause)
            tensors |= {f"{name}.{key}": values for key, values in entry.items()}
        metadata = {"figure": self._kind.figure, "tokens": str(self._size), "model": model}
        tensors["fingerprints"] = distinct(self._fingerprints)
        if self._chunks is not None:
            groups = self._groups()
            metadata["groups"] = json.dumps([*groups.values()])
            weights = [torch.cat(self._token_weights[group]).cpu() for group in groups]
            tensors["tokens"] = self._chunks.int()
            tensors["token_weights"] = torch.stack(weights).view(-1, *self._chunks.shape)
        else:
            tensors |= inputs_of(batches)
        return tensors, metadata

    def _groups(self) -> dict[Group, list[str]]:
        """The names of the weights in each group that has a weight for every token."""
        groups: dict[Group, dict[str, None]] = defaultdict(dict)
        for product in self._recorder.products():
            group = self._group_of(product)
            if sum(map(len, self._token_weights.get(group, []))) == self._size:
                groups[group] |= dict.fromkeys(self._name(part.tensor) for part, _ in product.parts)
        return {group: list(names) for group, names in groups.items()}
