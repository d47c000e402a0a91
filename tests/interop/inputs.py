"""What the tests of input formats share."""

import json
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
from container import NUMPY_TYPES, read_safetensors
from round_trip import CLI, ROOT, cli

DATA = ROOT / "tests/data"


def write_safetensors(path, arrays):
    """Takes arrays, or pairs of a type's code and an array with its bits."""
    codes = {np.dtype(name): code for code, name in NUMPY_TYPES.items()}
    header, data = {}, b""
    for name, entry in arrays.items():
        code, array = entry if isinstance(entry, tuple) else (codes[entry.dtype], entry)
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": code, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path


def by_name(*arguments):
    return {entry["name"]: entry for entry in json.loads(cli(*arguments, "--json"))["tensors"]}


class InputTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.random = np.random.default_rng(4)

    def normal(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def decoded(self, model):
        path = self.folder / "out" / "decoded.safetensors"
        path.parent.mkdir(exist_ok=True)
        cli("decode", model, "-o", path, "--force")
        return {name: array.copy() for name, array in read_safetensors(path)[1].items()}

    def assert_values(self, model, expected):
        """Checks the model, and an export that keeps all of it."""
        export = self.folder / "out" / "kept.safetensors"
        export.parent.mkdir(exist_ok=True)
        cli("export", model, "--scheme", "keep", "--backend", "cpu", "-o", export, "--force")
        for source in (model, export):
            found = self.decoded(source)
            self.assertEqual(sorted(found), sorted(expected))
            for name, values in expected.items():
                self.assertEqual(found[name].shape, values.shape, name)
                np.testing.assert_array_equal(found[name], values, name)

    def refusal(self, *arguments):
        done = subprocess.run([CLI, *arguments], capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 1, done.stderr)
        return done.stderr

    def assert_refused(self, model, cause):
        message = self.refusal("info", model)
        self.assertIn(f"{model}: ", message)
        self.assertIn(cause, message)
