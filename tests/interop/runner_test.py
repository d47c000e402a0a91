"""`evaluate` and `runner`: the figures beside transformers' own, and every way to fail."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
from container import read_safetensors

CLI = os.environ["QUANTSCOPE_CLI"]
HERE = Path(__file__).resolve().parent
PYTHON = os.environ.get("QUANTSCOPE_PYTHON")
TEXT = HERE.parents[1] / "resources/runner/evaluation.txt"
CHUNKS = ["--tokens", 330, "--context", 64]

# Runs the runner as if the memory had run out three times, after the first batch.
SCARCE_MEMORY = """
import pathlib, runpy, sys, torch
attend, failures = torch.nn.functional.scaled_dot_product_attention, []

def attend_or_fail(queries, *args, **options):
    if len(queries) > 1 and len(failures) < 3:
        failures.append(pathlib.Path("ran-out").touch())
        raise torch.OutOfMemoryError
    return attend(queries, *args, **options)

torch.nn.functional.scaled_dot_product_attention = attend_or_fail
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.environment = dict(os.environ, XDG_DATA_HOME=str(self.folder / "data"))
        self.environment["XDG_CACHE_HOME"] = str(self.folder / "cache")

    def start(self, *words):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [CLI, *map(str, words)]
        return subprocess.Popen(command, env=self.environment, cwd=self.folder, text=True, **pipes)

    def cli(self, *words):
        out, err = (process := self.start(*words, "--json")).communicate()
        self.assertEqual(process.returncode, 0, err)
        return json.loads(out)

    def refusal(self, *words, status=1):
        out, err = (process := self.start(*words)).communicate()
        self.assertEqual((process.returncode, out), (status, ""), err)
        return err

    def script(self, name, body):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path


