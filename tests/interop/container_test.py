"""Checks that both containers decode without Quantscope, to the same bits and the same SQNR."""

import importlib.util
import json
import re
import tempfile
import unittest
from pathlib import Path

import h5py
import numpy as np
from container import open_container, read_safetensors, read_tensor
from round_trip import ROOT, cli, round_trip, write_safetensors

DATA = ROOT / "tests/data"
ODD_SHAPES = DATA / "samples/awkward/odd_shapes.safetensors"
EXTENSIONS = (".safetensors", ".h5")
OPTIONS = (
    "int3:b8:asym",
    "int4:b4096:scale=f32",
    "int5:b24:scale=bf16:asym",
    "int7:row:asym:scale=f32",
    "int5:tensor:asym:scale=bf16",
    "kbit3:b96",
    "kbit4:search:fit:tiled",
    "kbit2:levels=1,-1,0.25,-0.5",
    "kbit2:tiled:scale=f16:levels=-0.75,-0.25,0.125,1",
    "uniquant4:b6",
    "uniquant8:b2",
    "nf3:b32:nested",
    "nf4:b4096",
    "fp4:b32:nested:search",
)

# The first suits every scheme. The others end in part of a block, a tile or a pair of blocks.
SHAPES = ((128, 256), (256, 96), (131, 201), (1, 1))


def spellings():
    """Every name that `schemes` lists, and each option of the first of a kind."""
    families = set()
    for scheme in json.loads(cli("schemes", "--json"))["schemes"]:
        name, family = scheme["name"], (scheme["family"], *scheme["flags"], *scheme["groupings"])
        slow = scheme["family"] == "Trellis" and name != "trellis5"
        if name != "keep" and not slow:
            yield name
        if family in families:
            continue
        families.add(family)
        yield from (f"{name}:{flag}" for flag in scheme["flags"])
        yield from (f"{name}:scale={scale}" for scale in scheme["scales"][1:])
        for grouping in scheme["groupings"][1:]:
            yield f"{name}:{'b64' if grouping == 'block' else grouping}"


class ContainerTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def check(self, model, *options):
        for extension in EXTENSIONS:
            with self.subTest(model=model.name, options=options, extension=extension):
                with tempfile.TemporaryDirectory() as folder:
                    export = Path(folder) / f"out{extension}"
                    outcome = round_trip(model, [*options, "--backend", "cpu"], export)
                self.assertGreater(outcome.quantized, 0)

    def test_every_scheme_and_option(self):
        random = np.random.default_rng(3)
        schemes = [*spellings(), *OPTIONS]
        model, recipe = self.folder / "model.safetensors", self.folder / "recipe.json"
        weights = [np.float32(0.02 * random.standard_t(5, shape)) for shape in SHAPES]
        names = [(f"{scheme}/{i}", i) for scheme in schemes for i in range(len(SHAPES))]
        write_safetensors(model, {name: weights[i] for name, i in names})
        rules = [{"match": f"{scheme}/?", "scheme": scheme} for scheme in schemes]
        recipe.write_text(json.dumps({"version": 1, "default": "keep", "rules": rules}))

        for extension in EXTENSIONS:
            options = ["--recipe", recipe, "--backend", "cpu"]
            outcome = round_trip(model, options, self.folder / f"out{extension}")
            self.assertEqual(outcome.quantized, len(names))
            self.assertEqual([name for name in outcome.fallbacks if name.endswith("/0")], [])
            self.assertIn("q4_k/1", outcome.fallbacks)

    def test_odd_shapes(self):
        for scheme in ("int3", "int6:row", "kbit5", "q4_k", "uniquant4", "nf4:nested", "mixed_fp4"):
            self.check(ODD_SHAPES, "--scheme", scheme, "--all")

    def test_the_levels_of_nested_scales_are_the_dynamic_map(self):
        export = self.folder / "out.safetensors"
        cli("export", ODD_SHAPES, "--scheme", "nf4:nested", "--all", "-o", export)
        steps = [
            10.0 ** (i - 6) * (0.1 + 0.9 * (j + 0.5) / 2**i) for i in range(7) for j in range(2**i)
        ]
        expected = sorted([0, 1, *steps, *(-step for step in steps)])
        stored = open_container(export)[0]["schemes"]["nf4:nested"]["scale_levels"]
        np.testing.assert_allclose(stored, expected, rtol=2e-7)

    def test_types_names_and_awkward_values(self):
        for name in (
            "safetensors/sharded",
            "safetensors/mixed_dtypes.safetensors",
            "safetensors/scalar_and_empty.safetensors",
            "safetensors/модель 模型.safetensors",
            "awkward/non_finite.safetensors",
            "awkward/zeros_and_constants.safetensors",
        ):
            for scheme in ("int4:asym", "kbit4"):
                self.check(DATA / "samples" / name, "--scheme", scheme, "--all")

    def test_files_of_version_one(self):
        expected = read_safetensors(DATA / "containers/version1_decoded.safetensors")[1]
        for extension in EXTENSIONS:
            manifest, arrays = open_container(DATA / f"containers/version1{extension}")
            packed = [tensor for tensor in manifest["tensors"] if "scheme" in tensor]
            self.assertEqual(len(packed), 4)
            for tensor in packed:
                values = read_tensor(manifest, arrays, tensor)
                self.assertEqual(values.tobytes(), expected[tensor["name"]].tobytes())

    def test_the_example_in_the_manual(self):
        manual = (ROOT / "docs/file-formats.md").read_text(encoding="utf-8")
        example = {}
        exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], example)
        expected = read_safetensors(DATA / "containers/version1_decoded.safetensors")[1]
        loaded = example["load"](DATA / "containers/version1.h5")
        for name in ("symmetric", "asymmetric", "whole", "kbit", "ids"):
            self.assertEqual(loaded[name].shape, expected[name].shape)
            self.assertEqual(loaded[name].tobytes(), expected[name].tobytes())

        expected = read_safetensors(DATA / "containers/version2_turned_decoded.safetensors")[1]
        loaded = example["load"](DATA / "containers/version2_turned.h5")
        for name, values in expected.items():
            self.assertEqual(loaded[name].tolist(), values.tolist())

    def test_an_export_edited_with_h5py_opens_or_says_why_not(self):
        export = self.folder / "out.h5"
        cli("export", ODD_SHAPES, "-o", export, "--backend", "cpu")
        with h5py.File(export, "r+") as file:
            manifest = json.loads(file.pop("quantscope")[()])
            file["quantscope"] = json.dumps(manifest | {"note": "unknown members are ignored"})
        self.assertEqual(len(json.loads(cli("info", export, "--json"))["tensors"]), 9)

        with h5py.File(export, "r+") as file:
            values = file.pop("tensors/w_31")[...]
            file.create_dataset("tensors/w_31", data=values, compression="gzip")
        cli("decode", export, "-o", self.folder / "decoded.safetensors")
        decoded = read_safetensors(self.folder / "decoded.safetensors")[1]["w_31"]
        self.assertEqual(decoded.tobytes(), values.tobytes())

        with h5py.File(export, "r+") as file:
            del file["tensors/w_31"]
        with self.assertRaisesRegex(AssertionError, "status 1: .*'tensors/w_31' .* is missing"):
            cli("info", export)

    @unittest.skipUnless(importlib.util.find_spec("safetensors"), "needs the safetensors package")
    def test_the_safetensors_library_reads_an_export(self):
        import safetensors

        export = self.folder / "out.safetensors"
        for name in ("mixed_dtypes", "scalar_and_empty"):
            model = DATA / f"samples/safetensors/{name}.safetensors"
            cli("export", model, "--scheme", "kbit3", "-o", export, "--force", "--backend", "cpu")
            theirs = safetensors.deserialize(export.read_bytes())
            self.assertEqual(
                {key: bytes(entry["data"]) for key, entry in theirs},
                {key: array.tobytes() for key, array in read_safetensors(export)[1].items()},
            )


if __name__ == "__main__":
    unittest.main()
