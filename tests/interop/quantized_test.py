"""Opens checkpoints that are already quantized, and compares with what their libraries decode."""

import json
import shutil
import subprocess
import unittest

import numpy as np
from container import read_safetensors, widen
from inputs import DATA, InputTest, by_name, write_safetensors
from round_trip import CLI, cli

GOLDEN = read_safetensors(DATA / "golden/outputs.safetensors")[1]
COMPRESSED = DATA / "quantized/compressed_tensors"


def planes_of(model, tensor):
    planes = json.loads(cli("bytes", model, tensor, "--json"))["planes"]
    return {plane["name"]: bytes.fromhex(plane["hex"]) for plane in planes}


class BitsandbytesTest(InputTest):
    def entries(self, prefix):
        keys = [key for key in GOLDEN if key.startswith(f"{prefix}.weight")]
        return {"fc" + key.removeprefix(prefix): GOLDEN[key] for key in keys}

    def test_plain_and_nested(self):
        for prefix, scheme in (
            ("nf4_b64", "nf4"),
            ("fp4_b64", "fp4"),
            ("nf4_nested_b64", "nf4:nested"),
            ("fp4_nested_b64", "fp4:nested"),
        ):
            for source in (f"{prefix}.matrix", f"{prefix}.ragged"):
                entries = self.entries(source)
                path = write_safetensors(self.folder / "model.safetensors", entries)
                self.assert_values(path, {"fc.weight": GOLDEN[f"{source}.decoded"]})
                listed = by_name("info", path)["fc.weight"]
                self.assertEqual(listed["scheme"], scheme)
                self.assertEqual(listed["bytes"], sum(a.nbytes for a in entries.values()))
                planes = planes_of(path, "fc.weight")
                self.assertEqual(planes["codes"], entries["fc.weight"].tobytes())
                self.assertEqual(planes["scales"], entries["fc.weight.absmax"].tobytes())

    def test_a_map_of_its_own(self):
        entries = self.entries("nf4_nested_b64.matrix")
        entries["fc.weight.nested_quant_map"] = entries["fc.weight.nested_quant_map"] * 2
        entries["fc.weight.nested_absmax"] = entries["fc.weight.nested_absmax"] / 2
        path = write_safetensors(self.folder / "model.safetensors", entries)
        self.assert_values(path, {"fc.weight": GOLDEN["nf4_nested_b64.matrix.decoded"]})

    def test_scales_in_another_shard(self):
        entries = self.entries("nf4_b64.matrix")
        scales = {"fc.weight.absmax": entries.pop("fc.weight.absmax")}
        first = write_safetensors(self.folder / "m-00001-of-00002.safetensors", entries)
        write_safetensors(self.folder / "m-00002-of-00002.safetensors", scales)
        self.assert_values(self.folder, {"fc.weight": GOLDEN["nf4_b64.matrix.decoded"]})
        self.assertIn("'fc.weight.absmax' is missing", by_name("info", first)["fc.weight"]["note"])

    def test_parts_that_do_not_fit_stay_as_they_are(self):
        entries = self.entries("nf4_nested_b64.matrix")
        for name in entries.keys() - {"fc.weight.quant_map"}:
            cut = entries | {name: entries[name][:-1]}
            listed = by_name("info", write_safetensors(self.folder / "model.safetensors", cut))
            self.assertEqual(listed.keys(), entries.keys())
            self.assertIn(f"'{name}'", listed["fc.weight"]["note"])