class Faults(Case):
    """Shell scripts stand in for Python."""

    def setUp(self):
        super().setUp()
        self.environment.pop("QUANTSCOPE_PYTHON", None)
        self.model = self.folder / "model"
        self.model.mkdir()
        self.cli("decode", "--sample", "-o", self.model / "model.safetensors", "--dtype", "bf16")
        (self.model / "config.json").write_text('{"model_type": "llama"}')

    def test_a_missing_environment_says_how_to_get_one(self):
        for words in (["evaluate", self.model], ["runner", "status"]):
            self.assertIn("`quantscope-cli runner install` downloads", self.refusal(*words))
        self.assertFalse((self.folder / "data").exists())

    def test_a_runner_that_ends_is_explained(self):
        need = json.dumps({"need": [[0, -1]], "quantized": False, "type": "float32"})
        for body, cause in {
            "kill -9 $$": "was killed, as happens when memory runs out",
            "kill -11 $$": "crashed with signal 11",
            "echo one >&2; echo the cause >&2; exit 3": "failed: the cause",
            "exit 0": "ended too soon",
            "echo hello; sleep 60": "does not answer as the runner does, but with 'hello'",
            f"echo '{need}'; sleep 60": "beyond its slot",
        }.items():
            self.environment["QUANTSCOPE_PYTHON"] = str(python := self.script("python", body))
            message = self.refusal("evaluate", self.model)
            self.assertIn(f"{python}: ", message)
            self.assertIn(cause, message)
        self.environment["QUANTSCOPE_PYTHON"] = "no-such-python"
        self.assertIn("no-such-python: cannot be started", self.refusal("runner", "status"))

    def test_a_python_without_torch_is_named(self):
        bare = self.script("python", f'exec {sys.executable} -S "$@"')
        self.environment["QUANTSCOPE_PYTHON"] = str(bare)
        (self.folder / "torch.py").write_text("open('ran', 'w')")
        self.assertIn("No module named 'torch'", self.refusal("evaluate", self.model))
        self.assertFalse((self.folder / "ran").exists())

    def test_ctrl_c_ends_the_runner(self):
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        python = self.script("python", "echo $$ > part; mv part started; exec sleep 60")
        self.environment["QUANTSCOPE_PYTHON"] = str(python)
        process = self.start("evaluate", self.model)
        while not (self.folder / "started").exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        self.assertIn("stopped", process.communicate()[1])
        self.assertFalse(Path("/proc", (self.folder / "started").read_text().strip()).exists())

    def test_nothing_outlives_a_killed_parent(self):
        """Not even the child of a child that never reads."""
        python = self.script("bin/python3", "sleep 60 & echo $$ $! > part; mv part started; wait")
        self.environment["PATH"] = f"{python.parent}:{os.environ['PATH']}"
        started, room = self.folder / "started", os.statvfs(self.folder)

        def lives(process):
            try:
                return ") Z " not in Path("/proc", process, "stat").read_text()
            except OSError:
                return False

        cases = {str(python): ["evaluate", self.model]}
        if room.f_bavail * room.f_frsize > 10 << 30:
            cases[""] = ["runner", "install"]
        for self.environment["QUANTSCOPE_PYTHON"], words in cases.items():
            with self.start(*words) as parent:
                while not started.exists() and parent.poll() is None:
                    time.sleep(0.01)
                children = started.read_text().split()
                self.assertTrue(all(map(lives, children)))
                parent.kill()
            deadline = time.monotonic() + 10
            while any(map(lives, children)) and time.monotonic() < deadline:
                time.sleep(0.01)
            self.assertFalse(any(map(lives, children)), words)
            started.unlink()

    def test_what_cannot_be_run_is_refused_before_python_starts(self):
        text = self.folder / "text.txt"
        for content, cause in {
            b"": "is empty",
            b"\xef\xbb\xbf \r\n": "is empty",
            b"caf\xe9 au lait": "is not text in UTF-8",
            b"PK\x03\x04\x00\x00": "is not text in UTF-8",
        }.items():
            text.write_bytes(content)
            self.assertIn(f"{text}: {cause}", self.refusal("evaluate", self.model, "--text", text))
        os.truncate(text, 2**28 + 1)
        self.assertIn("limit of 256 MiB", self.refusal("evaluate", self.model, "--text", text))
        self.assertIn("has no config.json", self.refusal("evaluate", "--sample"))
        self.cli("analyze", self.model, "-o", "saved.h5")
        self.assertIn("is a saved analysis", self.refusal("evaluate", "saved.h5"))
        too_few = ["--tokens", 9, "--context", 512]
        self.assertIn("at least", self.refusal("evaluate", self.model, *too_few, status=2))

    def test_an_installation_is_whole_or_gone(self):
        if os.statvfs(self.folder).f_bavail * os.statvfs(self.folder).f_frsize < 10 << 30:
            self.skipTest("an installation needs more room")
        pip = self.script("pip", "echo ERROR: no network >&2; exit 1")
        self.script("bin/python3", f'mkdir "$4/bin" && ln -s {pip} "$4/bin/python"')
        self.environment["PATH"] = f"{self.folder}/bin:{os.environ['PATH']}"
        self.assertIn("pip failed: ERROR: no network", self.refusal("runner", "install"))
        self.assertEqual(list((self.folder / "data/quantscope").iterdir()), [])

        replies = """echo '{"torch": "2"}'; echo '{"done": true}'"""
        self.script("pip", f"""[ "$3" != pip ] || echo "$@" >> calls; {replies}""")
        for action in ("install", "install", "status"):
            self.assertEqual(self.cli("runner", action)["torch"], "2")
        (call,) = (self.folder / "calls").read_text().splitlines()
        self.assertTrue(
            call.endswith(" ".join(TEXT.with_name("requirements.txt").read_text().split()))
        )
        (self.folder / "data/quantscope/runner/installed.txt").write_text("torch==1.0\n")
        self.assertIn("incomplete or outdated", self.refusal("runner", "status"))


