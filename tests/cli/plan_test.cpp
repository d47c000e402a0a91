#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "engine/export/export.h"
#include "engine/saved/recipe_json.h"
#include "tests/cli/program.h"
#include "tests/engine/model/memory_model.h"
#include "tests/support/files.h"

namespace quantscope::test {
namespace {

using testing::HasSubstr;
using Words = std::vector<std::string>;

class PlanCommand : public testing::Test {
 protected:
  PlanCommand() {
    std::vector<MemoryTensor> tensors;
    for (int layer = 0; layer < 8; ++layer) {
      std::vector<float> values(std::size_t{256} * 8 * (layer + 1));
      for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i));
      tensors.push_back(memoryTensor("layers." + std::to_string(layer) + ".weight", DataType::F32,
                                     {std::ssize(values) / 256, 256}, values));
    }
    Task task;
    decodeModel(*makeMemoryModel(std::move(tensors)), DataType::F32, {model_}, task);
  }

  Words plan(const Words& options) const {
    Words words = {"plan", model_, "-o", recipe_};
    words.insert(words.end(), options.begin(), options.end());
    return words;
  }

  TemporaryFolder folder_;
  std::string model_ = folder_ / "model.safetensors";
  std::string recipe_ = folder_ / "mix.json";
};

TEST_F(PlanCommand, WritesARecipeThatAnalyzeAgreesWith) {
  auto planned = cliJson(plan({"--bits", " 4.7 "}));
  EXPECT_LE(planned.at("total").at("bits_per_weight"), 4.7);
  EXPECT_GT(planned.at("total").at("bits_per_weight"), 4.6);
  EXPECT_EQ(planned.at("plan").at("measure"), "weight");
  EXPECT_LE(planned.at("plan").at("bound"), planned.at("plan").at("loss"));
  planned.erase("plan");
  EXPECT_EQ(planned, cliJson({"analyze", model_, "--recipe", recipe_}));
}

TEST_F(PlanCommand, AFileToBeatGivesTheBudget) {
  const std::string theirs = folder_ / "theirs.safetensors";
  const auto exported = cliJson({"export", model_, "--scheme", "int5", "-o", theirs});
  const auto planned = cliJson(plan({"--beat", theirs}));
  EXPECT_LE(planned.at("total").at("bytes"), exported.at("total").at("bytes"));
  EXPECT_GT(planned.at("total").at("bits_per_weight"), 5.3);
  EXPECT_EQ(planned.at("plan").at("rival").at("bytes"), exported.at("output").at("bytes"));
  EXPECT_THAT(runCli({"plan", model_, "--beat", theirs, "-o", theirs, "--force"}).err,
              HasSubstr("choose another name"));
}

TEST_F(PlanCommand, AMemoryThatIsTooSmallNamesASoundOne) {
  writeFile(folder_ / "config.json",
            R"({"num_hidden_layers": 2, "num_attention_heads": 2, "hidden_size": 32})");
  const auto fit = [&](const std::string& memory) {
    return cliJson(plan({"--memory", memory, "--context", "256", "--force"})).at("plan");
  };
  const auto broken = fit("100KiB");
  EXPECT_EQ(broken.at("kv_type"), "f16");
  EXPECT_GT(broken.at("loss"), 0.2);
  EXPECT_LT(fit(broken.at("least_sound_memory").dump()).at("loss"), 0.2);
  EXPECT_THAT(runCli(plan({"--memory", "1GiB"})).err, HasSubstr("--memory needs --context"));
}

TEST_F(PlanCommand, FindingsComeWithRemedies) {
  EXPECT_EQ(runCli({"findings", model_, "--scheme", "q8_0"}).out, "Nothing stands out.\n");
  writeFile(
      recipe_,
      R"({"version": 1, "default": "int6", "rules": [{"match": "layers.3.*", "scheme": "int2"}]})");
  const auto first = cliJson({"findings", model_, "--recipe", recipe_}).at("findings").at(0);
  EXPECT_EQ(first.at("tensor"), "layers.3.weight");
  EXPECT_GT(first.at("remedy").at("gain"), 0);
}

TEST_F(PlanCommand, TheSizeOfASingleSchemesExportIsEnoughForIt) {
  const auto single =
      cliJson({"export", model_, "--scheme", "int4", "--format", "safetensors", "--dry-run"});
  const auto planned = cliJson(plan({"--size", single.at("output").at("bytes").dump(), "--target",
                                     "safetensors", "--candidates", "int2,int4"}));
  EXPECT_EQ(planned.at("total").at("bytes"), single.at("total").at("bytes"));
}

