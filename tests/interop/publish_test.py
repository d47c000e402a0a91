"""Publishing from the command line, with tests/data/stand_in_runner.py in place of a network."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

CLI = os.environ["QUANTSCOPE_CLI"]
STAND_IN = Path(__file__).resolve().parents[1] / "data/stand_in_runner.py"
CARD = (
    "\ufeff---\r\nlicense: 'apache-2.0' # why\r\npipeline_tag: text-generation\r\n---\r\n# Hi\r\n"
)
CONFIG = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
    "vocab_size": 4,
    "tie_word_embeddings": True,
}
TOKENIZER = {
    "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]},
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
    "added_tokens": [{"id": 3, "content": "</s>", "special": True}],
}
LAYER = {f"self_attn.{part}_proj": (64, 64) for part in "qkvo"} | {
    "mlp.gate_proj": (128, 64),
    "mlp.up_proj": (128, 64),
    "mlp.down_proj": (64, 128),
    "input_layernorm": (64,),
    "post_attention_layernorm": (64,),
}
SHAPES = {f"model.layers.0.{name}.weight": shape for name, shape in LAYER.items()} | {
    "model.embed_tokens.weight": (4, 64),
    "model.norm.weight": (64,),
}
TWO = ["--presets", "Q4_0,Q5_1"]
REFINED = [*TWO, "--calibration", "made here.st"]


def save_tensors(path, tensors, metadata):
    header, data = {"__metadata__": metadata}, b""
    for name, values in tensors.items():
        span = [len(data), len(data := data + values.astype("<f4").tobytes())]
        header[name] = {"dtype": "F32", "shape": values.shape, "data_offsets": span}
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def save_model(folder, seed=0):
    folder.mkdir()
    random = np.random.default_rng(seed)
    tensors = {name: random.normal(size=shape) for name, shape in SHAPES.items()}
    save_tensors(folder / "model.safetensors", tensors, {})
    (folder / "config.json").write_text(json.dumps(CONFIG))
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    (folder / "README.md").write_text(CARD, encoding="utf-16-le")
    (folder / "LICENSE").write_text("Do good.")


def save_calibration(path):
    tensors = {}
    for name, shape in SHAPES.items():
        if len(shape) == 2:
            tensors[f"{name}.in_sum2"] = np.ones((1, shape[1]))
            tensors[f"{name}.counts"] = np.ones((1, 1))
            tensors[f"{name}.fisher"] = np.full((1, shape[1]), 1e-2 if "up" in name else 1e-4)
    save_tensors(path, tensors, {"quantscope.calibration": "1", "figure": "kl", "tokens": "1"})


def contents(path):
    files = [path] if path.is_file() else path.rglob("*")
    return {str(file.relative_to(path)): file.read_bytes() for file in files if file.is_file()}


class Publishing(unittest.TestCase):
    def setUp(self):
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.model, self.out = self.home / "Tiny-1M-Chat", self.home / "out"
        save_model(self.model)
        save_calibration(self.home / "made here.st")
        (self.home / "alike").touch()
        self.variables = os.environ | {
            "PATH": f"{Path(CLI).parent}:{os.environ['PATH']}",
            "QUANTSCOPE_PYTHON": str(STAND_IN),
            "STAND_IN_FOLDER": str(self.home),
            "XDG_CACHE_HOME": str(self.home / "cache"),
            "XDG_DATA_HOME": str(self.home / "data"),
        }

    def start(self, *words):
        command = [CLI, "publish", self.model, "-o", self.out, "--threads", "1", "--json", *words]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.home, env=self.variables, text=True, **pipes)

    def publish(self, *words):
        out, err = (process := self.start(*words)).communicate()
        self.assertEqual(process.returncode, 0, err)
        return json.loads(out)

    def refusal(self, *words, status=1):
        _, err = (process := self.start(*words)).communicate()
        self.assertEqual(process.returncode, status, err)
        return err

    def count(self, request):
        log = self.home / "log"
        return log.read_text().split().count(request) if log.exists() else 0

    def card(self, name="README.md"):
        return (self.out / name).read_text()

    def assert_reproduces(self, report, *needed):
        """Elsewhere, through a shell, and with an empty cache."""
        place = shutil.copytree(self.out, self.home / "elsewhere")
        shutil.copytree(self.model, place / self.model.name)
        for name in needed:
            shutil.copy(self.home / name, place)
        script = self.card().split("```sh\n")[1].split("```")[0]
        variables = self.variables | {"XDG_CACHE_HOME": str(place / "cache")}
        done = subprocess.run(
            ["bash", "-ec", script], cwd=place, env=variables, capture_output=True
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        for name in (file["name"] for file in report["files"]):
            self.assertEqual(
                contents(place / f"reproduced-{name}"), contents(self.out / name), name
            )

    def test_the_suggested_ladder_has_the_usual_names_and_a_card(self):
        report = self.publish("--base-model", "some/Tiny")
        names = [f"Tiny-1M-Chat-{preset}.gguf" for preset in ("Q4_K_M", "Q5_K_M", "Q8_0")]
        self.assertEqual([file["name"] for file in report["files"]], names)
        card = self.card()
        self.assertTrue(card.startswith("---\nlicense: apache-2.0\nbase_model: some/Tiny\n"), card)
        for file in report["files"]:
            self.assertEqual(file["bytes"], (self.out / file["name"]).stat().st_size)
            cells = next(line for line in card.splitlines() if file["name"] in line).split("|")
            shown = float(cells[4].split()[0]), float(cells[5])
            measured = file["quality"]["kl"], file["quality"]["perplexity"]
            np.testing.assert_allclose(shown, measured, rtol=0.02)
        texts = [one.text for one in ElementTree.parse(self.out / "quality.svg").iter()]
        self.assertIn("Q5_K_M", texts)
        self.assertEqual((self.out / "LICENSE").read_text(), "Do good.")
        info = subprocess.check_output([CLI, "info", self.out / names[0], "--json"], text=True)
        for pair in ('"general.license":"apache-2.0"', '"general.finetune":"Chat"'):
            self.assertIn(pair, info.replace('": ', '":'))

    def test_one_pass_of_hessians_serves_all_and_the_commands_give_the_same_bytes(self):
        (self.home / "-my `book`.txt").write_text("Once upon a time")
        report = self.publish(*REFINED, "--text", self.home / "-my `book`.txt", "--tokens", "600")
        self.assertEqual((self.count("hessians"), self.count("start")), (1, 1))
        self.assertTrue(all(file["refined_tensors"] == 7 for file in report["files"]))
        for name, content in contents(self.out).items():
            self.assertNotIn(str(self.home).encode(), content, name)
            self.assertNotIn("made here", name)
        self.assert_reproduces(report, "made here.st", "-my `book`.txt")

    def test_plans_keep_their_limits(self):
        limits = ["--sizes", "30kB,7.5bpw", "--max-kl", "0.002"]
        report = self.publish(*limits, "--calibration", "made here.st")
        size, bits, divergence = report["files"]
        self.assertEqual(size["name"], "Tiny-1M-Chat-MIX-30kB.gguf")
        self.assertTrue(25_000 < size["bytes"] <= 30_000, size)
        self.assertTrue(6 < bits["bits_per_weight"] <= 7.5, bits)
        self.assertTrue(0 < divergence["quality"]["kl"] <= 0.002, divergence)
        self.assert_reproduces(report, "made here.st")

    def test_folders_are_published_too(self):
        report = self.publish("--format", "mlx", "--presets", "int4:b64:asym,int8:b64:asym")
        for file in report["files"]:
            parts = contents(self.out / file["name"])
            self.assertIn("config.json", parts)
            self.assertEqual(file["bytes"], sum(map(len, parts.values())))
        self.assert_reproduces(report)
        (self.out / report["files"][0]["name"] / "notes.txt").touch()
        words = "--format", "mlx", "--presets", "int4:b64:asym", "--force"
        self.assertIn("has changed since", self.refusal(*words))

    def test_a_folder_gets_its_name_only_after_its_trial(self):
        words = "--format", "simulated", "--presets", "int8,int2"
        refusal = self.refusal(*words)
        self.assertIn("out/Tiny-1M-Chat-simulated-int2: ", refusal)
        self.assertIn("its outputs differ", refusal)
        folders = [path.name for path in self.out.iterdir() if path.is_dir()]
        self.assertEqual(folders, ["Tiny-1M-Chat-simulated-int8"])
        self.assertIn(folders[0], self.card())
        self.assertEqual((self.count("trial"), self.count("crowded")), (2, 0))

    def test_without_a_runner_the_card_says_so_and_a_later_run_measures(self):
        python = self.variables.pop("QUANTSCOPE_PYTHON")
        report = self.publish(*TWO, "--sizes", "30kB")
        self.assertEqual([file["quality"] for file in report["files"]], [None] * 3)
        self.assertIn("not measured, as the runner is not installed.", self.card())
        self.assertNotIn("svg", self.card())
        self.assertIn("runner", self.refusal("--max-kl", "0.1"))
        self.variables["QUANTSCOPE_PYTHON"] = python
        self.publish(*TWO)
        self.assertIn("- MIX-30kB: The quality was not measured", self.card())
        self.assertIn("- Q4\\_0, Q5\\_1: The figures are for", self.card())

    def test_it_goes_on_after_a_stop_and_after_a_kill(self):
        (self.home / "hold_hessians").touch()
        for number in (signal.SIGINT, signal.SIGKILL):
            done = self.count("hessian")
            process = self.start(*REFINED)
            while self.count("hessian") == done and process.poll() is None:
                time.sleep(0.01)
            self.assertIn("another Quantscope", self.refusal(*REFINED))
            process.send_signal(number)
            process.communicate()
            self.assertEqual(process.returncode, -number)
            self.assertEqual(contents(self.out), {})
        (self.home / "hold_hessians").unlink()
        self.publish(*REFINED)
        whole = contents(self.out)

        # A kill between the record and the name leaves this.
        lost = self.out / "Tiny-1M-Chat-Q5_1.gguf"
        (hidden := self.out / f".quantscope-{'0' * 16}.partial").mkdir()
        lost.rename(hidden / lost.name)
        passes = self.count("hessians")
        self.assertEqual([file["kept"] for file in self.publish(*REFINED)["files"]], [True, False])
        self.assertEqual((contents(self.out), self.count("hessians")), (whole, passes))
        starts = self.count("start")
        self.publish(*REFINED)
        self.assertEqual((contents(self.out), self.count("start")), (whole, starts))

    def test_a_later_run_adds_to_the_card_and_replaces_only_if_forced(self):
        self.publish("--presets", "Q4_0")
        self.publish("--presets", "Q8_0")
        self.assertIn("Q4_0.gguf", self.card())
        before = contents(self.out)
        self.assertIn("with other settings", self.refusal(*REFINED))
        self.model = self.home / "Other"
        save_model(self.model, seed=1)
        self.assertIn("from another model", self.refusal(*TWO))
        self.assertEqual(contents(self.out), before)
        self.model = self.home / "Tiny-1M-Chat"
        report = self.publish(*REFINED, "--force", "--license", "mit")
        self.assertGreater(report["files"][0]["refined_tensors"], 0)
        report["files"].append({"name": "Tiny-1M-Chat-Q8_0.gguf"})
        self.assert_reproduces(report, "made here.st")

    def test_a_folder_of_version_1_goes_on_and_a_newer_one_is_refused(self):
        shutil.copytree(STAND_IN.parent / "published", self.out)
        self.publish("--presets", "Q8_0")
        record = self.out / "quantscope_publish.json"
        earlier = json.loads(record.read_text())["files"][0]
        self.assertRegex(self.card(), f"Q4_0.gguf.*{earlier['quality']['perplexity']:.3f}")
        record.write_text('{"version": 2}')
        self.assertIn("newer Quantscope", self.refusal())

    def test_what_the_user_made_or_edited_stays(self):
        self.out.mkdir()
        theirs = {"README.md": b"mine", "quality.svg": b"also", "LICENSE": b"and this"}
        for name, content in theirs.items():
            (self.out / name).write_bytes(content)
        self.assertEqual(self.publish(*TWO, "--force")["card"], "README.2.md")
        self.assertIn("(quality.2.svg)", self.card("README.2.md"))
        theirs["README.2.md"] = self.card("README.2.md").replace("Tiny", "Tidy").encode()
        (self.out / "README.2.md").write_bytes(theirs["README.2.md"])
        self.assertEqual(self.publish(*TWO, "--force")["card"], "README.3.md")

        edited = self.out / "Tiny-1M-Chat-Q4_0.gguf"
        theirs[edited.name] = edited.read_bytes().replace(b"apache", b"Apache")
        theirs["Tiny-1M-Chat-Q8_0.gguf"] = b"GGUF"
        for name in list(theirs)[-2:]:
            (self.out / name).write_bytes(theirs[name])
        self.assertIn("has changed since", self.refusal(*TWO, "--force"))
        self.assertIn("was not published by", self.refusal("--presets", "Q8_0", "--force"))
        self.assertLessEqual(theirs.items(), contents(self.out).items())

    def test_bad_input_is_refused_before_any_work(self):
        (self.home / "empty.txt").touch()
        for status, cause, *words in [
            (2, "neither a preset nor a scheme", "--presets", "Q4_K_M,Q9_X"),
            (2, "cannot hold", "--presets", "nf4"),
            (2, "ambiguous", "--sizes", "4G"),
            (2, "org/name", "--base-model", "/home/me/model"),
            (1, "twice", "--presets", "Q4_K,q4_k_m"),
            (1, "does not fit in 4 B", "--sizes", "4,5GB"),
            (1, "empty.txt", "--text", "empty.txt"),
            (1, "absent.st", "--calibration", "absent.st"),
            (1, "absent.txt", "--calibrate-on", "absent.txt"),
            (1, "without a calibration", "--rounding", "feedback"),
        ]:
            with self.subTest(words):
                self.assertIn(cause, self.refusal(*words, status=status))
                self.assertFalse(self.out.exists())
        self.assertEqual(self.count("start"), 0)
        (self.home / "overlap").touch()
        self.assertIn("calibrated on", self.refusal(*REFINED, "--text", self.model / "LICENSE"))
        self.assertEqual(self.count("hessians"), 0)
        self.out = self.model
        self.assertIn("the model's own folder", self.refusal())

    def test_text_stays_text(self):
        text = "a: \"b\" <img src=x> [c](http://d) | `e` $(touch f) 'g'\n# h"
        self.model = self.model.rename(self.home / text.replace("/", ""))
        (self.home / "<b>&.txt").write_text("Once upon a time")
        report = self.publish(*TWO, "--license", text, "--text", "<b>&.txt")
        _, front, body = self.card().split("---\n", 2)
        self.assertEqual(json.loads(front.splitlines()[0][9:]), text.replace("\n", "\\x0a"))
        prose = body.split("```sh")[0]
        for markup in (" <img", " [c]", "http://d", " <b>", "\n# h", " `e`"):
            self.assertNotIn(markup, prose)
        for file in report["files"]:
            self.assertEqual(shlex.quote(file["name"]), file["name"])
        ElementTree.parse(self.out / "quality.svg")
        self.assert_reproduces(report)
        self.assertFalse((self.home / "elsewhere/f").exists())

    def test_export_takes_only_metadata_that_no_runtime_acts_on(self):
        for content in ({"general.alignment": "8"}, {"general.license": 1}, {"llama.x": ""}, []):
            (self.home / "keys.json").write_text(json.dumps(content))
            command = [CLI, "export", self.model, "--metadata", "keys.json", "-o", "a.gguf"]
            done = subprocess.run(command, cwd=self.home, text=True, capture_output=True)
            self.assertEqual((done.returncode, "keys.json" in done.stderr), (1, True), content)


if __name__ == "__main__":
    unittest.main()
