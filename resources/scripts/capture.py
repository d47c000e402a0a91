#!/usr/bin/env python3
"""Runs a transformers model on a text and saves what Quantscope calibrates with.

Needs torch and transformers 4.56 or later. docs/calibration.md describes the files.
"""

import argparse
import hashlib
import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch  # type: ignore[import-not-found, unused-ignore]
import transformers  # type: ignore[import-not-found, unused-ignore]
from huggingface_hub.constants import HF_HUB_CACHE  # type: ignore[import-not-found, unused-ignore]
from safetensors import SafetensorError, safe_open  # type: ignore[import-not-found, unused-ignore]
from safetensors.torch import save_file  # type: ignore[import-not-found, unused-ignore]

Tensors = dict[str, torch.Tensor]

KINDS = ("imatrix", "activations", "keys_values")  # Of output, as options and metadata name them.
MOST_PROGRESS_LINES = 64

# Which argument of each product is the input. The weights follow it.
INPUT_POSITIONS = {"linear": 0, "addmm": 1, "bmm": 0, "mm": 0, "matmul": 0, "__matmul__": 0}


class Chunk(NamedTuple):
    """The tokens of one pass through the model."""

    tokens: list[int]
    answer: list[int]  # What the decoder of an encoder-decoder model writes for them.

    @property
    def size(self) -> int:
        return max(len(self.tokens), len(self.answer))


class Layer:
    """The inputs of a weight matrix, or of each expert in a stack of them."""

    def __init__(self, experts: int, width: int) -> None:
        self.squares = torch.zeros(experts, width, dtype=torch.float64)
        self.counts = torch.zeros(experts, 1)
        self.samples: list[list[torch.Tensor]] = [[] for _ in range(experts)]

    def add(self, expert: int, rows: torch.Tensor, keep: bool) -> None:
        self.squares[expert] += rows.float().square().sum(0).cpu()
        self.counts[expert] += len(rows)
        if keep:
            self.samples[expert].append(rows.to("cpu", copy=True))


class Recorder(torch.overrides.TorchFunctionMode):  # type: ignore[misc, unused-ignore]
    """Watches matrix products and not modules, since stacked experts are no modules."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.layers: dict[str, Layer] = {}
        self.keeps_samples = False
        self.places: dict[int, tuple[str, int, int]] = {}
        # Of tied weights the last name stays, which is the head's.
        for name, weights in model.named_parameters(remove_duplicate=False):
            if weights.ndim in (2, 3):
                matrices = weights if weights.ndim == 3 else [weights]
                for expert, matrix in enumerate(matrices):
                    self.places[matrix.data_ptr()] = (name, expert, len(matrices))

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        position = INPUT_POSITIONS.get(getattr(function, "__name__", ""))
        if position is not None and len(args) > position + 1:
            inputs, weights = args[position : position + 2]
            if weights.ndim == 2:
                self.record(inputs, weights)
            elif weights.ndim == inputs.ndim == 3:
                for rows, matrix in zip(inputs, weights, strict=False):
                    self.record(rows, matrix)
        return function(*args, **(kwargs or {}))

    def record(self, inputs: torch.Tensor, matrix: torch.Tensor) -> None:
        if place := self.places.get(matrix.data_ptr()):
            name, expert, experts = place
            rows = inputs.reshape(-1, inputs.shape[-1])
            if name not in self.layers:
                self.layers[name] = Layer(experts, rows.shape[1])
            self.layers[name].add(expert, rows, self.keeps_samples)


def importance_of(layers: dict[str, Layer]) -> Tensors:
    sums = {f"{name}.in_sum2": layer.squares.float() for name, layer in layers.items()}
    return sums | {f"{name}.counts": layer.counts for name, layer in layers.items()}


def activations_of(layers: dict[str, Layer]) -> Tensors:
    """Layers with the same inputs share one tensor, whose name lists them."""
    alike: dict[tuple[bytes, tuple[int, ...]], tuple[list[str], torch.Tensor]] = {}
    for name, layer in layers.items():
        sizes = tuple(sum(map(len, parts)) for parts in layer.samples)
        if sum(sizes) > 0:
            rows = torch.cat([part for parts in layer.samples for part in parts])
            layer.samples.clear()
            digest = hashlib.sha256(rows.view(torch.uint8).numpy()).digest()
            alike.setdefault((digest, sizes), ([], rows))[0].append(name)
    tensors = {}
    for (_, sizes), (names, rows) in alike.items():
        tensors[",".join(names)] = rows
        if len(sizes) > 1:
            tensors[",".join(names) + ".batch_sizes"] = torch.tensor(sizes)
    return tensors


def keys_and_values_of(output: Any) -> Tensors:
    """As [tokens, heads, head size]. Those of cross-attention are left out."""
    cache = next((part for part in output.values() if isinstance(part, transformers.Cache)), None)
    cache = getattr(cache, "self_attention_cache", cache)
    return {
        f"layers.{depth}.{kind}": held[0].transpose(0, 1).cpu()
        for depth, layer in enumerate(getattr(cache, "layers", []))
        for kind in ("keys", "values")
        if (held := getattr(layer, kind, None)) is not None and held.ndim == 4
    }


def is_encoder_alone(config: Any) -> bool:
    """Whether the checkpoint is the first half of an encoder-decoder model."""
    return any(name.endswith("EncoderModel") for name in config.architectures or [])


def model_class_for(config: Any) -> Any:
    """The one with the most of the checkpoint's layers: with its head, where it generates text."""
    if is_encoder_alone(config):
        return transformers.AutoModelForTextEncoding
    if getattr(config, "is_encoder_decoder", False):
        translates = type(config) in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
        return transformers.AutoModelForSeq2SeqLM if translates else transformers.AutoModel
    generates = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    return transformers.AutoModelForCausalLM if generates else transformers.AutoModel


