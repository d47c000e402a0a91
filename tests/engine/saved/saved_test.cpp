#include <nlohmann/json.hpp>
#include "engine/compare/compare.h"
#include "engine/platform/output_file.h"
#include "engine/report/csv.h"
#include "engine/report/report.h"
#include "engine/report/results_json.h"
#include "engine/saved/records.h"
#include "engine/saved/saved_analysis.h"
#include "engine/session/open_model.h"
#include "tests/engine/calibration/calibration_files.h"
#include "tests/engine/export/export_fixture.h"
#include "tests/engine/model/memory_model.h"
#include "tests/engine/readers/model_files.h"

namespace quantscope::test {
namespace {

using testing::HasSubstr;

class SavedAnalysis : public testing::Test {
 protected:
  void analyze(const ModelPointer& model) {
    model_ = model;
    results_ = quantizer_.analyze(model, recipe_, task_);
    totals_ = totalsOf(*model, results_);
  }

  Outcome outcome() const { return {*model_, {"cuda", "A big GPU"}, results_, totals_}; }

  void save(const Sweep* sweep = nullptr) {
    OutputFile file(path_, true, {});
    saveAnalysis(outcome(), recipe_, sweep, file, path_, task_);
  }

  /// All figures and histograms, without the line that names the file.
  std::string figures() const {
    std::string text;
    writeResultsJson(outcome(), true, nlohmann::ordered_json::object(),
                     [&](std::string_view piece) {
                       if (!piece.starts_with("  \"model\"")) text += piece;
                     });
    return text;
  }

  void expectRoundTrip(const ModelPointer& model) {
    analyze(model);
    const std::string before = figures();
    save();
    analyze(openModel(path_));
    EXPECT_EQ(figures(), before);
  }

