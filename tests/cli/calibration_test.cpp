#include <gmock/gmock.h>

#include <cmath>

#include "engine/analysis/metrics.h"
#include "tests/cli/program.h"
#include "tests/engine/calibration/calibration_files.h"

namespace quantscope::test {
namespace {

using testing::HasSubstr;

class CalibrationOptions : public testing::Test {
 protected:
  /// f16 takes 2049 to 2048 and holds 1024, so every error below can be worked out by hand.
  void SetUp() override {
    std::vector<float> experts;
    for (int row = 0; row < 512; ++row) experts.insert(experts.end(), {2049, 1024});
    writeFile(model_, asSafetensors({floats("experts", {2, 256, 2}, experts),
                                     floats("other", {512, 2}, experts)}));
    writeFile(samples_, asSafetensors({floats("experts", {2, 2}, {1, 0, 1, -1}),
                                       batchSizes("experts", {1, 1})}));
    writeFile(imatrix_, asImatrix({{"other", {1, 0}}, {"experts", {1, 2}}}));
    writeFile(calibration_, asCalibration({floats("experts", {2, 2}, {0.125, 9, 0.25, 9}),
                                           floats("other", {1, 2}, {0.0625, 9})}));
  }

  std::vector<std::string> analyze(const char* option, const std::string& file) const {
    return {"analyze", model_, "--scheme", "f16", "--backend", "cpu", option, file};
  }

