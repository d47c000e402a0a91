"""Inputs for the benchmarks that run quantscope-cli as a user does, and a way to run it."""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from make_model import llama_shapes, write_description, write_weights

PROGRAM = Path(__file__).resolve().parents[2] / "build/bin/quantscope-cli"


def parser_for(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--program", type=Path, default=PROGRAM)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the inputs for later runs")
    parser.add_argument("cases", nargs="*", help="only those whose names contain one of these")
    return parser


def chosen(cases, options):
    wanted = options.cases or [""]
    return {name: case for name, case in cases.items() if any(word in name for word in wanted)}


@dataclass
class Ending:
    status: int
    message: str
    seconds: float
    cpu_seconds: float


class Run:
    """One command, in the working folder."""

    def __init__(self, program, command, prepare=None):
        self.errors = Path("errors.txt")
        self.start = time.monotonic()
        with self.errors.open("wb") as errors:
            self.process = subprocess.Popen(
                [program, *command.split()],
                stdout=subprocess.DEVNULL,
                stderr=errors,
                preexec_fn=prepare,
            )

    def ends_within(self, seconds):
        deadline = time.monotonic() + seconds
        while not os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.005)
        return True

    def finish(self):
        _, status, usage = os.wait4(self.process.pid, 0)
        self.process.returncode = os.waitstatus_to_exitcode(status)
        return Ending(
            self.process.returncode,
            self.errors.read_text(errors="replace").strip(),
            time.monotonic() - self.start,
            usage.ru_utime + usage.ru_stime,
        )


def succeed(program, command):
    ending = Run(program, command).finish()
    if ending.status != 0:
        raise SystemExit(f"{command}: {ending.message}")
    return ending


def start_afresh():
    """Empties `out`, which takes the outputs and the cache."""
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()


def expert_shapes(count, shape):
    """Named as a mixture of 160 experts names them."""
    parts = ("gate", "up", "down")
    return {
        f"model.layers.{i // 480}.mlp.experts.{i // 3 % 160}.{parts[i % 3]}_proj": shape
        for i in range(count)
    }


def write_llama(folder, divisor):
    """Two layers of Llama 3 8B with a small vocabulary, narrower by `divisor`."""
    folder.mkdir()
    write_description(folder, 2, divisor, words=512)
    write_weights(folder / "model.safetensors", llama_shapes(2, divisor, words=512))


@contextmanager
def in_working_folder(options):
    """Goes to a folder with a cache of its own."""
    options.program = options.program.resolve()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as temporary:
        folder = options.keep or Path(temporary)
        folder.mkdir(exist_ok=True)
        os.chdir(folder)
        os.environ["XDG_CACHE_HOME"] = str(Path("out/cache").resolve())
        yield


@contextmanager
def among_inputs(options):
    """The same with the inputs in it, for commands on the CPU."""
    with in_working_folder(options):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        if not Path("many.h5").exists():
            write_llama(Path("wide"), 2)
            write_llama(Path("narrow"), 16)
            write_weights(Path("many.safetensors"), expert_shapes(30_000, (32, 32)))
            succeed(options.program, "export narrow --scheme q4_k -o narrow.h5")
            succeed(options.program, "export many.safetensors --all --scheme int4 -o many.h5")
        yield
