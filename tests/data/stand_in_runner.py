#!/usr/bin/env python3
"""Stands in for the runner in the window's tests. It runs no network, and so starts at once.

Its divergence is the relative squared error of one weight matrix, which it asks the engine for.
Files in the folder $STAND_IN_FOLDER steer it:
  hold      while it exists, work waits after its first reply
  hold_hessians, hold_gains  the same for that request alone
  fault     "kill", or the JSON of a refusal, for the next request that runs the model
  pictures  the model is a classifier of pictures
  overlap   the calibration has seen the scored text
  alike     neighbouring inputs are alike, as its Hessians say, and the error is that of the outputs
  tunes     tuning finds the best factor for each row of that matrix
It notes each request, and each Hessian that it lends, there, in `log`.
"""

import array
import fcntl
import json
import math
import mmap
import os
import select
import signal
import sys
from pathlib import Path

FOLDER = Path(os.environ["STAND_IN_FOLDER"])
MATRIX = "model.layers.0.mlp.up_proj.weight"
WORDS = ["Once", " upon", " a", " <b>time", "\n", "there", " was", " a", " model"]
WEIGHTS = [0.25, 0.5, 3, 0.25, 1.5, 0.5]  # Of the scored words. Their mean is 1.
CACHE_DAMAGES = {
    "q8_0": 1e-4,
    "q5_1": 0.02,
    "q5_0": 0.03,
    "q4_1": 0.08,
    "iq4_nl": 0.09,
    "q4_0": 0.1,
}
CORRELATION = 0.9  # Of neighbouring inputs.

requests = sys.stdin.buffer.raw  # Unbuffered, so that `select` sees all that is unread.
slot = memoryview(mmap.mmap(int(sys.argv[-1]), 0))
known = {}
presence = os.open(FOLDER, os.O_RDONLY)  # Each runner that lives holds a shared lock on it.
fcntl.flock(presence, fcntl.LOCK_SH)


class Cancelled(Exception):
    pass


class Refusal(Exception):
    pass


def send(**message):
    print(json.dumps(message), flush=True)


def receive():
    return json.loads(requests.readline() or os._exit(0))


def note(line):
    with open(FOLDER / "log", "a") as log:
        print(line, file=log)


def hold(file="hold"):
    while (FOLDER / file).exists():
        if select.select([requests], [], [], 0.005)[0]:
            receive()
            raise Cancelled


def values(quantized):
    index = [tensor["name"] for tensor in known["tensors"]].index(MATRIX)
    send(need=[[index, 0]], quantized=quantized, type="float32")
    if "cancel" in receive():
        raise Cancelled
    return slot[: 4 * math.prod(known["tensors"][index]["shape"])].cast("f").tolist()


def output_energy(weights):
    """Σ wᵀHw over the rows of MATRIX, for the H of `hessians`."""
    size = next(tensor["shape"][1] for tensor in known["tensors"] if tensor["name"] == MATRIX)
    energy = recent = 0
    for index, weight in enumerate(weights):
        recent = CORRELATION * recent + weight if index % size else weight
        energy += weight * (2 * recent - weight)
    return energy


def divergence():
    if (fault := FOLDER / "fault").exists():
        text = fault.read_text()
        fault.unlink()
        if text == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        raise Refusal(json.loads(text))
    before, after = values(False), values(True)
    if (FOLDER / "alike").exists():
        errors = [a - b for a, b in zip(before, after, strict=True)]
        return output_energy(errors) / output_energy(before)
    return math.dist(before, after) ** 2 / math.hypot(*before) ** 2


def start(trusts_code, **_):
    known["trusts_code"] = trusts_code
    send(device="Stand-in", shares_gpu=False)


def open_model(path, tensors, **_):
    if "own.Model" in Path(path, "config.json").read_text() and not known["trusts_code"]:
        raise Refusal({"subject": "model", "error": "needs its own code", "needs_trust": True})
    known["tensors"] = tensors
    if (FOLDER / "pictures").exists():
        send(kind="image classifier", unit="picture", reads="pictures", figure="kl", answers=False)
    else:
        send(kind="language model", unit="token", reads="text", figure="kl", answers=True)