  TemporaryFolder folder_;
  std::string model_ = folder_ / "model.safetensors";
  std::string samples_ = folder_ / "samples.safetensors";
  std::string imatrix_ = folder_ / "imatrix.dat";
  std::string calibration_ = folder_ / "model.calibration";
};

TEST_F(CalibrationOptions, ActivationsGiveTheOutputErrorOfEachExpert) {
  const nlohmann::json report = cliJson(analyze("--activations", samples_));
  EXPECT_EQ(report["measure"], "output");
  const nlohmann::json& experts = report["tensors"][0]["experts"];
  EXPECT_NEAR(experts[0]["output_error"], 1 / 2049.0, 1e-9);
  EXPECT_NEAR(experts[1]["output_error"], 1 / 1025.0, 1e-9);
  EXPECT_NEAR(experts[1]["weighted_error"], 1 / std::hypot(2049, 1024), 1e-9);
  EXPECT_NEAR(report["total"]["output_error"], std::sqrt(2) / std::hypot(2049, 1025), 1e-9);
  EXPECT_TRUE(report["tensors"][1]["output_error"].is_null());

  const Ending ending = runCli(analyze("--activations", samples_));
  EXPECT_THAT(ending.out, testing::ContainsRegex("worst expert: 1 +0.0437% +0.0976%"));
  EXPECT_THAT(ending.out, HasSubstr("only a proxy"));
  EXPECT_THAT(ending.err, HasSubstr("samples.safetensors has no entry for 1 tensor: other"));
}

TEST_F(CalibrationOptions, ACalibrationGivesEachTensorsShareOfThePredictedKl) {
  std::vector<std::string> arguments = analyze("--calibration", calibration_);
  EXPECT_THAT(runCli(arguments).out,
              testing::AllOf(HasSubstr("96 (75.0%)"), HasSubstr("worst expert: 1")));
  const std::string recipe = folder_ / "recipe.json";
  arguments.insert(arguments.end(), {"--save-recipe", recipe});
  const nlohmann::json report = cliJson(arguments);
  EXPECT_EQ(report["measure"], "divergence");
  EXPECT_EQ(report["total"]["predicted_kl"], 128);
  EXPECT_EQ(report["tensors"][0]["experts"][1]["predicted_kl"], 64);
  EXPECT_EQ(report["tensors"][1]["predicted_kl"], 32);
  EXPECT_EQ(report["tensors"][1]["predicted_kl_share"], 0.25);

  // The recipe remembers the calibration, and a compared file gets the same figures.
  const std::string exported = folder_ / "f16.h5";
  EXPECT_EQ(
      cliJson({"export", model_, "--recipe", recipe, "-o", exported})["total"]["predicted_kl"],
      128);
  EXPECT_EQ(cliJson({"compare", model_, exported, "--calibration",
                     calibration_})["total"]["predicted_kl"],
            128);
  EXPECT_THAT(runCli({"export", model_, "--recipe", recipe, "--format", "hdf5", "--force", "-o",
                      calibration_})
                  .err,
              HasSubstr("choose another name"));
}

TEST_F(CalibrationOptions, TheReportsMapAndSweepGoByThePredictedKl) {
  const std::string page = folder_ / "page.html";
  ASSERT_EQ(runCli({"report", model_, "--scheme", "f16", "--calibration", calibration_, "--sweep",
                    "-o", page})
                .status,
            0);
  EXPECT_THAT(readFile(page), testing::AllOf(HasSubstr("<title>other\n32 (25.0%)</title>"),
                                             testing::Not(HasSubstr(">Findings<")),
                                             HasSubstr("Predicted KL against size")));
}

TEST_F(CalibrationOptions, EveryOutputOfASavedAnalysisHasEachOfItsMetrics) {
  const std::string saved = folder_ / "saved.h5";
  std::vector<std::string> arguments = analyze("--activations", samples_);
  arguments.insert(arguments.end(), {"--calibration", calibration_, "--no-sweep", "-o", saved});
  const nlohmann::json live = cliJson(arguments);
  const nlohmann::json opened = cliJson({"analyze", saved});
  const std::string terminal = runCli({"analyze", saved}).out;
  for (const char* name : {"page.html", "table.csv"}) {
    ASSERT_EQ(runCli({"report", saved, "-o", folder_ / name}).status, 0);
  }
  const std::string page = readFile(folder_ / "page.html");
  const std::string csv = readFile(folder_ / "table.csv");

  const auto valueIn = [](const nlohmann::json& json, const Metric* metric) -> double {
    return (metric->group.empty() ? json : json.at(metric->group)).at(metric->key);
  };
  for (const Metric* metric : metricsIn(Metric::kJson)) {
    EXPECT_EQ(valueIn(opened["total"], metric), valueIn(live["total"], metric)) << metric->key;
    EXPECT_EQ(valueIn(opened["tensors"][0], metric), valueIn(live["tensors"][0], metric));
  }
  for (const Metric* metric : metricsIn(Metric::kCsv)) {
    EXPECT_THAT(csv, HasSubstr("," + metric->key + ","));
  }
  for (const Metric* metric : metricsIn(Metric::kTables)) {
    const std::string cell = metric->format(valueIn(live["tensors"][0], metric));
    const std::string total = metric->format(valueIn(live["total"], metric));
    EXPECT_THAT(terminal, testing::ContainsRegex("Size [^\n]* " + metric->title +
                                                 "[^\n]*\nexperts [^\n]* " + cell));
    EXPECT_THAT(terminal, testing::ContainsRegex("\n" + metric->title + " +" + total));
    EXPECT_THAT(page, testing::AllOf(HasSubstr(metric->title + "</th>"),
                                     HasSubstr(">" + cell + (metric->addsUp ? " (" : "</td>")),
                                     HasSubstr(metric->title + "</dt><dd>" + total)));
  }
}

TEST_F(CalibrationOptions, AnImatrixAddsOnlyTheWeightedError) {
  const nlohmann::json report = cliJson(analyze("--imatrix", imatrix_));
  EXPECT_EQ(report["measure"], "weighted");
  EXPECT_NEAR(report["tensors"][1]["weighted_sqnr_db"], 20 * std::log10(2049), 1e-4);
  EXPECT_THAT(report["notices"][0].get<std::string>(),
              HasSubstr("experts (2 values for 2 experts of 2 inputs)"));

  const Ending ending = runCli(analyze("--imatrix", imatrix_));
  EXPECT_THAT(ending.out, HasSubstr("0.0488% over 1 tensor"));
  EXPECT_THAT(ending.out, testing::Not(HasSubstr("Output error")));
}

TEST_F(CalibrationOptions, AFileOfTheWrongKindStopsTheCommand) {
  for (const auto& [option, file] : {std::pair("--imatrix", samples_),
                                     {"--activations", imatrix_},
                                     {"--calibration", imatrix_}}) {
    const Ending ending = runCli(analyze(option, file));
    EXPECT_EQ(ending.status, 1);
    EXPECT_EQ(ending.out, "");
    EXPECT_THAT(ending.err, HasSubstr(file + ": is "));
  }
}

}  // namespace
}  // namespace quantscope::test
