"""Error feedback from the command line, on tiny random models of each kind."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from kinds_test import TEXT, Case, reference, script, setUpModule  # noqa: F401

CHUNKS = ["--tokens", 1024, "--context", 64]

MIRROR = """
import pathlib, PIL.Image, PIL.ImageOps
for n, file in enumerate(sorted(pathlib.Path("pictures").glob("**/*.*"))):
    PIL.ImageOps.mirror(PIL.Image.open(file).convert("RGB")).save(f"mirrored/{n}.png")
"""


# Writes a calibration whose experts heed only the start of each chunk, one that holds only those
# starts, and one from before experts had token weights.
STARTS = """
import json, safetensors, safetensors.torch
with safetensors.safe_open("qwen3moe.gguf.st", "pt") as file:
    metadata, tensors = file.metadata(), {name: file.get_tensor(name) for name in file.keys()}
groups = json.loads(metadata["groups"])
routed = [any("exp" in name for name in names) for names in groups]
assert sum(routed) == 4, groups

def save(name, metadata=metadata, **changes):
    changes = {key: values.contiguous() for key, values in changes.items()}
    safetensors.torch.save_file(tensors | changes, name, metadata)

weights = tensors["token_weights"].clone()
weights[..., 32:] = 0
weights[..., :32] = 1 + (tensors["tokens"][:, :32] % 3)
save("heeding.st", token_weights=weights)
save("starts.st", token_weights=weights[..., :32], tokens=tensors["tokens"][:, :32])
dense = [index for index, is_routed in enumerate(routed) if not is_routed]
older = metadata | {"groups": json.dumps([groups[index] for index in dense])}
save("older.st", older, token_weights=weights[dense])
"""

# Tuning runs the original forward, and then the quantized model forward and back.
TURNS = """
import sys, types, torch
sys.dont_write_bytecode = True
sys.path.insert(0, sys.argv[1])
from feed import Feed

asked = []
ask = lambda need, **_: asked.append(need) or {"parts": [[{"steps": []}]] * len(need)}
feed = Feed(types.SimpleNamespace(ask=ask), torch.zeros(1024).byte(), torch.device("cpu"))
feed.list_tensors([{"shape": [64], "type": "float32"}] * 16)
for quantized in [False, True] * 2:
    asked.clear()
    feed.select(quantized, torch.float32)
    feed.begin_pass()
    for tensor in [*range(16), *range(15, 0, -1)] if quantized else range(16):
        feed.fetch(tensor)
print(len(asked))
"""

# transformers moves each weight to the device as it loads it.
MOVED = """
import json, sys, types, torch
sys.dont_write_bytecode = True
sys.path.insert(0, sys.argv[1])
from streamed import Streamed

slot = torch.ones(2, 3)
feed = types.SimpleNamespace(device="cpu", loading=True, fetch=lambda index: slot)
weight = Streamed(feed, slot.to("meta"), 7)
changed = weight.to(torch.float16), weight.T.to(copy=True)
print(json.dumps([weight.to(copy=True).values() is slot, [one.unchanged for one in changed]]))
"""

# Llama 3 8B, whose cache takes 128 KiB a token.
PASSAGES = """
import json, sys, types, torch, transformers
sys.dont_write_bytecode = True
sys.path.insert(0, sys.argv[1])
from calibration_text import passage_length

