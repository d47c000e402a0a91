#include <gmock/gmock.h>

#include "tests/kernels/harness.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;

class Integer : public OnBackend {};
QUANTSCOPE_ON_EVERY_BACKEND(Integer);

TEST_P(Integer, PutsTheSignedPeakOnTheLowestLevel) {
  const Outcome outcome = quantize(
      backend(), "int4", {"rows", {2, 5}, {4, -4 + 0.1F, 0.25F, 0.75F, 0, -2, 2, 1, 0, 0}});
  // Scales -0.5 and 0.25: of two equal peaks, the negative one counts. Ties round to even.
  EXPECT_THAT(outcome.planes[1], ElementsAre(0x00, 0xB8, 0x00, 0x34));
  EXPECT_THAT(outcome.planes[0], ElementsAre(0xF0, 0x68, 0x08, 0xF0, 0x8C, 0x08));
  EXPECT_THAT(outcome.decoded, ElementsAre(4, -3.5, 0, 1, 0, -2, 1.75, 1, 0, 0));
  EXPECT_EQ(outcome.statistics.maxErrorAt, 1);
  EXPECT_EQ(outcome.statistics.codeUse[8], 4);
}

TEST_P(Integer, AsymmetricLevelsSpanTheBlock) {
  const Outcome outcome = quantize(backend(), "int3:asym", {"row", {4}, {10, 13.5F, 11.1F, 12}});
  EXPECT_THAT(outcome.planes[0], ElementsAre(0b10'111'000, 0b0000'100'0));
  EXPECT_THAT(outcome.planes[1], ElementsAre(0x00, 0x38));
  EXPECT_THAT(outcome.planes[2], ElementsAre(0x00, 0x49));
  EXPECT_THAT(outcome.decoded, ElementsAre(10, 13.5, 11, 12));
}

TEST_P(Integer, CountsZeroAndSaturatedScales) {
  const Tensor tensor("rows", {4, 1}, {0, 1e7F, 1e-9F, 1});
  const Statistics narrow = quantize(backend(), "int4", tensor).statistics;
  EXPECT_EQ(narrow.zeroScales, 1);
  EXPECT_EQ(narrow.scalesSaturatedHigh, 1);
  EXPECT_EQ(narrow.scalesSaturatedLow, 1);
  EXPECT_EQ(narrow.scales.total(), 4);
  EXPECT_EQ(narrow.maxError, 1e7 - 8 * 65504);
  EXPECT_EQ(quantize(backend(), "int4:scale=f32", tensor).statistics.sqnrDb(), std::nullopt);
}

}  // namespace
}  // namespace quantscope::test
