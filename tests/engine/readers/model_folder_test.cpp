#include "engine/session/open_model.h"
#include "tests/engine/readers/model_files.h"
#include "tests/support/variable.h"

namespace quantscope::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

class Folders : public testing::Test {
 protected:
  void put(const fs::path& name, const std::string& content) const {
    create_directories((folder / name).parent_path());
    writeFile(folder / name, content);
  }

  /// Content decides the format, so these bytes serve under any extension.
  void putModel(const fs::path& name, const std::string& tensor) const {
    put(name,
        safetensorsBytes(
            "{\"" + tensor + R"(": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}})", "x"));
  }

  static std::vector<std::string> namesIn(const fs::path& path) {
    const auto model = openModel(path);
    std::vector<std::string> names;
    for (const TensorInfo& tensor : model->tensors()) names.push_back(tensor.name);
    return names;
  }

  TemporaryFolder folder;
};

TEST_F(Folders, GiveTheBestOfSeveralFormats) {
  putModel("training_args.bin", "companion");
  putModel("mmproj-f16.gguf", "companion");
  for (const char* name : {"notes.npy", "tiny-Q4_0.gguf", "tiny.ckpt", "export.safetensors",
                           "model.onnx", "tf_model.h5", "pytorch_model.bin", "model.safetensors"}) {
    putModel(name, name);
    EXPECT_THAT(namesIn(folder.path()), ElementsAre(name));
  }
}

TEST_F(Folders, PreferTheIndexToAConsolidatedCopy) {
  putModel("consolidated.safetensors", "copy");
  putModel("model-00001-of-00001.safetensors", "w");
  put("model.safetensors.index.json",
      R"({"weight_map": {"w": "model-00001-of-00001.safetensors"}})");
  EXPECT_THAT(namesIn(folder.path()), ElementsAre("w"));
}

TEST_F(Folders, LeadToTheOnlySubfolderWithAModel) {
  put("config.json", "{}");
  putModel("onnx/model.onnx", "plain");
  putModel("onnx/model_int8.onnx", "quantized");
  EXPECT_THAT(namesIn(folder.path()), ElementsAre("plain"));
  putModel("checkpoint-500/model.safetensors", "w");
  EXPECT_THAT(openingError(folder.path()),
              HasSubstr("2 models, such as 'checkpoint-500' and 'onnx'"));
}

TEST_F(Folders, TellXgboostFromOtherJson) {
  put("config.json", "{}");
  put("trees.json", readFile(dataPath("samples/xgboost/regressor.json")));
  EXPECT_THAT(namesIn(folder.path()), ElementsAre("leaf_values", "split_thresholds"));
}

TEST_F(Folders, JoinThePartsOfAPipeline) {
  put("model_index.json",
      "\xEF\xBB\xBF"
      R"({"_class_name": "P", "unet": ["d", "U"], "vae": ["d", "V"],
      "text_encoder": ["t", "T"], "scheduler": ["d", "S"], "safety_checker": [null, null]})");
  putModel("all-in-one.safetensors", "copy");
  putModel("unet/diffusion_pytorch_model.safetensors", "full");
  putModel("unet/diffusion_pytorch_model.fp16.safetensors", "half");
  putModel("text_encoder/model.fp16-00001-of-00001.safetensors", "half");
  put("text_encoder/model.safetensors.index.fp16.json",
      R"({"weight_map": {"half": "model.fp16-00001-of-00001.safetensors"}})");
  putModel("vae_old/diffusion_pytorch_model.bin", "unlisted");
  put("scheduler/scheduler_config.json", "{}");
  put("safety_checker/config.json", "{}");
  put("vae/config.json", "{}");
  EXPECT_THAT(openingError(folder.path()), HasSubstr("its part 'vae' are missing"));
  putModel("vae/diffusion_pytorch_model.bin", "w");
  EXPECT_THAT(namesIn(folder.path()), ElementsAre("text_encoder.half", "unet.full", "vae.w"));
}

