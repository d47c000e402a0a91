"""Runs each command under rising caps on its memory, and counts the ways in which it ends."""

import os
import resource
import signal
from collections import defaultdict
from functools import partial
from pathlib import Path

from workloads import Run, among_inputs, chosen, parser_for, start_afresh

RUNNER = "--text text.txt --tokens 256 --context 128"
CASES = {
    "info": "info many.safetensors",
    "info of a container": "info many.h5",
    "analyze": "analyze narrow --scheme q4_k --json",
    "bytes": "bytes narrow lm_head.weight",
    "export as gguf": "export narrow --recipe Q4_K_M -o out/narrow.gguf",
    "export as a container": "export narrow --scheme iq3_s -o out/narrow.h5",
    "export as a folder": "export narrow --scheme nf4 --format bitsandbytes -o out/narrow",
    "decode": "decode narrow.h5 -o out/narrow.safetensors",
    "compare": "compare narrow narrow.h5",
    "plan": "plan narrow --bits 4 --target gguf -o out/plan.json",
    "publish": "publish narrow --no-run --presets Q4_K_M,Q8_0 -o out/published",
    "kv-cache": "kv-cache narrow",
    "report": "report narrow -o out/report.html",
    "runner, evaluating": f"evaluate narrow {RUNNER}",
    "runner, refining": "analyze narrow --calibration narrow.calibration --rounding feedback",
}
LIMITS = {"-v": resource.RLIMIT_AS, "-d": resource.RLIMIT_DATA}
PATIENCE = 120
NOT_LOADED = 127


def outcome_under(program, command, limit, mebibytes):
    start_afresh()
    run = Run(program, command, partial(resource.setrlimit, limit, (mebibytes << 20,) * 2))
    if not run.ends_within(PATIENCE):
        os.kill(run.process.pid, signal.SIGKILL)
    ending = run.finish()
    if ending.status == 0:
        return "done"
    if ending.status == NOT_LOADED:
        return "the system cannot load it"
    if ending.status == 1 and "memory" in ending.message and "damaged" not in ending.message:
        return "WRONG: left a part" if any(Path("out").rglob("*.partial")) else "says so"
    return f"WRONG: status {ending.status}: {ending.message[-160:]!r}"


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--step", type=float, default=1.1, help="from one cap to the next")
    parser.add_argument("--successes", type=int, default=8, help="after which the caps stop rising")
    options = parser.parse_args()
    wrong = False
    with among_inputs(options):
        Path("text.txt").write_text(Path(__file__).read_text())
        cases = chosen(CASES, options)
        if "runner, refining" in cases and not Path("narrow.calibration").exists():
            Run(options.program, f"calibrate narrow {RUNNER} -o narrow.calibration").finish()
        for name, command in cases.items():
            for flag, limit in LIMITS.items():
                caps, cap = defaultdict(list), 4 if flag == "-d" else 32
                while len(caps.get("done", ())) < options.successes and cap < 2**15:
                    caps[outcome_under(options.program, command, limit, cap)].append(cap)
                    cap = max(cap + 1, int(cap * options.step))
                print(f"{name}, ulimit {flag}:")
                for outcome, sizes in caps.items():
                    print(
                        f"  {len(sizes)} from {sizes[0]} to {sizes[-1]} MiB: {outcome}", flush=True
                    )
                    wrong |= outcome.startswith("WRONG")
    raise SystemExit(wrong)


if __name__ == "__main__":
    main()
