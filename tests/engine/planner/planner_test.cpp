#include "engine/planner/planner.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>
#include <utility>

#include "engine/analysis/assignment.h"
#include "engine/planner/own_rules.h"
#include "engine/planner/shared_schemes.h"
#include "engine/session/open_model.h"
#include "engine/targets/prepare.h"
#include "tests/engine/model/memory_model.h"
#include "tests/support/files.h"

namespace quantscope::test {
namespace {
using Rules = std::vector<Recipe::Rule>;

MemoryTensor noise(std::string name, std::vector<std::int64_t> shape, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<float> values(shape.front() * (shape.size() > 1 ? shape.back() : 1));
  for (float& value : values) {
    const float uniform = static_cast<float>(random() % 2001) / 1000 - 1;
    value = uniform * std::pow(std::abs(uniform), static_cast<float>(seed % 4));
  }
  return memoryTensor(std::move(name), DataType::F32, std::move(shape), values);
}

/// Rows of 96 make the K-quants fall back. The head is a copy of the embedding if `tied`.
ModelPointer decoder(int layers, bool tied = false) {
  std::vector<MemoryTensor> tensors = {noise("model.embed_tokens.weight", {24, 256}, 1),
                                       noise("lm_head.weight", {24, 256}, tied ? 1 : 2),
                                       noise("model.norm.weight", {256}, 3)};
  for (int layer = 0; layer < layers; ++layer) {
    for (const auto& [part, columns] :
         {std::pair{"self_attn.q_proj", 256}, {"self_attn.v_proj", 256}, {"mlp.down_proj", 96}}) {
      tensors.push_back(noise(fmt::format("model.layers.{}.{}.weight", layer, part), {16, columns},
                              static_cast<unsigned>(tensors.size())));
    }
  }
  return makeMemoryModel(std::move(tensors));
}

std::vector<Scheme> schemes(std::initializer_list<const char*> texts) {
  std::vector<Scheme> parsed;
  for (const char* text : texts) parsed.push_back(parseScheme(text));
  return parsed;
}

class Planning : public testing::Test {
 protected:
  Planner plannerFor(const ModelPointer& model, Constraints constraints = {}) {
    if (constraints.candidates.empty()) {
      constraints.candidates = schemes({"int2", "int3", "q4_k", "int6", "int8"});
    }
    return {quantizer_, model, std::move(constraints), task_};
  }

  static OptionalScheme schemeOf(const Planner& planner, const Plan& plan, const char* name) {
    return assignSchemes(*planner.model(), plan.recipe)[planner.model()->find(name).value()].scheme;
  }

  Cost analyzed(const Planner& planner, const Recipe& recipe) {
    const auto results = quantizer_.analyze(planner.model(), recipe, task_);
    return {totalsOf(*planner.model(), results).bytes, planner.lossOf(results)};
  }

