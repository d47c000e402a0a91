"""Q4_K_M from file to file on the CPU, beside llama-quantize with as many threads.

The clock is only reported, as it depends on the disk and on what else runs.
"""

import resource
import statistics
import time

import llama_cpp
from bench import GPT2, SMOLLM2, Table
from texts import calibration_text

PRESET = "Q4_K_M"
ROUNDS = 3


def seconds_for(write):
    """By the clock, and of processor time."""

    def now():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), usage.ru_utime + usage.ru_stime

    before = now()
    file = write()
    after = now()
    file.unlink()
    return after[0] - before[0], after[1] - before[1]


def race(bench, f16, options):
    """Their median seconds and ours, of each kind. The two take turns."""
    writers = [
        lambda: llama_cpp.quantize(bench, f16, "theirs.gguf", PRESET, *options),
        lambda: bench.export(f16, "ours.gguf", "--recipe", PRESET, "--backend", "cpu", *options),
    ]
    rounds = [[seconds_for(write) for write in writers] for _ in range(ROUNDS)]
    return [
        [statistics.median(times[writer][kind] for times in rounds) for writer in (0, 1)]
        for kind in (0, 1)
    ]


def run(bench):
    figures = ["llama-quantize", "Ours", "Times as fast"]
    columns = ["Model", "Importance", *figures, *(f"{name}, CPU time" for name in figures)]
    table = Table(f"{PRESET} from an F16 GGUF, --threads {bench.threads}", columns)
    for repository in (SMOLLM2, GPT2):
        f16 = bench.export(bench.model(repository), "f16.gguf", "--scheme", "f16")
        imatrix = llama_cpp.imatrix(bench, f16, "imatrix.gguf", calibration_text(bench), chunks=1)
        for importance, options in {"no": [], "yes": ["--imatrix", imatrix]}.items():
            clock, processor = race(bench, f16, options)
            cells = [
                cell
                for theirs, ours in (clock, processor)
                for cell in (f"{theirs:.2f} s", f"{ours:.2f} s", f"{theirs / ours:.1f}")
            ]
            table.add(repository.split("/")[1], importance, *cells, passed=None)
    yield table
