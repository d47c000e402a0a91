"""Each kind of model beside transformers' own figures; GGUFs, own code, and trials of exports."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CLI = os.environ["QUANTSCOPE_CLI"]
HERE = Path(__file__).resolve().parent
PYTHON = os.environ.get("QUANTSCOPE_PYTHON")
TEXT = HERE.parents[1] / "resources/runner/evaluation.txt"
FAMILIES = "bert gpt2 llama resnet roberta t5 vit wav2vec2 whisper"
LINES = [f"Sentence {n} is about {'a very ' * (n % 4)}small boat on the lake." for n in range(11)]

OWN_CODE = """
import pathlib, transformers
pathlib.Path({mark!r}).touch()

class OwnConfig(transformers.LlamaConfig):
    model_type = "own"

class OwnModel(transformers.LlamaForCausalLM):
    config_class = OwnConfig
"""


def setUpModule():
    if not PYTHON:
        raise unittest.SkipTest("QUANTSCOPE_PYTHON is not set, as ./run test sets it")
    folder = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
    os.chdir(folder)
    unittest.addModuleCleanup(os.chdir, HERE)
    os.environ |= {
        "HF_HOME": str(folder / "hub"),
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",
        "TQDM_DISABLE": "1",
        "TRANSFORMERS_VERBOSITY": "error",
        "XDG_CACHE_HOME": str(folder / "cache"),
    }
    modules = [f"transformers.models.{name}.modeling_{name}" for name in FAMILIES.split()]
    modules += [f"transformers.models.auto.{part}_auto" for part in ("modeling", "tokenization")]
    command = [PYTHON, "-B", HERE / "warm_python.py", "serve", folder / "socket", *modules]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    unittest.enterModuleContext(subprocess.Popen(command, **pipes)).stdout.readline()
    client = f'exec {sys.executable} -S -B {HERE}/warm_python.py run {folder}/socket "$@"'
    os.environ["QUANTSCOPE_PYTHON"] = script("python", client)
    Path("lines.txt").write_text("\n".join(LINES))
    reference("make", TEXT)


def script(name, body):
    path = Path(name).absolute()
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def reference(*words, program="kinds_reference.py"):
    command = ["./python", HERE / program, *map(str, words)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout or "0")


class Case(unittest.TestCase):
    def start(self, *words, status=0, **variables):
        command = [CLI, *map(str, words), "--threads", "1"]
        done = subprocess.run(command, env=os.environ | variables, text=True, capture_output=True)
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def cli(self, *words, **variables):
        return json.loads(self.start(*words, "--json", **variables).stdout)

    def refusal(self, *words, **variables):
        return self.start(*words, status=1, **variables).stderr

    def assert_figures(self, quality, expected, tolerance=2e-3):
        tolerance = 0.01 if quality["arithmetic"] == "float16" else tolerance
        quality["distance"] = 1 - quality.get("cosine", 1)
        self.assertGreater(quality["kl"] or quality["distance"], 0)
        for key, value in expected.items():
            self.assertAlmostEqual(quality[key], value, delta=tolerance * value, msg=key)


class Kinds(Case):
    def test_against_transformers(self):
        text, pictures, sound = (
            ("--text", "lines.txt"),
            ("--inputs", "pictures"),
            ("--inputs", "sound"),
        )
        cases = {
            "t5": ("answers", "encoder-decoder", text),
            "bare": ("mean", "embedding model", text),
            "pooled": ("cls", "embedding model", text),
            "masked": ("masked", "masked language model", text),
            "classifier": ("classes", "text classifier", text),
            "ranker": ("classes", "text classifier", text),
            "vit": ("pictures", "image classifier", pictures),
            "resnet": ("pictures", "image classifier", pictures),
            "whisper": ("transcripts", "speech model", sound),
            "ctc": ("frames", "speech model", sound),
        }
        scheme = "--scheme", "int4"
        for name in cases:
            with self.subTest(name):
                output = self.cli(
                    "export", name, *scheme, "--format", "simulated", "-o", f"{name}.q"
                )
                self.assertTrue(output["output"]["trial"]["tried"], output["output"]["trial"])
        expected = reference("score", "lines.txt", *(f"{c[0]}={name}" for name, c in cases.items()))
        for name, (_, kind, inputs) in cases.items():
            with self.subTest(name):
                quality = self.cli("evaluate", name, *scheme, *inputs)["quality"]
                self.assertEqual(quality["kind"], kind)
                self.assert_figures(quality, expected[name])

        resampled = self.cli("evaluate", "ctc", *scheme, "--inputs", "stereo")["quality"]
        self.assert_figures(resampled, expected["ctc"], tolerance=0.01)

    def test_each_score_has_its_piece_and_each_weight_a_gradient(self):
        cases = [f"{name}=lines.txt" for name in ("t5", "pooled", "masked", "classifier")]
        cases += "vit=pictures", "resnet=pictures", "whisper=sound", "ctc=sound"
        found = reference(*cases, program="kinds_details.py")
        for name, details in found.items():
            with self.subTest(name):
                self.assertEqual(len(details["pieces"]), details["rows"])
                self.assertEqual(details["depths"], 6 if name in ("t5", "whisper") else 3)
                self.assertEqual(details["without_gradient"], 0)
        self.assertEqual(found["pooled"]["pieces"][:2], LINES[:2])
        self.assertEqual(found["vit"]["pieces"][0], "class0/0.JPG")
        self.assertRegex(found["classifier"]["likeliest"], "LABEL_[0-4]")
        self.assertEqual(found["t5"]["answer_steps"], 5)

    def test_folders_that_do_not_fit(self):
        Path("empty").mkdir()
        shutil.copytree("pictures", "mixed")
        shutil.copy("sound/0.wav", "mixed")
        Path("mixed/._0.jpg").write_text("What macOS leaves.")
        done = self.start("evaluate", "vit", "--inputs", "mixed", "--tokens", 4)
        self.assertIn("not pictures are left out: 1, such as '0.wav'", done.stderr)
        self.assertIn("4 of the 6 files are run", done.stderr)
        self.assertIn("4 pictures of mixed", done.stdout)

        Path("mixed/page.jpg").write_text("<html>Not found</html>")
        Path("mixed/page.wav").write_text("<html>Not found</html>")
        for model, folder, cause in (
            ("vit", "empty", "empty: holds no files, and the model reads pictures"),
            ("vit", "sound", "sound: holds only other files, such as '0.wav'"),
            ("vit", "mixed", "mixed: has the file 'page.jpg', which cannot be used"),
            ("ctc", "mixed", "mixed: has the file 'page.wav', which cannot be used"),
            ("bare", "sound", "sound: is a folder, but this embedding model reads a text file"),
            ("vit", "absent", "absent: "),
        ):
            self.assertIn(cause, self.refusal("evaluate", model, "--inputs", folder))
        self.assertIn("whisper: reads sound; give a folder", self.refusal("evaluate", "whisper"))


class Inputs(Case):
    def test_what_was_calibrated_on_is_not_scored(self):
        Path("brief.txt").write_text("\n".join(f"The small boat is on lake {n}" for n in range(9)))
        for model, inputs, calibrating, scoring in (
            ("vit", ["--inputs", "pictures"], ["--dtype", "bf16"], ["--tokens", 4]),
            ("whisper", ["--inputs", "sound"], ["--dtype", "bf16"], []),
            ("bare", ["--text", "brief.txt"], [], []),
            ("masked", ["--text", "lines.txt"], [], ["--context", 6]),
            ("llama", ["--text", TEXT, "--tokens", 256], ["--context", 12], ["--context", 10]),
        ):
            with self.subTest(model):
                done = self.start(
                    "calibrate", model, *inputs, *calibrating, "-o", "seen", "--force"
                )
                self.assertIn("whoever gets the calibration can recover", done.stderr)
                message = self.refusal(
                    "evaluate", model, *inputs, *scoring, "--calibration", "seen"
                )
                self.assertRegex(message, r"shares (100|9\d)% of its")

    def test_chats_are_scored_as_documents(self):
        shutil.copytree("llama", "chatty")
        Path("chatty/chat_template.jinja").write_text(
            "{% for one in messages %}{{ one.role }} says {{ one.content }} {% endfor %}"
        )
        chats = [{"messages": [{"role": "user", "content": line}]} for line in LINES]
        Path("chats.jsonl").write_text("\n".join(map(json.dumps, chats)))
        Path("chats.json").write_text(json.dumps(chats, indent=2), "utf-8-sig")
        Path("lists.json").write_text(json.dumps([chat["messages"] for chat in chats]))
        Path("compact.json").write_text(json.dumps(chats))
        names = "chats.jsonl", "chats.json", "lists.json", "compact.json"
        first, *others = (self.cli("evaluate", "chatty", "--text", n)["quality"] for n in names)
        self.assertEqual(others, [first] * 3)
        self.assertNotEqual(self.cli("evaluate", "llama", "--text", names[0])["quality"], first)
        self.cli("calibrate", "chatty", "--text", "chats.json", "-o", "chats.st")
        scoring = "evaluate", "chatty", "--text", "chats.jsonl", "--calibration", "chats.st"
        self.assertIn("shares 100%", self.refusal(*scoring))

    def test_a_plan_checks_its_text_first_and_keeps_every_calibration(self):
        plan = "--bits", 7, "--candidates", "int4,int8", "-o", "mix.json", "--force", "--text"
        Path("tiny.txt").write_text("Too short.")
        message = self.refusal("plan", "llama", *plan, "tiny.txt")
        self.assertRegex(message, r"tiny.txt: has only \d+ of the 32 tokens .*longer text\n")
        self.assertFalse(Path("mix.calibration").exists())

        Path("short.txt").write_text(TEXT.read_text()[:130])
        self.cli("calibrate", "llama", "--text", "lines.txt", "-o", "mix.calibration")
        mine = Path("mix.calibration").read_bytes()
        planned = self.cli("plan", "llama", *plan, "short.txt")
        self.assertEqual(planned["plan"]["calibration"], "mix.calibration")
        self.assertGreaterEqual(planned["quality"]["tokens"], 32)

        self.cli("export", "llama", "--format", "simulated", "--no-trial", "-o", "tuned")
        self.cli("calibrate", "tuned", "--text", "lines.txt", "-o", "mix.2.calibration")
        planned = self.cli("plan", "tuned", *plan, "short.txt")
        self.assertEqual(planned["plan"]["calibration"], "mix.2.calibration")
        self.assertEqual(Path("mix.calibration").read_bytes(), mine)

    def test_folders_as_users_have_them(self):
        chunk = "--tokens", 64
        folder = Path(shutil.copytree("llama", "windows"))
        for name, encoding in {"config": "utf-8-sig", "tokenizer_config": "utf-16"}.items():
            (file := folder / f"{name}.json").write_text(file.read_text(), encoding)
        ours, plain = (self.cli("evaluate", one, *chunk)["quality"] for one in (folder, "llama"))
        self.assertEqual(ours, plain)

        folder = Path(shutil.copytree("llama", "shallow"))
        config = json.loads((folder / "config.json").read_text()) | {"num_hidden_layers": 1}
        (folder / "config.json").write_text(json.dumps(config))
        notes = self.start("evaluate", folder, *chunk).stderr
        self.assertRegex(notes, "leave out 7 quantized tensors .* such as 'model.layers.1")

        folder = folder.rename(os.fsdecode(b"caf\xe9"))
        done = subprocess.run([CLI, "evaluate", folder], capture_output=True)
        self.assertIn(b"has a path that is not UTF-8", done.stderr)


class Gguf(Case):
    def test_against_transformers(self):
        names = "llama", "gpt2", "qwen3moe", "bloom", "mamba"
        chunk = "--tokens", 64, "--context", 64
        for name in names[:2]:
            self.cli("export", name, "--scheme", "q8_0", "-o", f"{name}.gguf")
        for name in names:
            self.cli("export", f"{name}.gguf", "--scheme", "q4_0", "-o", f"{name}.q.gguf")
        expected = reference("score-gguf", TEXT, 64, *names)
        for name in names:
            with self.subTest(name):
                options = "--scheme", "q4_0", "--target", "gguf"
                quality = self.cli("evaluate", f"{name}.gguf", *options, *chunk)["quality"]
                self.assert_figures(quality, expected[name])
        unchanged = self.cli("evaluate", "llama.gguf", "--scheme", "f32", *chunk)["quality"]
        self.assertEqual(unchanged["kl"], 0)

        Path("new.gguf").write_bytes(Path("llama.gguf").read_bytes().replace(b"llama", b"alpac"))
        self.assertIn("give the folder that it was made from", self.refusal("evaluate", "new.gguf"))


class OwnCode(Case):
    def test_it_runs_only_with_consent(self):
        mark, chunk = Path("ran").absolute(), ("--tokens", 64)
        shutil.copytree("llama", "own")
        Path("own/own.py").write_text(OWN_CODE.format(mark=str(mark)))
        config = json.loads(Path("own/config.json").read_text())
        config["auto_map"] = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
        Path("own/config.json").write_text(json.dumps(config))
        plain = self.cli("evaluate", "own", *chunk)["quality"]
        self.assertIn(
            "transformers' LlamaForCausalLM", self.start("evaluate", "own", *chunk).stderr
        )

        config |= {"model_type": "own", "architectures": ["OwnModel"]}
        Path("own/config.json").write_text(json.dumps(config))
        heard = script("heard", './python "$@" | sed -u "w replies"')
        message = self.refusal("evaluate", "own", *chunk, QUANTSCOPE_PYTHON=heard)
        self.assertIn("--trust-code", message)
        self.assertIn('"needs_trust": true', Path("replies").read_text())
        export = "export", "own", "--format", "simulated", "-o", "own.q", "--force"
        self.assertIn("--trust-code", self.cli(*export)["output"]["trial"]["reason"])
        self.assertFalse(mark.exists())

        self.assertEqual(self.cli("evaluate", "own", *chunk, "--trust-code")["quality"], plain)
        self.assertTrue(mark.exists())
        self.assertTrue(self.cli(*export, "--trust-code")["output"]["trial"]["tried"])

    def test_nor_does_a_tokenizer_or_a_preprocessor(self):
        mark = Path("ran too").absolute()
        for model, file, changes, options in (
            ("llama", "tokenizer", {"AutoTokenizer": ["own.Own", None]}, ()),
            ("vit", "preprocessor", {"AutoImageProcessor": "own.Own"}, ("--inputs", "pictures")),
        ):
            folder = Path(shutil.copytree(model, f"own {file}"))
            (folder / "own.py").write_text(OWN_CODE.format(mark=str(mark)))
            names = {"tokenizer_class": "Own", "image_processor_type": "Own", "auto_map": changes}
            (folder / f"{file}_config.json").write_text(json.dumps(names))
            command = [CLI, "evaluate", folder, "--tokens", "64", *options]
            done = subprocess.run(command, text=True, capture_output=True)
            self.assertTrue(done.returncode == 0 or "--trust-code" in done.stderr, done.stderr)
            self.assertFalse(mark.exists())


class Trials(Case):
    def export(self, path, scheme="int4", form="simulated"):
        return "export", "llama", "--scheme", scheme, "--format", form, "-o", path, "--force"

    def test_quantized_folders_load(self):
        for scheme, form in (("nf4", "bitsandbytes"), ("int4:b32", "compressed-tensors")):
            with self.subTest(form):
                trial = self.cli(*self.export(form, scheme, form))["output"]["trial"]
                self.assertTrue(trial["tried"], trial)
                self.assertLess(trial["divergence"], 1e-3)

    def test_a_failure_keeps_what_was_there(self):
        self.assertIsNone(self.cli(*self.export("kept", "int8"), "--no-trial")["output"]["trial"])
        before = {file.name: file.read_bytes() for file in Path("kept").iterdir()}
        # The runner starts when the hidden folder is whole, so its script can play a faulty writer.
        for damage, cause in {
            "dd if=/dev/zero of=model.safetensors bs=8k seek=12 count=4 conv=notrunc": "diverge by",
            "sed -i s/1.mlp.up_proj/1.mlp.up_prof/ model.safetensors": "finds no model.layers.1",
            "truncate -s 100000 model.safetensors": "transformers cannot run it",
        }.items():
            python = script("faulty", f'(cd .*partial* && {damage}) && exec ./python "$@"')
            message = self.refusal(*self.export("kept"), QUANTSCOPE_PYTHON=python)
            self.assertIn("kept: was not written, since it failed its trial", message)
            self.assertIn(cause, message)
            self.assertEqual({f.name: f.read_bytes() for f in Path("kept").iterdir()}, before)
            self.assertEqual(list(Path().glob(".*")), [])

    def test_what_cannot_be_tried_is_written_and_says_why(self):
        scarce = r"""sed -u 's/"memory":[0-9]*\(,"request":"trial"\)/"memory":1000\1/'"""
        for variables, reason in (
            ({"QUANTSCOPE_PYTHON": "", "XDG_DATA_HOME": os.getcwd()}, "runner is not installed"),
            ({"MISSING_MODULES": "bitsandbytes"}, "its loader needs bitsandbytes"),
            ({"QUANTSCOPE_PYTHON": script("killed", "kill -9 $$")}, "was killed"),
            ({"QUANTSCOPE_PYTHON": script("small", f'{scarce} | ./python "$@"')}, "GiB of memory"),
        ):
            export = *self.export("untried", "nf4", "bitsandbytes"), "--backend", "cpu"
            self.assertRegex(self.start(*export, **variables).stdout, f"Not tried: .*{reason}")
            shutil.rmtree("untried")


if __name__ == "__main__":
    unittest.main()