def check(**_):
    """It can score anything."""


def evaluate(source, details, may_overlap, kv_type, **_):
    if (FOLDER / "overlap").exists():
        if not may_overlap:
            raise Refusal({"subject": "text", "error": "was calibrated on; score something else"})
        send(overlap="was calibrated on")
    mean, total = divergence() + CACHE_DAMAGES.get(kv_type, 0), source["tokens"]
    for batch in (1, 2):
        send(
            divergences=[mean * weight for weight in WEIGHTS],
            agreements=[weight < 3 for weight in WEIGHTS],
            original_likelihoods=[-2] * len(WEIGHTS),
            likelihoods=[-2 - mean] * len(WEIGHTS),
            first=batch == 1,
            size=total * batch // 2,
            total=total,
            arithmetic="float32",
            notices=["one file is left out"] if source["folder"] else [],
        )
        if details:
            scored = WORDS[-len(WEIGHTS) :]
            send(
                passages=[[WORDS, list(range(len(WORDS) - len(scored), len(WORDS)))]],
                state_errors=[0, mean, 2 * mean],
                original_top=[[[word, 0.75], [" rival", 0.125]] for word in scored],
                top=[[[" rival", 0.5], [word, 0.25]] for word in scored],
            )
        hold()


def answer(prompt, **_):
    error = divergence()
    send(quantized=False, text=f"{prompt} is 0")
    hold()
    send(quantized=True, text=f"{prompt} is {error:.4f}")


def trial(**_):
    try:
        fcntl.flock(presence, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(presence, fcntl.LOCK_SH)
    except BlockingIOError:
        note("crowded")
    if divergence() > 0.05:
        send(fault="its outputs differ")
    else:
        send(loader="a stand-in", divergence=1e-6, limit=1e-3)


def calibrate(**_):
    send(progress=0.5)
    hold()
    raise Refusal({"subject": "model", "error": "has no gradients in a stand-in"})


def hessians(wanted, **_):
    for index in wanted:
        name, size = known["tensors"][index]["name"], known["tensors"][index]["shape"][1]
        if "embed" in name:
            continue
        entries = [CORRELATION ** abs(i - j) for i in range(size) for j in range(size)]
        slot[: 4 * size * size] = array.array("f", entries).tobytes()
        send(lends=True, matrices=[[index, 0]], size=size, tokens=1e6)
        if "cancel" in receive():
            raise Cancelled
        note("hessian")
        send(finished=[index])
        hold("hold_hessians")


def tune(tensors, **_):
    if not (FOLDER / "tunes").exists():
        return
    about = next(one for one in tensors if known["tensors"][one["index"]]["name"] == MATRIX)
    before, after, size = values(False), values(True), about["inputs"]
    starts = list(range(0, len(before), size))
    factors = array.array("f")
    for start in starts:
        old, new = before[start : start + size], after[start : start + size]
        lost = output_energy([a - b for a, b in zip(old, new, strict=True)])
        best = 0.5 + (output_energy(old) - lost) / (2 * output_energy(new))
        factors.extend([best] * (size // about["block"]))
    slot[: 4 * len(factors)] = factors.tobytes()
    send(lends=True, tensor=about["index"], starts=starts)
    if "cancel" in receive():
        raise Cancelled


def compare_graphs(path, other, folder, **_):
    """Its error is the share of the graph's bytes that the quantized copy lacks."""
    if not Path(folder).name.endswith(".npz"):
        raise Refusal({"error": "is not a .npz file of plain arrays", "subject": "text"})
    lost = 1 - Path(other).stat().st_size / Path(path).stat().st_size
    send(output="<b>y", note="", samples=1, relative=lost, cosine=0.5, largest=2)


def gains(wanted, **_):
    hold("hold_gains")
    kept = [index for index in wanted if "embed" not in known["tensors"][index]["name"]]
    send(shares=[[index, 1 - CORRELATION**2] for index in kept])


while True:
    request = receive()
    if "cancel" in request:
        continue
    note(name := request["request"])
    try:
        globals()["open_model" if name == "open" else name](**request)
        send(done=True)
    except Cancelled:
        send(done=True)
    except Refusal as refusal:
        send(**refusal.args[0])
