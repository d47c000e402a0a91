#include <gmock/gmock.h>

#include <random>

#include "engine/analysis/quantizer.h"
#include "tests/engine/model/memory_model.h"

namespace quantscope {
namespace {

/// Enough for the threads to take them in parts, with shapes, magnitudes and schemes that differ.
class ManyTensors : public testing::Test {
 protected:
  static constexpr std::size_t kTensors = 1100;

  ManyTensors() {
    std::minstd_rand random(3);
    std::vector<MemoryTensor> tensors;
    for (std::size_t i = 0; i < kTensors; ++i) {
      const Matrix shape{2 + static_cast<std::int64_t>(i % 3), i % 5 == 0 ? 40 : 64};
      std::vector<float> values(shape.size());
      for (float& value : values) {
        value = std::ldexp(static_cast<float>(random()) * 0x1p-30F - 1, static_cast<int>(i % 7));
      }
      if (i == 500) values[1] = NAN;
      tensors.push_back(memoryTensor("w" + std::to_string(i), DataType::F32,
                                     {shape.rows, shape.columns}, values));
    }
    model_ = makeMemoryModel(std::move(tensors));
  }

  static Recipe recipeOf(const char* scheme) {
    return {parseScheme(scheme), {{"*7", parseScheme("nf4")}, {"*9", std::nullopt}}, true};
  }

  ModelPointer model_;
  Task task_;
};

TEST_F(ManyTensors, GetWhatEachGetsAloneAndAddUpToTheTotals) {
  Quantizer together;
  together.analyze(model_, recipeOf("int8"), task_);
  const std::vector<ResultPointer> results = together.analyze(model_, recipeOf("int4"), task_);
  Quantizer alone({DeviceChoice::Cpu, 1});
  Statistics sum;
  Histogram values;
  for (const ResultPointer& result : results) {
    if (!result->assignment.scheme) continue;
    const ResultPointer wanted =
        alone.analyzeTensor(model_, result->tensor, result->assignment.scheme, task_);
    ASSERT_EQ(result->statistics.errors, wanted->statistics.errors);
    ASSERT_EQ(result->statistics.maxErrorAt, wanted->statistics.maxErrorAt);
    ASSERT_EQ(result->assignment.bytes, wanted->assignment.bytes);
    sum.merge(wanted->statistics);
    values.merge(wanted->profile->values);
  }

  const Totals totals = totalsOf(*model_, results);
  EXPECT_EQ(totals.quantizedTensors, kTensors - kTensors / 10 - 1);
  EXPECT_EQ(totals.tensorsWithWarnings, 1U);
  EXPECT_EQ(totals.statistics.errors, sum.errors);
  EXPECT_EQ(totals.statistics.scales, sum.scales);
  EXPECT_EQ(totals.statistics.codeUse, sum.codeUse);
  EXPECT_EQ(totals.values, values);
  EXPECT_NEAR(totals.statistics.errorSquares, sum.errorSquares, 1e-6 * sum.errorSquares);
  EXPECT_EQ(results[totals.maxErrorTensor]->statistics.maxError, sum.maxError);
}

TEST_F(ManyTensors, StayRememberedWhileTheyAreAskedFor) {
  DeviceSetup setup;
  setup.limitsFor = [](const Backend& backend, int threads) {
    WorkLimits limits = defaultLimits(backend, threads);
    limits.resultBytes = 6 << 20;  // About three settings.
    return limits;
  };
  Quantizer quantizer({DeviceChoice::Cpu, 2}, setup);
  const auto analyze = [&](const char* scheme) {
    return quantizer.analyze(model_, recipeOf(scheme), task_).front();
  };
  const ResultPointer used = analyze("int4");
  const ResultPointer unused = analyze("int5");
  const Histogram errors = unused->statistics.errors;
  for (const char* other : {"int2", "int3", "kbit2", "kbit3", "kbit4"}) {
    EXPECT_EQ(analyze("int4"), used);
    analyze(other);
  }
  quantizer.releaseClosedModels();
  EXPECT_NE(analyze("int5"), unused);
  EXPECT_EQ(unused->statistics.errors, errors) << "a result outlives the cache's hold on it";
}

}  // namespace
}  // namespace quantscope