  Quantizer quantizer_{{DeviceChoice::Cpu}};
  Task task_;
};

TEST_F(Planning, NoRecipeOfTheCandidatesIsBetter) {
  const ModelPointer model = decoder(1);
  const Planner planner = plannerFor(model, {.candidates = schemes({"int2", "q4_k"})});
  std::vector<Recipe> recipes(1);
  for (const TensorInfo& tensor : model->tensors()) {
    if (tensor.shape.size() < 2) continue;
    for (const Recipe& shorter : std::exchange(recipes, {})) {
      for (const char* scheme : {"int2", "q4_k", "keep"}) {
        recipes.emplace_back(shorter).rules.push_back({tensor.name, parseChoice(scheme)});
      }
    }
  }
  std::vector<Cost> costs;
  costs.reserve(recipes.size());
  for (const Recipe& recipe : recipes) costs.push_back(analyzed(planner, recipe));

  for (const double bits : {3.0, 3.7, 4.4, 5.0, 11.0, 25.0, 32.0}) {
    const std::int64_t room = planner.tensorBytesWithin({.bits = bits});
    double best = INFINITY;
    for (const Cost& cost : costs) {
      if (cost.bytes <= room) best = std::min(best, cost.loss);
    }
    const Plan plan = planner.plan({.bits = bits});
    EXPECT_NEAR(plan.cost.loss, best, 1e-9 * best) << bits;
    EXPECT_LE(plan.bound, plan.cost.loss);
  }
}

TEST_F(Planning, TheRecipeGivesWhatWasPlannedWithNoIdleRuleAndNoFallback) {
  const Planner planner = plannerFor(decoder(12));
  bool sawPattern = false;
  for (const Cost& point : planner.frontier(25, task_)) {
    const Plan plan = planner.plan({.bytes = point.bytes + planner.overhead()});
    const Cost actual = analyzed(planner, plan.recipe);
    EXPECT_EQ(actual.bytes, plan.cost.bytes);
    EXPECT_NEAR(actual.loss, plan.cost.loss, 1e-9 * actual.loss);
    EXPECT_LE(plan.cost.loss, point.loss);

    std::set<const Recipe::Rule*> used;
    for (const TensorInfo& tensor : planner.model()->tensors()) {
      used.insert(plan.recipe.ruleFor(tensor.name));
    }
    for (const Recipe::Rule& rule : plan.recipe.rules) {
      EXPECT_TRUE(used.contains(&rule)) << rule.match;
      sawPattern |= rule.match.starts_with("model.layers.*.");
    }
    for (const Assignment& assignment : assignSchemes(*planner.model(), plan.recipe)) {
      EXPECT_FALSE(assignment.fallbackFrom);
    }
  }
  EXPECT_TRUE(sawPattern);
}

TEST_F(Planning, NoExportIsOverTheBudget) {
  const TemporaryFolder folder;
  const ModelPointer model = decoder(6);
  const Planner planner = plannerFor(
      model, {.candidates = schemes({"int2", "kbit3", "nf4:nested", "int5:asym", "q6_k", "f16"})});
  for (const Cost& point : planner.frontier(8, task_)) {
    const Budget budget{.bytes = point.bytes + planner.overhead() + 1000, .cacheBytes = 1000};
    const Plan plan = planner.plan(budget);
    ASSERT_TRUE(plan.fits);
    for (const char* name : {"out.h5", "out.safetensors"}) {
      exportModel(quantizer_, model, plan.recipe, {folder / name, "", true}, task_);
      EXPECT_LE(std::filesystem::file_size(folder / name), budget.bytes - 1000) << name;
    }
  }
}

TEST_F(Planning, EachTargetTakesItsPlansWithinTheBudget) {
  const std::pair<const char*, const char*> cases[] = {{"gguf", "samples/gguf/f16.gguf"},
                                                       {"uniq", "samples/keras/trained.keras"}};
  for (const auto& [target, file] : cases) {
    const ModelPointer model = prepare(openModel(dataPath(file)), {target}, task_);
    const Planner planner(quantizer_, model, {}, task_, Planner::Presets::Measure);
    const std::vector<Cost> frontier = planner.frontier(6, task_);
    EXPECT_GT(frontier.size(), 1) << target;
    for (const Cost& point : frontier) {
      const Budget budget{.bytes = point.bytes + planner.overhead()};
      const Plan plan = planner.plan(budget);
      const ExportPlan exported =
          planExport(quantizer_, model, plan.recipe, {.format = std::string(target)}, task_);
      EXPECT_EQ(exported.totals.bytes, plan.cost.bytes) << target;
      EXPECT_LE(exported.fileBytes, budget.bytes) << target;
    }
    EXPECT_EQ(planner.baselines().back().kind == Baseline::Kind::Preset,
              std::string_view(target) == "gguf");
  }
}

TEST_F(Planning, AnImpossibleBudgetGetsTheSmallestPlanWhoseExactSizeThenFits) {
  const Planner planner = plannerFor(decoder(2));
  const CheckedPlan smallest = planner.planChecked(quantizer_, {.bytes = 1}, task_);
  EXPECT_FALSE(smallest.plan.fits);
  EXPECT_EQ(smallest.plan.recipe, Recipe{parseChoice("int2")});
  const std::int64_t least = smallest.exported.fileBytes;
  EXPECT_TRUE(planner.planChecked(quantizer_, {.bytes = least}, task_).plan.fits);
  EXPECT_FALSE(planner.planChecked(quantizer_, {.bytes = least - 1}, task_).plan.fits);
}

TEST_F(Planning, PinsHoldAndCountAgainstTheBudget) {
  const Rules pins = {{"*.0.*.q_proj.weight", parseChoice("nf4")},
                      {"nothing", parseChoice("int8")},
                      {"lm_head.*", std::nullopt}};
  const Planner planner = plannerFor(decoder(4), {.pins = pins});
  for (const double bits : {7.0, 9.0, 31.0}) {
    const Plan plan = planner.plan({.bits = bits});
    EXPECT_EQ(schemeOf(planner, plan, "model.layers.0.self_attn.q_proj.weight"), pins[0].scheme);
    EXPECT_EQ(schemeOf(planner, plan, "lm_head.weight"), std::nullopt);
    EXPECT_THAT(plan.recipe.rules, testing::Not(testing::Contains(pins[1])));
    EXPECT_LE(analyzed(planner, plan.recipe).bytes, planner.tensorBytesWithin({.bits = bits}));
  }
}

TEST_F(Planning, FusedTensorsShareASchemeAndFollowAPin) {
  constexpr auto kQuery = "model.layers.0.self_attn.q_proj.weight";
  constexpr auto kValue = "model.layers.0.self_attn.v_proj.weight";
  Contents contents = contentsOf(decoder(2));
  for (StoredTensor& tensor : contents.tensors) {
    if (tensor.info.name == kQuery || tensor.info.name == kValue) tensor.info.fusedSet = 0;
  }
  const ModelPointer model = withContext(makeModel({}, std::move(contents)));
  const Planner free = plannerFor(model);
  const Planner pinned = plannerFor(model, {.pins = {{kValue, parseChoice("int2")}}});
  for (const double bits : {3.2, 4.0, 5.0, 6.0, 7.0}) {
    const Plan plan = free.plan({.bits = bits});
    EXPECT_EQ(schemeOf(free, plan, kQuery), schemeOf(free, plan, kValue));
    EXPECT_EQ(analyzed(free, plan.recipe).bytes, plan.cost.bytes);
    EXPECT_EQ(schemeOf(pinned, pinned.plan({.bits = bits}), kValue), parseChoice("int2"));
  }
}

TEST_F(Planning, OnlyAHeadThatCopiesTheEmbeddingSharesItsScheme) {
  for (const bool tied : {false, true}) {
    const Planner planner = plannerFor(decoder(2, tied));
    bool alwaysEqual = true;
    for (const Cost& point : planner.frontier(30, task_)) {
      const Plan plan = planner.plan({.bytes = point.bytes + planner.overhead()});
      alwaysEqual &= schemeOf(planner, plan, "lm_head.weight") ==
                     schemeOf(planner, plan, "model.embed_tokens.weight");
    }
    EXPECT_EQ(alwaysEqual, tied);
  }
}

TEST(Bonds, AllCopiesOfAnEmbeddingAreOneSet) {
  using Sets = std::set<std::set<std::string>>;
  const auto setsOf = [](std::initializer_list<std::pair<const char*, unsigned>> seeds) {
    std::vector<MemoryTensor> tensors;
    tensors.reserve(seeds.size());
    for (const auto& [name, seed] : seeds) tensors.push_back(noise(name, {24, 256}, seed));
    const ModelPointer model = makeMemoryModel(std::move(tensors));
    Sets sets;
    for (const std::vector<std::size_t>& set : setsSharingAScheme(*model, *targetNamed("gguf"))) {
      std::set<std::string> names;
      for (const std::size_t tensor : set) names.insert(model->tensors()[tensor].name);
      sets.insert(names);
    }
    return sets;
  };
  constexpr auto kShared = "shared.weight";
  constexpr auto kEncoders = "encoder.embed_tokens.weight";
  constexpr auto kDecoders = "decoder.embed_tokens.weight";
  constexpr auto kHead = "lm_head.weight";
  using Names = std::set<std::string>;
  EXPECT_EQ(setsOf({{kShared, 1}, {kEncoders, 1}, {kDecoders, 1}, {kHead, 1}}),
            (Sets{Names{kShared, kEncoders, kDecoders, kHead}}));
  EXPECT_EQ(setsOf({{kShared, 1}, {kEncoders, 1}, {kDecoders, 1}}),
            (Sets{Names{kShared, kEncoders, kDecoders}}));
  EXPECT_EQ(setsOf({{kShared, 1}, {kEncoders, 1}, {kDecoders, 2}, {kHead, 2}}),
            (Sets{Names{kShared, kEncoders}, Names{kDecoders, kHead}}));

  constexpr auto kWords = "bert.embeddings.word_embeddings.weight";
  constexpr auto kPooler = "bert.pooler.dense.weight";
  constexpr auto kPredictions = "cls.predictions.decoder.weight";
  EXPECT_EQ(setsOf({{kWords, 1}, {kPooler, 2}, {kPredictions, 1}}),
            (Sets{Names{kWords, kPredictions}, Names{kPooler}}));
}

TEST_F(Planning, OddTensorsAndNamesArePlannedForWhatTheyBecome) {
  std::vector<float> broken(2048, 1);
  broken[7] = NAN;
  const Planner planner = plannerFor(makeMemoryModel(
      {memoryTensor("broken", DataType::F32, {8, 256}, broken),
       memoryTensor("zeros", DataType::F32, {8, 256}, std::vector<float>(2048)),
       noise("a*", {8, 256}, 4), noise("a[1]", {64, 256}, 5), noise("a1", {4, 256}, 7)}));
  for (const double bits : {6.0, 7.0, 8.0, 9.0, 20.0}) {
    const Plan plan = planner.plan({.bits = bits});
    EXPECT_TRUE(plan.fits);
    EXPECT_EQ(analyzed(planner, plan.recipe).bytes, plan.cost.bytes);
    EXPECT_EQ(schemeOf(planner, plan, "zeros"), parseChoice("int2"));
    EXPECT_TRUE(std::isfinite(plan.gap()));
  }
}

TEST_F(Planning, ASchemeThatSeveralCandidatesLeadToIsMeasuredOnceWithSteadyProgress) {
  const ModelPointer model = makeMemoryModel({noise("narrow", {16, 96}, 1)});
  std::vector<Progress> reports;
  task_ = Task({}, [&](Progress progress) { reports.push_back(progress); });
  plannerFor(model, {.candidates = schemes({"q4_k", "q5_0", "q6_k", "q8_0"})});
  EXPECT_EQ(reports.back().total, 2 * model->tensors()[0].readableBytes());
  EXPECT_EQ(reports.back().done, reports.back().total);
  EXPECT_TRUE(std::ranges::is_sorted(reports, {}, &Progress::done));
}

TEST(OwnRules, AreToldFromThoseOfPlansThroughEditsAndUndo) {
  const Recipe::Rule mine{"a", parseChoice("int8")};
  const Recipe::Rule edited{"b", parseChoice("int6")};
  const Recipe first{.rules = {mine, {"b", parseChoice("int2")}, {"c", parseChoice("int3")}}};
  const Recipe second{.rules = {mine, {"c", parseChoice("int5")}}};
  OwnRules own;
  own.follow({.rules = {mine}}, false);
  EXPECT_EQ(own.rules(), Rules{mine});
  own.notePlan(first, own.rules());
  own.follow(first, false);
  own.notePlan(second, own.rules());
  own.follow(second, false);
  own.follow(first, false);
  EXPECT_EQ(own.rules(), Rules{mine});
  own.follow({.rules = {mine, edited, first.rules[2]}}, false);
  EXPECT_EQ(own.rules(), (Rules{mine, edited}));
  own.follow({.rules = {mine, edited, {"c", parseChoice("q3_k")}}}, true);
  EXPECT_EQ(own.rules(), (Rules{mine, edited}));
}

}  // namespace
}  // namespace quantscope::test
