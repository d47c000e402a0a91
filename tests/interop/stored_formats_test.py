"""Checks that every file of every version is still read in full, and that a newer one is refused.

When a format changes, keep these files and add some of the new version. See tests/data/README.md.
"""

import json
import subprocess
import tempfile
import unittest
from pathlib import Path

import h5py
from container import open_container, read_safetensors, read_tensor
from round_trip import CLI, ROOT, cli

DATA = ROOT / "tests/data"
MODEL = DATA / "samples/safetensors/transformer_f32.safetensors"
CONTAINERS = (
    "version1.safetensors",
    "version1.h5",
    "version1_schemes.safetensors",
    "version1_schemes.h5",
    "version1_keras.safetensors",
    "version1_onnx.safetensors",
    "version2_turned.safetensors",
    "version2_turned.h5",
    "version2_tied.safetensors",
)


def contents_of(arrays):
    return {key: (array.dtype, array.shape, array.tobytes()) for key, array in arrays.items()}


def datasets_of(path):
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        arrays = (name for name in names if getattr(file[name], "ndim", 0) > 0)
        return {name: file[name][...] for name in arrays if name != "checksum"}


class StoredFormatsTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def assert_holds(self, actual, expected, where):
        """Later versions may add keys, and round a derived figure differently."""
        if isinstance(expected, dict):
            for key, value in expected.items():
                self.assert_holds(actual[key], value, f"{where}/{key}")
        elif isinstance(expected, list):
            for i, pair in enumerate(zip(actual, expected, strict=True)):
                self.assert_holds(*pair, f"{where}/{i}")
        elif isinstance(expected, float):
            self.assertAlmostEqual(actual, expected, delta=1e-6 * abs(expected), msg=where)
        else:
            self.assertEqual(actual, expected, where)

    def test_containers_decode_to_the_values_of_then(self):
        for path in (DATA / "containers" / name for name in CONTAINERS):
            with self.subTest(path.name):
                expected = read_safetensors(path.with_name(f"{path.stem}_decoded.safetensors"))[1]
                cli("decode", path, "-o", self.folder / "out.safetensors", "--force")
                decoded = read_safetensors(self.folder / "out.safetensors")[1]
                self.assertEqual(contents_of(decoded), contents_of(expected))

                manifest, arrays = open_container(path)
                for tensor in (tensor for tensor in manifest["tensors"] if "scheme" in tensor):
                    values = read_tensor(manifest, arrays, tensor)
                    self.assertEqual(values.tobytes(), expected[tensor["name"]].tobytes())

    def test_containers_lose_no_member_of_their_manifest(self):
        for path in (DATA / "containers" / name for name in CONTAINERS):
            with self.subTest(path.name):
                cli("export", path, "--scheme", "keep", "-o", self.folder / path.name)
                manifest, arrays = open_container(path)
                new_manifest, new_arrays = open_container(self.folder / path.name)
                self.assert_holds(new_manifest, manifest, "")
                for tensor in manifest["tensors"]:
                    for key in (
                        tensor["planes"].values() if "planes" in tensor else [tensor["array"]]
                    ):
                        self.assertEqual(new_arrays[key][...].tobytes(), arrays[key][...].tobytes())

    def test_saved_analyses_give_the_figures_of_then(self):
        for kind in ("", "_calibrated", "_comparison", "_predicted", "_turned"):
            with self.subTest(name := f"version1{kind}"):
                path, again = DATA / f"saved/{name}.h5", self.folder / f"{name}.h5"
                shown = json.loads(cli("analyze", path, "--json", "-o", again))
                expected = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
                self.assert_holds(shown, expected, "")
                # This reaches what the JSON lacks, such as the sweep.
                before, after = (contents_of(datasets_of(one)) for one in (path, again))
                self.assertEqual({key: after[key] for key in before}, before)

    def test_recipes_keep_their_meaning(self):
        for name, expected in {
            "version1.json": {
                "default": "kbit4",
                "rules": [
                    {"match": "*.layers.0.*_proj.weight", "scheme": "int8"},
                    {"match": "*.q_proj.weight", "scheme": "int3:b64:asym"},
                    {"match": "lm_head.weight", "scheme": "keep"},
                ],
            },
            "version1_all.json": {
                "default": "kbit2:levels=-1,-0.25,0.25,1",
                "all": True,
                "rules": [{"match": r"lm_head.\weigh[st]", "scheme": "kbit2:levels=-1,0,0.5,1"}],
            },
        }.items():
            again = self.folder / name
            cli("analyze", MODEL, "--recipe", DATA / "recipes" / name, "--save-recipe", again)
            self.assertEqual(json.loads(again.read_text()), {"version": 1} | expected)

    def test_a_newer_file_is_named_with_its_version_and_the_remedy(self):
        for name, mark, command in (
            ("containers/version1.safetensors", rb"\"version\":1", ["info"]),
            ("containers/version1.h5", b'"version":1', ["info"]),
            ("saved/version1_calibrated.h5", b'"version":1', ["analyze"]),
            ("recipes/version1.json", b'"version": 1', ["analyze", MODEL, "--recipe"]),
            ("calibration/imatrix.safetensors", b'imatrix":"1', ["analyze", MODEL, "--imatrix"]),
            (
                "calibration/activations.safetensors",
                b'activations":"1',
                ["analyze", MODEL, "--activations"],
            ),
            (
                "calibration/version1.safetensors",
                b'calibration":"1',
                ["analyze", MODEL, "--calibration"],
            ),
            ("kv/keys_values_v1.safetensors", b'values":"1', ["kv-cache", MODEL, "--keys-values"]),
        ):
            with self.subTest(name):
                newer = self.folder / Path(name).name
                newer.write_bytes((DATA / name).read_bytes().replace(mark, mark[:-1] + b"7"))
                done = subprocess.run(
                    [CLI, *command, newer], capture_output=True, text=True, check=False
                )
                self.assertEqual((done.returncode, done.stdout), (1, ""))
                self.assertIn(newer.name, done.stderr)
                self.assertRegex(done.stderr, r"version '?7.*Quantscope")
                self.assertRegex(done.stderr, "update|newer")


if __name__ == "__main__":
    unittest.main()
