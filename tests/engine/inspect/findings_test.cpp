#include "engine/inspect/findings.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "engine/calibration/calibration.h"
#include "engine/inspect/peers.h"
#include "engine/model/contents.h"
#include "engine/planner/remedies.h"
#include "engine/planner/sensitivity.h"
#include "engine/recipe/recipe_edits.h"
#include "tests/engine/inspect/planted_model.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Kind = Finding::Kind;

constexpr std::int64_t kRows = 64;
constexpr std::int64_t kColumns = 256;

class Findings : public testing::Test {
 protected:
  Findings() {
    for (unsigned depth = 0; depth < 10; ++depth) {
      layers_.emplace_back("layers." + std::to_string(depth) + ".v_proj.weight",
                           std::vector{kRows, kColumns}, depth);
    }
  }

  std::vector<Finding> find(const char* scheme = "int4", std::vector<Recipe::Rule> rules = {}) {
    model_ = modelOf(layers_);
    results_ = quantizer_.analyze(model_, {parseChoice(scheme), std::move(rules)}, task_);
    return findingsOf(*model_, results_, task_);
  }

  static std::vector<Kind> kindsOf(const std::vector<Finding>& findings) {
    std::vector<Kind> kinds(findings.size());
    std::ranges::transform(findings, kinds.begin(), &Finding::kind);
    return kinds;
  }

  /// Makes a few scattered weights large, no column more than another.
  void addTails(std::size_t layer, float factor) {
    std::vector<float>& values = layers_[layer].values;
    for (std::size_t at = 0; at < values.size(); at += 33) values[at] *= factor;
  }

  std::vector<Planted> layers_;
  Quantizer quantizer_{{DeviceChoice::Cpu, 1}};
  Task task_;
  ModelPointer model_;
  std::vector<ResultPointer> results_;
};

TEST_F(Findings, AHealthyModelHasNone) {
  for (const char* scheme : {"int4", "keep", "f32"}) EXPECT_TRUE(find(scheme).empty()) << scheme;

  std::fill_n(layers_[8].values.begin(), kColumns, 1e-15F);  // A dead filter.
  EXPECT_TRUE(find().empty());

  layers_[6].scaleColumn(200, 8);
  EXPECT_FALSE(find().empty());
  EXPECT_TRUE(find("q8_0").empty());
}

TEST_F(Findings, RemediesAreMeasuredAndRankedByTheirGainForTheirBytes) {
  layers_[2] = Planted(layers_[2].name, {8 * kRows, kColumns});
  for (const std::int64_t column : {3, 40, 70, 100}) {
    layers_[2].scaleColumn(column, 10);
    layers_[6].scaleColumn(column, 7);
  }
  const std::vector<Finding> found = find();
  ASSERT_EQ(found.front().tensor, 2);
  const Recipe recipe{parseChoice("int4")};
  const auto ranked = withRemedies(found, model_, recipe, results_, quantizer_, task_);
  ASSERT_EQ(ranked.size(), 2);
  EXPECT_EQ(ranked[0].tensor, 6) << "it is as bad for an eighth of the bytes";

  const Remedy& remedy = ranked[0].remedy.value();
  const auto after =
      quantizer_.analyze(model_, withScheme(recipe, *model_, remedy.tensors, remedy.scheme), task_);
  const std::vector<Sensitivity> sensitivities = sensitivitiesOf(*model_);
  EXPECT_EQ(totalsOf(*model_, after).bytes - totalsOf(*model_, results_).bytes, remedy.bytes);
  EXPECT_DOUBLE_EQ(lossOf(*results_[6], sensitivities) - lossOf(*after[6], sensitivities),
                   remedy.gain);
}

