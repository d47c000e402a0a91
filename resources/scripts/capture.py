#!/usr/bin/env python3
"""Runs a transformers model on a text and saves what Quantscope calibrates with.

Needs torch and transformers 4.56 or later. docs/calibration.md describes the files.
"""

import argparse
import hashlib
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch  # type: ignore[import-not-found, unused-ignore]
import transformers  # type: ignore[import-not-found, unused-ignore]
from safetensors.torch import save_file  # type: ignore[import-not-found, unused-ignore]

Tensors = dict[str, torch.Tensor]

# Which argument of each product is the input. The weights follow it.
INPUT_POSITIONS = {"linear": 0, "addmm": 1, "bmm": 0, "mm": 0, "matmul": 0, "__matmul__": 0}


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
    """As [tokens, heads, head size]."""
    cache = next((part for part in output.values() if isinstance(part, transformers.Cache)), None)
    return {
        f"layers.{depth}.{kind}": held[0].transpose(0, 1).cpu()
        for depth, layer in enumerate(getattr(cache, "layers", []))
        for kind in ("keys", "values")
        if (held := getattr(layer, kind, None)) is not None and held.ndim == 4
    }


def load_model(options: argparse.Namespace) -> Any:
    config = transformers.AutoConfig.from_pretrained(options.model)
    if getattr(config, "is_encoder_decoder", False):
        raise SystemExit(
            "capture: an encoder-decoder model needs pairs of texts, and is not supported"
        )
    generates = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    kind = transformers.AutoModelForCausalLM if generates else transformers.AutoModel
    model = kind.from_pretrained(options.model, dtype=options.dtype).to(options.device).eval()
    if hasattr(model, "set_experts_implementation"):
        model.set_experts_implementation("eager")  # The others hide each expert's product.
    return model


def chunks_of(options: argparse.Namespace) -> list[list[int]]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    text = options.text.read_text(encoding="utf-8")
    tokens = tokenizer(text, add_special_tokens=False, verbose=False).input_ids
    start = [token for token in tokenizer("").input_ids[:1] if token == tokenizer.bos_token_id]
    step = max(options.context - len(start), 1)
    return [start + tokens[at : at + step] for at in range(0, len(tokens), step)][: options.chunks]


def save(tensors: Tensors, path: Path | None, kind: str) -> None:
    if path is None:
        return
    if not tensors:
        sys.exit(f"capture: the model gave nothing to write to {path}")
    save_file(tensors, path, {f"quantscope.{kind}": "1"})
    print(f"{path}: {len(tensors)} tensors, {path.stat().st_size / 2**20:.1f} MiB")


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", help="a model folder, or org/name on the Hugging Face hub")
    add("text", type=Path, help="a UTF-8 file of text like that which the model will see")
    add("--imatrix", type=Path, metavar="FILE", help="write the importance matrix")
    add("--activations", type=Path, metavar="FILE", help="write sample inputs of each layer")
    add("--keys-values", type=Path, metavar="FILE", help="write what the KV cache holds")
    add("--context", type=count, default=512, help="tokens in a chunk (512)")
    add("--chunks", type=count, default=64, help="the most chunks to take importance from (64)")
    add("--sample-chunks", type=count, default=2, help="chunks that the other two files keep (2)")
    add("--dtype", default="auto", choices=["auto", "float32", "float16", "bfloat16"])
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    add("--force", action="store_true", help="replace existing files")
    options = parser.parse_args()

    outputs = [path for path in (options.imatrix, options.activations, options.keys_values) if path]
    if not outputs or len({path.resolve() for path in outputs}) < len(outputs):
        parser.error("give --imatrix, --activations or --keys-values, each with a file of its own")
    inputs = [
        Path(options.text),
        *Path(options.model).glob("*model*"),
        Path(options.model, "config.json"),
    ]
    for path in outputs:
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
    chunks = chunks_of(options)
    if not chunks:
        sys.exit(f"capture: {options.text} has no text")
    model = load_model(options)
    longest = getattr(model.config, "max_position_embeddings", None)
    if longest and len(chunks[0]) > longest:
        sys.exit(f"capture: the model takes {longest} tokens at most; lower --context")

    recorder = Recorder(model)
    cached = defaultdict(list)
    for number, chunk in enumerate(chunks):
        print(f"chunk {number + 1} of {len(chunks)}", file=sys.stderr)
        sampled = number < options.sample_chunks
        recorder.keeps_samples = sampled and options.activations is not None
        caches = sampled and options.keys_values is not None
        with torch.no_grad(), recorder:
            output = model(torch.tensor([chunk], device=options.device), use_cache=caches)
        for name, held in keys_and_values_of(output).items():
            cached[name].append(held)

    save(importance_of(recorder.layers), options.imatrix, "imatrix")
    save(activations_of(recorder.layers), options.activations, "activations")
    joined = {name: torch.cat(parts).contiguous() for name, parts in cached.items()}
    save(joined, options.keys_values, "keys_values")


if __name__ == "__main__":
    try:
        capture(parse_options())
    except (OSError, UnicodeDecodeError) as error:
        sys.exit(f"capture: {error}")