def load_model(options: argparse.Namespace) -> Any:
    try:
        kind = model_class_for(transformers.AutoConfig.from_pretrained(options.model))
        model = kind.from_pretrained(options.model, dtype=options.dtype).to(options.device).eval()
    except Exception as error:  # Its type depends on the file and on the library behind it.
        sys.exit(f"capture: transformers cannot load {options.model}: {error}")
    if model.main_input_name != "input_ids":
        sys.exit(f"capture: {options.model} reads {model.main_input_name}, not text")
    if hasattr(model, "set_experts_implementation"):
        model.set_experts_implementation("eager")  # The others hide each expert's product.
    return model


def load_tokenizer(options: argparse.Namespace) -> Any:
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    except Exception as error:
        cause = str(error).strip()
        sys.exit(f"capture: transformers cannot load the tokenizer of {options.model}: {cause}")
    # Where its files are missing, transformers makes one of little but special tokens.
    if len(tokenizer.get_vocab().keys() - set(tokenizer.all_special_tokens)) < 2:
        sys.exit(f"capture: {options.model} has no tokenizer files")
    for side, code in (("src", options.source_language), ("tgt", options.target_language)):
        if code is None:
            continue
        if not hasattr(tokenizer, "src_lang"):
            sys.exit(f"capture: the tokenizer of {options.model} takes no language")
        if code not in getattr(tokenizer, "lang_code_to_id", tokenizer.get_added_vocab()):
            sys.exit(f"capture: the tokenizer of {options.model} knows no language {code}")
        setattr(tokenizer, f"{side}_lang", code)
    return tokenizer


def read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8")
    except UnicodeDecodeError as error:
        sys.exit(f"capture: {path} is not UTF-8, from byte {error.start} on")
    if not text.strip():
        sys.exit(f"capture: {path} has no text")
    return text


def chunks_of_text(tokenizer: Any, options: argparse.Namespace) -> list[Chunk]:
    """Each starts and ends as a whole text would, and is its own answer."""
    tokens = tokenizer(read_text(options.text), add_special_tokens=False, verbose=False).input_ids
    probe = tokenizer("a", return_special_tokens_mask=True)
    first = probe.special_tokens_mask.index(0)
    end = first + probe.special_tokens_mask.count(0)
    before, after = probe.input_ids[:first], probe.input_ids[end:]
    step = max(options.context - len(before) - len(after), 1)
    pieces = [before + tokens[at : at + step] + after for at in range(0, len(tokens), step)]
    return [Chunk(piece, piece) for piece in pieces]


def read_pairs(options: argparse.Namespace) -> list[tuple[str, str]]:
    """Each line of the text with the same line of the answers, unless either is blank."""
    texts = [read_text(path) for path in (options.text, options.answers)]
    lines, answers = (text.removesuffix("\n").split("\n") for text in texts)
    if len(lines) != len(answers):
        lines, answers = (text.rstrip().split("\n") for text in texts)
    if len(lines) != len(answers):
        sys.exit(
            f"capture: {options.answers} needs a line for each of the {len(lines)} in "
            f"{options.text}, but has {len(answers)}"
        )
    pairs = [pair for pair in zip(lines, answers, strict=True) if all(map(str.strip, pair))]
    if not pairs:
        sys.exit(f"capture: no line has text in both {options.text} and {options.answers}")
    return pairs


