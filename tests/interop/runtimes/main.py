"""Loads Quantscope's exports in the real runtimes and prints the results as Markdown tables.

Start it with `./run interop [CHECK...]`, which installs the runtimes.

To add a check, add a file check_NAME.py with a function `run(bench)` that yields Tables. It fails
if one of their rows does, or if it raises.
"""

import argparse
import importlib
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

from bench import HOME, Bench


def check_names():
    files = Path(__file__).parent.glob("check_*.py")
    return sorted(file.stem.removeprefix("check_") for file in files)


def passes(name, arguments):
    started = time.monotonic()
    verdicts = []
    try:
        with tempfile.TemporaryDirectory(prefix=f"{name}-", dir=HOME) as scratch:
            check = importlib.import_module(f"check_{name}")
            narrowed = arguments.quick, arguments.models, arguments.cases
            bench = Bench(Path(scratch), arguments.threads, *narrowed, arguments.keep)
            for table in check.run(bench):
                print(table.markdown(), flush=True)
                verdicts.append(table.passed)
    except Exception:
        traceback.print_exc()
        verdicts.append(False)
    passed = bool(verdicts) and all(verdicts)
    seconds = time.monotonic() - started
    print(f"{name}: {'passed' if passed else 'FAILED'} in {seconds:.0f} s", file=sys.stderr)
    return passed


def main():
    known = check_names()
    parser = argparse.ArgumentParser(prog="./run interop", description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"of: {', '.join(known)}")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--quick", action="store_true", help="try only a few of the families")
    group = parser.add_argument_group("checks of error feedback")
    parts = {"nargs": "+", "default": (), "metavar": "PART"}
    group.add_argument("--models", **parts, help="only those with such a name, as 135M")
    group.add_argument("--cases", **parts, help="only those with such a name, as Q4_K_M")
    group.add_argument(
        "--keep",
        type=Path,
        metavar="FOLDER",
        help="keep calibrations and the peers' results there, and use those that it holds",
    )
    arguments = parser.parse_args()
    for name in set(arguments.checks) - set(known):
        parser.error(f"there is no check {name}; the checks are {', '.join(known)}")

    # The libraries read these when they are imported, and the programs inherit them.
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = str(arguments.threads)
    os.environ.setdefault("QUANTSCOPE_PYTHON", sys.executable)
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("KERAS_BACKEND", "torch")

    HOME.mkdir(exist_ok=True)
    # These download gigabytes, so they run only when named.
    large = (
        "lattice",
        "planner_large",
        "planner_measured",
        "refine",
        "refine_peers",
        "trellis",
        "vllm",
    )
    usual = [name for name in known if name not in large]
    failed = [name for name in arguments.checks or usual if not passes(name, arguments)]
    if failed:
        sys.exit(f"interop: failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
