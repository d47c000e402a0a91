"""A LoRA beside its base is merged on opening. runtimes/check_adapters.py asks PEFT itself."""

import json
import shutil
import unittest

import numpy as np
from container import read_safetensors
from inputs import DATA, InputTest, write_safetensors
from round_trip import cli

CASE = DATA / "cases/adapter_beside_base"
DOWN = "model.layers.0.mlp.down_proj"
TABLE = "model.embed_tokens"


class CaseTest(InputTest):
    def setUp(self):
        super().setUp()
        adapter = read_safetensors(CASE / "adapter_model.safetensors")[1]
        a, b = (adapter[f"base_model.model.{DOWN}.lora_{x}.weight"].astype(float) for x in "AB")
        self.base = read_safetensors(CASE / "model.safetensors")[1][f"{DOWN}.weight"]
        self.merged = self.base + 2 * b @ a

    def export(self, name, *options):
        cli("export", CASE, "-o", self.folder / name, "--backend", "cpu", *options)
        return self.folder / name

    def test_every_output_has_the_merged_layer(self):
        for model, name in (
            (CASE, f"{DOWN}.weight"),
            (CASE / "model.safetensors", f"{DOWN}.weight"),
            (self.export("out.gguf", "--scheme", "f16"), "blk.0.ffn_down.weight"),
        ):
            np.testing.assert_allclose(self.decoded(model)[name], self.merged, 2**-10, 1e-7)

    def test_a_folder_export_has_it_once(self):
        for kind in ("bitsandbytes", "compressed-tensors", "simulated"):
            folder = self.export(kind, "--format", kind)
            self.assertEqual(list(folder.glob("adapter*")), [])
            error = self.decoded(folder)[f"{DOWN}.weight"] - self.merged
            self.assertLess(np.linalg.norm(error), np.linalg.norm(self.base - self.merged) / 2)

    def test_the_user_is_told(self):
        notices = json.loads(cli("analyze", CASE, "--backend", "cpu", "--json"))["notices"]
        self.assertIn("the LoRA in adapter_model.safetensors is merged into 1 tensor", notices[0])

    def test_what_was_decoded_into_the_folder_is_not_merged_again(self):
        folder = shutil.copytree(CASE, self.folder / "copy")
        cli("decode", folder, "-o", folder / "plain.safetensors")
        found = self.decoded(folder / "plain.safetensors")[f"{DOWN}.weight"]
        np.testing.assert_allclose(found, self.merged, 2**-10, 1e-7)


