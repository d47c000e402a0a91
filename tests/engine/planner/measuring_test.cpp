// Where a planner's figures come from: the cache on disk, and samples.

#include <gmock/gmock.h>

#include <set>

#include "engine/planner/cost_store.h"
#include "engine/session/open_model.h"
#include "engine/session/requests.h"
#include "engine/targets/prepare.h"
#include "tests/engine/inspect/planted_model.h"
#include "tests/support/files.h"
#include "tests/support/variable.h"

namespace quantscope::test {
namespace {

class CachedCandidates : public testing::Test {
 protected:
  CachedCandidates() { save(1); }

  void save(unsigned seed) {
    Planted lost("lost", {8, 256});
    lost.values[5] = NAN;
    Task task;
    decodeModel(*modelOf({{"a", {512, 256}, seed}, {"b", {600, 250}, seed + 1}, lost}),
                DataType::F32, {.path = file_, .replace = true}, task);
  }

  /// With a quantizer of its own, as after a restart. Notes whether it had any work.
  std::vector<double> measure(const ModelPointer& model, const char* second = "q4_k") {
    Quantizer quantizer({DeviceChoice::Cpu, 1});
    hadWork_ = false;
    Task task({}, [&](Progress progress) { hadWork_ |= progress.total > 0; });
    const MeasureCandidatesRequest request{
        model, {.candidates = {parseScheme("int3"), parseScheme(second)}}};
    const auto planner = request(quantizer, task);
    std::vector<double> figures{static_cast<double>(planner->overhead())};
    for (const Baseline& baseline : planner->baselines()) {
      figures.insert(figures.end(), {static_cast<double>(baseline.cost.bytes), baseline.cost.loss});
    }
    return figures;
  }

  std::vector<double> measure() { return measure(openModel(file_)); }
  std::filesystem::path cache() const { return folder_ / "quantscope/candidates"; }

