#include "kernels/families/zero_points/zero_points.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "kernels/device.h"
#include "tests/kernels/harness.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;

TEST(ZeroPoints, SpanTheRangeAndKeepZeroExact) {
  const std::vector<float> values{-1.5F, 0, 6, 0.5F, 0.7F, -1, 3, 5.9F};
  const Outcome outcome = quantize(*makeCpuDevice(), "uint4:row", {"row", {1, 8}, values});
  EXPECT_THAT(outcome.planes.at(0), ElementsAre(0x30, 0x4F, 0x14, 0xF9));
  EXPECT_THAT(outcome.planes.at(1), ElementsAre(0x00, 0x38));  // One half, in binary16.
  EXPECT_THAT(outcome.planes.at(2), ElementsAre(3));
  EXPECT_THAT(outcome.decoded, ElementsAre(-1.5F, 0, 6, 0.5F, 0.5F, -1, 3, 6));
}

TEST(ZeroPoints, PositiveWeightsGetANegativeScaleInPlaceOfAZeroPointOfZero) {
  const std::vector<float> values{0, 1, 2, 3};
  for (const char* scheme : {"uint2:row", "uint2:row:search"}) {
    const Outcome outcome = quantize(*makeCpuDevice(), scheme, {"row", {1, 4}, values});
    EXPECT_THAT(outcome.planes.at(2), ElementsAre(3));
    EXPECT_EQ(outcome.decoded, values);
  }
}

TEST(ZeroPoints, LieBetweenSymmetricLevelsAndFreeOffsets) {
  const Tensor tensor("weights", {64, 512}, normalValues(32'768, 0.02F, 3));
  const auto errorWith = [&](const char* scheme) {
    return errorOf(tensor, quantize(*makeCpuDevice(), scheme, tensor).decoded);
  };
  EXPECT_LT(errorWith("uint4"), errorWith("int4:b128"));
  EXPECT_LT(errorWith("uint4:search"), errorWith("int4:b128:search"));
  EXPECT_LT(errorWith("uint4:search"), 1.1 * errorWith("int4:b128:asym:search"));
}

}  // namespace
}  // namespace quantscope::test
