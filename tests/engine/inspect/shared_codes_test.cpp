#include "engine/inspect/shared_codes.h"

#include <gmock/gmock.h>

#include <algorithm>

namespace quantscope::test {
namespace {

/// The bytes 0, 1, 2, ... in every plane.
std::optional<std::uint8_t> countingByte(int /*plane*/, std::int64_t offset) { return offset; }

TEST(SharedCodes, ARingHasTheStatesOfExLlamaV3) {
  const std::vector<RingStep> ring =
      ringAt(Layout(parseScheme("trellis2"), {128, 128}), 0, countingByte).value();
  EXPECT_EQ(ring[0].state, 62704);
  EXPECT_EQ(ring[3].state, 15363);
  EXPECT_EQ(ring[255].state, 15676);
}

TEST(SharedCodes, TheWindowAndItsMarkedBitsSpellTheState) {
  for (int bits = 1; bits <= 8; ++bits) {
    const Layout layout(parseScheme("trellis" + std::to_string(bits)), {120, 200});
    for (const std::int64_t weight : {0, 1, 4321, 120 * 200 - 1}) {
      SCOPED_TRACE(std::to_string(bits) + " bits, weight " + std::to_string(weight));
      const std::vector<RingStep> ring = ringAt(layout, weight, countingByte).value();
      const auto step = std::ranges::find(ring, weight, [](const RingStep& one) {
        return one.column < 200 ? one.row * 200 + one.column : -1;
      });
      ASSERT_NE(step, ring.end());

      const Derivation derivation = derivationOf(layout, weight, countingByte).value();
      std::string window;
      for (const Derivation::Cell& cell : derivation.strips.front().cells) {
        if (cell.use != Derivation::Use::None) window += cell.text;
      }
      EXPECT_EQ(window.size(), 16);
      EXPECT_EQ(std::stoul(window, nullptr, 2), step->state);
      EXPECT_EQ(derivationOf(layout, derivation.next, countingByte)->previous, weight);

      std::uint32_t marked = step->state % (1U << bits);
      for (const BitRun& run : earlierBitsOf(layout, weight)) {
        marked |= (*countingByte(0, run.firstBit / 8) >> run.firstBit % 8 & 1U) << run.shift;
      }
      EXPECT_EQ(marked, step->state);
    }
  }
}

TEST(SharedCodes, NothingFollowsFromMissingBytes) {
  const auto missing = [](int, std::int64_t) { return std::optional<std::uint8_t>(); };
  for (const char* scheme : {"tq1_0", "iq1_m", "trellis3"}) {
    EXPECT_FALSE(derivationOf(Layout(parseScheme(scheme), {128, 256}), 77, missing));
  }
}

}  // namespace
}  // namespace quantscope::test