  TemporaryFolder folder_;
  Variable variable_{"XDG_CACHE_HOME", folder_.path()};
  std::filesystem::path file_ = folder_ / "model.safetensors";
  bool hadWork_ = false;
};

TEST_F(CachedCandidates, TheSecondTimeNothingIsMeasured) {
  const std::vector<double> first = measure();
  EXPECT_TRUE(hadWork_);
  EXPECT_EQ(measure(), first);
  EXPECT_FALSE(hadWork_);

  measure(openModel(file_), "int8");
  EXPECT_TRUE(hadWork_);
  EXPECT_EQ(measure(), first);
  EXPECT_FALSE(hadWork_);
}

TEST_F(CachedCandidates, OtherWeightsOfTheSameSizeAndDateAreMeasuredAgain) {
  const std::vector<double> first = measure();
  const auto date = last_write_time(file_);
  std::string bytes = readFile(file_);
  std::fill(bytes.end() - 100'000, bytes.end() - 20'000, '\0');
  writeFile(file_, bytes);
  last_write_time(file_, date);
  EXPECT_NE(measure(), first);
}

TEST_F(CachedCandidates, ACalibrationAndATargetHaveTheirOwn) {
  const ModelPointer model = openModel(file_);
  const auto calibrated = [&](float fisher) {
    const auto one = std::make_shared<Calibration>(Calibration{.outputs = 512,
                                                               .inputs = 256,
                                                               .importance = std::vector(256, 1.0F),
                                                               .fisher = std::vector(256, fisher),
                                                               .shares = {1}});
    return withContext(model->weights(), {.calibrations = {one, nullptr, nullptr}});
  };
  measure(model);
  EXPECT_NE(measure(calibrated(1)), measure(calibrated(2)));
  Task task;
  measure(prepare(model, {.target = "simulated"}, task));
  EXPECT_TRUE(hadWork_);
}

TEST_F(CachedCandidates, WhatIsRememberedOfAChangedFileIsNotKept) {
  Quantizer quantizer({DeviceChoice::Cpu, 1});
  Task task;
  const MeasureCandidatesRequest request{
      openModel(file_), {.candidates = {parseScheme("int3"), parseScheme("q4_k")}}};
  request(quantizer, task);
  save(7);
  request(quantizer, task);  // It answers from memory.
  measure();
  EXPECT_TRUE(hadWork_);
}

TEST_F(CachedCandidates, WhatIsInferredDoesNotDependOnEarlierPlans) {
  Task task;
  decodeModel(*modelOf({{"a", {1024, 256}, 1}}), DataType::F32, {.path = file_, .replace = true},
              task);
  const ModelPointer model = openModel(file_);
  Quantizer quantizer({DeviceChoice::Cpu, 1});
  const auto lossOfLast = [&](const std::vector<const char*>& schemes, bool isCached) {
    std::vector<Recipe> recipes;
    recipes.reserve(schemes.size());
    for (const char* scheme : schemes) recipes.push_back({parseScheme(scheme)});
    const CostTable table(quantizer, model, recipes, sensitivitiesOf(*model), {}, task,
                          {.isCached = isCached, .inferringFrom = 0});
    return table.costOf(recipes.size() - 1).loss;
  };
  // The last is inferred, then measured, and then inferred from another anchor.
  std::set<double> losses;
  for (const auto& schemes :
       std::vector<std::vector<const char*>>{{"q4_k", "q6_k"}, {"q6_k"}, {"q3_k", "q6_k"}}) {
    const double fresh = lossOfLast(schemes, false);
    EXPECT_EQ(lossOfLast(schemes, true), fresh);
    EXPECT_EQ(lossOfLast(schemes, true), fresh);
    losses.insert(fresh);
  }
  EXPECT_EQ(losses.size(), 3);
}

TEST_F(CachedCandidates, ADamagedFileIsMadeAgain) {
  const std::vector<double> first = measure();
  const auto [name, whole] = *filesUnder(cache()).begin();
  std::string flipped = whole;
  flipped[flipped.size() - 3] ^= 1;
  for (const std::string& damaged : {flipped, whole.substr(0, 40), std::string()}) {
    writeFile(cache() / name, damaged);
    EXPECT_EQ(measure(), first);
    EXPECT_TRUE(hadWork_);
    EXPECT_EQ(readFile(cache() / name), whole);
  }
  const Variable nowhere("XDG_CACHE_HOME", file_);
  EXPECT_EQ(measure(), first);
}

TEST_F(CachedCandidates, TheFolderStaysWithinItsSize) {
  create_directories(cache());
  for (int age = 1; const char* name : {"recent.costs", "old.costs"}) {
    writeFile(cache() / name, "");
    resize_file(cache() / name, CostStore::kMostBytes * 2 / 3);
    last_write_time(cache() / name, last_write_time(file_) - std::chrono::hours(age++));
  }
  measure();
  EXPECT_TRUE(exists(cache() / "recent.costs"));
  EXPECT_FALSE(exists(cache() / "old.costs"));
}

TEST(SampledCandidates, AnEstimateComesFirstAndIsNear) {
  std::vector<Planted> layers;
  layers.reserve(4);
  for (unsigned at = 0; at < 4; ++at) {
    layers.emplace_back("layers." + std::to_string(at), std::vector<std::int64_t>{1024, 512}, at);
  }
  layers[2].scaleColumn(7, 20);
  Quantizer quantizer({DeviceChoice::Cpu, 1});
  Task task;
  const MeasureCandidatesRequest request{
      modelOf(layers), {.candidates = {parseScheme("int3"), parseScheme("int6")}}};
  std::vector<std::shared_ptr<const Planner>> estimates;
  const auto exact =
      request(quantizer, task, [&](auto one) { estimates.push_back(std::move(one)); });
  ASSERT_EQ(estimates.size(), 1);
  EXPECT_TRUE(estimates[0]->isEstimate());
  EXPECT_FALSE(exact->isEstimate());
  for (const std::size_t scheme : {1, 2}) {
    const Cost guess = estimates[0]->baselines()[scheme].cost;
    const Cost truth = exact->baselines()[scheme].cost;
    EXPECT_EQ(guess.bytes, truth.bytes);
    EXPECT_NE(guess.loss, truth.loss);
    EXPECT_NEAR(guess.loss / truth.loss, 1, 0.05);
  }
}

TEST(SampledCandidates, SearchesAreInferredUnlessTheSampleMissesRowsThatMatter) {
  std::vector<Planted> layers{
      {"even", {1024, 256}, 1}, {"spiked", {1024, 256}, 2}, {"lost", {1024, 256}, 3}};
  // Its one large weight makes most of the loss, and is either missed or counted four times.
  layers[1].values[std::size_t{300} * 256] = 50;
  layers[2].values[5] = NAN;
  const ModelPointer model = modelOf(layers);
  const std::vector<Recipe> recipes{
      {parseScheme("q4_k")}, {parseScheme("int3")}, {parseScheme("q6_k")}};
  Quantizer quantizer({DeviceChoice::Cpu, 1});
  Progress progress;
  Task task({}, [&](Progress now) { progress = now; });
  const std::vector<Sensitivity> sensitivities = sensitivitiesOf(*model);
  const CostTable inferred(quantizer, model, recipes, sensitivities, {}, task,
                           {.inferringFrom = 0});
  EXPECT_EQ(progress.done, progress.total);
  const CostTable measured(quantizer, model, recipes, sensitivities, {}, task);

  for (std::size_t recipe = 0; recipe < recipes.size(); ++recipe) {
    for (std::size_t tensor = 0; tensor < layers.size(); ++tensor) {
      const Cost guess = inferred.formOf(recipe, tensor).cost();
      const Cost truth = measured.formOf(recipe, tensor).cost();
      const bool isInferred = recipe == 2 && model->tensors()[tensor].name == "even";
      EXPECT_EQ(guess.bytes, truth.bytes);
      EXPECT_EQ(guess.loss != truth.loss, isInferred) << recipe << ' ' << tensor;
      EXPECT_NEAR(guess.loss, truth.loss, 0.02 * truth.loss);
    }
  }
}

}  // namespace
}  // namespace quantscope::test