TEST_F(PlanCommand, TheExportAndTheCacheFitTheSize) {
  writeFile(folder_ / "config.json",
            R"({"num_hidden_layers": 2, "num_attention_heads": 2, "hidden_size": 32})");
  const auto planned = cliJson(plan({"--size", "192 kib", "--context", "1k", "--kv-type", "fp8"}));
  EXPECT_EQ(planned.at("plan").at("kv_cache_bytes"), 128 * 1024);
  std::uintmax_t largest = 0;
  for (const char* name : {"out.h5", "out.safetensors"}) {
    cliJson({"export", model_, "--recipe", recipe_, "--strict", "-o", folder_ / name});
    largest = std::max(largest, std::filesystem::file_size(folder_ / name));
  }
  EXPECT_LE(largest, 64 * 1024);
  EXPECT_EQ(planned.at("plan").at("export_bytes"), largest);
}

TEST_F(PlanCommand, AnImpossibleBudgetWritesTheSmallestPlanAndFails) {
  const Ending ending = runCli(plan({"--bits", "1", "--candidates", "int4, int8"}));
  EXPECT_EQ(ending.status, 1);
  EXPECT_THAT(ending.err, HasSubstr("the smallest possible is 4.500"));
  EXPECT_EQ(loadRecipe(recipe_), Recipe{parseChoice("int4")});
}

TEST_F(PlanCommand, PinnedRulesComeFirstAndNoInputIsReplaced) {
  const std::string pins = folder_ / "pins.json";
  writeFile(pins, R"({"version": 1, "default": "int2",
                      "rules": [{"match": "*.7.*", "scheme": "nf4"}]})");
  EXPECT_THAT(runCli(plan({"--bits", "6", "--recipe", pins})).out, HasSubstr("least loss"));
  EXPECT_EQ(loadRecipe(recipe_).rules.at(0), loadRecipe(pins).rules.at(0));

  EXPECT_THAT(runCli(plan({"--bits", "5"})).err, HasSubstr("exists"));
  for (const std::string& input : {pins, model_}) {
    const std::string before = readFile(input);
    EXPECT_EQ(
        runCli({"plan", model_, "--bits", "5", "--recipe", pins, "-o", input, "--force"}).status,
        1);
    EXPECT_EQ(readFile(input), before);
  }
}

TEST_F(PlanCommand, WhatCannotBeRunIsPlannedForASizeButNotCalledGood) {
  const Ending held = runCli(plan({"--max-kl", "0.1"}));
  EXPECT_EQ(held.status, 1);
  EXPECT_THAT(held.err, HasSubstr("cannot be measured: the model has no config.json"));
  EXPECT_FALSE(std::filesystem::exists(recipe_));

  const Ending ending = runCli(plan({"--bits", "2.5", "--candidates", "int2"}));
  EXPECT_EQ(ending.status, 0);
  EXPECT_THAT(ending.out, HasSubstr("not measured: the model has no config.json"));
  EXPECT_THAT(ending.err, HasSubstr("suggests that the model is badly damaged"));
}

TEST_F(PlanCommand, BadUsageWritesNothing) {
  const std::pair<Words, const char*> cases[] = {
      {{}, "give one budget"},
      {{"--bits", "4", "--size", "1MB"}, "give one budget"},
      {{"--bits", "4", "--max-kl", "0.1"}, "give one budget"},
      {{"--max-kl", "0"}, "not above zero"},
      {{"--max-kl", "0.1", "--no-run"}, "excludes"},
      {{"--bits", "4,5"}, "has a comma"},
      {{"--size", "4G"}, "ambiguous"},
      {{"--size", "1MB", "--kv-type", "f16"}, "needs --context"},
      {{"--size", "1MB", "--context", "long"}, "--context"},
      {{"--size", "1MB", "--candidates", "int99"}, "--candidates"}};
  for (const auto& [options, message] : cases) {
    const Ending ending = runCli(plan(options));
    EXPECT_EQ(ending.status, 2) << message;
    EXPECT_THAT(ending.err, HasSubstr(message));
  }
  EXPECT_EQ(runCli(plan({"--size", "1MB", "--context", "1k"})).status, 1) << "there is no config";
  EXPECT_FALSE(std::filesystem::exists(recipe_));
}

}  // namespace
}  // namespace quantscope::test
