#include "tests/engine/export/export_fixture.h"

#include "engine/session/open_model.h"

namespace quantscope::test {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

class Companions : public ExportFixture {
 protected:
  void put(const std::map<std::string, std::string>& files) const {
    for (const auto& [name, content] : files) {
      create_directories((folder_ / "source" / name).parent_path());
      writeFile(folder_ / "source" / name, content);
    }
  }

  /// The names that the plan gives as copied, which must be all that the export adds.
  std::vector<std::string> copiedFrom(const fs::path& source) {
    plan_ = exportAs(openModel(folder_ / source), recipeFrom("int8"), {"out", "simulated", true});
    std::vector<std::string> names;
    for (const ExportLayout::File& file : plan_.files) {
      if (file.copied) names.push_back(file.name);
    }
    constexpr std::size_t kWeightsConfigAndRecord = 3;
    EXPECT_EQ(filesUnder(folder_ / "out").size(), names.size() + kWeightsConfigAndRecord);
    return names;
  }

  ExportPlan plan_;
};

TEST_F(Companions, TokenizersOfAnyNameAndFurtherModulesGoAlong) {
  const auto model = makeFolder(llamaTensors());
  const std::vector<std::string> names = {
      "modules.json",   "2_Dense/model.safetensors", "3_Router/query_0_Dense/config.json",
      "tiktoken.model", "tokenizer.model.v3",        "qformer_tokenizer/tokenizer_config.json"};
  for (const std::string& name : names) put({{name, name}});
  put({{"3_Router/router_config.json", R"({"types": {"query_0_Dense": "Dense"}})"}});
  exportAs(model, recipeFrom("int8"), {"out", "simulated"});
  const auto written = filesUnder(folder_ / "out");
  for (const std::string& name : names) EXPECT_THAT(written, Contains(Pair(name, name)));
}

TEST_F(Companions, PrivateFilesStayBehindAndOwnCodeGoesAlongWithItsImports) {
  makeFolder(llamaTensors(), R"({"model_type": "llama", "auto_map": {
      "AutoModel": "modeling_own.Own", "AutoConfig": "org/base--configuration_far.Far"}})");
  for (const char* name :
       {"wandb_config.json", "tokens.json", "license_key.txt", "upload.py", "configuration_far.py",
        "tokenization_unused.py", "my.jinja", "1_Pooling/notes.txt", "1_Pooling/config.json",
        "LICENSE.md", "sizes.py", "layers/__init__.py", "layers/unused.py", "norms.py", "gates.py",
        "own.vocab"}) {
    put({{name, "{}"}});
  }
  put({{"modeling_own.py",
        "import torch\n# from .upload import key\nfrom .layers.block import Block\n"
        "try:\n    from . import (\n        norms,\n        gates,\n    )\n"},
       {"layers/block.py", "from ..sizes import WIDTH\nfrom ...outside import key\n"},
       {"../outside.py", ""},
       {"tokenizer_config.json", R"({"auto_map": {"AutoTokenizer": ["words.Words", null]}})"},
       {"words.py",
        "VOCAB_FILES_NAMES = {\n    'vocab_file': 'own.vocab',\n}\nLOG = 'tokens.json'\n"}});
  EXPECT_THAT(copiedFrom("source"),
              ElementsAre("1_Pooling/config.json", "LICENSE.md", "gates.py", "layers/__init__.py",
                          "layers/block.py", "modeling_own.py", "norms.py", "own.vocab", "sizes.py",
                          "tokenizer.json", "tokenizer_config.json", "words.py"));
  copiedFrom("source");  // The record knows the folders too.
}

TEST_F(Companions, KeepTheirModes) {
  makeFolder(llamaTensors());
  const fs::perms secret = fs::perms::owner_read | fs::perms::owner_write;
  const fs::perms shared = secret | fs::perms::group_read | fs::perms::group_write;
  permissions(folder_ / "source/tokenizer.json", secret);
  permissions(folder_ / "source/config.json", shared);
  copiedFrom("source");
  EXPECT_EQ(status(folder_ / "out/tokenizer.json").permissions(), secret);
  EXPECT_EQ(status(folder_ / "out/config.json").permissions(), shared);
}

