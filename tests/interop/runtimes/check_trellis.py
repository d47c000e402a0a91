"""Refined trellis3 beside the refined scalar schemes of no more bytes. It wants a GPU.

Every scheme gets the same layers, and the embedding is kept. The cases are the efforts, `normal`
and `high`; the second runs only if it is named.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench import Table
from refining import MEDIUM, Subject, empty_cache, kl_of, stopwatch

TRELLIS = "trellis3"
SCALARS = "int3:b64", "kbit3", "kbit3:fit", "nf3:b32:nested"
LEAST_GAIN = 0.35
TOKENS = 8192


def measure(subject, effort, scheme):
    bench = subject.bench
    recipe = bench.scratch / f"{scheme}.json"
    rules = [{"match": "*embed_tokens*", "scheme": "keep"}]
    recipe.write_text(json.dumps({"version": 1, "default": scheme, "rules": rules}))
    options = ["--recipe", recipe, "--calibration", subject.calibration(), "--effort", effort]
    with stopwatch() as reading:
        results = bench.cli("evaluate", subject.folder, *options, "--tokens", TOKENS)
    return results["quality"] | results["total"] | reading


def compare(table, subject, effort):
    schemes = [TRELLIS, *SCALARS]
    # Each may use all threads, since the trellis has most of the work.
    with empty_cache(subject.bench), ThreadPoolExecutor(subject.bench.threads) as pool:
        figures = list(pool.map(partial(measure, subject, effort), schemes))
    ours = figures[0]
    for scheme, own in zip(schemes, figures, strict=True):
        cells = subject.name, effort, scheme, f"{own['bytes']:,}", kl_of(own)
        if own is ours:
            table.add(*cells, "", f"{own['seconds']:.0f}", passed=own["fallback_tensors"] == 0)
            continue
        gain = 1 - ours["kl"] / own["kl"]
        passed = own["bytes"] <= ours["bytes"] and gain >= LEAST_GAIN
        table.add(*cells, f"{gain:.0%}", f"{own['seconds']:.0f}", passed=passed)


def run(bench):
    columns = ["Model", "Effort", "Scheme", "Bytes", "KL", "The trellis is lower by", "Seconds"]
    table = Table(f"Mean KL divergence at three bits; the target is {LEAST_GAIN:.0%}", columns)
    subject = Subject(bench, MEDIUM)
    subject.calibrate()
    for effort in ("normal", "high") if bench.cases else ("normal",):
        if bench.wants(effort):
            compare(table, subject, effort)
    yield table
