// `compare`, `analyze -o` and `report`.

#include <gmock/gmock.h>

#include "tests/cli/program.h"
#include "tests/engine/readers/model_files.h"
#include "tests/support/hostile_names.h"

namespace quantscope::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class CliSharing : public testing::Test {
 protected:
  /// A file with a matrix under each name, whose values are `scale` times those of any other.
  std::string writeModel(const char* file, const std::vector<std::string>& names, float scale) {
    constexpr std::size_t kWeights = 2048;
    nlohmann::json header;
    std::string data;
    for (const std::string& name : names) {
      header[name] = {{"dtype", "F32"},
                      {"shape", {32, 64}},
                      {"data_offsets", {data.size(), data.size() + 4 * kWeights}}};
      for (std::size_t i = 0; i < kWeights; ++i) {
        const float value = scale * static_cast<float>(i * i % 101);
        data.append(reinterpret_cast<const char*>(&value), sizeof value);
      }
    }
    writeFile(folder_ / file, safetensorsBytes(header.dump(), data));
    return folder_ / file;
  }

  TemporaryFolder folder_;
  const std::string model_ = dataPath("samples/safetensors/transformer_f32.safetensors");
  const std::string saved_ = folder_ / "analysis.h5";
};

TEST_F(CliSharing, CompareGivesTheJsonOfAnalyze) {
  const std::string out = folder_ / "out.h5";
  const auto analysed = cliJson({"export", model_, "--scheme", "nf4", "-o", out});
  const auto compared = cliJson({"compare", model_, out});
  for (const char* key : {"bytes", "bits_per_weight", "quantized_tensors", "max_abs_error"}) {
    EXPECT_EQ(compared.at("total").at(key), analysed.at("total").at(key)) << key;
  }
  EXPECT_NEAR(compared.at("total").at("sqnr_db"), analysed.at("total").at("sqnr_db"), 1e-4);
  ASSERT_EQ(compared.at("tensors").size(), analysed.at("tensors").size());
  for (std::size_t i = 0; i < analysed.at("tensors").size(); ++i) {
    for (const char* key : {"name", "scheme", "bytes"}) {
      EXPECT_EQ(compared.at("tensors")[i].at(key), analysed.at("tensors")[i].at(key));
    }
  }
  EXPECT_EQ(compared.at("backend"), "cpu");
  EXPECT_EQ(compared.at("other"), out);
  EXPECT_EQ(compared.at("unmatched"), nlohmann::json::array());
}

TEST_F(CliSharing, CompareListsUnmatchedTensors) {
  const std::string original = writeModel("a.safetensors", {"both", "only_mine"}, 1);
  const std::string other = writeModel("b.safetensors", {"both", "only_theirs"}, 0.9F);
  const auto json = cliJson({"compare", original, other});
  EXPECT_NEAR(json.at("total").at("sqnr_db"), 20, 1e-4);
  EXPECT_EQ(json.at("unmatched").at(0).at("name"), "only_mine");
  EXPECT_EQ(json.at("unmatched").at(1).at("file"), "other");
  EXPECT_THAT(runCli({"compare", original, other}).out,
              testing::ContainsRegex("only_theirs +other +32 × 64 +not in the original"));
  EXPECT_EQ(runCli({"compare", original, model_}).status, 1);
  EXPECT_EQ(runCli({"compare", original}).status, 2);
}

