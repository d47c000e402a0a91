"""GPTQ, AWQ, MLX and compressed-tensors folders in their libraries, and theirs in Quantscope.

GPTQModel patches transformers as it is imported, so the work is done in another process.
"""

import pickle
import sys
from pathlib import Path

from bench import PEERS, execute


def run(bench):
    tables = bench.scratch / "tables.pickle"
    tables.write_bytes(pickle.dumps(bench))
    packages = f"PYTHONPATH={PEERS / 'exl3'}:{PEERS / 'int_folders'}"
    workers = f"GPTQMODEL_CPU_WORKERS={max(2, bench.threads)}"  # It cannot start with one.
    script = Path(__file__).with_name("int_folders.py")
    execute("env", packages, workers, sys.executable, script, tables)
    yield from pickle.loads(tables.read_bytes())
