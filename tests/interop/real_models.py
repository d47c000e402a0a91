"""Takes real models through open, analyze, export, reopen and decode, and checks them with NumPy.

Usage: python3 tests/interop/real_models.py MODEL_FOLDER... [--scheme S]... [--backend B]
It runs build/bin/quantscope-cli, or $QUANTSCOPE_CLI.
"""

import argparse
import math
import tempfile
from pathlib import Path

from round_trip import round_trip


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--scheme", action="append", help="default: int4 and kbit4")
    parser.add_argument("--extension", action="append", choices=[".safetensors", ".h5"])
    parser.add_argument("--backend", default="auto")
    arguments = parser.parse_args()

    for model in arguments.models:
        print(model)
        for scheme in arguments.scheme or ["int4", "kbit4"]:
            for extension in arguments.extension or [".safetensors", ".h5"]:
                options = ["--scheme", scheme, "--backend", arguments.backend]
                with tempfile.TemporaryDirectory() as folder:
                    outcome = round_trip(model, options, Path(folder) / f"export{extension}")
                print(
                    f"  {scheme} {extension}: {outcome.file_bytes} bytes,"
                    f" {outcome.quantized} tensors quantized, SQNR {outcome.shown_db:.4f} dB,"
                    f" NumPy {10 * math.log10(outcome.signal / outcome.noise):.4f} dB,"
                    f" largest gap in a tensor {outcome.largest_gap_db:.1e} dB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