class CompressedTensorsTest(InputTest):
    def test_values_are_those_of_the_library(self):
        expected = read_safetensors(COMPRESSED / "values.safetensors")[1]
        found = self.decoded(COMPRESSED)
        for name, values in expected.items():
            if values.dtype == np.uint16:  # The library has rounded these to bfloat16.
                np.testing.assert_allclose(found[name], widen(values), 2**-8, err_msg=name)
            else:
                np.testing.assert_array_equal(found[name], values, name)
        self.assert_values(COMPRESSED, found)

    def test_schemes_and_stored_bytes(self):
        listed = by_name("info", COMPRESSED)
        weights = {k.removesuffix(".weight"): v for k, v in listed.items() if k.endswith("weight")}
        self.assertEqual(
            {name: weight.get("scheme", weight["dtype"]) for name, weight in weights.items()},
            {
                "int4": "int4:b128:scale=bf16",
                "int3_row": "int3:row",
                "int8_tensor": "int8:tensor:scale=f32",
                "int5_tensor": "scaled int5",
                "int4_asym": "int4:asym:scale=f32",
                "int8_asym_row": "int8:row:asym:scale=f32",
                "int3_asym_f32": "scaled int3",
                "int8_plain": "int8:row:scale=bf16",
                "int8_plain_asym": "int8:row:asym:scale=f32",
                "fp8_tensor": "fp8_e4m3:scale=bf16",
                "fp8_row": "fp8_e4m3:row:scale=f16",
                "fp8_tiles": "float8_e4m3fn",
                "mxfp8": "float8_e4m3fn",
                "nvfp4": "nvfp4",
                "mxfp4": "mxfp4:planar",
            },
        )
        stored = read_safetensors(COMPRESSED / "model.safetensors")[1]
        self.assertEqual(
            sum(tensor["bytes"] for tensor in listed.values()),
            sum(array.nbytes for array in stored.values()),
        )
        for name in ("int4", "nvfp4", "mxfp4"):
            planes = planes_of(COMPRESSED, f"{name}.weight")
            self.assertEqual(planes["codes"], stored[f"{name}.weight_packed"].tobytes())
            self.assertEqual(planes["scales"], stored[f"{name}.weight_scale"].tobytes())

    def test_quantizing_again_warns(self):
        command = [CLI, "analyze", COMPRESSED, "--scheme", "int8", "--all", "--backend", "cpu"]
        done = subprocess.run([*command, "--json"], capture_output=True, text=True, check=True)
        for tensor in json.loads(done.stdout)["tensors"]:
            warned = any("rounded before" in warning for warning in tensor["warnings"])
            self.assertEqual(warned, tensor["name"].endswith(".weight"), tensor["name"])

    def test_the_config_reads_the_same_in_any_encoding(self):
        expected = self.decoded(COMPRESSED)
        shutil.copy(COMPRESSED / "model.safetensors", self.folder)
        text = json.dumps(json.loads((COMPRESSED / "config.json").read_text()), indent=1)
        for encoding in ("utf-8-sig", "utf-16", "utf-16-be"):
            (self.folder / "config.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))
            self.assert_values(self.folder, expected)

    def test_columns_in_activation_order(self):
        codes, scales = self.random.integers(-128, 128, (3, 64)), self.normal(3, 4)
        groups = self.random.permutation(64).astype(np.int32) // 16
        entries = {
            "fc.weight_packed": (codes + 128).astype(np.uint8).view(np.int32),
            "fc.weight_scale": scales,
            "fc.weight_shape": np.array([3, 64]),
            "fc.weight_g_idx": groups,
        }
        path = write_safetensors(self.folder / "model.safetensors", entries)
        self.assert_values(path, {"fc.weight": codes.astype(np.float32) * scales[:, groups]})
        planes = planes_of(path, "fc.weight")
        by_group = codes[:, np.argsort(groups, kind="stable")]
        self.assertEqual(planes["codes"], (by_group + 128).astype(np.uint8).tobytes())
        self.assertEqual(planes["scales"], scales.tobytes())


class Fp8Test(InputTest):
    def test_stacked_experts(self):
        halves = self.normal(3, 130, 200).astype(np.float16).view(np.uint16) & 0xFF00
        codes, values = (halves >> 8).astype(np.uint8), halves.view(np.float16).astype(np.float32)
        rows, columns = np.arange(130)[:, None] // 128, np.arange(200) // 128
        for scales, spread in (
            (self.normal(3), lambda scales: scales[:, None, None]),
            (self.normal(3, 130, 1), lambda scales: scales),
            (self.normal(3, 2, 2), lambda scales: scales[:, rows, columns]),
        ):
            entries = {"up_proj": ("F8_E5M2", codes), "up_proj_scale_inv": scales}
            path = write_safetensors(self.folder / "model.safetensors", entries)
            self.assert_values(path, {"up_proj": values * spread(scales)})

    def test_scales_that_do_not_fit_are_named(self):
        codes = "F8_E4M3", np.zeros((8, 64), np.uint8)
        entries = {"long_name.weight": codes, "long_name.weight_scale": self.normal(3, 5)}
        listed = by_name("info", write_safetensors(self.folder / "model.safetensors", entries))
        self.assertIn("'long_name.weight_scale'", listed["long_name.weight"]["note"])

    def test_a_missing_part_is_named(self):
        words = np.zeros((2, 4), np.int32)
        path = self.folder / "model.safetensors"
        write_safetensors(path, {"fc.qweight": words, "fc.qzeros": words})
        self.assertIn("'fc.scales' is missing", by_name("info", path)["fc.qweight"]["note"])


if __name__ == "__main__":
    unittest.main()
