#include "engine/planner/contest.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "engine/planner/wording.h"
#include "engine/session/open_model.h"
#include "tests/engine/calibration/calibration_files.h"

namespace quantscope::test {
namespace {

using testing::HasSubstr;

/// A formula stands in for running the model, so that a test can make the prediction wrong.
class Contests : public testing::Test {
 protected:
  /// A tensor's true part of the divergence.
  using Harm = std::function<double(const TensorResult&)>;

  static double asPredicted(const TensorResult& result) { return result.predictedKl.value_or(0); }

  /// Layer n matters 1.5ⁿ times as much as the first.
  Planner plannerWith(Constraints constraints = {}) {
    std::map<std::string, Shape> shapes;
    std::vector<MemoryTensor> diagonals;
    for (int layer = 0; layer < 16; ++layer) {
      const std::string name = fmt::format("layers.{}.weight", layer);
      shapes[name] = {8 + layer, 128};
      diagonals.push_back(floats(
          name, {1, 128}, std::vector(128, 1e-6F * std::pow(1.5F, static_cast<float>(layer)))));
    }
    for (const char* scheme : {"int2", "int3", "int4", "int5", "int6", "int8"})
      constraints.candidates.push_back(parseScheme(scheme));
    return {quantizer_, Calibrator().withFisher(modelWith(shapes), diagonals), constraints, task_};
  }

  double truthOf(const Planner& planner, const Recipe& recipe, const Harm& harm) {
    double sum = 0;
    for (const ResultPointer& result : quantizer_.analyze(planner.model(), recipe, task_))
      sum += harm(*result);
    return sum;
  }

  MeasuredPlan hold(const Planner& planner, const Budget& budget, const Harm& harm) {
    runs_ = 0;
    const Judge judge = [&](const Recipe& recipe, Task&) {
      ++runs_;
      return Evaluation{.quality = {.divergence = truthOf(planner, recipe, harm)}};
    };
    Progress last;
    Task task({}, [&](Progress progress) { last = progress; });
    MeasuredPlan measured = holdContest(planner, budget, judge, quantizer_, task);
    EXPECT_EQ(last.done, last.total);
    EXPECT_EQ(measured.winner().divergence(), truthOf(planner, measured.checked.plan.recipe, harm));
    return measured;
  }

