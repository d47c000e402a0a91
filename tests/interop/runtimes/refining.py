"""What the checks of error feedback share: a model, its calibration, and contests of GGUF files."""

import os
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import llama_cpp
from bench import SMOLLM2, Bench, Table
from llama_cpp import Estimate
from texts import evaluation_text

SMALL = SMOLLM2
MEDIUM = "HuggingFaceTB/SmolLM2-360M-Instruct"
LARGE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"  # Choose no constant by it.
TOKENS, QUICK_TOKENS = 131_072, 16_384


@contextmanager
def stopwatch():
    """Gives a dictionary that has the `seconds` afterwards."""
    started, reading = time.monotonic(), {}
    yield reading
    reading["seconds"] = time.monotonic() - started


@contextmanager
def empty_cache(bench):
    """So that a time includes all refining."""
    with (
        tempfile.TemporaryDirectory(dir=bench.scratch) as cache,
        mock.patch.dict(os.environ, XDG_CACHE_HOME=cache),
    ):
        yield


@dataclass
class Subject:
    """A model. Each of its files is made when it is first needed, and kept."""

    bench: Bench
    repository: str

    @property
    def name(self):
        return self.repository.split("/")[1]

    @property
    def folder(self):
        return self.bench.model(self.repository)

    def calibrate(self):
        """On text that the model writes. Gives the seconds that it took."""

        def measure():
            files = [self.bench.kept(f"{self.name}/{n}") for n in ("calibration", "imatrix.gguf")]
            options = ["-o", files[0], "--save-imatrix", files[1], "--force"]
            tokens = QUICK_TOKENS if self.bench.quick else TOKENS
            with stopwatch() as reading:
                self.bench.cli("calibrate", self.folder, *options, "--tokens", tokens)
            return reading

        return self.bench.keep_figures(f"{self.name}/calibration.json", measure)["seconds"]

    def calibration(self):
        self.calibrate()
        return self.bench.kept(f"{self.name}/calibration")

    def imatrix(self):
        """The importance from the calibration's own run."""
        return self.calibration().with_name("imatrix.gguf")

    def f16(self):
        def make(path):
            options = "--scheme", "f16", "--force", "--no-trial"
            self.bench.cli("export", self.folder, "-o", path, *options)

        return self.bench.keep(f"{self.name}/f16.gguf", make)

    def logits(self):
        def make(path):
            text = evaluation_text(self.bench)
            llama_cpp.save_logits(self.bench, self.f16(), text, llama_cpp.CHUNKS, path)

        return self.bench.keep(f"{self.name}/logits", make)

    def judge(self, gguf):
        """The size of a file, and its KL by llama-perplexity. The file is removed."""
        kl = llama_cpp.kl_divergence(self.bench, gguf, self.logits())
        figures = {"bytes": gguf.stat().st_size, "kl": kl.mean, "kl_error": kl.error}
        gguf.unlink()
        return figures

    def by_llama_quantize(self, preset):
        def measure():
            self.logits()  # Another run may be calibrating meanwhile.
            options = "theirs.gguf", preset, "--imatrix", self.imatrix()
            source = self.f16()
            with stopwatch() as reading:
                gguf = llama_cpp.quantize(self.bench, source, *options)
            return self.judge(gguf) | reading

        return self.bench.keep_figures(f"{self.name}/llama-quantize-{preset}.json", measure)

    def refined(self, preset, *options):
        options = "--recipe", preset, "--calibration", self.calibration(), *options
        with empty_cache(self.bench), stopwatch() as reading:
            gguf = self.bench.export(self.folder, "ours.gguf", "--rounding", "feedback", *options)
        return self.judge(gguf) | reading

    def planned(self, preset):
        """Planned for the size of llama-quantize's file, and refined."""
        recipe = self.bench.scratch / "plan.json"
        size = self.by_llama_quantize(preset)["bytes"]
        options = "--size", size, "--target", "gguf", "--calibration", self.calibration()
        with empty_cache(self.bench), stopwatch() as reading:
            self.bench.cli("plan", self.folder, "-o", recipe, "--force", *options)
            options = "--recipe", recipe, "--rounding", "feedback"
            gguf = self.bench.export(self.folder, "ours.gguf", *options)
        return self.judge(gguf) | reading


def kl_of(figures):
    return f"{Estimate(figures['kl'], figures['kl_error']):.4f}"


def gguf_table():
    columns = ["Model", "Preset", "Method", "Bytes", "KL", "Lower by", "Target", "Seconds"]
    return Table("Mean KL divergence beside llama-quantize", columns)


def contest(table, subject, preset, methods):
    """Adds the rows of the cases METHOD-PRESET that are wanted, below that of llama-quantize.

    `methods` has, by name, a function from the preset to our figures and the least gain or None.
    """
    wanted = [name for name in methods if subject.bench.wants(f"{name}-{preset}")]
    if not wanted and not subject.bench.wants(f"llama-quantize-{preset}"):
        return
    ours = {name: methods[name][0](preset) for name in wanted}
    theirs = subject.by_llama_quantize(preset)

    def add(name, figures, gain="", target="", passed=None):
        cells = subject.name, preset, name, f"{figures['bytes']:,}", kl_of(figures), gain, target
        seconds = f"{subject.calibrate():.0f} + {figures['seconds']:.0f}"
        table.add(*cells, seconds, passed=passed)

    add("llama-quantize", theirs)
    for name, figures in ours.items():
        gain, least = 1 - figures["kl"] / theirs["kl"], methods[name][1]
        if least is None:
            add(name, figures, f"{gain:.0%}")
        else:
            fits = figures["bytes"] <= 1.001 * theirs["bytes"]  # The headers differ a little.
            add(name, figures, f"{gain:.0%}", f"{least:.0%}", fits and gain >= least)
