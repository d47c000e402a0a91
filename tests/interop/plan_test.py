"""`plan` on a tiny model that can be run, and when its runner fails."""

import json
import subprocess
import unittest

from runner_test import HERE, PYTHON, TEXT, Case

MODEL = HERE.parent / "data/cases/token_in_tokenizer_config"


class WithoutARunner(Case):
    def plan(self, *options):
        return ["plan", MODEL, "--candidates", "int4,int8", "-o", "mix.json", "--force", *options]

    def test_a_size_is_planned_by_the_constants_and_a_divergence_is_refused(self):
        killed = str(self.script("python", "kill -9 $$"))
        for python, cause in {"": "runner is not installed", killed: "was killed"}.items():
            self.environment["QUANTSCOPE_PYTHON"] = python
            self.assertIn(cause, self.refusal(*self.plan("--max-kl", 0.1)))
            planned = self.cli(*self.plan("--bits", 7))
            self.assertIn(cause, planned["plan"]["why_not_run"])
            self.assertEqual((planned["plan"]["measure"], "quality" in planned), ("weight", False))
            self.assertEqual(list(self.folder.glob("*calibration*")), [])
            self.assertEqual(planned["plan"]["rounding"], "nearest")

    def test_an_empty_text_stops_it_before_python_starts(self):
        self.environment["QUANTSCOPE_PYTHON"] = str(self.script("python", "touch started"))
        (self.folder / "empty.txt").touch()
        message = self.refusal(*self.plan("--bits", 7, "--text", "empty.txt"))
        self.assertIn("empty.txt: is empty", message)
        self.assertFalse((self.folder / "started").exists())


@unittest.skipUnless(PYTHON, "QUANTSCOPE_PYTHON is not set, as ./run test sets it")
class WithARunner(Case):
    def test_a_plan_calibrates_itself_and_stays_within_its_divergence(self):
        def reference(*words):
            command = [PYTHON, "-B", HERE / "runner_reference.py", *map(str, words)]
            return subprocess.check_output(command, cwd=self.folder)

        reference("make", TEXT, "llama")
        options = ["--target", "simulated", "--candidates", "int3,int4,int5,int6", "--tokens", 640]
        planned = self.cli("plan", "llama", "--max-kl", 0.1, "-o", "mix.json", *options)
        kl = planned["quality"]["kl"]
        self.assertEqual(planned["plan"]["calibration"], "mix.calibration")
        self.assertTrue(0.08 < kl <= 0.1, kl)
        self.assertAlmostEqual(planned["total"]["predicted_kl"] / kl, 1, delta=0.3)
        within = [one for one in planned["plan"]["measured"] if one["divergence"] <= 0.1]
        self.assertEqual(planned["total"]["bytes"], min(one["bytes"] for one in within))
        self.assertIn("uniform", [one["kind"] for one in planned["plan"]["measured"]])
        self.assertEqual(planned["plan"]["rounding"], "feedback")
        self.assertTrue(any(one["refined"] for one in planned["tensors"]))
        self.assertAlmostEqual(planned["plan"]["loss"] / kl, 1, delta=0.3)

        def exported_kl(recipe, *rounding):
            export = "export", "llama", "--recipe", recipe, "--no-trial", "--force"
            self.cli(*export, *rounding, "-o", "llama.q")
            return json.loads(reference("score", TEXT, 640, 64, "llama"))["llama"]["kl"]

        self.assertAlmostEqual(kl / exported_kl("mix.json"), 1, delta=1e-3)

        options += ["--calibration", "mix.calibration", "--rounding", "nearest"]
        plain = self.cli("plan", "llama", "--max-kl", 0.1, "-o", "plain.json", *options)
        self.assertEqual(plain["plan"]["rounding"], "nearest")
        self.assertGreater(plain["total"]["bytes"], planned["total"]["bytes"])
        kl = exported_kl("plain.json", "--rounding", "nearest")
        self.assertAlmostEqual(plain["quality"]["kl"] / kl, 1, delta=1e-3)

        # Five more bits of mantissa should leave far less of a cache's damage.
        original = "evaluate", "llama", "--scheme", "keep", "--tokens", 128, "--kv-type"
        fine, coarse = (self.cli(*original, one)["quality"]["kl"] for one in ("bf16", "fp8_e5m2"))
        self.assertTrue(0 < 100 * fine < coarse, (fine, coarse))


if __name__ == "__main__":
    unittest.main()
