"""Quantized checkpoints of other conventions are decoded rightly, or refused by name."""

import json
import unittest

import numpy as np
from container import read_safetensors
from inputs import DATA, InputTest, by_name, write_safetensors
from round_trip import cli

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)


def float4(pairs):
    pairs = pairs.view(np.uint8)
    return E2M1[np.stack([pairs & 15, pairs >> 4], -1).reshape(*pairs.shape[:-1], -1)]


def powers(exponents):
    return np.exp2(exponents.astype(np.float32) - 127).repeat(32, -1)


class ConventionTest(InputTest):
    def bytes(self, *shape, low=0, high=256):
        return self.random.integers(low, high, shape).astype(np.uint8)

    def exponents(self, *shape):
        return self.bytes(*shape, low=120, high=130)

    def save(self, entries, **config):
        folder = self.folder / "model"
        write_safetensors(folder / "model.safetensors", entries)
        (folder / "config.json").write_text(json.dumps({"model_type": "llama", **config}))
        return folder

    def save_as(self, method, entries):
        return self.save(entries, quantization_config={"quant_method": method})

    def total(self, *arguments):
        return json.loads(cli(*arguments, "--backend", "cpu", "--json"))["total"]


class DecodedTest(ConventionTest):
    def test_fp4_in_int8_and_fp8_with_a_dot_scale(self):
        for case in ("fp4_in_int8", "fp8_dot_scale"):
            folder = DATA / "cases" / case
            self.assert_values(folder, read_safetensors(folder / "expected.safetensors")[1])

    def test_fp4_with_float_scales(self):
        codes, scales = self.bytes(6, 32).view(np.int8), self.normal(6, 2)
        entries = {"fc.weight": codes, "fc.weight_scale_inv": scales}
        self.assert_values(
            self.save_as("fp8", entries), {"fc.weight": float4(codes) * scales.repeat(32, 1)}
        )
        self.assertIn("may be int8 or FP4", self.refusal("analyze", self.save(entries)))

    def test_gpt_oss_has_its_true_count_and_the_axes_of_transformers(self):
        blocks, scales = self.bytes(2, 48, 2, 16), self.exponents(2, 48, 2)
        name = "model.layers.0.mlp.experts.down_proj"
        model = self.save_as("mxfp4", {f"{name}_blocks": blocks, f"{name}_scales": scales})
        values = float4(blocks.reshape(2, 48, 32)) * powers(scales)
        self.assert_values(model, {name: values.transpose(0, 2, 1)})
        self.assertEqual(self.total("analyze", model)["weights"], 2 * 48 * 64)

    def test_quark_mxfp4(self):
        codes, scales = self.bytes(6, 32), self.exponents(6, 2)
        model = self.save_as("quark", {"fc.weight": codes, "fc.weight_scale": scales})
        self.assert_values(model, {"fc.weight": float4(codes) * powers(scales)})

    def test_mlx_with_a_layer_of_its_own_width(self):
        entries, expected = {}, {}
        for module, bits in (("fc", 4), ("wide", 8)):
            codes = self.bytes(6, 128, high=2**bits)
            scales, biases = (self.normal(6, 2).astype(np.float16) for _ in range(2))
            stream = codes if bits == 8 else codes[:, ::2] | codes[:, 1::2] << 4
            entries |= {f"{module}.weight": ("U32", np.ascontiguousarray(stream).view(np.uint32))}
            entries |= {f"{module}.scales": scales, f"{module}.biases": biases}
            values = codes.astype(np.float32) * scales.repeat(64, 1) + biases.repeat(64, 1)
            expected[f"{module}.weight"] = values
        settings = {"bits": 4, "group_size": 64, "wide": {"bits": 8, "group_size": 64}}
        model = self.save(entries, quantization=settings)
        self.assert_values(model, expected)
        self.assertEqual(self.total("analyze", model)["weights"], 2 * 6 * 128)
        export = ["--format", "simulated", "-o", self.folder / "export"]
        self.assertIn("is of an MLX model", self.refusal("export", model, *export))
        self.assertIn("MLX", self.refusal("analyze", self.save(entries)))

    def test_no_scale_stays_beside_decoded_fp8(self):
        ones, half = np.full((4, 8), 0x38, np.uint8), np.array(0.5, np.float32)
        for scale in ("weight_scale", "weight_scale_inv", "scale_weight", "scale"):
            entries = {"fc.weight": ("F8_E4M3", ones), f"fc.{scale}": half, "fc.input_scale": half}
            self.assert_values(self.save(entries), {"fc.weight": np.full((4, 8), half)})

    def test_masks_and_indices_are_no_codes(self):
        entries = {"h.0.attn.bias": self.bytes(1, 1, 4, 4), "ids": np.zeros((2, 4), np.int64)}
        self.assert_values(self.save_as("fp8", entries), entries)