@unittest.skipUnless(PYTHON, "QUANTSCOPE_PYTHON is not set, as ./run test sets it")
class Figures(Case):
    def reference(self, *words):
        """The reference lives in a program of its own, since this Python has no PyTorch."""
        command = [PYTHON, "-B", HERE / "runner_reference.py", *map(str, words)]
        return subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.PIPE).stdout

    def quality(self, model, *options):
        return self.cli("evaluate", model, *CHUNKS, *options)["quality"]

    def test_against_transformers(self):
        families = ("llama", "gpt2", "mixtral")
        self.reference("make", TEXT, *families)
        for name in families:
            simulated = "--format", "simulated", "--no-trial"
            self.cli("export", name, "--scheme", "q4_0", *simulated, "-o", f"{name}.q")
        expected = json.loads(self.reference("score", TEXT, 330, 64, *families))

        def check(name, *options):
            with self.subTest(name=name, options=options):
                quality = self.quality(name, *options)
                for key, value in expected[name].items():
                    self.assertAlmostEqual(quality[key] / value, 1, delta=1e-3, msg=key)

        for name in families:
            check(name, "--scheme", "q4_0")

        scarce = self.script("scarce.py", SCARCE_MEMORY)
        python = self.script("python", f'exec {PYTHON} -B {scarce} "$3" "$4"')
        with mock.patch.dict(self.environment, QUANTSCOPE_PYTHON=str(python)):
            check("llama", "--scheme", "q4_0")
        self.assertTrue((self.folder / "ran-out").exists())

        # A GGUF permutes Llama's rows. The text is as Windows saves it.
        self.cli("export", "llama", "--scheme", "q4_0", "-o", "llama.gguf")
        (self.folder / "windows.txt").write_text(TEXT.read_text(), "utf-16", newline="\r\n")
        check("llama", "--other", "llama.gguf", "--text", "windows.txt")
        self.assertEqual(self.quality("gpt2", "--scheme", "f32", "--target", "gguf")["kl"], 0)

        (self.folder / "short.txt").write_text("Too short.")
        message = self.refusal("evaluate", "llama", *CHUNKS, "--text", "short.txt")
        self.assertRegex(message, r"short.txt: has only \d+ of the 64 tokens")

        config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
        (self.folder / "llama/config.json").write_text(json.dumps(config))
        (self.folder / "llama/own.py").write_text("open('ran', 'w')")
        self.assertIn("does not know the architecture 'own'", self.refusal("evaluate", "llama"))
        self.assertFalse((self.folder / "ran").exists())


@unittest.skipUnless(PYTHON, "QUANTSCOPE_PYTHON is not set, as ./run test sets it")
class Graphs(Case):
    """ONNX Runtime runs one layer of 64 inputs, and NumPy the same with our decoded values."""

    FOLDER = HERE.parent / "data/quantized/onnx"
    MODEL = FOLDER / "float.onnx"

    def setUp(self):
        super().setUp()
        if subprocess.run([PYTHON, "-c", "import onnxruntime"], capture_output=True).returncode:
            self.skipTest("QUANTSCOPE_PYTHON has no onnxruntime")
        self.rows = np.random.default_rng(0).standard_normal((3, 1, 64))
        (self.folder / "samples").mkdir()
        for number, row in enumerate(self.rows):
            np.savez(self.folder / f"samples/{number}.npz", x=row)

    def outputs(self, model):
        self.cli("decode", model, "-o", "decoded.safetensors", "--force")
        _, arrays = read_safetensors(self.folder / "decoded.safetensors")
        return self.rows @ arrays["weight"] + arrays["bias"]

    def expect_error_of(self, quantized, *options):
        graph = self.cli("evaluate", self.MODEL, "--inputs", "samples", *options)["graph"]
        original = self.outputs(self.MODEL)
        difference = self.outputs(quantized) - original
        (output,) = graph["outputs"]
        self.assertEqual((graph["samples"], output["name"]), (3, "y"))
        relative = np.linalg.norm(difference) / np.linalg.norm(original)
        self.assertAlmostEqual(output["relative_error"], relative, delta=1e-5)
        self.assertAlmostEqual(output["max_abs_error"], np.abs(difference).max(), delta=1e-4)

    def test_exports_have_the_outputs_of_their_decoded_values(self):
        for target, scheme in (("onnx", "int4"), ("onnx", "uint8:b16"), ("simulated", "nf4")):
            self.cli("export", self.MODEL, "--format", target, "--scheme", scheme, "-o", "q.onnx")
            self.expect_error_of("q.onnx", "--target", target, "--scheme", scheme)
            (self.folder / "q.onnx").unlink()

    def test_another_quantizers_file_runs_as_we_decode_it(self):
        self.expect_error_of(self.FOLDER / "int4.onnx", "--other", self.FOLDER / "int4.onnx")

    def test_bad_samples_are_named_with_the_cause(self):
        np.savez(self.folder / "named.npz", ids=self.rows[0])
        np.savez(self.folder / "short.npz", x=self.rows[0, :, :5])
        (self.folder / "text.npz").write_text("Not an archive")
        for name, cause in (
            ("named.npz", "lacks x"),
            ("short.npz", "invalid dimensions"),
            ("text.npz", "is not a .npz file"),
            ("absent.npz", "does not exist"),
        ):
            self.assertRegex(
                self.refusal("evaluate", self.MODEL, "--inputs", name), f"{name}: .*{cause}"
            )
        self.assertIn("--inputs", self.refusal("evaluate", self.MODEL))


if __name__ == "__main__":
    unittest.main()