TEST_F(Companions, ALinkToAnotherFileIsNotFollowed) {
  makeFolder(llamaTensors());
  put({{"../diary.txt", "private"}, {".env", "private"}});
  create_symlink("../diary.txt", folder_ / "source/LICENSE");
  create_symlink(".env", folder_ / "source/NOTICE");
  EXPECT_THAT(copiedFrom("source"), ElementsAre("tokenizer.json"));
  EXPECT_THAT(plan_.model->notices, Contains(HasSubstr("LICENSE is left out")));

  create_symlink("../diary.txt", folder_ / "source/vocab.txt");
  EXPECT_THAT(errorOf(openModel(folder_ / "source"), recipeFrom("int8"), {"other", "simulated"}),
              HasSubstr("vocab.txt: is a link to a file that is no part of the model"));
}

TEST_F(Companions, TheLinksOfTheHuggingFaceCacheAreFollowed) {
  makeFolder(llamaTensors());
  put({{"LICENSE", "terms"}});
  const fs::path repository = folder_ / "hub/models--org--name";
  for (const char* name : {"blobs", "snapshots/a1", "../blobs/7f"}) {
    create_directories(repository / name);
  }
  for (const auto& [name, content] : filesUnder(folder_ / "source")) {
    const std::string blob = std::to_string(std::hash<std::string>()(content));
    create_symlink("../../blobs/" + blob, repository / "snapshots/a1" / name);
    if (name != "tokenizer.json") {
      writeFile(repository / "blobs" / blob, content);
      continue;
    }
    writeFile(repository / "../blobs/7f/shared", content);
    create_symlink("../../blobs/7f/shared", repository / "blobs" / blob);
  }
  EXPECT_THAT(copiedFrom(repository), ElementsAre("LICENSE", "tokenizer.json"));
  EXPECT_EQ(readFile(folder_ / "out/LICENSE"), "terms");
}

TEST_F(Companions, ConfigsLoseTheirAbsolutePathsAndNothingElse) {
  const auto config = [](const std::string& base, const std::string& tower) {
    return R"({"model_type": "llama", "_name_or_path": ")" + base + R"(", "limit": NaN,
        "vision_config": {"tower": ")" +
           tower + R"("}, "id2label": {"0": "/Arts/Music"}})";
  };
  const auto tokenizer = [](const std::string& file) {
    return R"({"extra_special_tokens": ["/no/think"], "tokenizer_file": ")" + file + "\"}";
  };
  makeFolder(llamaTensors(),
             config("/home/ann/hub/models--org--name/snapshots/a1", R"(C:\\Users\\ann\\clip)"));
  put({{"tokenizer_config.json", tokenizer("/home/ann/run 3/tokenizer.json")}});
  copiedFrom("source");
  EXPECT_EQ(readFile(folder_ / "out/config.json"), config("org/name", "clip"));
  EXPECT_EQ(readFile(folder_ / "out/tokenizer_config.json"), tokenizer("tokenizer.json"));
  EXPECT_THAT(plan_.model->notices, Contains(HasSubstr("absolute path in tower")));
}

TEST_F(Companions, AreNeverReplacedByAnExport) {
  const auto model = makeFolder(llamaTensors());
  const auto before = filesUnder(folder_ / "source");
  for (const char* name : {"source/config.json", "source/tokenizer.json"}) {
    const Destination destination{folder_ / name, "safetensors", true};
    EXPECT_THAT(errorOf(model, recipeFrom("int8"), destination),
                HasSubstr("the model's own files"));
    EXPECT_THROW(checkOutput(*model, destination), FileError);
  }
  EXPECT_EQ(filesUnder(folder_ / "source"), before);
}

TEST_F(Companions, AConfigOfAnUnknownQuantizationIsRefused) {
  const auto model =
      makeFolder(llamaTensors(),
                 R"({"model_type": "llama", "quantization_config": {"quant_method": "mxfp4"}})");
  EXPECT_THAT(errorOf(model, recipeFrom("int8"), {"out", "simulated"}),
              HasSubstr("in a way that Quantscope does not decode"));
}

}  // namespace
}  // namespace quantscope::test
