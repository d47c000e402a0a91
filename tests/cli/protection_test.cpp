// No command loses a file of the user's, or passes on where their files lie.

#include <gmock/gmock.h>

#include "tests/cli/program.h"
#include "tests/engine/calibration/calibration_files.h"

namespace quantscope::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using Words = std::vector<std::string>;

class Protection : public testing::Test {
 protected:
  Protection() { fs::copy(dataPath("cases/weights_outside_index"), model_); }

  /// Expects the command to be refused for this reason, and the model's folder to stay as it is.
  void expectRefused(Words command, const std::string& reason) const {
    const auto before = filesUnder(model_);
    command.emplace_back("--force");
    const Ending ending = runCli(command);
    EXPECT_EQ(ending.status, 1) << testing::PrintToString(command);
    EXPECT_THAT(ending.err, HasSubstr(reason));
    EXPECT_TRUE(filesUnder(model_) == before) << testing::PrintToString(command);
  }

  TemporaryFolder folder_;
  fs::path model_ = folder_ / "sharded";
  fs::path firstShard_ = model_ / "model-00001-of-00002.safetensors";
};

TEST_F(Protection, NoOutputReplacesAFileOfTheModelThatWasNotOpened) {
  for (const char* command : {"export", "decode"}) {
    for (const char* name : {"model-00002-of-00002.safetensors", "mtp.safetensors"}) {
      expectRefused({command, firstShard_, "-o", model_ / name}, "the model's own files");
    }
  }
  const fs::path single = folder_ / "single";
  fs::copy(dataPath("cases/token_in_tokenizer_config"), single);
  fs::copy(model_ / "mtp.safetensors", single);
  expectRefused({"export", single, "-o", single / "mtp.safetensors"}, "the model's own files");
  expectRefused({"report", firstShard_, "-o", model_ / "model.safetensors.index.json"},
                "the model's own files");
  expectRefused({"analyze", model_, "--save-recipe", model_ / "config.json"},
                "the model's own files");
}

TEST_F(Protection, NoOutputHidesTheModelOrPassesForOneOfItsFiles) {
  fs::create_directory_symlink(model_, folder_ / "link");
  for (const fs::path& source : {model_, firstShard_}) {
    for (const char* command : {"export", "decode"}) {
      expectRefused({command, source, "-o", folder_ / "link/model.safetensors"},
                    "in place of the model's 'model.safetensors.index.json'");
    }
  }
  expectRefused({"plan", model_, "--bits", "8", "-o", model_ / "generation_config.json"},
                "would be taken for one of the model's own files");

  const fs::path old = folder_ / "old";
  create_directory(old);
  fs::copy(dataPath("samples/gguf/f16.gguf"), old / "weights.gguf");
  expectRefused({"export", old, "-o", old / "int4.safetensors"}, "the model's 'weights.gguf'");
}

TEST_F(Protection, OurOwnOutputsInTheModelsFolderCanBeWrittenAndReplaced) {
  for (const char* name : {"int4.safetensors", "model.gguf", "int4.safetensors", "model.gguf"}) {
    EXPECT_EQ(runCli({"export", model_, "-o", model_ / name, "--force"}).status, 0) << name;
  }
}

TEST_F(Protection, ANameThatPromisesAnotherFormatIsRefused) {
  for (const auto& [format, name] : {std::pair{"simulated", "sim.onnx"},
                                     {"simulated", "sim.GGUF/"},
                                     {"simulated", "pytorch_model.bin"},
                                     {"bitsandbytes", "nf4.safetensors"},
                                     {"compressed-tensors", "int4.pt"},
                                     {"gguf", "q4.safetensors"},
                                     {"safetensors", "int4.h5"}}) {
    expectRefused({"export", model_, "--format", format, "-o", folder_ / name}, "is named like");
    EXPECT_FALSE(exists(folder_ / name)) << name;
  }
  for (const auto& [format, name] : {std::pair{"simulated", "Llama-3.2"},
                                     {"simulated", "sim.safetensors"},
                                     {"hdf5", "int4.hdf5"},
                                     {"gguf", "q4.bin"}}) {
    EXPECT_EQ(runCli({"export", model_, "--format", format, "-o", folder_ / name}).status, 0)
        << name;
  }
}