class SettingsTest(InputTest):
    def setUp(self):
        super().setUp()
        self.base = {
            f"{DOWN}.weight": self.normal(6, 10),
            f"{DOWN}.bias": self.normal(6),
            f"{TABLE}.weight": self.normal(12, 6),
        }
        self.a, self.b = self.normal(4, 10), self.normal(6, 4)
        self.pair = {f"{DOWN}.lora_A.weight": self.a, f"{DOWN}.lora_B.weight": self.b}

    def save(self, adapter, **settings):
        folder = self.folder / "model"
        write_safetensors(folder / "model.safetensors", self.base)
        config = {"model_type": "llama", "architectures": ["LlamaForCausalLM"]}
        (folder / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": True}))
        tensors = {f"base_model.model.{name}": array for name, array in adapter.items()}
        write_safetensors(folder / "adapter_model.safetensors", tensors)
        settings = {"peft_type": "LORA", "r": 4, "lora_alpha": 12} | settings
        (folder / "adapter_config.json").write_text(json.dumps(settings))
        return folder

    def assert_changes(self, folder, changes):
        found, expected = self.decoded(folder), self.base | changes
        self.assertEqual(found.keys(), expected.keys())
        for name, values in expected.items():
            np.testing.assert_allclose(found[name], values, 1e-5, 1e-5, err_msg=name)

    def test_scalings(self):
        for settings, scaling in (
            ({}, 3),
            ({"use_rslora": True}, 6),
            ({"alpha_pattern": {r"layers\.\d\.mlp.down_proj": 2, "own_proj": 100}}, 0.5),
            ({"r": 8, "rank_pattern": {"down_proj": 4}}, 3),
        ):
            merged = self.base[f"{DOWN}.weight"] + scaling * self.b @ self.a
            self.assert_changes(self.save(self.pair, **settings), {f"{DOWN}.weight": merged})

    def test_a_layer_is_found_under_the_name_that_transformers_gave_it(self):
        stored = "vit.encoder.layer.0.output.dense.weight"
        self.base = {stored: self.normal(6, 10)}
        loaded = "vit.layers.0.mlp.fc2"
        folder = self.save({f"{loaded}.lora_A.weight": self.a, f"{loaded}.lora_B.weight": self.b})
        (folder / "config.json").write_text(json.dumps({"model_type": "vit"}))
        merged = self.base[stored] + 3 * self.b @ self.a
        np.testing.assert_allclose(self.decoded(folder)[stored], merged, 1e-5, 1e-6)

    def test_dora(self):
        lengths = self.normal(6)
        merged = self.base[f"{DOWN}.weight"] + 3 * self.b @ self.a
        merged *= (lengths / np.linalg.norm(merged, axis=1))[:, None]
        folder = self.save(self.pair | {f"{DOWN}.lora_magnitude_vector": lengths}, use_dora=True)
        self.assert_changes(folder, {f"{DOWN}.weight": merged})

    def test_inputs_first_and_biases(self):
        weight = self.base[f"{DOWN}.weight"] = self.normal(10, 6)
        trained, added = self.normal(6), self.normal(6)
        biases = {f"{DOWN}.base_layer.bias": trained, f"{DOWN}.lora_B.bias": added}
        self.assert_changes(
            self.save(self.pair | biases, fan_in_fan_out=True, bias="all", lora_bias=True),
            {
                f"{DOWN}.weight": weight + 3 * (self.b @ self.a).T,
                f"{DOWN}.bias": trained + 3 * added,
            },
        )

    def test_an_adapter_on_one_of_two_tied_modules_parts_them(self):
        table, a, head = self.base[f"{TABLE}.weight"], self.normal(4, 12), self.normal(12, 6)
        folder = self.save({f"{TABLE}.lora_embedding_A": a, f"{TABLE}.lora_embedding_B": self.b})
        self.assert_changes(
            folder, {f"{TABLE}.weight": table + 3 * (self.b @ a).T, "lm_head.weight": table}
        )
        folder = self.save({"lm_head.weight": head}, modules_to_save=["lm_head"])
        self.assert_changes(folder, {"lm_head.weight": head})
        cli("export", folder, "--format", "simulated", "-o", self.folder / "export")
        config = json.loads((self.folder / "export/config.json").read_text())
        self.assertIs(config["tie_word_embeddings"], False)

    def test_the_rest_is_refused_by_name(self):
        for adapter, settings, cause in (
            (self.pair, {"peft_type": "IA3"}, "'IA3'"),
            (self.pair, {"init_lora_weights": "pissa"}, "'pissa'"),
            (self.pair, {"alora_invocation_tokens": [5]}, "alora_invocation_tokens"),
            (self.pair, {"use_dora": True}, "not those that it needs"),
            (self.pair | {f"{DOWN}.lora_A.weight": self.normal(4, 9)}, {}, "lora_A.weight"),
            ({"score.weight": self.a}, {}, "no tensor 'score.weight'"),
        ):
            message = self.refusal("info", self.save(adapter, **settings))
            self.assertIn(cause, message)
            self.assertIn("merge_and_unload", message)

    def test_an_adapter_alone_opens_as_itself(self):
        folder = self.save(self.pair)
        (folder / "model.safetensors").unlink()
        self.assertEqual(len(self.decoded(folder)), 2)
        cli("export", folder, "--format", "simulated", "-o", self.folder / "export")
        self.assertTrue((self.folder / "export/adapter_config.json").exists())


if __name__ == "__main__":
    unittest.main()
