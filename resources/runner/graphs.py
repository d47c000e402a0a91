"""Runs two ONNX models on the user's samples in ONNX Runtime, and compares their outputs."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from channel import Channel, Refusal, first_line

FATAL_ONLY = 4
NUMPY_TYPES = {"float": "float32", "double": "float64", "string": "str"}


@dataclass
class Sums:
    """Of one output, over all samples."""

    signal: float = 0
    error: float = 0
    energy: float = 0  # Of the quantized model's values.
    largest: float = 0

    def add(self, original: Any, quantized: Any) -> None:
        # A mask's infinities are no error where both models have them.
        counted = np.isfinite(original) | ((original != quantized) & ~np.isnan(original))
        original, quantized = (one[counted].astype(np.float64) for one in (original, quantized))
        difference = quantized - original
        self.signal += float(original @ original)
        self.error += float(difference @ difference)
        self.energy += float(quantized @ quantized)
        self.largest = float(np.abs(difference).max(initial=self.largest))

    def figures(self) -> dict[str, float]:
        if not math.isfinite(self.signal + self.error + self.energy):
            return {}
        figures = {"largest": self.largest}
        if self.signal > 0:
            figures["relative"] = math.sqrt(self.error / self.signal)
        if self.signal > 0 and self.energy > 0:
            product = (self.signal + self.energy - self.error) / 2
            figures["cosine"] = min(product / math.sqrt(self.signal) / math.sqrt(self.energy), 1)
        return figures


def session_of(model: str | bytes, subject: str, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = FATAL_ONLY
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its exceptions have no base of their own.
        raise Refusal(subject, f"ONNX Runtime cannot load it: {first_line(error)}") from error


def feed_of(sample: Path, session: Any) -> dict[str, Any]:
    """The arrays that the graph takes, in its own types."""
    try:
        with np.load(sample, allow_pickle=False) as archive:
            arrays = dict(archive)
    except Exception as error:
        raise Refusal("text", f"{sample.name} is not a .npz file of plain arrays") from error
    feed = {}
    for wanted in session.get_inputs():
        if wanted.name not in arrays:
            names = ", ".join(one.name for one in session.get_inputs())
            raise Refusal("text", f"{sample.name} lacks {wanted.name}; the graph takes {names}")
        element = wanted.type.removeprefix("tensor(").removesuffix(")")
        given = arrays[wanted.name]
        try:
            feed[wanted.name] = given.astype(NUMPY_TYPES.get(element, element), casting="same_kind")
        except TypeError as error:
            cause = f"{sample.name} has {wanted.name} as {given.dtype}, not as {wanted.type}"
            raise Refusal("text", cause) from error
    return feed


def outputs_of(session: Any, feed: dict[str, Any], subject: str, sample: Path) -> dict[str, Any]:
    try:
        values = session.run(None, feed)
    except Exception as error:
        cause = " ".join(str(error).split())
        raise Refusal(subject, f"ONNX Runtime fails on {sample.name}: {cause}") from error
    return {output.name: one for output, one in zip(session.get_outputs(), values, strict=True)}


def compare(
    channel: Channel, path: str, other: str, is_copy: bool, folder: str, threads: int
) -> None:
    """`folder` is one .npz file or holds several. A copy has no name, so it is read whole."""
    place = Path(folder)
    samples = sorted(place.glob("*.npz")) if place.is_dir() else [place]
    if not samples:
        raise Refusal("text", "holds no .npz file with the graph's inputs")
    original = session_of(path, "model", threads)
    quantized = session_of(Path(other).read_bytes() if is_copy else other, "weights", threads)

    sums = {output.name: Sums() for output in original.get_outputs()}
    skipped = {}
    for done, sample in enumerate(samples, 1):
        feed = feed_of(sample, original)
        expected = outputs_of(original, feed, "text", sample)
        found = outputs_of(quantized, feed, "weights", sample)
        for name, values in expected.items():
            if not isinstance(values, np.ndarray) or values.dtype.kind != "f":
                skipped[name] = "not floating point"
            elif getattr(found.get(name), "shape", None) != values.shape:
                skipped[name] = "missing or of another shape in the quantized model"
            else:
                sums[name].add(values, found[name])
        channel.progress(done / len(samples))
        channel.check()

    for name, own in sums.items():
        figures = {} if name in skipped else own.figures()
        note = "" if figures else skipped.get(name, "NaN or infinite in only one of the models")
        channel.send(output=name, note=note, samples=len(samples), **figures)