def chunks_of_pairs(tokenizer: Any, options: argparse.Namespace) -> list[Chunk]:
    lines, answers = map(list, zip(*read_pairs(options), strict=True))
    lacks_language = hasattr(tokenizer, "src_lang") and not getattr(tokenizer, "tgt_lang", None)
    try:
        pairs = tokenizer(lines, text_target=answers, truncation=True, max_length=options.context)
    except (KeyError, TypeError, ValueError) as error:
        cause = "needs --target-language" if lacks_language else f"fails on the answers: {error}"
        sys.exit(f"capture: the tokenizer of {options.model} {cause}")
    if lacks_language:
        print(
            f"no --target-language, so the answers count as {tokenizer.src_lang}", file=sys.stderr
        )
    return [Chunk(*pair) for pair in zip(pairs.input_ids, pairs.labels, strict=True) if all(pair)]


def chunks_for(model: Any, options: argparse.Namespace) -> list[Chunk]:
    if options.answers and not has_two_stacks(model):
        sys.exit(f"capture: --answers is for encoder-decoder models, and {options.model} is none")
    cut = chunks_of_pairs if options.answers else chunks_of_text
    chunks = cut(load_tokenizer(options), options)
    if not chunks:
        sys.exit(f"capture: the tokenizer of {options.model} finds no token in {options.text}")
    return chunks


def first_of(chunks: list[Chunk], tokens: int) -> list[Chunk]:
    """As many as it takes to have that many tokens."""
    starts = itertools.accumulate((chunk.size for chunk in chunks), initial=0)
    return [chunk for chunk, start in zip(chunks, starts, strict=False) if start < tokens]


def refuse_misfits(model: Any, chunks: list[Chunk]) -> None:
    longest = getattr(model.config, "max_position_embeddings", None)
    if longest and any(chunk.size > longest for chunk in chunks):
        sys.exit(f"capture: the model takes {longest} tokens at most; lower --context")
    try:
        known = getattr(model.get_input_embeddings(), "num_embeddings", None)
    except NotImplementedError:
        return
    highest = max(max(chunk.tokens) for chunk in chunks)
    if known and highest >= known:
        sys.exit(f"capture: the tokenizer gives token {highest}, but the model has only {known}")


def share_of(part: list[Chunk], whole: list[Chunk], options: argparse.Namespace) -> str:
    used, available = (sum(chunk.size for chunk in chunks) for chunks in (part, whole))
    unit = "pairs of lines" if options.answers else "chunks"
    return f"{used:,} of {available:,} tokens ({len(part):,} of {len(whole):,} {unit})"


def has_two_stacks(model: Any) -> bool:
    return bool(getattr(model.config, "is_encoder_decoder", False) and model.can_generate())


def decoder_input(model: Any, answer: list[int]) -> torch.Tensor:
    """Each token of the answer, one place later."""
    if hasattr(model, "prepare_decoder_input_ids_from_labels"):
        return model.prepare_decoder_input_ids_from_labels(labels=torch.tensor([answer]))
    return torch.tensor([[model.generation_config.decoder_start_token_id, *answer[:-1]]])


def run_model(model: Any, chunk: Chunk, caches: bool) -> Any:
    inputs = {"input_ids": torch.tensor([chunk.tokens], device=model.device)}
    if has_two_stacks(model):
        # Not as labels, for which some models switch their cache off.
        inputs["decoder_input_ids"] = decoder_input(model, chunk.answer).to(model.device)
    return model(**inputs, use_cache=caches and not is_encoder_alone(model.config))


