#include <cmath>

#include "engine/refine/tensor_refiner.h"
#include "kernels/reading.h"
#include "tests/engine/export/export_fixture.h"

namespace quantscope::test {
namespace {

class TrellisRefining : public testing::TestWithParam<std::int64_t> {};
INSTANTIATE_TEST_SUITE_P(Experts, TrellisRefining, testing::Values(1, 2));

TEST_P(TrellisRefining, LowersTheLossOfEachExpertAndMeasuresItsOwnBytes) {
  constexpr std::int64_t kSize = 128;
  const std::int64_t experts = GetParam();
  std::vector<float> hessian(kSize * kSize);
  for (std::int64_t i = 0; i < kSize * kSize; ++i) {
    hessian[i] = std::pow(0.9F, static_cast<float>(std::abs(i / kSize - i % kSize)));
  }
  auto calibration = std::make_shared<Calibration>(Calibration{experts, kSize, kSize});
  calibration->fisher = calibration->importance = std::vector<float>(experts * kSize, 1);
  calibration->shares.assign(experts, 1 / static_cast<double>(experts));
  const ModelPointer model =
      withContext(makeMemoryModel({randomTensor("w", {experts * kSize, kSize})})->weights(),
                  {.calibrations = {calibration}});

  Quantizer quantizer({DeviceChoice::Cpu, 2});
  Task task;
  const ResultPointer plain = quantizer.analyze(model, recipeFrom("trellis4"), task).front();
  TensorRefiner refiner(model, quantizer, Effort::Normal);
  Planes planes = refiner.planesOf(*plain, task);
  ASSERT_EQ(refiner.factor({hessian.data(), false, kSize, 1e6}), FeedbackOutcome::Refined);
  for (std::int64_t expert = 0; expert < experts; ++expert) {
    const Losses losses = refiner.sweep(*plain, expert, planes, task);
    EXPECT_LT(losses.after, 0.5 * losses.before);
  }

  std::vector<const std::byte*> bytes;
  for (const std::vector<std::byte>& plane : planes) bytes.push_back(plane.data());
  const Chunk whole{0, plain->fit->matrix};
  std::vector<float> errors = floatsOf(*model, "w");
  auto error = errors.begin();
  for (const Reading& reading : readWeights(plain->fit->scheme, whole, bytes, whole.weights())) {
    *error++ -= reading.decoded;
  }
  double squares = 0;
  double loss = 0;
  for (std::int64_t i = 0; i < std::ssize(errors); ++i) {
    squares += errors[i] * errors[i];
    for (std::int64_t j = 0; j < kSize; ++j) {
      loss += errors[i] * hessian[i % kSize * kSize + j] * errors[i - i % kSize + j];
    }
  }
  EXPECT_LT(loss, 0.5 * plain->statistics.errorSquares);
  EXPECT_NEAR(refiner.measure(*plain, planes, 1, task).statistics.errorSquares / squares, 1, 1e-5);
}

}  // namespace
}  // namespace quantscope::test