class HubCache : public Folders {
 protected:
  /// Lays out one file as huggingface_hub does.
  void download(const fs::path& cache, const std::string& commit, const std::string& tensor) const {
    const fs::path repository = cache / "models--some-org--Tiny";
    putModel(repository / "blobs" / tensor, tensor);
    put(repository / "refs/main", commit);
    const fs::path snapshot = folder / repository / "snapshots" / commit;
    create_directories(snapshot);
    create_symlink(fs::path("../../blobs") / tensor, snapshot / "model.safetensors");
  }

  const Variable home{"HOME", folder.path()};
  const Variable unset[4]{{"HF_HUB_CACHE", std::nullopt},
                          {"HUGGINGFACE_HUB_CACHE", std::nullopt},
                          {"HF_HOME", std::nullopt},
                          {"XDG_CACHE_HOME", std::nullopt}};
};

TEST_F(HubCache, IsWhereTheEnvironmentSays) {
  download(".cache/huggingface/hub", "a1", "home");
  download("xdg/huggingface/hub", "a1", "xdg");
  download("hf/hub", "a1", "hf");
  download("direct", "a1", "direct");
  EXPECT_THAT(namesIn("some-org/Tiny"), ElementsAre("home"));
  const Variable xdg("XDG_CACHE_HOME", folder / "xdg");
  EXPECT_THAT(namesIn("some-org/Tiny"), ElementsAre("xdg"));
  const Variable hf("HF_HOME", "~/hf");
  EXPECT_THAT(namesIn("some-org/Tiny"), ElementsAre("hf"));
  const Variable direct("HF_HUB_CACHE", folder / "direct");
  EXPECT_THAT(namesIn("some-org/Tiny"), ElementsAre("direct"));
}

TEST_F(HubCache, ExpandsVariablesAsTheLibraryDoes) {
  download("x/hub", "a1", "expanded");
  download("$QUANTSCOPE_UNSET/hub", "a1", "literal");
  for (const auto& [value, tensor] : {std::pair{"$HOME/x", "expanded"},
                                      {"${HOME}/x", "expanded"},
                                      {"~/$QUANTSCOPE_UNSET", "literal"}}) {
    const Variable hf("HF_HOME", value);
    EXPECT_THAT(namesIn("some-org/Tiny"), ElementsAre(tensor)) << value;
  }
}

TEST_F(HubCache, GivesTheMainRevision) {
  const fs::path cache = ".cache/huggingface/hub";
  download(cache, "a1", "old");
  download(cache, "b2", "new");
  for (const fs::path& path :
       {fs::path("Some-Org/tiny/"), fs::path("some-org/Tiny/model.safetensors"),
        folder / cache / "models--some-org--Tiny"}) {
    EXPECT_THAT(namesIn(path), ElementsAre("new"));
    EXPECT_EQ(openModel(path)->catalogue().title, "some-org/Tiny");
  }
  remove(folder / cache / "models--some-org--Tiny/refs/main");
  EXPECT_THAT(openingError("some-org/Tiny"), HasSubstr("several revisions"));
}

TEST_F(HubCache, NamesTheCommandForWhatIsAbsent) {
  EXPECT_THAT(openingError("some-org/Tiny"), EndsWith("hf download some-org/Tiny"));
  EXPECT_THAT(openingError("some-org/Tiny/q4.gguf"), EndsWith("hf download some-org/Tiny q4.gguf"));
  EXPECT_THAT(openingError("some-org/typo.gguf"), EndsWith(": no such file or folder"));
  download(".cache/huggingface/hub", "a1", "w");
  remove(folder / ".cache/huggingface/hub/models--some-org--Tiny/snapshots/a1/model.safetensors");
  EXPECT_THAT(openingError("some-org/Tiny"), EndsWith("hf download some-org/Tiny"));
}

}  // namespace
}  // namespace quantscope::test