  Quantizer quantizer_{{DeviceChoice::Cpu}};
  Task task_;
  int runs_ = 0;
};

TEST_F(Contests, ARightPredictionWinsInFewRuns) {
  const Planner planner = plannerWith();
  const MeasuredPlan measured = hold(planner, {.bits = 4.6}, asPredicted);
  EXPECT_EQ(measured.checked.plan.recipe, planner.plan({.bits = 4.6}).recipe);
  EXPECT_LE(runs_, 3);
  EXPECT_THAT(compareWithRivals(measured), HasSubstr("% less than int4"));
}

TEST_F(Contests, ASingleSchemeThatMeasuresBetterIsThePlan) {
  const Planner planner = plannerWith();
  const Harm even = [](const TensorResult& result) {
    return 1e-4 * result.statistics.errorSquares;
  };
  const MeasuredPlan measured = hold(planner, {.bits = 4.5}, even);
  EXPECT_EQ(measured.checked.plan.recipe, Recipe{parseChoice("int4")});
  EXPECT_TRUE(measured.checked.plan.fits && !measured.checked.plan.optimal);
  EXPECT_THAT(compareWithRivals(measured), HasSubstr("int4 measured better"));

  // A byte too few for its headers rules it out.
  const std::int64_t bytes = measured.checked.exported.fileBytes;
  EXPECT_EQ(hold(planner, {.bytes = bytes}, even).winner().name, "int4");
  const MeasuredPlan tighter = hold(planner, {.bytes = bytes - 1}, even);
  EXPECT_NE(tighter.winner().name, "int4");
  EXPECT_LT(tighter.checked.exported.fileBytes, bytes);
}

TEST_F(Contests, CautionWinsWhereCoarseSchemesHarmMoreThanPredicted) {
  const Harm steep = [](const TensorResult& result) {
    const Statistics& sums = result.statistics;
    return sums.count > 0 ? asPredicted(result) * (1 + 30 * sums.errorSquares / sums.weightSquares)
                          : 0;
  };
  const MeasuredPlan measured = hold(plannerWith(), {.bits = 4.0}, steep);
  EXPECT_EQ(measured.winner().name, "cautious mixture");
  EXPECT_LT(measured.winner().divergence(), 0.9 * measured.contestants.front().divergence());
}

TEST_F(Contests, ADivergenceGetsNearlyTheSmallestPlanInFewRuns) {
  const Planner planner = plannerWith();
  for (const double factor : {0.3, 1.0, 4.0}) {
    const Harm harm = [=](const TensorResult& result) { return factor * asPredicted(result); };
    for (const double limit : {0.002, 0.02, 0.1}) {
      const MeasuredPlan measured = hold(planner, {.divergence = limit}, harm);
      const auto bytes = static_cast<double>(measured.checked.plan.cost.bytes);
      EXPECT_TRUE(measured.checked.plan.fits);
      EXPECT_LE(measured.winner().divergence(), limit);
      EXPECT_GT(factor * planner.planFor(std::llround(0.99 * bytes)).cost.loss, 0.95 * limit)
          << factor << " " << limit;
      EXPECT_LE(runs_, 7);
    }
  }
}

TEST_F(Contests, ALooseDivergenceGetsTheSmallestPlanAndAWarning) {
  const MeasuredPlan measured = hold(plannerWith(), {.divergence = 1e9}, asPredicted);
  EXPECT_EQ(measured.checked.plan.recipe, Recipe{parseChoice("int2")});
  EXPECT_EQ(runs_, 1);
  EXPECT_THAT(damageWarning(measured.winner().evaluation.quality), HasSubstr("give it more room"));
  EXPECT_THAT(damageWarning(measured.checked.plan.cost), HasSubstr("was not run"));
  EXPECT_EQ(damageWarning(Quality{.divergence = 0.03}), "");
}

TEST_F(Contests, ADivergenceThatThePinsRuleOutDoesNotFit) {
  const Planner planner = plannerWith({.pins = {{"layers.15.*", parseScheme("int2")}}});
  const MeasuredPlan measured = hold(planner, {.divergence = 1e-3}, asPredicted);
  EXPECT_FALSE(measured.checked.plan.fits);
  EXPECT_EQ(measured.checked.plan.recipe.defaultScheme, std::nullopt);
}

TEST_F(Contests, APresetRunsAndMayWinUnlessThereArePins) {
  const ModelPointer model =
      prepare(openModel(dataPath("cases/token_in_tokenizer_config")), {"gguf"}, task_);
  const Judge favoursPresets = [](const Recipe& recipe, Task&) {
    return Evaluation{.quality = {.divergence = recipe.preset.empty() ? 0.002 : 0.001}};
  };
  const auto winnerWith = [&](const Constraints& constraints) {
    const Planner planner(quantizer_, model, constraints, task_, Planner::Presets::Measure);
    return holdContest(planner, {.bits = 7}, favoursPresets, quantizer_, task_);
  };
  const MeasuredPlan measured = winnerWith({});
  EXPECT_EQ(measured.checked.plan.recipe.preset, measured.winner().name);
  EXPECT_EQ(measured.checked.plan.cost.bytes, measured.checked.exported.totals.bytes);
  EXPECT_LE(measured.checked.exported.totals.bitsPerWeight, 7);
  EXPECT_EQ(
      winnerWith({.pins = {{"*.q_proj.*", parseScheme("q8_0")}}}).rival(Baseline::Kind::Preset),
      nullptr);
}

}  // namespace
}  // namespace quantscope::test
