"""Times whole commands on many tensors and many rules, and an export beside libggml's encoder."""

import ctypes
import json
import math
import statistics
import time
from pathlib import Path

import numpy as np
from make_model import llama_shapes, write_weights
from workloads import among_inputs, chosen, expert_shapes, parser_for, succeed

REPEATS = 3


def report(title, program, command):
    endings = [succeed(program, command) for _ in range(REPEATS)]
    cpu = statistics.median(ending.cpu_seconds for ending in endings)
    clock = statistics.median(ending.seconds for ending in endings)
    print(f"{title}: {cpu:.2f} s of CPU time, {clock:.2f} s by the clock", flush=True)
    return cpu


def time_rules(options):
    forms = {"layers.L.mlp.experts.E.*": "model.layers.{}.mlp.experts.{}.*"}
    forms |= {"*.L.*.E.*": "*.{}.*.{}.*"}
    for tensors, count in ((15_000, 4_960), (30_000, 9_920)):
        write_weights(Path("rules.safetensors"), expert_shapes(tensors, (32, 32)))
        command = "analyze rules.safetensors --recipe rules.json"
        for title, form in {"none": None, **forms}.items():
            matches = [form.format(*divmod(i, 160)) for i in range(count if form else 0)]
            rules = [{"match": match, "scheme": "int8"} for match in matches]
            recipe = {"version": 1, "default": "int4", "all": True, "rules": rules}
            Path("rules.json").write_text(json.dumps(recipe))
            report(f"{tensors} tensors, {len(rules)} rules ({title})", options.program, command)


def time_container(options):
    report("opening a container of 30000 tensors", options.program, "info many.h5")


def libggml_seconds(library, weights):
    """For its encoder alone, from the rate on 2^22 floats in memory."""
    q6_k, rows, columns = 14, 2048, 2048
    values = np.random.default_rng(1).standard_normal((rows, columns), np.float32)
    packed = np.empty(values.size, np.uint8)
    encode = ctypes.CDLL(library).ggml_quantize_chunk
    encode.argtypes = [ctypes.c_int, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 3, ctypes.c_void_p]
    seconds = []
    for _ in range(REPEATS):
        start = time.thread_time()
        encode(q6_k, values.ctypes.data, packed.ctypes.data, 0, rows, columns, None)
        seconds.append(time.thread_time() - start)
    return statistics.median(seconds) * weights / values.size


def time_q6_k(options):
    command = "export wide --scheme q6_k --threads 1 -o wide.gguf --force"
    ours = report("export as q6_k on one thread", options.program, command)
    Path("wide.gguf").unlink()
    if options.libggml:
        weights = sum(map(math.prod, llama_shapes(2, 2, words=512).values()))
        theirs = libggml_seconds(options.libggml, weights)
        print(f"libggml's encoder alone: {theirs:.2f} s, or {theirs / ours:.1f} times as long")


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--libggml", type=lambda path: Path(path).resolve())
    options = parser.parse_args()
    cases = {"rules": time_rules, "container": time_container, "q6_k": time_q6_k}
    with among_inputs(options):
        for case in chosen(cases, options).values():
            case(options)


if __name__ == "__main__":
    main()