TEST_F(Findings, TheWorstLayerIsExplainedByItsCause) {
  layers_[6].scaleColumn(200, 14);
  for (const std::int64_t column : {3, 40, 70, 100}) layers_[6].scaleColumn(column, 8);
  addTails(2, 4);
  std::vector<Finding> findings = find();
  ASSERT_THAT(kindsOf(findings), ElementsAre(Kind::WorstLayer, Kind::WorseThanPeers));
  EXPECT_EQ(findings[0].tensor, 6);
  EXPECT_THAT(findings[0].explanation, HasSubstr("Columns 200, "));
  EXPECT_THAT(findings[0].explanation, HasSubstr("and 2 more"));
  EXPECT_EQ(findings[0].weight.value() % kColumns, 200);
  EXPECT_EQ(findings[1].tensor, 2);
  EXPECT_THAT(findings[1].explanation, HasSubstr("heavy tails"));

  findings = find("int4", {{"layers.4.*", parseChoice("int2")}});
  EXPECT_EQ(findings[0].tensor, 4);
  EXPECT_THAT(findings[0].explanation, HasSubstr("2.50 bits per weight, against 4.50"));

  // Raised, the layer is no longer the worst, but its columns are still worth knowing.
  findings = find("int4", {{"layers.6.*", parseChoice("int5")}});
  ASSERT_THAT(kindsOf(findings), ElementsAre(Kind::WorstLayer, Kind::OutlierColumns));
  EXPECT_EQ(findings[1].title, "5 outlier columns");
}

TEST_F(Findings, LostValuesComeFirstEachAtItsPlace) {
  layers_[1].values[5000] = NAN;
  layers_[1].values[9000] = INFINITY;
  layers_[3].values[700] = 1e7F;
  for (float& value : layers_[8].values) value *= 1e-6F;
  std::fill_n(layers_[8].values.begin() + 640, 32, 1e-15F);
  layers_.emplace_back("ragged", std::vector<std::int64_t>{kRows, 50});
  const std::vector<Finding> findings = find();
  ASSERT_GE(findings.size(), 4);
  EXPECT_THAT(findings[0], testing::FieldsAre(Kind::NonFinite, 1, 5000, "2 non-finite values",
                                              testing::_, testing::IsEmpty(), testing::_));
  EXPECT_THAT(findings[1],
              testing::FieldsAre(Kind::SaturatedScales, 3, 700, "1 saturated scale",
                                 HasSubstr("scale=bf16"), testing::IsEmpty(), testing::_));
  EXPECT_THAT(findings[2],
              testing::FieldsAre(Kind::ErasedScales, 8, 640, HasSubstr("erased scales"),
                                 HasSubstr("become zero"), testing::IsEmpty(), testing::_));
  EXPECT_EQ(findings[3].tensor, 3);
  EXPECT_THAT(findings[3].explanation, HasSubstr("outside the range"));
  EXPECT_TRUE(std::ranges::is_sorted(kindsOf(findings)));
}

TEST_F(Findings, ManyOfAKindStayAShortList) {
  for (int layer = 0; layer < 10; ++layer)
    std::fill_n(layers_[layer].values.begin(), 1 + layer, NAN);
  for (const char* name : {"a", "b", "c"}) layers_.emplace_back(name, std::vector{kRows, kRows});
  const std::vector<Finding> findings = find("q4_k");
  ASSERT_THAT(kindsOf(findings),
              ElementsAre(Kind::NonFinite, Kind::NonFinite, Kind::NonFinite, Kind::Fallback));
  EXPECT_EQ(findings[0].title, "10 non-finite values");
  EXPECT_EQ(findings[2].alike.size(), 7);
  EXPECT_THAT(findings[3].title, testing::StartsWith("q4_k falls back to"));
  EXPECT_THAT(findings[3].alike, ElementsAre(1, 2));
}

