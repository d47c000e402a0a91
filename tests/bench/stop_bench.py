"""Presses Ctrl-C at many moments of each command, and times how long it takes to end."""

import os
import signal
import sys
import time
from contextlib import closing
from pathlib import Path

from workloads import Run, among_inputs, chosen, in_working_folder, parser_for, start_afresh

sys.path.append(str(Path(__file__).resolve().parents[1] / "interop"))
from mock_hub import NAME, MockHub

RUNNER = "--text text.txt --tokens 256 --context 128"
CASES = {
    "opening a container": "info many.h5",
    "many tensors": "export many.safetensors --all -o out/many.h5",
    "decoding": "decode many.h5 -o out/many.safetensors",
    "searching": "export wide --recipe Q4_K_M -o out/wide.gguf",
    "a folder": "export wide --scheme nvfp4 --format compressed-tensors -o out/wide",
    "lattices": "export wide --scheme iq2_xs -o out/wide.h5",
    "trellis": "export wide --scheme trellis3 -o out/wide.h5",
    "fitting": "analyze wide --scheme kbit4:fit",
    "planning": "plan wide --bits 4 --target gguf -o out/plan.json",
    "report": "report many.safetensors --all -o out/report.html",
    "publishing": "publish wide --no-run --presets Q4_K_M,Q8_0 -o out/published",
    "runner": f"evaluate wide --scheme int4 {RUNNER}",
    "refining": "export wide --scheme q4_k --calibration wide.calibration -o out/wide.gguf",
}
LARGE_CASES = {
    "first analysis": "analyze large",
    "lattices": "analyze large --scheme iq1_m",
    "trellis": "export large --scheme trellis3 -o out/large.h5",
    "planning": "plan large --bits 4.5 --target gguf --no-run -o out/plan.json",
    "a folder": "export large --scheme nf4 --format bitsandbytes --no-trial -o out/large",
    "exporting": "export large --recipe Q4_K_M -o out/large.gguf",
}
DOWNLOADS = {
    "download": lambda request, data: request.stall(data, len(data) - 1),
    "download from a silent server": lambda request, _: request.rfile.read(),
    "download from a busy server": lambda request, _: request.answer(429, Retry_After=30),
}
PATIENCE = 10


def cpu_seconds_of(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:13])) / os.sysconf("SC_CLK_TCK")


def interrupt(program, command, delay):
    """The seconds to the end, and the CPU time in them. None if the command was done before."""
    start_afresh()
    run = Run(program, command, lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    if run.ends_within(delay):
        if (ending := run.finish()).status != 0:
            print(f"  failed: {ending.message}")
        return None
    before, start = cpu_seconds_of(run.process), time.monotonic()
    os.kill(run.process.pid, signal.SIGINT)
    if not run.ends_within(PATIENCE):
        os.kill(run.process.pid, signal.SIGKILL)
    seconds, cpu_seconds = time.monotonic() - start, cpu_seconds_of(run.process) - before
    run.finish()
    for path in Path("out").rglob("*.partial"):
        print(f"  left behind after {delay:.1f} s: {path}")
    return seconds, cpu_seconds, delay


def time_stops(name, command, options):
    stops, delay = [], options.start
    while delay <= options.until and (stop := interrupt(options.program, command, delay)):
        stops.append(stop)
        delay *= options.step
    seconds, cpu_seconds, delay = max(stops, default=(0, 0, 0))
    print(
        f"{name}: the slowest of {len(stops)} stops came after {delay:.1f} s, and took "
        f"{seconds:.2f} s ({cpu_seconds:.2f} s of CPU time)",
        flush=True,
    )


def time_large_model(options):
    model = options.model.resolve()
    with in_working_folder(options):
        Path("large").unlink(missing_ok=True)
        Path("large").symlink_to(model)
        for name, command in chosen(LARGE_CASES, options).items():
            time_stops(name, command, options)


def time_downloads(options):
    """From a server on this machine, which never ends its answer."""
    options.until = min(options.until, 2)
    with closing(MockHub({"model.safetensors": bytes(1 << 28)})) as hub:
        os.environ |= {"HF_ENDPOINT": hub.endpoint, "HF_HOME": str(Path("out/hub").resolve())}
        os.environ["HF_HUB_CACHE"] = os.environ["HF_HOME"]
        for name, fault in chosen(DOWNLOADS, options).items():
            hub.faults["model.safetensors"] = [fault] * 1000
            time_stops(name, f"info {NAME} --download", options)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--model", type=Path, help="a large one to use instead, on a GPU if any")
    parser.add_argument("--start", type=float, default=0.1, help="the first moment, in seconds")
    parser.add_argument("--until", type=float, default=60, help="the latest moment")
    parser.add_argument("--step", type=float, default=1.5, help="from one moment to the next")
    options = parser.parse_args()
    if options.model:
        return time_large_model(options)
    with among_inputs(options):
        Path("text.txt").write_text(Path(__file__).read_text())
        cases = chosen(CASES, options)
        if "refining" in cases and not Path("wide.calibration").exists():
            Run(options.program, f"calibrate wide {RUNNER} -o wide.calibration").finish()
        for name, command in cases.items():
            time_stops(name, command, options)
        if chosen(DOWNLOADS, options):
            time_downloads(options)


if __name__ == "__main__":
    main()