TEST_F(Protection, ARecipeIsSavedOnlyByACommandThatSucceedsAndForceReplacesIt) {
  const fs::path recipe = folder_ / "mix.json";
  const Words exporting{"export", model_, "--save-recipe", recipe, "-o", folder_ / "out.gguf"};
  const auto with = [&](const Words& more) {
    Words command = exporting;
    command.insert(command.end(), more.begin(), more.end());
    return runCli(command);
  };
  EXPECT_EQ(with({"--scheme", "nf4"}).status, 2);
  EXPECT_EQ(with({"--scheme", "q4_k", "--strict"}).status, 1);
  EXPECT_EQ(with({"--scheme", "q4_k", "--strict", "--dry-run"}).status, 1);
  EXPECT_FALSE(exists(recipe));

  writeFile(recipe, "mine");
  EXPECT_THAT(with({"--scheme", "q8_0"}).err, HasSubstr("mix.json: already exists"));
  EXPECT_FALSE(exists(folder_ / "out.gguf"));
  EXPECT_EQ(with({"--scheme", "q8_0", "--force"}).status, 0);
  EXPECT_THAT(readFile(recipe), HasSubstr("q8_0"));
  EXPECT_EQ(runCli({"bytes", model_, "model.embed_tokens.weight", "--blocks", "0", "--scheme",
                    "int5", "--save-recipe", recipe, "--force"})
                .status,
            0);
  EXPECT_THAT(readFile(recipe), HasSubstr("int5"));
}

TEST_F(Protection, NothingMadeForSharingHoldsAnAbsolutePath) {
  const std::string home = folder_.path();
  std::string config = readFile(model_ / "config.json");
  writeFile(model_ / "config.json", config.insert(1, R"("_name_or_path": ")" + home + "/base\","));
  const fs::path imatrix = folder_ / "imatrix.dat";
  writeFile(imatrix, asImatrix({{"blk.0.attn_q.weight", std::vector(64, 2.0F)}}));

  // One tensor, with paths in its metadata as training scripts leave them.
  const fs::path tagged = folder_ / "tagged.safetensors";
  const nlohmann::json metadata{{"base", home + "/base"},
                                {"run", nlohmann::json{{"data", {home + "/texts"}}}.dump()}};
  const std::string header =
      nlohmann::json{{"__metadata__", metadata},
                     {"w", {{"dtype", "F32"}, {"shape", {32, 32}}, {"data_offsets", {0, 4096}}}}}
          .dump();
  const std::uint64_t length = header.size();
  writeFile(tagged, std::string(reinterpret_cast<const char*>(&length), sizeof length) + header +
                        std::string(4096, '<'));

  const fs::path out = folder_ / "shared";
  create_directory(out);
  for (const Words& command : std::vector<Words>{
           {"export", model_, "--imatrix", imatrix, "-o", out / "a.gguf"},
           {"export", model_, "--format", "bitsandbytes", "-o", out / "b"},
           {"export", model_, "--format", "simulated", "-o", out / "c"},
           {"export", tagged, "-o", out / "d.safetensors"},
           {"export", tagged, "-o", out / "e.h5"},
           {"decode", tagged, "-o", out / "f.safetensors"},
           {"analyze", tagged, "--no-sweep", "-o", out / "g.h5"},
           {"analyze", model_, "--imatrix", imatrix, "--no-sweep", "-o", out / "h.h5"},
           {"compare", model_, out / "a.gguf", "--imatrix", imatrix, "-o", out / "i.h5"},
           {"report", model_, "--compare", out / "a.gguf", "-o", out / "j.json"},
           {"report", model_, "--imatrix", imatrix, "-o", out / "k.html"},
           {"report", out / "i.h5", "-o", out / "l.json"},
           {"plan", model_, "--no-run", "--bits", "8", "--imatrix", imatrix, "-o",
            out / "m.json"}}) {
    const Ending ending = runCli(command);
    EXPECT_EQ(ending.status, 0) << ending.err;
  }
  for (const auto& [name, content] : filesUnder(out)) {
    EXPECT_EQ(content.find(folder_.path().filename()), std::string::npos) << name;
  }
  EXPECT_EQ(cliJson({"info", out / "d.safetensors"}).at("metadata"),
            nlohmann::json({{"base", "base"}, {"run", R"({"data":["texts"]})"}}));
  EXPECT_EQ(nlohmann::json::parse(readFile(out / "j.json")).at("other"), "a.gguf");
}

}  // namespace
}  // namespace quantscope::test
