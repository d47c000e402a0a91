// What changes a model besides its decoder's weights reaches the GGUF, or is named.

#include "engine/session/open_model.h"
#include "engine/targets/prepare.h"
#include "tests/engine/targets/gguf/decoder_folder.h"

namespace quantscope::test {
namespace {

class GgufOfWholeModel : public GgufExport {
 protected:
  std::map<std::string, std::string> keysOfCase(const std::string& name) {
    return roundTrip(openModel(dataPath("cases") / name))->catalogue().metadata;
  }

  std::string noticesOf(const ModelPointer& model) {
    std::string all;
    const auto prepared = prepare(model, {"gguf"}, task);
    for (const std::string& notice : prepared->notices) all += notice + '\n';
    return all;
  }

  /// A sentence-transformers model with these settings of its pooling, and further modules.
  ModelPointer pooled(const std::string& pooling, const std::string& more = "") {
    std::filesystem::create_directories(folder / "1_Pooling");
    llama.config["tie_word_embeddings"] = "false";
    llama.otherFiles["1_Pooling/config.json"] = pooling;
    llama.otherFiles["modules.json"] = R"([{"path": "", "type": "st.Transformer"},
        {"path": "1_Pooling", "type": "st.Pooling"})" +
                                       more + "]";
    return llama.save(folder.path());
  }