  Task task_;
  Quantizer quantizer_{{.choice = DeviceChoice::Cpu}};
  Recipe recipe_{parseScheme("q4_k"), {{"*.1.*", parseScheme("kbit2:levels=-1,-0.25,0.25,1")}}};
  ModelPointer model_;
  std::vector<ResultPointer> results_;
  Totals totals_;
  TemporaryFolder folder_;
  std::filesystem::path path_ = folder_ / "any name";
};

TEST_F(SavedAnalysis, KeepsEveryFigureOfAnyModel) {
  for (const char* sample :
       {"safetensors/transformer_bf16.safetensors", "safetensors/mixed_dtypes.safetensors",
        "safetensors/scalar_and_empty.safetensors", "awkward/non_finite.safetensors",
        "awkward/huge_values.safetensors", "awkward/tiny_values.safetensors",
        "awkward/no_tensors.safetensors", "gguf/k_quants.gguf", "keras/model.keras"}) {
    SCOPED_TRACE(sample);
    expectRoundTrip(openModel(dataPath("samples") / sample));
    const FixedResults& saved = *model_->fixed;
    EXPECT_EQ(saved.recipe, recipe_);
    EXPECT_EQ(saved.device.value().name, "A big GPU");
    EXPECT_FALSE(saved.sweep);
  }
}

TEST_F(SavedAnalysis, OfAPreviewStillSaysThatItsErrorsAreEstimates) {
  model_ = makeMemoryModel({randomTensor("a.weight", {128, 128})});
  recipe_ = {parseScheme("trellis5")};
  results_ = quantizer_.analyze(model_, recipe_, task_, {}, {}, Accuracy::Preview);
  save();
  analyze(openModel(path_));
  EXPECT_THAT(figures(), HasSubstr(R"("sampled":true)"));
  std::string text;
  const auto append = [&](std::string_view piece) { text += piece; };
  writeResultsCsv(outcome(), append);
  EXPECT_THAT(text, HasSubstr("The errors are estimated"));
  const SweepPoint point{.bytes = 100, .weights = 400, .weightSquares = 16, .errorSquares = 1};
  const Sweep sweep{.entries = {{parseScheme("trellis2"), point}}};
  writeReport(outcome(), recipe_, &sweep, task_, append);
  EXPECT_THAT(text, HasSubstr("A trellis is estimated"));
  EXPECT_THAT(text, HasSubstr("The errors of 1 tensor are estimated"));
}

TEST_F(SavedAnalysis, SweepsTheSlowFamiliesOnlyBesideASmallScheme) {
  const auto model = makeMemoryModel({randomTensor("a.weight", {4, 256})});
  for (const auto& [scheme, all] : {std::pair{"int4", false}, {"q3_k", true}, {"trellis4", true}}) {
    const auto sweep = sweepToSave(quantizer_, model, {parseScheme(scheme)}, false, task_);
    for (const char* slow : {"iq2_s", "trellis2"}) {
      EXPECT_EQ(sweep->find(parseScheme(slow), std::nullopt) != nullptr, all) << scheme;
    }
  }
}

TEST_F(SavedAnalysis, LeavesAnEstimatedHeadOutOfTheTotalsToo) {
  constexpr auto kUp = "model.layers.0.mlp.up_proj.weight";
  const std::vector<float> ones(256, 1);
  const Calibrator calibrated;
  expectRoundTrip(calibrated(
      makeMemoryModel({floats("lm_head.weight", {8, 256}, normalFloats({8, 256}, 1)),
                       floats(kUp, {8, 256}, normalFloats({8, 256}, 2)),
                       floats("model.layers.0.post_attention_layernorm.weight", {256}, ones),
                       floats("model.norm.weight", {256}, ones)}),
      asImatrix({{kUp, ones}})));
  ASSERT_THAT(model_->notices, testing::Contains("the importance of the head, lm_head.weight, is "
                                                 "estimated from that of the last layer"));
  ASSERT_TRUE(results_[0]->weighted);
  EXPECT_EQ(totals_.weighted.value().error, results_[1]->weighted.value().error);
}

TEST_F(SavedAnalysis, KeepsAComparisonWithItsUnmatchedTensors) {
  const std::vector<float> values{1.0625F, 2};
  const std::string odd("not UTF-8 \xff\0 /", 14);
  expectRoundTrip(compareModels(
      makeMemoryModel({memoryTensor(odd, DataType::F32, {2}, values),
                       memoryTensor("alone", DataType::F32, {2}, values)}),
      makeMemoryModel(
          {memoryTensor(odd, DataType::F8E4M3, {2}, std::vector<std::uint8_t>{0x38, 0x40})}),
      {}, task_));
  EXPECT_EQ(model_->tensors().at(0).name, odd);
  EXPECT_EQ(model_->fixed->unmatched.at(0).name, "alone");
}

TEST_F(SavedAnalysis, KeepsTheSweepAndTheCalibratedErrors) {
  analyze(openModel(dataPath("samples/safetensors/transformer_f32.safetensors")));
  TensorResult calibrated = *results_.back();
  calibrated.weighted = {1, 100};
  calibrated.experts = {{{1, 4}, ErrorSums{2, 8}}, {{3, 5}}};
  results_.back() = std::make_shared<TensorResult>(calibrated);
  const auto sweep = sweepToSave(quantizer_, model_, recipe_, false, task_);
  ASSERT_GT(sweep->entries.size(), 20);
  save(sweep.get());

  analyze(openModel(path_));
  EXPECT_TRUE(*model_->fixed->sweep == *sweep);
  const TensorResult& read = *results_.back();
  EXPECT_EQ(read.weighted.value().signal, 100);
  EXPECT_FALSE(read.output);
  EXPECT_EQ(read.experts.at(0).output.value().signal, 8);
  EXPECT_EQ(read.experts.at(1).weighted.error, 3);
  EXPECT_FALSE(read.experts.at(1).output);
}

TEST_F(SavedAnalysis, KeepsThePredictedKlOfTensorsExpertsAndTheSweep) {
  const Calibrator calibrate;
  const ModelPointer model = calibrate.withFisher(modelWith({{"a", {8, 256}}, {"b", {2, 4, 256}}}),
                                                  {floats("a", {1, 256}, std::vector(256, 0.5F)),
                                                   floats("b", {2, 256}, std::vector(512, 2.0F))});
  expectRoundTrip(model);
  EXPECT_TRUE(results_[1]->experts.at(1).predictedKl);

  analyze(model);
  const Sweep sweep =
      runSweep(quantizer_, model, sweptTensors(*model, false), {&*recipe_.defaultScheme, 1}, task_);
  EXPECT_EQ(sweep.entries.at(0).model.predictedKl, totals_.predictedKl.value());
  save(&sweep);
  EXPECT_TRUE(*openModel(path_)->fixed->sweep == sweep);
}

TEST_F(SavedAnalysis, VersionOneStillOpens) {
  analyze(openModel(dataPath("saved/version1.h5")));
  const auto saved = model_->fixed;
  const std::vector<ResultPointer> stored = results_;
  recipe_ = saved->recipe.value();
  EXPECT_EQ(recipe_.defaultScheme, parseScheme("q4_0"));
  EXPECT_EQ(saved->sweep->find(parseScheme("q4_0"))->bytes, totals_.bytes);

  // q4_0 is fixed by a rule, so today's analysis must agree with it.
  analyze(openModel(dataPath("samples/numpy/float32.npy")));
  ASSERT_EQ(stored.size(), results_.size());
  EXPECT_GT(stored[0]->statistics.count, 0);
  EXPECT_EQ(stored[0]->statistics.errors, results_[0]->statistics.errors);
  EXPECT_EQ(stored[0]->statistics.codeUse, results_[0]->statistics.codeUse);
  EXPECT_EQ(stored[0]->profile->values, results_[0]->profile->values);
}

TEST_F(SavedAnalysis, HoldsNoWeights) {
  const ModelPointer saved = openModel(dataPath("saved/version1.h5"));
  EXPECT_THAT(fileErrorOf([&] { quantizer_.analyzeTensor(saved, 0, parseScheme("int4"), task_); }),
              HasSubstr("holds no weights"));
  EXPECT_THAT(fileErrorOf([&] { compareModels(saved, saved, {}, task_); }),
              HasSubstr("holds no weights"));
}

TEST_F(SavedAnalysis, ANewerOneAsksForANewerProgram) {
  std::string bytes = readFile(dataPath("saved/version1.h5"));
  const std::string version = R"("version":1,"why_cpu")";
  bytes.replace(bytes.find(version), version.size(), R"("version":2,"why_cpu")");
  writeFile(path_, bytes);
  EXPECT_THAT(openingError(path_),
              HasSubstr("of version 2, and this Quantscope reads up to version 1"));
}

TEST_F(SavedAnalysis, DamageIsNoticedAndNeverChangesAFigure) {
  const std::string whole = readFile(dataPath("saved/version1.h5"));
  analyze(openModel(dataPath("saved/version1.h5")));
  const std::string intact = figures();
  int noticed = 0;
  for (std::size_t at = 100; at < whole.size(); at += whole.size() / 40) {
    std::string bytes = whole;
    bytes[at] = static_cast<char>(bytes[at] ^ 0x10);
    writeFile(path_, bytes);
    try {
      analyze(openModel(path_));
      EXPECT_EQ(figures(), intact) << at;
    } catch (const FileError& error) {
      EXPECT_THAT(error.what(), HasSubstr(path_.string()));
      ++noticed;
    }
  }
  EXPECT_GT(noticed, 10);
  writeFile(path_, whole.substr(0, whole.size() / 2));
  EXPECT_THAT(openingError(path_), testing::ContainsRegex("damaged|cut short|truncated"));
}

TEST_F(SavedAnalysis, RecordsThatContradictEachOtherAreRefused) {
  analyze(openModel(dataPath("samples/numpy/float32.npy")));
  saved::Records records{.tensors = model_->tensors(), .results = {*results_[0]}};
  saved::Archive written;
  transfer(written, records);
  for (const char* path :
       {"tensors/count", "tensors/name/length", "tensors/shape/values", "results/rows",
        "results/warnings", "histograms/errors/counts/values", "sweep/count"}) {
    saved::Columns columns = written.columns();
    columns.at(path).bytes[5] = 1;
    saved::Archive archive(columns, "odd.h5");
    saved::Records read;
    EXPECT_THAT(fileErrorOf([&] { transfer(archive, read); }), HasSubstr("odd.h5: is damaged"))
        << path;
  }
}

TEST_F(SavedAnalysis, AMetricMayBeAbsentButNotInPart) {
  analyze(openModel(dataPath("saved/version1_calibrated.h5")));
  saved::Records records{.tensors = {model_->tensors()[1]}, .results = {*results_[1]}};
  saved::Archive written;
  transfer(written, records);
  const auto readWithout = [&](const std::string& prefix) {
    saved::Columns columns = written.columns();
    std::erase_if(columns, [&](const auto& column) { return column.first.starts_with(prefix); });
    saved::Archive archive(columns, "older.h5");
    saved::Records read;
    transfer(archive, read);
    return read.results.at(0);
  };
  const TensorResult older = readWithout("results/output/");
  EXPECT_TRUE(results_[1]->output && !older.output);
  EXPECT_EQ(older.weighted.value().error, results_[1]->weighted.value().error);
  for (const char* part : {"results/output/known", "results/output/signal", "results/count"}) {
    EXPECT_THAT(fileErrorOf([&] { readWithout(part); }), HasSubstr("older.h5: is damaged"));
  }
}

TEST_F(SavedAnalysis, AStopLeavesTheOldFile) {
  analyze(openModel(dataPath("samples/numpy/float32.npy")));
  writeFile(path_, "precious");
  const std::stop_source stop;
  task_ = Task(stop.get_token(), {});
  stop.request_stop();
  EXPECT_THROW(save(), Cancelled);
  EXPECT_EQ(readFile(path_), "precious");
  EXPECT_EQ(filesIn(folder_).size(), 1);
}

}  // namespace
}  // namespace quantscope::test