class IntegerLayersTest(ConventionTest):
    """Layers that other libraries packed, with the values that those decode them to."""

    FOLDER = DATA / "quantized/integer_layers"

    def layer(self, name):
        arrays = read_safetensors(self.FOLDER / "layers.safetensors")[1]
        own = {key: np.array(arrays[key]) for key in arrays if key.startswith(f"{name}.")}
        return {key.replace(name, "fc"): array for key, array in own.items()}

    def expected(self):
        return read_safetensors(self.FOLDER / "expected.safetensors")[1]

    def test_values_and_schemes(self):
        output = self.folder / "decoded.safetensors"
        cli("decode", self.FOLDER / "layers.safetensors", "-o", output, "--dtype", "f32")
        found = read_safetensors(output)[1]
        self.assertEqual(set(found), set(self.expected()))
        for name, values in self.expected().items():
            exact = name.startswith(("gptq", "awq"))
            np.testing.assert_allclose(found[name], values, rtol=0 if exact else 3e-7, err_msg=name)

    def test_the_second_form_of_gptq_has_its_zero_points_as_they_are(self):
        entries = self.layer("gptq4")
        entries["fc.qzeros"] += 0x11111111
        settings = {"quant_method": "gptq", "checkpoint_format": "gptq_v2"}
        model = self.save(entries, quantization_config=settings)
        self.assert_values(model, {"fc.weight": self.expected()["gptq4.weight"]})

    def test_the_byte_view_has_the_stored_words_of_each_output(self):
        entries = self.layer("gptq4")
        listing = json.loads(cli("bytes", self.save_as("gptq", entries), "fc.weight", "--json"))
        self.assertEqual(listing["scheme"], "uint4:b32")
        codes = bytes.fromhex(listing["planes"][0]["hex"])
        self.assertGreaterEqual(len(codes), 16)
        self.assertEqual(codes, entries["fc.qweight"].T.tobytes()[: len(codes)])

    def test_what_cannot_be_decoded_is_named(self):
        gptq, awq = self.layer("gptq4"), self.layer("awq")
        divisors = self.normal(len(awq["fc.qweight"]))
        for entries, settings, cause in (
            (gptq, {"quant_method": "gptq", "checkpoint_format": "marlin"}, "layout 'marlin'"),
            (awq, {"quant_method": "awq", "version": "GEMV"}, "layout 'gemv'"),
            (awq | {"act.scales": divisors}, {"quant_method": "awq"}, "inputs by 'act.scales'"),
            (awq | {"gelu_impl.scales": divisors}, {}, "inputs by 'gelu_impl.scales'"),
            (awq, {"quant_method": "gptq"}, "codes of 32 bits"),
            (gptq | {"fc.g_idx": gptq["fc.g_idx"] + 1}, {}, "a group that does not exist"),
            (gptq | {"fc.scales": gptq["fc.scales"][:1]}, {}, "'fc.scales' does not fit"),
            (self.layer("int8") | {"fc.weight_format": np.uint8([2])}, {}, "order of tiles"),
        ):
            with self.subTest(cause):
                model = self.save(entries, quantization_config=settings)
                output = self.folder / "decoded.safetensors"
                self.assertIn(cause, self.refusal("decode", model, "-o", output))


