#include <gtest/gtest.h>

#include "tests/engine/analysis/pretend_gpu.h"
#include "tests/engine/calibration/calibration_files.h"

namespace quantscope::test {
namespace {

constexpr Budgets kSmallChunks = {1 << 20, 0, 1 << 20, 1 << 16, 1 << 14, 1 << 14, 1 << 24};

std::string encodedBytes(Quantizer& quantizer, const std::shared_ptr<const Model>& model,
                         const TensorResult& result) {
  std::string bytes;
  Task task;
  quantizer.encode(model, result, task,
                   [&](int, std::int64_t offset, std::span<const std::byte> piece) {
                     EXPECT_EQ(offset, std::ssize(bytes));
                     bytes.append(reinterpret_cast<const char*>(piece.data()), piece.size());
                   });
  return bytes;
}

/// Encodes first and analyses then, and compares with the usual order.
void expectAsIfMeasuredFirst(Quantizer& quantizer, const std::shared_ptr<const Model>& model) {
  const Recipe recipe{parseChoice("q4_k")};
  Task task;
  Quantizer usual({DeviceChoice::Cpu, 1});
  const ResultPointer wanted = usual.analyze(model, recipe, task).front();
  const ResultPointer fitted = quantizer.analyzeForEncoding(model, recipe, task).front();
  EXPECT_EQ(fitted->statistics.count, 0);
  EXPECT_EQ(fitted->assignment.bytes, wanted->assignment.bytes);
  EXPECT_TRUE(encodedBytes(quantizer, model, *fitted) == encodedBytes(usual, model, *wanted));

  // This would leave out the statistics again, were they not remembered.
  const ResultPointer late = quantizer.analyzeForEncoding(model, recipe, task).front();
  ASSERT_EQ(late->statistics.errors, wanted->statistics.errors);
  EXPECT_EQ(late->statistics.maxErrorAt, wanted->statistics.maxErrorAt);
  EXPECT_NEAR(*late->statistics.sqnrDb(), *wanted->statistics.sqnrDb(), 1e-5);
  EXPECT_EQ(late->warnings, wanted->warnings);
  ASSERT_EQ(late->weighted.has_value(), wanted->weighted.has_value());
  if (wanted->weighted) {
    EXPECT_NEAR(*late->weighted->sqnrDb(), *wanted->weighted->sqnrDb(), 1e-5);
  }
}

TEST(LateMeasurement, WhatIsMeasuredEarlyIsNotMeasuredAgain) {
  GpuState gpu{.capacity = 1 << 24};
  Budgets forgetful = kRoomyBudgets;
  forgetful.resultBytes = 0;
  Quantizer quantizer({}, pretendSetup(gpu, forgetful));
  const auto model = modelWith({{"a.weight", {8, 512}}});
  Task task;
  const auto early = quantizer.analyzeForEncoding(model, {parseChoice("int4")}, task);
  const int calls = gpu.kernelCalls;
  EXPECT_EQ(quantizer.analyze(model, {parseChoice("int4")}, task), early);
  EXPECT_EQ(gpu.kernelCalls, calls);
}

TEST(LateMeasurement, SearchesEachChunkOnce) {
  GpuState gpu{.capacity = 1 << 24};
  Budgets forgetful = kRoomyBudgets;
  forgetful.resultBytes = 0;
  Quantizer quantizer({}, pretendSetup(gpu, forgetful));
  expectAsIfMeasuredFirst(quantizer, modelWith({{"a.weight", {8, 512}}}));
  EXPECT_EQ(gpu.kernelCalls, 2) << "the profile and the search";
}

TEST(LateMeasurement, CountsNoChunkTwiceWhenTheGpuFails) {
  for (int calls = 0; calls < 6; ++calls) {
    GpuState gpu{.capacity = 1 << 24, .callsUntilFailure = calls};
    Quantizer quantizer({}, pretendSetup(gpu, kSmallChunks));
    expectAsIfMeasuredFirst(quantizer, modelWith({{"a.weight", {8, 512}}}));
    EXPECT_EQ(quantizer.device().backend, "cpu") << calls;
  }
}

TEST(LateMeasurement, IsSteeredAndWeightedByAnImportanceMatrix) {
  std::vector<float> importance = normalFloats({512}, 3);
  for (float& value : importance) value *= value;
  const Calibrator calibrated;
  const auto model =
      calibrated(modelWith({{"a.weight", {8, 512}}}), asImatrix({{"a.weight", importance}}));
  ASSERT_TRUE(calibrationOf(*model, "a.weight"));
  Quantizer quantizer({}, {.budgetsFor = [](const Backend&, int) { return kSmallChunks; }});
  expectAsIfMeasuredFirst(quantizer, model);
}

TEST(LateMeasurement, WarnsOfSaturatedScales) {
  const auto model = makeMemoryModel({floats("a.weight", {4, 256}, std::vector(1024, 1e12F))});
  Quantizer quantizer({DeviceChoice::Cpu, 1});
  expectAsIfMeasuredFirst(quantizer, model);
  Task task;
  EXPECT_FALSE(quantizer.analyze(model, {parseChoice("q4_k")}, task).front()->warnings.empty());
}

}  // namespace
}  // namespace quantscope::test