TEST_F(CliSharing, ASavedAnalysisNeedsNoModel) {
  const std::string copy = folder_ / "model.safetensors";
  std::filesystem::copy_file(model_, copy);
  const auto before = cliJson({"analyze", copy, "--scheme", "kbit3", "--histograms", "-o", saved_});
  std::filesystem::remove(copy);
  const auto after = cliJson({"analyze", saved_, "--histograms"});
  EXPECT_EQ(after.at("tensors"), before.at("tensors"));
  EXPECT_EQ(after.at("total"), before.at("total"));

  ASSERT_EQ(runCli({"report", saved_, "-o", folder_ / "page.html"}).status, 0);
  EXPECT_THAT(readFile(folder_ / "page.html"), HasSubstr("Quantized with kbit3"));
  EXPECT_THAT(readFile(folder_ / "page.html"), HasSubstr("Error against size"));

  const std::string out = folder_ / "out.safetensors";
  for (const std::vector<std::string>& arguments :
       {std::vector<std::string>{"analyze", saved_, "--scheme", "int4"},
        {"export", saved_, "-o", out},
        {"decode", saved_, "-o", out},
        {"compare", model_, saved_}}) {
    const Ending ending = runCli(arguments);
    EXPECT_EQ(ending.status, 1) << arguments[0];
    EXPECT_THAT(ending.err, HasSubstr("saved analysis"));
  }
  EXPECT_FALSE(std::filesystem::exists(out));
}

TEST_F(CliSharing, NothingIsReplacedUnasked) {
  writeFile(saved_, "precious");
  EXPECT_THAT(runCli({"analyze", model_, "-o", saved_}).err, HasSubstr("already exists"));
  EXPECT_EQ(readFile(saved_), "precious");
  EXPECT_EQ(runCli({"analyze", model_, "-o", saved_, "--force", "--no-sweep"}).status, 0);

  const std::string analysis = readFile(saved_);
  EXPECT_EQ(runCli({"analyze", saved_, "-o", saved_, "--force"}).status, 1);
  EXPECT_EQ(readFile(saved_), analysis);

  const std::string recipe = folder_ / "recipe.json";
  writeFile(recipe, R"({"version": 1, "default": "int4"})");
  EXPECT_EQ(runCli({"report", model_, "--recipe", recipe, "-o", recipe, "--force"}).status, 1);
  EXPECT_THAT(readFile(recipe), HasSubstr("default"));
  EXPECT_EQ(runCli({"report", model_, "-o", folder_ / "page.pdf"}).status, 2);
  EXPECT_EQ(runCli({"analyze", model_, "-o", folder_ / "table.csv"}).status, 2);
}

TEST_F(CliSharing, ReportWritesTheTableByTheExtension) {
  auto printed = cliJson({"report", model_, "-o", folder_ / "table.json"});
  printed["model"]["path"] = std::filesystem::path(model_).filename();
  EXPECT_EQ(nlohmann::json::parse(readFile(folder_ / "table.json")), printed);
  ASSERT_EQ(runCli({"report", model_, "-o", folder_ / "table.csv"}).status, 0);
  EXPECT_EQ(std::ranges::count(readFile(folder_ / "table.csv"), '\n'),
            printed.at("tensors").size() + 1);
}

TEST_F(CliSharing, NamesSendNoControlCharacterToATerminal) {
  std::vector<std::string> names = hostileNames();
  const std::string original = writeModel("a.safetensors", names, 1);
  names.emplace_back("\x1b[31m unmatched");
  const std::string other = writeModel("b.safetensors", names, -1);  // So that each has a warning.
  for (const std::vector<std::string>& arguments :
       {std::vector<std::string>{"info", original},
        {"analyze", original, "-o", saved_, "--no-sweep"},
        {"analyze", saved_},
        {"analyze", original, "--json"},
        {"export", original, "--scheme", "q4_k", "--format", "hdf5", "--dry-run"},
        {"compare", original, other},
        {"compare", original, other, "--json"},
        {"report", original, "--compare", other, "-o", folder_ / "page.html"}}) {
    const Ending ending = runCli(arguments);
    const std::string shown = ending.out + ending.err;
    EXPECT_EQ(ending.status, 0) << ending.err;
    EXPECT_THAT(shown, HasSubstr("[2J")) << arguments[0];
    EXPECT_EQ(shown.find_first_of("\x1b\x07\r\t"), std::string::npos) << arguments[0];
  }
  EXPECT_THAT(readFile(folder_ / "page.html"), Not(HasSubstr("<script")));
}

}  // namespace
}  // namespace quantscope::test
