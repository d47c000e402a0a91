"""Checks that both containers decode without Quantscope, to the same bits and the same SQNR."""

import importlib.util
import json
import re
import tempfile
import unittest
from pathlib import Path

import h5py
from container import open_container, read_safetensors, read_tensor
from round_trip import ROOT, cli, round_trip

DATA = ROOT / "tests/data"
ODD_SHAPES = DATA / "samples/awkward/odd_shapes.safetensors"
EXTENSIONS = (".safetensors", ".h5")
OPTIONS = (
    "int3:b8:asym",
    "int4:b4096:scale=f32",
    "int5:b24:scale=bf16:asym",
    "int6:row",
    "int7:row:asym:scale=f32",
    "int3:tensor",
    "int5:tensor:asym:scale=bf16",
    "kbit3:b96",
)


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
        names = [scheme["name"] for scheme in json.loads(cli("schemes", "--json"))["schemes"]]
        for scheme in (*(name for name in names if name != "keep"), *OPTIONS):
            self.check(ODD_SHAPES, "--scheme", scheme, "--all")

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
        with self.assertRaisesRegex(AssertionError, "status 1: .*'tensors/w_31' is compressed"):
            cli("info", export)

        with h5py.File(export, "r+") as file:
            del file["quantscope"]
        with self.assertRaisesRegex(AssertionError, "status 1: .*did not export"):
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