TEST_F(Findings, CalibrationNamesAWorstLayerOfItsOwn) {
  // The input that matters most in layer 5 meets weights so small that they round to zero.
  layers_[5].scaleColumn(9, 0.01F);
  addTails(2, 4);
  Calibration calibration{.outputs = kRows, .inputs = kColumns, .shares = {1}};
  calibration.importance.assign(kColumns, 1e-9F);
  calibration.importance[9] = 1;
  model_ = withContext(
      modelOf(layers_),
      {.calibrations = Calibrations(layers_.size(), std::make_shared<Calibration>(calibration))});
  results_ = quantizer_.analyze(model_, {parseChoice("int4")}, task_);
  const std::vector<Finding> findings = findingsOf(*model_, results_, task_);
  ASSERT_THAT(kindsOf(findings), ElementsAre(Kind::WorstLayer, Kind::WorstCalibrated));
  EXPECT_EQ(findings[0].tensor, 2);
  EXPECT_EQ(findings[1].tensor, 5);
  EXPECT_EQ(findings[1].title, "Most importance-weighted error of all layers");
}

TEST_F(Findings, TheLargestSharesOfThePredictedDivergenceComeFirst) {
  Calibrations calibrations;
  for (std::size_t layer = 0; layer < layers_.size(); ++layer) {
    Calibration calibration{.outputs = kRows, .inputs = kColumns, .shares = {1}};
    calibration.importance.assign(kColumns, 1);
    calibration.fisher.assign(kColumns, layer == 5 ? 600.0F : layer == 1 ? 400.0F : 1e-3F);
    calibrations.push_back(std::make_shared<Calibration>(calibration));
  }
  model_ = withContext(modelOf(layers_), {.calibrations = calibrations});
  results_ = quantizer_.analyze(model_, {parseChoice("int4")}, task_);
  const std::vector<Finding> findings = findingsOf(*model_, results_, task_);
  ASSERT_THAT(kindsOf(findings), ElementsAre(Kind::LargestShare, Kind::LargestShare));
  EXPECT_EQ(findings[0].tensor, 5);
  EXPECT_NEAR(std::stod(findings[0].title), 60, 2);
  EXPECT_EQ(findings[1].tensor, 1);
}

TEST_F(Findings, RememberedColumnsAreNotReadAgain) {
  find();
  OutlierMemory memory;
  std::int64_t bytesRead = 0;
  Task counting({}, [&](Progress progress) { bytesRead = progress.done; });
  findingsOf(*model_, results_, counting, &memory);
  EXPECT_EQ(bytesRead, model_->originalBytes());
  findingsOf(*model_, results_, counting, &memory);
  EXPECT_EQ(bytesRead, model_->originalBytes());
}

TEST_F(Findings, ColumnsAndCrestsMatchAPlainLoop) {
  layers_[0].scaleColumn(17, 6);
  for (std::int64_t column = 100; column < kColumns; ++column) layers_[0].scaleColumn(column, 0);
  find("int4:b64");
  const std::vector<float>& values = layers_[0].values;
  std::vector<double> columns(100);
  double squares[2] = {};
  double peakSquares[2] = {};
  for (std::int64_t first = 0; first < kRows * kColumns; first += 64) {
    for (const int without : {0, 1}) {
      double peak = 0;
      int count = 0;
      for (std::int64_t at = first; at < first + 64; ++at) {
        if (without == 1 && at % kColumns == 17) continue;
        const double square = std::pow(values[at], 2.0);
        if (without == 0 && at % kColumns < 100) columns[at % kColumns] += square;
        squares[without] += square;
        peak = std::max(peak, square);
        ++count;
      }
      peakSquares[without] += peak * count;
    }
  }
  const double largest = columns[17];
  std::ranges::sort(columns);

  const OutlierColumns outliers = outlierColumnsOf(*model_, 0, task_);
  EXPECT_THAT(outliers.columns, ElementsAre(17));
  EXPECT_NEAR(outliers.ratio, std::sqrt(largest / columns[50]), 1e-9);
  const CrestFactor crest = crestFactorOf(*model_, *results_[0], outliers.columns, task_);
  EXPECT_NEAR(crest.all, std::sqrt(peakSquares[0] / squares[0]), 1e-9);
  EXPECT_NEAR(crest.withoutColumns, std::sqrt(peakSquares[1] / squares[1]), 1e-9);
  EXPECT_NEAR(kurtosisOf(*results_[1]->profile), 3, 0.15);
}

}  // namespace
}  // namespace quantscope::test
