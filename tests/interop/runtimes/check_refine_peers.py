"""Refined 4-bit folders beside AutoRound's defaults and llm-compressor's GPTQ, by transformers.

All are calibrated on the very tokens that the model wrote for our calibration. Our time includes
writing them. The cases are named as `autoround-32`, `gptq-64`, `normal-32` and `high-64`.
"""

import json
import sys
from pathlib import Path

from bench import PEERS, Table, execute
from refining import MEDIUM, SMALL, Subject, empty_cache, kl_of, stopwatch
from texts import evaluation_text

GROUPS = 32, 64
LEAST_GAINS = {
    "normal": {"autoround": 0.0, "gptq": 0.2},
    "high": {"autoround": 0.1, "gptq": 0.2},
}
LEAST_SPEEDUP = 10  # Of the normal effort over AutoRound.


def by_peer(subject, peer, group):
    """None if the case is neither wanted nor kept."""

    def measure():
        python = PEERS / "quantizers/bin/python"
        worker = Path(__file__).with_name("quantizer_worker.py")
        words = peer, subject.folder, subject.calibration(), group, evaluation_text(subject.bench)
        done = execute(python if python.exists() else sys.executable, "-B", worker, *words)
        return json.loads(done.stdout.splitlines()[-1])

    name = f"{subject.name}/{peer}-{group}.json"
    if subject.bench.wants(f"{peer}-{group}") or subject.bench.kept(name).exists():
        return subject.bench.keep_figures(name, measure)
    return None


def by_us(subject, effort, group):
    bench = subject.bench
    options = ["--format", "compressed-tensors", "--scheme", f"int4:b{group}", "--effort", effort]
    options += ["--calibration", subject.calibration(), "--rounding", "feedback"]
    with empty_cache(bench), stopwatch() as reading:
        folder = bench.export(subject.folder, "ours", *options)

    import folder_judge  # PyTorch takes seconds to load, and the peers' cases need none here.

    model = folder_judge.decoded(folder, subject.folder)
    figures = folder_judge.judge(model, subject.folder, evaluation_text(bench), group)
    return figures | {"seconds": subject.calibrate() + reading["seconds"]}


def add_verdicts(table, labels, effort, ours, peer, theirs):
    labels = *labels, effort, peer
    gain, least = 1 - ours["kl"] / theirs["kl"], LEAST_GAINS[effort][peer]
    alike = ours["matrices"] == theirs["matrices"]
    table.add(*labels, f"{gain:.0%} lower KL", f"{least:.0%}", passed=alike and gain >= least)
    if (effort, peer) == ("normal", "autoround"):
        speedup = theirs["seconds"] / ours["seconds"]
        cells = f"{speedup:.1f} times as fast", LEAST_SPEEDUP
        table.add(*labels, *cells, passed=speedup >= LEAST_SPEEDUP)


def compare(subject, group, results, verdicts):
    efforts = [effort for effort in LEAST_GAINS if subject.bench.wants(f"{effort}-{group}")]
    ours = {effort: by_us(subject, effort, group) for effort in efforts}
    peers = {peer: by_peer(subject, peer, group) for peer in ("autoround", "gptq")}
    peers = {peer: figures for peer, figures in peers.items() if figures}
    for method, figures in (peers | ours).items():
        cells = figures["matrices"], figures["levels"], kl_of(figures), f"{figures['seconds']:.0f}"
        results.add(subject.name, group, method, *cells, passed=0 < figures["levels"] <= 16)
    for effort, own in ours.items():
        for peer, theirs in peers.items():
            add_verdicts(verdicts, (subject.name, group), effort, own, peer, theirs)


def run(bench):
    columns = ["Model", "Group", "Method", "Matrices", "Levels", "KL", "Seconds"]
    results = Table("Mean KL divergence of 4-bit integers", columns)
    verdicts = Table("Beside the peers", ["Model", "Group", "Effort", "Peer", "Ours is", "Target"])
    for repository in bench.chosen([SMALL, MEDIUM]):
        for group in GROUPS[: 1 if bench.quick else None]:
            compare(Subject(bench, repository), group, results, verdicts)
    yield results
    if verdicts.rows:
        yield verdicts
