"""`calibrate`: its file beside autograd's gradients, what it reads, and what it refuses."""

import json
import subprocess
import unittest
from unittest import mock

import numpy as np
from calibration_deviations import deviations
from container import read_safetensors
from runner_test import HERE, PYTHON, TEXT, Case

CHUNKS = ["--tokens", 96 * 32, "--context", 32]

# Runs the runner as if the backward pass of more than seven chunks did not fit.
SCARCE_MEMORY = """
import pathlib, runpy, sys, torch
attend = torch.nn.functional.scaled_dot_product_attention

def fail(_):
    pathlib.Path("ran-out").touch()
    raise torch.OutOfMemoryError

def attend_or_fail(*args, **options):
    outputs = attend(*args, **options)
    if len(outputs) > 7:
        outputs.register_hook(fail)
    return outputs

torch.nn.functional.scaled_dot_product_attention = attend_or_fail
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


class Refusals(Case):
    """All of these come before Python starts."""

    def setUp(self):
        super().setUp()
        self.environment["QUANTSCOPE_PYTHON"] = str(self.script("python", "touch started"))
        (self.folder / "model").mkdir()
        self.cli("decode", "--sample", "-o", "model/model.safetensors", "--dtype", "bf16")
        (self.folder / "model/config.json").write_text('{"model_type": "llama"}')

    def refuses(self, cause, *options):
        before = {path: path.stat().st_mtime_ns for path in self.folder.glob("**/*.*")}
        self.assertIn(cause, self.refusal("calibrate", "model", *options))
        self.assertEqual(
            before, {one: one.stat().st_mtime_ns for one in self.folder.glob("**/*.*")}
        )
        self.assertFalse((self.folder / "started").exists())

    def test_a_bad_line_is_named(self):
        for line, cause in {
            '{"text": "cut': "is truncated or otherwise not valid JSON",
            "words": "is not valid JSON",
            "[1]": 'is no object with a list of "messages" or a "text"',
            '{"text": 1}': "is no object",
            '{"messages": []}': "is no object",
            '{"messages": [{"role": "user"}]}': 'has a message without a "role" or a "content"',
            '{"messages": ["hello"]}': "has a message without",
            "[" * 100_000: "is nested more than",
        }.items():
            text = f'{{"text": "good"}}\n\n{line}\n'
            (self.folder / "chats.txt").write_text(text, "utf-16", newline="\r\n")
            self.refuses(f"chats.txt: line 3 {cause}", "--text", "chats.txt", "-o", "out.st")

    def test_texts_that_cannot_be_used(self):
        for name, content in {
            "two": b"a\n\nb\n",
            "one": b"a",
            "odd": b"\nb\n\n",
            "no": b" ",
        }.items():
            (self.folder / f"{name}.txt").write_bytes(content)
        (self.folder / "latin.txt").write_bytes("Café".encode("latin-1"))
        for cause, options in {
            "no.txt: is empty": ["no.txt"],
            "latin.txt: is not text": ["latin.txt"],
            "absent.txt": ["absent.txt"],
            "one.txt: needs a line for each of the 3": ["two.txt", "--answers", "one.txt"],
            "odd.txt: has no text on a line where": ["two.txt", "--answers", "odd.txt"],
        }.items():
            self.refuses(cause, "-o", "out.st", "--text", *options)

    def test_no_output_replaces_an_input_or_another_output(self):
        (self.folder / "text.txt").write_text("Some words.")
        (self.folder / "link.txt").symlink_to("text.txt")
        self.refuses("already exists", "-o", "text.txt")
        for option in ("--save-imatrix", "--save-activations", "--save-keys-values"):
            words = ["--text", "text.txt", "--force", "-o", "out.st", option]
            self.refuses("is an input of this calibration", *words, "link.txt")
            self.refuses("is one of the model's own files", *words, "model/config.json")
            self.refuses("is given for two outputs", *words, "./out.st")

    def test_no_output_replaces_a_file_in_a_folder_of_inputs(self):
        (self.folder / "pictures/cats").mkdir(parents=True)
        for name in ("pictures/cats/0.jpg", "outside.jpg"):
            (self.folder / name).write_text("A picture.")
        (self.folder / "pictures/link.jpg").symlink_to("../outside.jpg")
        for output in ("pictures/cats/0.jpg", "outside.jpg"):
            words = "--inputs", "pictures", "--force"
            self.refuses("is an input of this calibration", *words, "-o", output)
            for command in (["evaluate", "--save-recipe"], ["plan", "--bits", 5, "-o"]):
                message = self.refusal(command[0], "model", *words, *command[1:], output)
                self.assertIn("is an input of this command", message)

    def test_a_bad_item_of_an_array_is_named(self):
        (self.folder / "chats.json").write_text('[{"text": "good"}, {"messages": [1]}]')
        self.refuses("chats.json: item 2 has a message", "--text", "chats.json", "-o", "out.st")


@unittest.skipUnless(PYTHON, "QUANTSCOPE_PYTHON is not set, as ./run test sets it")
class Figures(Case):
    def calibrate(self, family, *options):
        inputs = (
            ["--text", "lines.txt", "--tokens", 9000]
            if family == "bert"
            else ["--text", TEXT, *CHUNKS]
        )
        report = self.cli(
            "calibrate", family, "-o", f"{family}.st", *inputs, "--dtype", "f32", *options
        )
        found = deviations(self.folder / f"{family}.st", np.load(self.folder / f"{family}.npz"))
        for place, (importance, fisher, total) in found.items():
            with self.subTest(place=place):
                self.assertLess(importance, 1e-3)
                self.assertLess(fisher, 0.45)
                self.assertLess(total, 0.3)
        self.assertLess(np.median([total for _, _, total in found.values()]), 0.05)
        return report, len(found)

    def check_experts(self):
        extras = ["--save-activations", "inputs.st", "--save-keys-values", "kv.st"]
        extras += ["--sample-tokens", 96 * 32, "--save-imatrix", "imatrix.gguf"]
        report, matrices = self.calibrate("mixtral", *extras)
        self.assertEqual((report["tokens"], report["tensors"], matrices), (3072, 36, 36))

        def errors(*options):
            tensors = self.cli("analyze", "mixtral", "--scheme", "q4_0", *options)["tensors"]
            return [one["weighted_error"] for one in tensors if ".layers." in one["name"]]

        ours = np.array(errors("--imatrix", "mixtral.st"), float)
        self.assertEqual(np.isfinite(ours).sum(), 32)
        for options in (["--imatrix", "imatrix.gguf"], ["--activations", "inputs.st"]):
            np.testing.assert_allclose(np.array(errors(*options), float), ours, rtol=1e-4)
        layers = self.cli("kv-cache", "mixtral", "--keys-values", "kv.st")["layers"]
        self.assertEqual([layer["tokens"] for layer in layers], [3072, 3072])

        metadata, tensors = read_safetensors(self.folder / "mixtral.st")
        groups = json.loads(metadata["groups"])
        self.assertEqual([len(group) for group in groups], [3, 1, 1, 8, 4] * 2 + [1])
        self.assertEqual(tensors["token_weights"].shape, (11, *tensors["tokens"].shape))

    def check_a_lack_of_memory(self):
        """A batch that fails halfway is run again in parts, and nothing counts twice."""
        scarce = self.script("scarce.py", SCARCE_MEMORY)
        python = self.script("python", f'exec {PYTHON} -B {scarce} "$3" "$4"')
        with mock.patch.dict(self.environment, QUANTSCOPE_PYTHON=str(python)):
            self.assertEqual(self.calibrate("gpt2")[1], 10)
        self.assertTrue((self.folder / "ran-out").exists())
        _, tensors = read_safetensors(self.folder / "gpt2.st")
        self.assertEqual(tensors["transformer.wte.weight.counts"].item(), 3072)

    def check_own_text_and_chats(self):
        chunks = ["--tokens", 256, "--context", 32]
        self.assertEqual(self.cli("calibrate", "gpt2", "-o", "own.st", *chunks)["tokens"], 256)
        self.assertGreater(len(set(read_safetensors(self.folder / "own.st")[1]["tokens"].flat)), 90)

        chats = [{"messages": [{"role": role, "content": "Hello"}]} for role in ("user", "nobody")]
        (self.folder / "chats.jsonl").write_text("\n".join(map(json.dumps, chats)))
        message = self.refusal("calibrate", "gpt2", "-o", "no.st", "--text", "chats.jsonl")
        self.assertIn("chats.jsonl: line 2: the model's chat template refuses it", message)
        self.assertFalse((self.folder / "no.st").exists())

    def test_against_autograd(self):
        command = [PYTHON, "-B", HERE / "calibration_reference.py", TEXT, "mixtral", "gpt2", "bert"]
        subprocess.run(command, cwd=self.folder, check=True)
        self.check_experts()
        self.check_a_lack_of_memory()
        self.assertEqual(self.calibrate("bert")[1], 15)
        self.check_own_text_and_chats()
        message = self.refusal("evaluate", "gpt2", "--calibration", "gpt2.st", *CHUNKS)
        self.assertIn("the built-in text: shares 100% of its tokens", message)


if __name__ == "__main__":
    unittest.main()