def save(files: list[tuple[Path, str, Tensors]]) -> None:
    """Writes none of the files if one would be empty."""
    for path, kind, tensors in files:
        if not tensors:
            sys.exit(f"capture: the model gave no {kind.replace('_', ' and ')} to write to {path}")
    for path, kind, tensors in files:
        save_file(tensors, path, {f"quantscope.{kind}": "1"})
        print(f"{path}: {len(tensors)} tensors, {path.stat().st_size / 2**20:.1f} MiB")


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def device(name: str) -> str:
    try:
        torch.zeros(1, device=name).cpu()
    except (AssertionError, ImportError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        message = f"PyTorch cannot use {name}; try cpu or cuda:N ({cause})"
        raise argparse.ArgumentTypeError(message) from error
    return name


def files_of_model(model: str) -> list[Path]:
    """All in its folder, or in its part of the hub's cache, but earlier captures."""
    cached = Path(HF_HUB_CACHE, "models--" + model.replace("/", "--"))
    files = Path(model).glob("*") if Path(model).is_dir() else cached.glob("snapshots/*/*")
    return [file for file in files if not is_capture(file)]


def is_capture(path: Path) -> bool:
    try:
        with safe_open(path, "pt") as file:
            return any(f"quantscope.{kind}" in (file.metadata() or {}) for kind in KINDS)
    except (OSError, SafetensorError):
        return False


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", help="a model folder, or org/name on the Hugging Face hub")
    add("text", type=Path, help="a UTF-8 file of text like that which the model will see")
    add("--answers", type=Path, metavar="FILE", help="an encoder-decoder's answer to each line")
    add("--source-language", metavar="CODE", help="of the text, for a tokenizer that marks it")
    add("--target-language", metavar="CODE", help="of the answers, likewise")
    add("--imatrix", type=Path, metavar="FILE", help="write the importance matrix")
    add("--activations", type=Path, metavar="FILE", help="write sample inputs of each layer")
    add("--keys-values", type=Path, metavar="FILE", help="write what the KV cache holds")
    add("--context", type=count, default=512, help="tokens in a chunk (512)")
    add("--chunks", type=count, default=64, help="text for importance, in full chunks (64)")
    add("--sample-chunks", type=count, default=2, help="the same for the other two files (2)")
    add("--dtype", default="auto", choices=["auto", "float32", "float16", "bfloat16"])
    add("--device", type=device, default="cuda" if torch.cuda.is_available() else "cpu")
    add("--force", action="store_true", help="replace existing files")
    options = parser.parse_args()

    outputs = [path for kind in KINDS if (path := getattr(options, kind))]
    if not outputs or len({path.resolve() for path in outputs}) < len(outputs):
        parser.error("give --imatrix, --activations or --keys-values, each with a file of its own")
    if options.target_language and not options.answers:
        parser.error("--target-language is that of --answers")
    texts = [path for path in (options.text, options.answers) if path]
    for path in texts:
        if not path.exists():
            parser.error(f"there is no file {path}")
    inputs = [*texts, *files_of_model(options.model)]
    for path in outputs:
        if path.is_dir():
            parser.error(f"{path} is a folder")
        if path.exists() and any(item.exists() and path.samefile(item) for item in inputs):
            parser.error(f"{path} is an input")
        if path.exists() and not options.force:
            parser.error(f"{path} exists; --force replaces it")
        if not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    if not options.imatrix:
        options.chunks = options.sample_chunks
    return options


def capture(options: argparse.Namespace) -> None:
    model = load_model(options)
    whole = chunks_for(model, options)
    chunks = first_of(whole, options.chunks * options.context)
    samples = first_of(chunks, options.sample_chunks * options.context)
    refuse_misfits(model, chunks)
    recorder = Recorder(model)
    cached = defaultdict(list)
    for number, chunk in enumerate(chunks):
        if number % math.ceil(len(chunks) / MOST_PROGRESS_LINES) == 0:
            print(f"chunk {number + 1} of {len(chunks)}", file=sys.stderr)
        sampled = number < len(samples)
        recorder.keeps_samples = sampled and options.activations is not None
        caches = sampled and options.keys_values is not None
        with torch.no_grad(), recorder:
            output = run_model(model, chunk, caches)
        for name, held in keys_and_values_of(output).items():
            cached[name].append(held)

    joined = {name: torch.cat(parts).contiguous() for name, parts in cached.items()}
    contents = (importance_of(recorder.layers), activations_of(recorder.layers), joined)
    files = zip((getattr(options, kind) for kind in KINDS), KINDS, contents, strict=True)
    save([(path, kind, tensors) for path, kind, tensors in files if path])
    if options.imatrix:
        print(f"importance from {share_of(chunks, whole, options)}")
    if options.activations or options.keys_values:
        print(f"samples from {share_of(samples, whole, options)}")


if __name__ == "__main__":
    try:
        capture(parse_options())
    except (OSError, SafetensorError, torch.OutOfMemoryError) as error:
        sys.exit(f"capture: {error}")