config = transformers.LlamaConfig(num_key_value_heads=8)
kind = types.SimpleNamespace(config=config, longest_context=8192, tokenizer=[])
module = types.SimpleNamespace(dtype=torch.bfloat16)
cases = (131072, 60), (65536, 60), (16384, 60), (131072, 9), (131072, 2)
print(json.dumps([passage_length(kind, module, count, gib << 30) for count, gib in cases]))
"""


def divergence_of(report):
    return report["quality"]["kl"] or 1 - report["quality"]["cosine"]


def mirrored():
    """Pictures that a calibration on the others has not seen."""
    Path("mirrored").mkdir(exist_ok=True)
    Path("mirror.py").write_text(MIRROR)
    subprocess.run(["./python", "mirror.py"], check=True)
    return "mirrored"


class Refinement(Case):
    def setUp(self):
        self.cache = Path(self.enterContext(tempfile.TemporaryDirectory()))
        os.environ["XDG_CACHE_HOME"] = str(self.cache)

    def calibrated(self, model, *inputs):
        """The end of the built-in text is far from the start, which is scored."""
        Path("end.txt").write_text(TEXT.read_text()[-8000:])
        inputs = inputs or ["--text", "end.txt", "--tokens", 4096]
        self.cli("calibrate", model, *inputs, "-o", f"{model}.st", "--force")
        return [model, "--calibration", f"{model}.st"]

    def stored(self):
        return {path: path.stat().st_ino for path in self.cache.glob("**/*.refined")}

    def assert_holds(self, exported, model, output, least):
        compared = self.cli("compare", model, output, "--histograms")
        tensors = {one["name"]: one for one in compared["tensors"]}
        refined = [one for one in exported["tensors"] if one["refined"]]
        self.assertGreaterEqual(len(refined), least)
        for one in refined:
            other = tensors[one["name"]]
            self.assertAlmostEqual(one["sqnr_db"], other["sqnr_db"], places=3)
            for key in ("max_abs_error", "code_use", "histograms"):
                self.assertEqual(one[key], other[key], key)

    def test_a_publication_calibrates_once_and_keeps_the_users_text_out(self):
        Path("end.txt").write_text(TEXT.read_text()[-8000:])
        words = ["publish", "llama", "--presets", "Q4_0,Q5_0", "--calibration-tokens", 512, *CHUNKS]
        for folder, source in {
            "own": ["--calibrate"],
            "theirs": ["--calibrate-on", "end.txt"],
        }.items():
            files = self.cli(*words, *source, "-o", folder)["files"]
            self.assertTrue(all(file["refined_tensors"] > 0 for file in files))
            self.assertEqual(len(list(Path(folder).glob("**/*.calibration"))), folder == "own")
            again = self.cli(*words, *source, "-o", folder)["files"]
            self.assertTrue(all(file["kept"] for file in again))

    def test_every_kind_of_model_gains(self):
        lines, pictures = ["--text", "lines.txt"], ["--inputs", mirrored()]
        for model, inputs in {"pooled": lines, "t5": lines, "resnet": pictures}.items():
            with self.subTest(model):
                words = self.calibrated(model, *(["--inputs", "pictures"] * (inputs is pictures)))
                words = ["evaluate", *words, *inputs, "--scheme", "int3:search"]
                refined, plain = self.cli(*words), self.cli(*words, "--rounding", "nearest")
                self.assertEqual(refined["total"]["bytes"], plain["total"]["bytes"])
                self.assertGreater(sum(one["refined"] for one in refined["tensors"]), 3)
                self.assertLess(divergence_of(refined), 0.8 * divergence_of(plain))

    def test_each_layer_gets_the_hessian_of_its_own_inputs(self):
        """Another's would raise the error of its outputs, which the engine measures by itself."""
        for model in ("llama", "gpt2", "qwen3moe.gguf"):
            samples = ["--save-activations", "inputs.st", "--sample-tokens", 4096]
            Path("end.txt").write_text(TEXT.read_text()[-8000:])
            words = self.calibrated(model, "--text", "end.txt", "--tokens", 4096, *samples)
            words = ["analyze", *words, "--activations", "inputs.st", "--scheme", "int3:search"]
            refined, plain = self.cli(*words), self.cli(*words, "--rounding", "nearest")
            pairs = zip(refined["tensors"], plain["tensors"], strict=True)
            pairs = [pair for pair in pairs if pair[1].get("output_error")]
            self.assertGreaterEqual(len(pairs), 8)
            for one, other in pairs:
                with self.subTest(model=model, tensor=one["name"]):
                    self.assertLess(one["output_error"], other["output_error"])
                    self.assertLess(one["predicted_kl"], other["predicted_kl"])
                    experts = (tensor.get("experts") or [] for tensor in (one, other))
                    for expert, before in zip(*experts, strict=True):
                        self.assertLess(expert["output_error"], before["output_error"])

    def test_an_expert_gets_the_weights_of_its_own_tokens(self):
        """A token without weight counts as if it were cut off, wherever it is routed."""
        Path("end.txt").write_text(TEXT.read_text()[-8000:])
        self.calibrated("qwen3moe.gguf", "--text", "end.txt", "--tokens", 4096, "--context", 64)
        Path("starts.py").write_text(STARTS)
        subprocess.run(["./python", "starts.py"], check=True)

        def errors_under(calibration):
            words = "qwen3moe.gguf", "--scheme", "int3", "--calibration", calibration
            stacks = [one for one in self.cli("analyze", *words)["tensors"] if one.get("experts")]
            self.assertEqual([one["refined"] for one in stacks], [True] * 6)
            return [expert["weighted_error"] for one in stacks for expert in one["experts"]]

        heeding, starts, older = map(errors_under, ("heeding.st", "starts.st", "older.st"))

        def distance(others):
            return sum(abs(a / b - 1) for a, b in zip(others, starts, strict=True)) / len(starts)

        self.assertLess(distance(heeding), 0.1 * distance(older))

    def test_an_export_holds_what_was_measured(self):
        for model, output in {"llama": "llama.gguf", "gpt2": "gpt2.safetensors"}.items():
            setting = [*self.calibrated(model), "--scheme", "q4_0"]
            exported = self.cli("export", *setting, "-o", output, "--histograms")
            self.assert_holds(exported, model, output, least=8)

        self.cli("export", *setting, "--format", "simulated", "-o", "gpt2.q")
        ours = self.cli("evaluate", *setting, *CHUNKS)["quality"]["kl"]
        theirs = self.cli("evaluate", "gpt2", "--other", "gpt2.q", *CHUNKS)["quality"]["kl"]
        self.assertAlmostEqual(ours / theirs, 1, delta=1e-3)

    def test_integer_folders_hold_their_tuned_scales(self):
        words = [*self.calibrated("llama"), "--scheme", "int4:asym", "--effort", "high"]
        for target in ("gptq", "mlx"):
            output = ["--format", target, "-o", target, "--no-trial", "--histograms"]
            self.assert_holds(self.cli("export", *words, *output), "llama", target, least=8)

    def test_the_measured_divergence_includes_quantized_inputs(self):
        def divergence_under(scheme):
            return divergence_of(self.cli("evaluate", "llama", "--scheme", scheme, *CHUNKS))

        for both, weights in {"w8a8_int8": "int8:row", "w8a8_fp8": "fp8_e4m3:row"}.items():
            self.assertTrue(1.2 < divergence_under(both) / divergence_under(weights) < 10, both)

    def test_tuned_scales_reach_their_own_blocks(self):
        """Only rearranged tensors get them, so factors in the wrong rows would win nothing."""
        for model, match, scheme, output in (
            ("llama", "*.[qk]_proj.weight", "q4_1", "tuned.gguf"),
            ("gpt2", "*.mlp.*.weight", "int3:scale=bf16", "tuned.safetensors"),
        ):
            recipe = {
                "version": 1,
                "default": "keep",
                "rules": [{"match": match, "scheme": scheme}],
            }
            Path("few.json").write_text(json.dumps(recipe))
            words = ["export", *self.calibrated(model), "--recipe", "few.json", "--effort", "high"]
            done = self.start(*words, "-o", output, "--json", "--histograms")
            self.assertNotIn("won nothing", done.stderr)
            self.assert_holds(json.loads(done.stdout), model, output, least=4)

        def tensors():  # Each recipe also has a short file that says whether tuning won.
            return {path: n for path, n in self.stored().items() if path.stat().st_size > 64}

        stored = tensors()
        self.assertEqual(len(stored), 2 * 2 * 4)
        self.cli(*words, "-o", "kept.safetensors")
        self.assertEqual(tensors(), stored)
        self.assertEqual(Path("kept.safetensors").read_bytes(), Path(output).read_bytes())

    def test_moving_a_weight_takes_no_memory(self):
        Path("moved.py").write_text(MOVED)
        moved = reference(TEXT.parent, program=Path("moved.py").absolute())
        self.assertEqual(moved, [True, [None, None]])

    def test_passages_are_long_only_if_they_are_many_and_fit(self):
        Path("passages.py").write_text(PASSAGES)
        lengths = reference(TEXT.parent, program=Path("passages.py").absolute())
        self.assertEqual(lengths, [490, 256, 128, 256, 128])

    def test_an_export_can_calibrate_first(self):
        setting = [*self.calibrated("llama"), "--scheme", "int4"]
        self.cli("export", *setting, "-o", "apart.safetensors")
        words = ["export", "llama", "--scheme", "int4", "-o", "one.safetensors"]
        self.cli(*words, "--calibrate-on", "end.txt")
        self.assertEqual(*(Path(f"{n}.safetensors").read_bytes() for n in ("apart", "one")))
        notes = self.start(*words, "--calibrate", "--force").stderr
        self.assertIn("using the calibration one.safetensors.calibration", notes)

        Path("one.safetensors").unlink()
        self.assertIn("one.safetensors.calibration", self.refusal(*words, "--calibrate-on", TEXT))
        self.assertIn("absent.txt", self.refusal(*words, "--calibrate-on", "absent.txt", "--force"))

    def test_calibrating_first_gives_a_preset_its_calibrated_types(self):
        """With a calibration, Q4_0 raises the first eighth of the layers to q4_1."""
        words = ["export", "deep", "--recipe", "Q4_0", "--rounding", "nearest", "-o"]
        Path("end.txt").write_text(TEXT.read_text()[-2000:])
        first = self.cli(*words, "first.gguf", "--calibrate-on", "end.txt")
        self.assertIn("q4_1:search", {one["scheme"] for one in first["tensors"]})
        self.cli(*words, "after.gguf", "--calibration", "first.gguf.calibration")
        self.assertEqual(Path("first.gguf").read_bytes(), Path("after.gguf").read_bytes())

    def test_calibrating_first_replaces_what_a_recipe_remembers(self):
        recipe = {"version": 1, "default": "iq2_xs", "calibration": "gone.calibration", "rules": []}
        Path("shared.json").write_text(json.dumps(recipe))
        Path("end.txt").write_text(TEXT.read_text()[-2000:])
        words = ["export", "llama", "--recipe", "shared.json", "-o", "shared.gguf"]
        self.assertIn("gone.calibration, which is not there", self.refusal(*words))
        words += ["--calibrate-on", "end.txt", "--save-recipe", "mine.json"]
        self.assertNotIn("without a calibration", self.start(*words).stderr)
        remembered = json.loads(Path("mine.json").read_text())["calibration"]
        self.assertEqual(remembered, "shared.gguf.calibration")

        refusal = self.refusal("export", "vit", "--calibrate", "-o", "vit.safetensors")
        self.assertRegex(refusal, "reads pictures.*--calibrate-on")

    def test_tuning_fetches_ahead_on_its_way_back(self):
        """The slot holds four of the sixteen tensors."""
        Path("turns.py").write_text(TURNS)
        self.assertEqual(int(subprocess.check_output(["./python", "turns.py", TEXT.parent])), 7)

    def test_only_what_is_new_or_damaged_is_refined_again(self):
        words = ["export", *self.calibrated("llama"), "--force", "-o"]
        self.cli(*words, "first.safetensors", "--scheme", "int4")
        first = self.stored()
        cut, flipped = sorted(first, key=lambda path: path.stat().st_size)[-2:]
        os.truncate(cut, 100)
        flipped.write_bytes(flipped.read_bytes()[:-1] + bytes([flipped.read_bytes()[-1] ^ 1]))
        self.cli(*words, "again.safetensors", "--scheme", "int4")
        self.assertEqual(*(Path(f"{n}.safetensors").read_bytes() for n in ("first", "again")))
        again = self.stored()
        self.assertEqual({path for path in again if again[path] != first[path]}, {cut, flipped})

        rule = {"match": "model.layers.1.mlp.up_proj.weight", "scheme": "nf4"}
        Path("one.json").write_text(json.dumps({"version": 1, "default": "int4", "rules": [rule]}))
        self.cli(*words, "again.safetensors", "--recipe", "one.json")
        self.assertEqual(len(self.stored().items() - again.items()), 1)

    def test_what_cannot_be_refined_says_so(self):
        words = ["analyze", *self.calibrated("llama", "--tokens", 32, "--context", 32)]
        notes = self.start(*words).stderr
        self.assertRegex(notes, "for want of calibration tokens|so all is rounded plainly")
        without = {"QUANTSCOPE_PYTHON": "", "XDG_DATA_HOME": str(self.cache)}
        self.assertIn("as the runner is not installed", self.start(*words, **without).stderr)
        refusal = self.start("analyze", "llama", "--rounding", "feedback", status=2).stderr
        self.assertIn("the model has no calibration", refusal)

    def test_a_failure_rounds_plainly_unless_feedback_was_asked_for(self):
        export = ["export", *self.calibrated("llama"), "--force", "-o"]
        self.assertIn(
            "without error feedback, the calibration changes no weight",
            self.start(*export, "plain.safetensors", "--rounding", "nearest").stderr,
        )
        for variables, cause in (
            ({"QUANTSCOPE_PYTHON": script("killed", "kill -9 $$")}, "was killed"),
            ({"XDG_CACHE_HOME": str(Path("lines.txt").absolute())}, "lines.txt"),
        ):
            notes = self.start(*export, "fallen.safetensors", **variables).stderr
            self.assertRegex(notes, f"rounded without error feedback, as .*{cause}")
            self.assertEqual(*(Path(f"{n}.safetensors").read_bytes() for n in ("plain", "fallen")))
            for insisting in (["--rounding", "feedback"], ["--effort", "high"]):
                self.assertIn(
                    cause, self.refusal(*export, "no.safetensors", *insisting, **variables)
                )
        self.assertIn("shares 100%", self.refusal(*export, "no.safetensors", "--text", "end.txt"))

        self.assertIn("plain rounding", self.start(*export, "no.safetensors", "--dry-run").stderr)
        stored = self.stored()
        self.assertIn(
            "no fall-back", self.refusal(*export, "no.gguf", "--strict", "--scheme", "q4_k")
        )
        self.assertEqual(self.stored(), stored)

    def test_the_check_takes_pictures_and_bears_an_overlap_of_the_built_in_text(self):
        words = ["export", *self.calibrated("llama", "--text", TEXT), "--rounding", "feedback"]
        notes = self.start(*words, "-o", "seen.safetensors").stderr
        self.assertIn("note: the built-in text shares 100% of its tokens", notes)
        self.assertNotIn("changes no weight", notes)

        words = ["export", *self.calibrated("resnet", "--inputs", "pictures"), "--scheme", "int3"]
        notes = self.start(*words, "--inputs", mirrored(), "-o", "resnet.safetensors").stderr
        self.assertRegex(notes, "error feedback on .* with plain rounding")


if __name__ == "__main__":
    unittest.main()
