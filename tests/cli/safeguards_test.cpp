// What the commands must not get silently wrong.

#include <gmock/gmock.h>

#include <map>

#include "engine/model/model.h"
#include "engine/session/open_model.h"
#include "tests/cli/program.h"
#include "tests/support/files.h"

namespace quantscope::test {
namespace {

using testing::HasSubstr;

TEST(CliSafeguards, AnExportNeverReplacesItsCodebook) {
  const TemporaryFolder folder;
  const std::string levels = folder / "levels.json";
  writeFile(levels, "[-1, -0.25, 0.25, 1]");
  const Ending ending =
      runCli({"export", dataPath("golden/inputs.safetensors"), "--scheme",
              "kbit2:codebook=" + levels, "-o", levels, "--format", "hdf5", "--force"});
  EXPECT_EQ(ending.status, 1);
  EXPECT_THAT(ending.err, HasSubstr("is a codebook of this export"));
  EXPECT_EQ(readFile(levels), "[-1, -0.25, 0.25, 1]");
}

TEST(CliSafeguards, NoCommandReplacesAnInput) {
  const TemporaryFolder folder;
  std::filesystem::copy(dataPath("golden/inputs.safetensors"), folder / "model.safetensors");
  const std::string levels = "[-1, -0.25, 0.25, 1]";
  const std::string recipe = R"({"version": 1, "default": "kbit2:codebook=levels.json"})";
  for (const auto& [name, content] : std::map<std::string, std::string>{{"config.json", "{}"},
                                                                        {"tokenizer.json", "{}"},
                                                                        {"levels.json", levels},
                                                                        {"mix.json", recipe}}) {
    writeFile(folder / name, content);
  }
  for (const char* name : {"config.json", "tokenizer.json", "levels.json", "mix.json"}) {
    const std::string before = readFile(folder / name);
    for (std::vector<std::string> arguments : std::vector<std::vector<std::string>>{
             {"report"}, {"plan", "--bits", "8"}, {"export", "--format", "hdf5"}}) {
      arguments.insert(arguments.end(),
                       {folder.path().string(), "--recipe", (folder / "mix.json").string(),
                        "--force", "-o", (folder / name).string()});
      EXPECT_THAT(runCli(arguments).err, HasSubstr("choose another name")) << arguments[0] << name;
      ASSERT_EQ(readFile(folder / name), before) << arguments[0];
    }
  }
  writeFile(folder / "table.json", "{}");
  EXPECT_EQ(runCli({"report", folder.path(), "--force", "-o", folder / "table.json"}).status, 0);
}

TEST(CliSafeguards, KeptTensorsOfAQuantizedCheckpointCountAsTheyAreWritten) {
  const TemporaryFolder folder;
  const std::string out = folder / "kept.safetensors";
  const auto report =
      cliJson({"export", dataPath("quantized/compressed_tensors"), "--scheme", "keep", "-o", out});
  const auto exported = openModel(out);
  std::int64_t written = 0;
  for (const TensorInfo& tensor : exported->tensors()) written += tensor.storedBytes;
  EXPECT_EQ(report.at("total").at("bytes"), written);
}

TEST(CliSafeguards, ARuleThatMatchesNoTensorIsAnError) {
  const TemporaryFolder folder;
  const auto analyzeWith = [&](const std::string& pattern) {
    writeFile(folder / "recipe.json", R"({"version": 1, "default": "keep", "rules": [
        {"match": "*", "scheme": "keep"}, {"scheme": "int8", "match": ")" +
                                          pattern + "\"}]}");
    return runCli({"analyze", dataPath("samples/safetensors/transformer_f32.safetensors"),
                   "--recipe", folder / "recipe.json"});
  };
  const Ending misspelt = analyzeWith("*.wieght");
  EXPECT_EQ(misspelt.status, 1);
  EXPECT_THAT(misspelt.err, testing::ContainsRegex("wieght.* matches no tensor"));
  const Ending hidden = analyzeWith("*.weight");
  EXPECT_EQ(hidden.status, 0);
  EXPECT_THAT(hidden.err, HasSubstr("warning: the rule *.weight applies to no tensor"));
}

TEST(CliSafeguards, ACastThatErasesWeightsWarns) {
  const auto warningsOf = [](const char* sample) {
    return cliJson({"analyze", dataPath("samples") / sample, "--scheme", "f16"}).dump();
  };
  EXPECT_THAT(warningsOf("awkward/tiny_values.safetensors"), HasSubstr("too small for f16"));
  EXPECT_THAT(warningsOf("safetensors/transformer_f32.safetensors"),
              testing::Not(HasSubstr("too small")));
}

}  // namespace
}  // namespace quantscope::test