class RefusedTest(ConventionTest):
    def assert_not_decoded(self, model, cause):
        output = self.folder / "decoded.safetensors"
        self.assertIn(cause, self.refusal("decode", model, "-o", output))
        self.assertFalse(output.exists())

    def test_packed_codes_have_no_totals(self):
        words, scales, small = np.zeros((8, 4), np.int32), self.normal(8, 1), self.bytes(8, 16)
        for method, entries, cause in (
            ("gptq", {"fc.qweight": words, "fc.qzeros": words}, "'fc.scales' is missing"),
            ("quark", {"fc.weight": words, "fc.weight_scale": scales}, "quant_method 'quark'"),
            ("novel", {"fc.weight": small.view(np.int8), "fc.weight_scale": scales}, "'novel'"),
            ("exl3", {"fc.trellis": words}, "'fc.trellis' does not fit"),
            ("qtip", {"fc.trellis": words}, "'qtip'"),
            ("modelopt", {"fc.weight": small, "fc.weight_scale_2": scales}, "'fc.weight_scale'"),
            (None, {"fc.W_q": small, "fc.scale": scales}, "'fc.scale'"),
            (None, {"fc.weight._data": small, "fc.weight._scale": scales}, "'fc.weight._scale'"),
        ):
            with self.subTest(cause):
                model = self.save_as(method, entries) if method else self.save(entries)
                self.assert_not_decoded(model, cause)
                self.assertIn(cause, self.refusal("analyze", model))
                self.assertIn(cause, self.refusal("compare", model, model))
                self.assertIn(cause, self.refusal("export", model, "-o", self.folder / "out.h5"))
                self.assertIsNone(by_name("info", model)[next(iter(entries))]["weights"])
                self.assertIn("an unknown number of weights", cli("info", model))

    def test_fp8_whose_scales_are_unclear(self):
        codes, scale = {"fc.weight": ("F8_E4M3", self.bytes(4, 8, high=100))}, self.normal(1)
        self.assert_not_decoded(self.save_as("fp8", codes), "its scales are missing")
        self.assert_not_decoded(self.save(codes | {"fc.scales": scale}), "'fc.scales'")
        two = {"fc.weight_scale": scale, "fc.pre_quant_scale": self.normal(8)}
        self.assert_not_decoded(self.save(codes | two), "'fc.pre_quant_scale'")


class ComparedTest(ConventionTest):
    def test_onnx_runtimes_quantized_files_compare_with_their_original(self):
        folder = DATA / "quantized/onnx"
        for name, least, most in (("int8", 38, 44), ("int4", 20, 23)):
            other = folder / f"{name}.onnx"
            total = self.total("compare", folder / "float.onnx", other)
            stored = sum(tensor["bytes"] for tensor in by_name("info", other).values())
            self.assertEqual(total["bytes"], stored)
            self.assertEqual(total["weights"], 64 * 32 + 32)
            self.assertTrue(least < total["sqnr_db"] < most, total)

    def test_undecoded_onnx_codes_have_their_whole_size_and_no_overall_error(self):
        folder = DATA / "quantized/onnx"
        for name, cause, known, unknown in (
            ("int8", "MatMulInteger", b"weight_scale", b"weight_width"),
            ("int4", "MatMulNBits", b"block_size", b"block_side"),
        ):
            other = self.folder / f"{name}.onnx"
            other.write_bytes((folder / other.name).read_bytes().replace(known, unknown))
            saved = self.folder / f"{name}.h5"
            total = self.total("compare", folder / "float.onnx", other, "-o", saved)
            stored = sum(tensor["bytes"] for tensor in by_name("info", other).values())
            self.assertEqual(total["bytes"], stored)
            self.assertEqual(total["original_bytes"], 4 * (64 * 32 + 32))
            self.assertIsNone(total["mse"])
            self.assertEqual(total, self.total("analyze", saved))
            output = self.folder / "decoded.safetensors"
            self.assertIn(cause, self.refusal("decode", other, "-o", output))


if __name__ == "__main__":
    unittest.main()
