#include <cmath>

#include "engine/refine/block_scales.h"
#include "kernels/reading.h"
#include "tests/engine/export/export_fixture.h"

namespace quantscope::test {
namespace {

std::vector<Reading> readingsOfPlanes(const Fit& fit, const Planes& planes) {
  std::vector<const std::byte*> bytes;
  for (const std::vector<std::byte>& plane : planes) bytes.push_back(plane.data());
  const Chunk whole{0, fit.matrix};
  return readWeights(fit.scheme, whole, bytes, whole.weights());
}

TEST(ZeroPointRefining, ChangesOnlyCodesAndMeasuresItsOwnBytes) {
  constexpr std::int64_t kExperts = 2;
  constexpr std::int64_t kRows = 24;
  constexpr std::int64_t kInputs = 96;
  std::vector<float> hessian(kInputs * kInputs);
  for (std::int64_t i = 0; i < std::ssize(hessian); ++i) {
    hessian[i] = std::pow(0.9F, static_cast<float>(std::abs(i / kInputs - i % kInputs)));
  }
  auto calibration = std::make_shared<Calibration>();
  calibration->experts = kExperts;
  calibration->outputs = kRows;
  calibration->inputs = kInputs;
  calibration->fisher = calibration->importance = std::vector<float>(kExperts * kInputs, 1);
  calibration->shares.assign(kExperts, 0.5);
  const ModelPointer model =
      withContext(makeMemoryModel({randomTensor("w", {kExperts * kRows, kInputs})})->weights(),
                  {.calibrations = {calibration}});
  const std::vector<float> weights = floatsOf(*model, "w");

  for (const char* scheme : {"uint3:b32", "uint4:row:scale=bf16", "uint8:b64:scale=f32"}) {
    SCOPED_TRACE(scheme);
    Quantizer quantizer({DeviceChoice::Cpu, 2});
    Task task;
    const ResultPointer plain = quantizer.analyze(model, recipeFrom(scheme), task).front();
    TensorRefiner refiner(model, quantizer, Effort::Normal);
    const Planes before = refiner.planesOf(*plain, task);
    Planes planes = before;
    ASSERT_EQ(refiner.factor({hessian.data(), false, kInputs, 1e6}), FeedbackOutcome::Refined);
    for (std::int64_t expert = 0; expert < kExperts; ++expert) {
      const Losses losses = refiner.sweep(*plain, expert, planes, task);
      EXPECT_LT(losses.after, 0.5 * losses.before);
    }
    EXPECT_TRUE(planes[0] != before[0] && planes[1] == before[1] && planes[2] == before[2]);

    const std::vector<Reading> readings = readingsOfPlanes(*plain->fit, planes);
    double squares = 0;
    for (std::size_t i = 0; i < weights.size(); ++i)
      squares += std::pow(weights[i] - readings[i].decoded, 2);
    EXPECT_NEAR(refiner.measure(*plain, planes, 1, task).statistics.errorSquares / squares, 1,
                1e-4);

    multiplyBlock({plain->fit->scheme, plain->fit->matrix}, 0, 2, planes);
    EXPECT_EQ(planes[2], before[2]);
    EXPECT_EQ(readingsOfPlanes(*plain->fit, planes)[1].decoded, 2 * readings[1].decoded);
  }
}

}  // namespace
}  // namespace quantscope::test