  DecoderFolder llama = DecoderFolder::llama();
};

TEST_F(GgufOfWholeModel, HasTheTokenThatOnlyTheTokenizersConfigLists) {
  roundTrip(openModel(dataPath("cases/token_in_tokenizer_config")));
  EXPECT_THAT(
      readFile(folder / "out.gguf"),
      testing::HasSubstr("<|im_end|>" + std::string("\x0B\0\0\0\0\0\0\0", 8) + "<tool_call>"));
}

TEST_F(GgufOfWholeModel, NumbersFurtherTokensAsTransformersDoes) {
  const auto tokensWith = [&](const std::string& file, const std::string& content) {
    DecoderFolder changed = llama;
    changed.otherFiles[file] = content;
    auto keys = metadataOf(changed);
    return keys["tokenizer.ggml.tokens"] + keys["tokenizer.ggml.token_type"];
  };
  const std::string known = "[a, b, ab, <s>, </s>, [PAD5], <tool>, <x>][1, 1, 1, 3, 3, 5, 4, ";
  EXPECT_EQ(tokensWith("added_tokens.json", R"({"<x>": 7})"), known + "4]");
  EXPECT_EQ(tokensWith("tokenizer_config.json", R"({"pad_token": "<x>"})"), known + "3]");
  EXPECT_EQ(tokensWith("special_tokens_map.json", R"({"additional_special_tokens": ["<x>"]})"),
            known + "3]");

  llama.otherFiles["added_tokens.json"] = R"({"<x>": 7, "<y>": 8})";
  EXPECT_THAT(noticesOf(llama.save(folder.path())),
              testing::HasSubstr("from '<y>' on are left out"));
  llama.otherFiles["added_tokens.json"] = R"({"<x>": 5})";
  EXPECT_THAT(refusalOf(llama), testing::HasSubstr("the id 5, where transformers gives it 7"));
}

TEST_F(GgufOfWholeModel, PoolsAsSentenceTransformersDoes) {
  EXPECT_EQ(keysOfCase("embedding_model")["qwen3.pooling_type"], "1");
  const auto typeOfPooling = [&](const std::string& pooling) {
    return roundTrip(pooled(pooling))->catalogue().metadata.at("llama.pooling_type");
  };
  EXPECT_EQ(typeOfPooling(R"({"pooling_mode_cls_token": true})"), "2");
  EXPECT_EQ(typeOfPooling(R"({"pooling_mode": "lasttoken"})"), "3");
  const auto errorOf = [&](const ModelPointer& model) {
    return fileErrorOf([&] { prepare(model, {"gguf"}, task); });
  };
  EXPECT_THAT(errorOf(pooled(R"({"pooling_mode": ["mean", "cls"]})")),
              testing::HasSubstr("pools by 'mean and cls'"));
  EXPECT_THAT(errorOf(pooled("{}", R"(, {"path": "2_Dense", "type": "st.Dense"})")),
              testing::HasSubstr("its module 'st.Dense' in '2_Dense'"));
}

TEST_F(GgufOfWholeModel, FindsThePoolingBesideANetworkInItsOwnFolder) {
  std::filesystem::create_directories(folder / "0_Transformer");
  llama.save(folder / "0_Transformer");
  pooled(R"({"pooling_mode": "cls"})");
  EXPECT_EQ(
      roundTrip(openModel(folder / "0_Transformer"))->catalogue().metadata.at("llama.pooling_type"),
      "2");
}

TEST_F(GgufOfWholeModel, AttendsBothWaysIfTheModelDoes) {
  EXPECT_FALSE(metadataOf(llama).contains("llama.attention.causal"));
  llama.config["is_causal"] = "false";
  EXPECT_EQ(metadataOf(llama)["llama.attention.causal"], "false");
}

TEST_F(GgufOfWholeModel, HasTheTemplateOfAJsonFile) {
  EXPECT_EQ(keysOfCase("template_in_json_file")["tokenizer.chat_template"],
            "{% for m in messages %}\n<|im_start|>{{ m['role'] }}\n{{ m['content'] }}<|im_end|>\n"
            "{% endfor %}\n{% if add_generation_prompt %}\n<|im_start|>assistant\n{% endif %}\n");
}

TEST_F(GgufOfWholeModel, NamesTheStopTokensThatItHasNoRoomFor) {
  auto keys = keysOfCase("many_stop_tokens");
  EXPECT_EQ(keys["tokenizer.ggml.eos_token_id"], "263");
  EXPECT_EQ(keys["tokenizer.ggml.eot_token_id"], "264");
  EXPECT_EQ(keys["tokenizer.ggml.eom_token_id"], "265");
  EXPECT_THAT(noticesOf(openModel(dataPath("cases/many_stop_tokens"))),
              testing::HasSubstr("leaves out [266, 267]"));
  llama.config["eos_token_id"] = "[4, 6]";
  EXPECT_EQ(metadataOf(llama)["tokenizer.ggml.eot_token_id"], "6");
}

TEST_F(GgufOfWholeModel, RefusesOnlyAWindowThatALayerUses) {
  llama.config.insert({{"use_sliding_window", "true"}, {"sliding_window", "16"}});
  EXPECT_EQ(refusalOf(llama), "(no error)");

  llama.config["model_type"] = R"("qwen2")";
  for (const std::string part : {"q", "k", "v"}) {
    const std::string module = "model.layers.0.self_attn." + part + "_proj.";
    llama.shapes[module + "bias"] = {llama.shapes[module + "weight"][0]};
  }
  llama.config["max_window_layers"] = "1";
  EXPECT_EQ(refusalOf(llama), "(no error)");
  llama.config["max_window_layers"] = "0";
  EXPECT_THAT(refusalOf(llama), testing::HasSubstr("sliding window"));
  llama.config["layer_types"] = R"(["full_attention"])";
  EXPECT_EQ(refusalOf(llama), "(no error)");
  llama.config["layer_types"] = R"(["sliding_attention"])";
  EXPECT_THAT(refusalOf(llama), testing::HasSubstr("sliding window"));
}

TEST_F(GgufOfWholeModel, TakesTheNumbersThatPythonWrites) {
  const auto clean = metadataOf(llama);
  llama.config["time_step_limit"] = "[NaN, Infinity]";
  llama.otherFiles["tokenizer_config.json"] =
      R"({"eos_token": "</s>", "model_max_length": Infinity})";
  auto keys = metadataOf(llama);
  keys["general.name"] = clean.at("general.name");
  EXPECT_EQ(keys, clean);
}

TEST_F(GgufOfWholeModel, RefusesWhatChangesALayerAsItRuns) {
  EXPECT_THAT(fileErrorOf([&] { keysOfCase("rotated_checkpoint"); }),
              testing::HasSubstr("transform_config rotates activations by 'R4'"));
  llama.config["quantization_config"] = R"({"quant_method": "compressed-tensors",
      "transform_config": {"config_groups": {"R1": {"apply": [{"location": "weight_input"}]}}}})";
  EXPECT_EQ(refusalOf(llama), "(no error)");
  llama.config["quantization_config"] = R"({"quant_method": "bitnet"})";
  EXPECT_THAT(refusalOf(llama), testing::HasSubstr("quant_method is 'bitnet'"));
}

TEST_F(GgufOfWholeModel, NamesWeightsOutsideTheIndex) {
  EXPECT_THAT(noticesOf(openModel(dataPath("cases/weights_outside_index"))),
              testing::HasSubstr("leaves out mtp.safetensors"));
}

}  // namespace
}  // namespace quantscope::test
